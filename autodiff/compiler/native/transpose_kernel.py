"""Code that transposes matrices a square block at a time, by shuffles in registers."""

from __future__ import annotations

import math
from typing import NamedTuple

from autodiff.compiler.native.builder import DType
from autodiff.compiler.native.kernel import Kernel, moved
from autodiff.compiler.native.machine import Target

BLOCK = 8


class TransposeKernel(NamedTuple):
    """Copies an array that is dense along its next to last axis to a place that is dense along its last.

    A block that would stick out is moved back to overlap its neighbour.
    """

    dtype: DType
    shape: tuple[int, ...]
    strides: tuple[tuple[int, ...], ...]  # of the source and the result
    share: int  # strips of BLOCK rows in a chunk

    def emit(self, target: Target) -> Kernel:
        code = Kernel(2, target)
        source, result = code.argument(0, self.dtype), code.argument(1, self.dtype)
        *batch, rows, columns = self.shape
        with code.units(self.share, (*batch, math.ceil(rows / BLOCK))) as (*places, row):
            places.append((row * BLOCK).intrinsic("umin", rows - BLOCK))
            with code.loop(0, columns, BLOCK) as block:
                places.append(block.index.intrinsic("umin", columns - BLOCK))
                source, result = moved((source, result), self.strides, places)
                vectors = [(source + i * self.strides[0][-1]).load(BLOCK) for i in range(BLOCK)]
                order = [lane // 2 + lane % 2 * BLOCK for lane in range(2 * BLOCK)]
                for _ in range(BLOCK.bit_length() - 1):  # each round interleaves the two halves
                    pairs = zip(vectors, vectors[BLOCK // 2 :])
                    vectors = [
                        a.shuffle(part, b).sealed()
                        for a, b in pairs
                        for part in (order[:BLOCK], order[BLOCK:])
                    ]
                for i, vector in enumerate(vectors):
                    (result + i * self.strides[1][-2]).store(vector)
        return code.close(0)
