"""The final shape of a loop nest: merged axes, the width of its vectors, and its chunks for threads."""

from __future__ import annotations

import functools
import math

from autodiff.compiler.expression import Shape
from autodiff.compiler.native.builder import FLOAT32, FLOAT64
from autodiff.compiler.native.elementwise import ELEMENTWISE
from autodiff.compiler.native.kernel import MOST_CHUNKS, NEAR
from autodiff.compiler.native.loop_kernel import Instruction, LoopKernel, depths
from autodiff.compiler.native.machine import Target

_CHUNK = 20_000  # the least work, in vector instructions, that repays handing it to another thread
_CACHE_LINE = 64
Body = tuple[Instruction, ...]


def chunk_count(work: float) -> int:
    """How many chunks to aim for: a power of two, so that they divide evenly among the usual thread counts."""
    chunks = work / _CHUNK
    if chunks < 2:
        return 1
    return min(2 ** int(math.log2(max(min(chunks, 4), chunks / 8))), MOST_CHUNKS)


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


def _result_size(line: Instruction, shape: Shape) -> int:
    return math.prod(n for n, stride in zip(shape, line.strides) if stride)


def _split_axis(shape: Shape, lanes: int, reductions: list[Instruction], chunks: int) -> int:
    """The outermost axis that is long enough, unless that needs too much room for partial results."""
    lengths = [*shape[:-1], math.ceil(shape[-1] / lanes)]
    for axis, length in enumerate(lengths):
        partial = sum(_result_size(line, shape) for line in reductions if not line.strides[axis])
        if length >= 2 * chunks and 8 * chunks * partial <= math.prod(shape):
            return axis
    return lengths.index(max(lengths))


@functools.lru_cache(256)
def shape_loop(shape: Shape, body: Body, pointers: int, target: Target) -> tuple[LoopKernel, int, float]:
    """The kernel for a loop body, its number of chunks, and its work."""
    if not shape:
        return LoopKernel(shape, body, pointers, 1, 0, 1), 1, len(body)
    shape, body = _merge_axes(shape, body)
    varies = [depth == len(shape) for depth in depths(body)]
    inner = [line for line, moving in zip(body, varies) if moving]
    lanes = target.lanes(FLOAT32 if any(line.dtype == FLOAT32 for line in inner) else FLOAT64)
    lanes = min(lanes, 1 << (shape[-1] - 1).bit_length())
    # Scattered stores may collide, so they go in order: on one thread, and by whole rows or single elements.
    scattered = [line for line in body if line.op in ("set", "accumulate") and len(line.args) > 1]
    if any(varies[line.args[1]] or not line.strides[-1] for line in scattered):
        lanes = 1
    each = sum(_line_cost(line, lanes, varies) for line in inner) + 1
    work = math.prod(shape[:-1]) * (math.ceil(shape[-1] / lanes) * each + 4)
    reductions = [line for line in body if line.op == "reduce"]
    chunks = 1 if scattered else chunk_count(work)
    split = _split_axis(shape, lanes, reductions, chunks)
    unit = lanes if split == len(shape) - 1 else 1
    share = math.ceil(shape[split] / chunks / unit) * unit
    chunks = math.ceil(shape[split] / share)
    if chunks > 1:
        body = tuple(
            line._replace(chunk_stride=_row(line, shape))
            if line.op == "reduce" and not line.strides[split]
            else line
            for line in body
        )
    return LoopKernel(shape, body, pointers, lanes, split, share), chunks, work


def _row(line: Instruction, shape: Shape) -> int:
    """The room for one chunk's partial results. Threads that add to them in memory get cache lines of their own."""
    size, unit = _result_size(line, shape), _CACHE_LINE // line.dtype.itemsize
    return 1 if size == 1 else math.ceil(size / unit) * unit
