"""Code for forward substitution, which NumPy lacks and the gradients of Cholesky and QR need."""

from __future__ import annotations

from typing import NamedTuple

from autodiff.compiler.native.builder import DType
from autodiff.compiler.native.kernel import Kernel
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
        code, (*batch, m, n), lanes = Kernel(3), self.shape, self.tiling.lanes
        a, b, x = (code.argument(i, self.dtype) for i in range(3))
        a_strides, b_strides, x_strides = self.strides
        starts, mask = self.tiling.vectors(code)
        with code.units(self.share, (*batch, self.tiling.grid(m, n)[1])) as (*places, panel):
            for place, *steps in zip(places, *self.strides):
                a, b, x = (at + place * step for at, step in zip((a, b, x), steps))
            column = (panel * self.tiling.columns).intrinsic("umin", n - self.tiling.columns)
            b, x = b + column, x + column
            with code.loop(0, m) as row:
                a, b = a + row.index * a_strides[-2], b + row.index * b_strides[-2]
                with code.loop(0, row.index, carried=[(b + i).load(lanes, mask) for i in starts]) as term:
                    factor = (-(a + term.index * a_strides[-1]).load()).spread(lanes)
                    known = [(x + term.index * x_strides[-2] + i).load(lanes, mask) for i in starts]
                    term.carried = list(map(factor.multiply_add, known, term.carried))
                pivot = (a + row.index * a_strides[-1]).load()
                for start, rest in zip(starts, term.carried):
                    (x + row.index * x_strides[-2] + start).store(rest / pivot, mask)
        return code.close(0)
