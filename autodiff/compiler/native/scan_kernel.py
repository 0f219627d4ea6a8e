"""Code for running sums, products and extremes."""

from __future__ import annotations

import math
from typing import NamedTuple

from autodiff.compiler.native.builder import DType
from autodiff.compiler.native.elementwise import ELEMENTWISE
from autodiff.compiler.native.kernel import Kernel, moved
from autodiff.compiler.native.machine import Target


class ScanKernel(NamedTuple):
    """`combine.accumulate` along the second axis from the end, in NumPy's order and so to the same bits.

    The last axis goes into vectors, and is dense if they have several lanes. A vector that would stick
    out is moved back to overlap its neighbour.
    """

    dtype: DType
    combine: str
    shape: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]  # of the argument and the result
    lanes: int
    share: int  # vectors' columns in a chunk

    def emit(self, target: Target) -> Kernel:
        code, (*batch, length, width), lanes = Kernel(2, target), self.shape, self.lanes
        x, out = (code.argument(i, self.dtype) for i in range(2))
        with code.units(self.share, (*batch, math.ceil(width / lanes))) as (*places, vector):
            column = (vector * lanes).intrinsic("umin", width - lanes)
            x, out = moved((x, out), [(*s[:-2], s[-1]) for s in self.strides], [*places, column])
            out.store(first := x.load(lanes))
            with code.loop(1, length, carried=[first]) as loop:
                term = (x + loop.index * self.strides[0][-2]).load(lanes)
                loop.carried = [ELEMENTWISE[self.combine].emit(loop.carried[0], term)]
                (out + loop.index * self.strides[1][-2]).store(loop.carried[0])
        return code.close(0)
