"""The final shape of a loop nest: its axes, the width of its vectors and its work."""

from __future__ import annotations

import functools
import math

from autodiff.compiler.expression import Shape
from autodiff.compiler.native.builder import FLOAT32, FLOAT64
from autodiff.compiler.native.elementwise import ELEMENTWISE
from autodiff.compiler.native.kernel import NEAR
from autodiff.compiler.native.loop_kernel import Instruction, LoopKernel, depths
from autodiff.compiler.native.machine import Target

Body = tuple[Instruction, ...]


def _merge_axes(shape: Shape, body: Body) -> tuple[Shape, Body]:
    """Join neighbouring axes that every access steps through as one."""
    accesses = {line.strides for line in body if line.strides}
    kept, lengths, run = [], [], 1
    for axis, n in enumerate(shape):
        run *= n
        if axis + 1 == len(shape) or any(s[axis] != s[axis + 1] * shape[axis + 1] for s in accesses):
            kept.append(axis)
            lengths.append(run)
            run = 1
    lines = [
        line._replace(strides=tuple(line.strides[a] for a in kept)) if line.strides else line for line in body
    ]
    return tuple(lengths), tuple(lines)


def _line_cost(line: Instruction, lanes: int, varies: list[bool]) -> int:
    if line.op in ELEMENTWISE:
        return ELEMENTWISE[line.op].cost
    if not line.strides or line.op == "index":
        return 1
    gathered = line.op == "load" and line.args and varies[line.args[0]]
    return 2 * lanes if gathered or abs(line.strides[-1]) > NEAR else 2 * max(abs(line.strides[-1]), 1)


@functools.lru_cache(256)
def shape_loop(shape: Shape, body: Body, pointers: int, target: Target) -> tuple[LoopKernel, float]:
    """The kernel for a loop body, in one chunk, and its work."""
    if not shape:
        return LoopKernel(shape, body, pointers, 1, 0, 1), len(body)
    shape, body = _merge_axes(shape, body)
    varies = [depth == len(shape) for depth in depths(body)]
    inner = [line for line, moving in zip(body, varies) if moving]
    lanes = target.lanes(FLOAT32 if any(line.dtype == FLOAT32 for line in inner) else FLOAT64)
    lanes = min(lanes, 1 << (shape[-1] - 1).bit_length())
    # Scattered stores may collide, so they go by whole rows or by single elements.
    if any(varies[line.args[1]] or not line.strides[-1] for line in body if line.is_scattered):
        lanes = 1
    elif shape[-1] < 7 and any(line.is_scattered for line in body):
        lanes = math.gcd(lanes, shape[-1])  # a load that follows a masked store has to wait for it
    each = sum(_line_cost(line, lanes, varies) for line in inner) + 1
    work = math.prod(shape[:-1]) * (math.ceil(shape[-1] / lanes) * each + 4)
    return LoopKernel(shape, body, pointers, lanes, 0, shape[0]), work
