"""Code for a matrix product: one tile of the result at a time, held in registers."""

from __future__ import annotations

import math
from typing import NamedTuple

from autodiff.compiler.native.builder import BOOL, UINT64, DType, Pointer, Value
from autodiff.compiler.native.kernel import Kernel, unravel
from autodiff.compiler.native.machine import Target

_CACHED = 2**19  # bytes of b that stay in cache while the rows of a go by


def _even_share(total: int, most: int) -> int:
    return math.ceil(total / math.ceil(total / most))


class Tiling(NamedTuple):
    lanes: int
    rows: int
    columns: int

    @classmethod
    def of(cls, m: int, n: int, dtype: DType, target: Target) -> Tiling:
        lanes = min(target.lanes(dtype), 1 << (n - 1).bit_length())
        vectors = _even_share(math.ceil(n / lanes), target.registers // 8)
        rows = _even_share(m, min(3 * target.registers // 4 // vectors, 8))
        return cls(lanes, rows, min(vectors * lanes, n))

    def grid(self, m: int, n: int) -> tuple[int, int]:
        return math.ceil(m / self.rows), math.ceil(n / self.columns)


class MatmulKernel(NamedTuple):
    """c = a @ b, with c dense and each row of b dense.

    A tile or a vector that would stick out is moved back to overlap its neighbour, which stores some
    results twice and needs no code for the edges.
    """

    dtype: DType
    batch: tuple[int, ...]
    m: int
    n: int
    k: int
    a_strides: tuple[int, ...]
    b_strides: tuple[int, ...]
    tiling: Tiling
    share: int  # tiles in a chunk

    def emit(self, target: Target) -> Kernel:
        code = Kernel(3)
        a, b, c = (code.argument(i, self.dtype) for i in range(3))
        down, across = self.tiling.grid(self.m, self.n)
        with code.loop(*code.share(self.share, math.prod(self.batch) * down * across)) as loop:
            if self.k * self.n * self.dtype.itemsize <= _CACHED:
                *places, row, column = unravel(loop.index, (*self.batch, down, across))
            else:
                *places, column, row = unravel(loop.index, (*self.batch, across, down))
            row = (row * self.tiling.rows).intrinsic("umin", self.m - self.tiling.rows)
            column = (column * self.tiling.columns).intrinsic("umin", self.n - self.tiling.columns)
            c += (loop.index.view(UINT64) / (down * across) * self.m + row) * self.n + column
            for place, a_stride, b_stride in zip(places, self.a_strides, self.b_strides):
                a, b = a + place * a_stride, b + place * b_stride
            self._tile(code, a + row * self.a_strides[-2], b + column, c)
        return code.close(0)

    def _tile(self, code: Kernel, a: Pointer, b: Pointer, c: Pointer) -> None:
        lanes, rows, columns = self.tiling
        starts = [max(min(start, columns - lanes), 0) for start in range(0, columns, lanes)]
        mask = code.vector([lane < columns for lane in range(lanes)], BOOL) if columns < lanes else None
        zeros = [code.number(0, self.dtype, lanes)] * (rows * len(starts))
        with code.loop(0, self.k, carried=zeros) as loop:
            a, b = a + loop.index * self.a_strides[-1], b + loop.index * self.b_strides[-2]
            vectors = [(b + start).load(lanes, mask) for start in starts]
            sums: list[Value] = []
            for row in range(rows):
                factor = (a + row * self.a_strides[-2]).load().spread(lanes)
                for vector in vectors:
                    sums.append(factor.multiply_add(vector, loop.carried[len(sums)]))
            loop.carried = sums
        places = (row * self.n + start for row in range(rows) for start in starts)
        for place, total in zip(places, loop.carried):
            (c + place).store(total, mask)
