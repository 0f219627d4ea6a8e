"""Code for Gaussian elimination on small matrices, for which a call into LAPACK costs more than the work."""

from __future__ import annotations

from typing import NamedTuple

from autodiff.compiler.native.builder import FLOAT64, Pointer, Value
from autodiff.compiler.native.kernel import Kernel
from autodiff.compiler.native.machine import Target


class EliminationKernel(NamedTuple):
    """Makes the leading square of each matrix upper triangular, in place. What is below it means nothing.

    The matrices are dense, in float64, and their rows are whole vectors. Of two rows that change places
    one is negated, so the diagonal's product is the determinant.
    """

    shape: tuple[int, int, int]  # how many matrices, their rows and their columns
    lanes: int
    pivoting: bool
    share: int  # matrices in a chunk

    def emit(self, target: Target) -> Kernel:
        code, (count, n, width) = Kernel(1, target), self.shape
        matrices = code.argument(0, FLOAT64)
        with code.units(self.share, (count,)) as (place,), code.loop(0, n - 1) as outer:
            matrix, k = matrices + place * (n * width), outer.index
            top, start = matrix + k * width, k & -self.lanes
            if self.pivoting:
                self._swap(code, top, matrix + self._best_row(code, matrix + k, k) * width, start)
            pivot = (top + k).load()
            with code.loop(k + 1, n) as rows:
                row = matrix + rows.index * width
                factor = -(row + k).load() / pivot
                with code.loop(start, width, self.lanes) as loop:
                    at = row + loop.index
                    at.store(factor.multiply_add((top + loop.index).load(self.lanes), at.load(self.lanes)))
        return code.close(0)

    def _best_row(self, code: Kernel, column: Pointer, k: Value) -> Value:
        """Where the column is largest, from row k down."""
        _, n, width = self.shape
        with code.loop(k, n, carried=[k, code.number(0, FLOAT64)]) as loop:
            size, (best, most) = abs((column + loop.index * width).load()), loop.carried
            loop.carried = [(size > most).select(loop.index, best), (size > most).select(size, most)]
        return loop.carried[0]

    def _swap(self, code: Kernel, top: Pointer, other: Pointer, start: Value) -> None:
        with code.loop(start, self.shape[2], self.lanes) as loop:
            upper, lower = top + loop.index, other + loop.index
            falling, rising = upper.load(self.lanes), lower.load(self.lanes)
            lower.store(-falling)
            upper.store(rising)  # last, so that a row that stays keeps its sign
