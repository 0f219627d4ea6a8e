"""Code for a matrix product: one tile of the result at a time, held in registers."""

from __future__ import annotations

import math
from typing import NamedTuple

from autodiff.compiler.native.builder import BOOL, DType, Pointer, Value
from autodiff.compiler.native.kernel import Kernel, moved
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
        if 20 * (-m % rows) > m and (rows - 2) * vectors >= 16 and m % (rows - 2) == 0:
            rows -= 2  # enough sums to keep the processor busy, and none computed twice
        return cls(lanes, rows, min(vectors * lanes, n))

    def grid(self, m: int, n: int) -> tuple[int, int]:
        return math.ceil(m / self.rows), math.ceil(n / self.columns)

    def vectors(self, code: Kernel) -> tuple[list[int], Value | None]:
        """Where the vectors in a tile's row start, and their mask if the row is shorter than one."""
        lanes, _, columns = self
        starts = [max(min(start, columns - lanes), 0) for start in range(0, columns, lanes)]
        return starts, code.vector([i < columns for i in range(lanes)], BOOL) if columns < lanes else None


class MatmulKernel(NamedTuple):
    """c = a @ b, with c dense and each row of b dense.

    A tile or a vector that would stick out is moved back to overlap its neighbour, which stores some
    results twice and needs no code for the edges.
    """

    dtype: DType
    shape: tuple[int, ...]  # of c
    strides: tuple[tuple[int, ...], ...]  # of a, b and c
    k: int
    tiling: Tiling
    share: int  # tiles in a chunk

    def emit(self, target: Target) -> Kernel:
        code, (*batch, m, n) = Kernel(3, target), self.shape
        a, b, c = (code.argument(i, self.dtype) for i in range(3))
        turn = 1 if self.k * n * self.dtype.itemsize <= _CACHED else -1  # along rows, or down columns
        with code.units(self.share, (*batch, *self.tiling.grid(m, n)[::turn])) as places:
            row, column = places[-2:][::turn]
            row = (row * self.tiling.rows).intrinsic("umin", m - self.tiling.rows)
            column = (column * self.tiling.columns).intrinsic("umin", n - self.tiling.columns)
            a, b, c = moved((a, b, c), self.strides, places[:-2])
            self._tile(code, a + row * self.strides[0][-2], b + column, c + row * n + column)
        return code.close(0)

    def _tile(self, code: Kernel, a: Pointer, b: Pointer, c: Pointer) -> None:
        (lanes, rows, _), (a_strides, b_strides) = self.tiling, self.strides[:2]
        starts, mask = self.tiling.vectors(code)
        zeros = [code.number(0, self.dtype, lanes)] * (rows * len(starts))
        with code.loop(0, self.k, carried=zeros) as loop:
            a, b = a + loop.index * a_strides[-1], b + loop.index * b_strides[-2]
            vectors = [(b + start).load(lanes, mask) for start in starts]
            sums: list[Value] = []
            for row in range(rows):
                factor = (a + row * a_strides[-2]).load().spread(lanes)
                for vector in vectors:
                    sums.append(factor.multiply_add(vector, loop.carried[len(sums)]))
            loop.carried = sums
        places = (row * self.shape[-1] + start for row in range(rows) for start in starts)
        for place, total in zip(places, loop.carried):
            (c + place).store(total, mask)
