"""Code for forward substitution, which NumPy lacks and the gradients of Cholesky and QR need."""

from __future__ import annotations

import itertools
from typing import NamedTuple

from autodiff.compiler.native.builder import DType, Pointer, Value
from autodiff.compiler.native.kernel import Kernel, moved
from autodiff.compiler.native.machine import Target
from autodiff.compiler.native.matmul_kernel import Tiling


class SolveKernel(NamedTuple):
    """Solves a @ x = b for a lower triangular a, a panel of columns at a time. Rows of b and x are dense."""

    dtype: DType
    shape: tuple[int, ...]  # of x
    strides: tuple[tuple[int, ...], ...]  # of a, b and x
    tiling: Tiling
    share: int  # panels in a chunk

    def emit(self, target: Target) -> Kernel:
        code, (*batch, m, n), (_, rows, columns) = Kernel(3, target), self.shape, self.tiling
        a, b, x = (code.argument(i, self.dtype) for i in range(3))
        with code.units(self.share, (*batch, self.tiling.grid(m, n)[1])) as (*places, panel):
            a, b, x = moved((a, b, x), self.strides, places)
            column = (panel * columns).intrinsic("umin", n - columns)
            with code.loop(0, m, rows) as loop:
                self._tile(code, loop.index.intrinsic("umin", m - rows), a, b + column, x + column)
        return code.close(0)

    def _tile(self, code: Kernel, top: Value, a: Pointer, b: Pointer, x: Pointer) -> None:
        """The rows from `top` on: first less the rows above the tile, then less each other in turn."""
        (lanes, rows, _), (starts, mask) = self.tiling, self.tiling.vectors(code)
        (a_row, a_column), b_row, x_row = self.strides[0][-2:], self.strides[1][-2], self.strides[2][-2]
        a, b = a + top * a_row, b + top * b_row

        def less(rest: list[Value], known: list[Value], factors: Pointer) -> list[Value]:
            """Rows, laid end to end, less multiples of a known one."""
            spread = [(-(factors + i * a_row).load()).spread(lanes) for i in range(len(rest) // len(known))]
            pairs = itertools.product(spread, known)
            return [factor.multiply_add(vector, total) for (factor, vector), total in zip(pairs, rest)]

        given = [(b + (i * b_row + start)).load(lanes, mask) for i in range(rows) for start in starts]
        with code.loop(0, top, carried=given) as loop:
            known = [(x + loop.index * x_row + start).load(lanes, mask) for start in starts]
            loop.carried = less(loop.carried, known, a + loop.index * a_column)
        rest, a, x = loop.carried, a + top * a_column, x + top * x_row
        for i in range(rows):
            pivot = a + i * (a_row + a_column)
            known = [total / pivot.load() for total in rest[: len(starts)]]
            for start, vector in zip(starts, known):
                (x + (i * x_row + start)).store(vector, mask)
            rest = less(rest[len(starts) :], known, pivot + a_row)
