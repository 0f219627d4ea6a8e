"""Cutting large steps into chunks for threads to share."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence

from autodiff.compiler.expression import Buffer, Shape, load
from autodiff.compiler.native.kernel import MOST_CHUNKS
from autodiff.compiler.native.loop_kernel import Instruction, LoopKernel
from autodiff.compiler.native.machine import CACHE_LINE, Target
from autodiff.compiler.steps import Place, Step, loop_step
from autodiff.compiler.tasks import Call, Store

# Work is in vector instructions, of which a core does about ten thousand in a microsecond.
_ALONE = 80_000  # less than this does not repay moving half of its data to another core
_FOLLOWING = 4_000  # but if half of its data is there already, this much repays leaving it there
_BESIDE_BLAS = 20
_CHUNK = 160_000


def _result_size(line: Instruction, shape: Shape) -> int:
    return math.prod(n for n, stride in zip(shape, line.strides) if stride)


def _split_axis(kernel: LoopKernel, chunks: int) -> int:
    """The outermost axis that is long enough, unless that needs too much room for partial results."""
    shape, reductions = kernel.shape, [line for line in kernel.body if line.op == "reduce"]
    lengths = [*shape[:-1], math.ceil(shape[-1] / kernel.lanes)]
    for axis, length in enumerate(lengths):
        partial = sum(_result_size(line, shape) for line in reductions if not line.strides[axis])
        if (length >= 4 * chunks or length % chunks == 0) and 4 * chunks * partial <= math.prod(shape):
            return axis
    return lengths.index(max(lengths))


@functools.lru_cache(256)
def _split_loop(kernel: LoopKernel, chunks: int) -> tuple[LoopKernel, int]:
    if not kernel.shape or any(line.is_scattered for line in kernel.body):  # those stores may collide
        return kernel, 1
    axis = _split_axis(kernel, chunks)
    unit = kernel.lanes if axis == len(kernel.shape) - 1 else 1
    share = math.ceil(kernel.shape[axis] / chunks / unit) * unit
    if share >= kernel.shape[axis]:
        return kernel, 1
    body = list(kernel.body)
    for i, line in enumerate(body):
        if line.op == "reduce" and not line.strides[axis]:
            size, unit = _result_size(line, kernel.shape), CACHE_LINE // line.dtype.itemsize
            body[i] = line._replace(chunk_stride=1 if size == 1 else math.ceil(size / unit) * unit)
    return kernel._replace(body=tuple(body), split=axis, share=share), math.ceil(kernel.shape[axis] / share)


def _combine_partials(step: Step, kernel: LoopKernel, target: Target) -> list[Step]:
    """Give each chunk its own row to reduce into, and return the steps that combine the rows."""
    stores: dict[Shape, list[Store]] = {}
    for line in kernel.body:
        if line.chunk_stride:
            final = step.places[line.number].buffer
            rows = Buffer(step.chunks * line.chunk_stride, final.dtype)
            step.places[line.number] = Place(rows, 0)
            step.writes[step.writes.index(final)] = rows
            rank = 1 if final.size == 1 else 2
            shape, partial = (step.chunks, final.size)[:rank], load(rows, 0, (line.chunk_stride, 1)[:rank])
            store = Store("reduce", shape, partial, load(final, 0, (0, 1)[:rank]), line.combine)
            stores.setdefault(shape, []).append(store)
    return [loop_step(group, target) for group in stores.values()]


def split_steps(steps: Sequence[Step], target: Target) -> Iterator[Step]:
    """The steps, with the large ones in chunks. How they are cut never depends on the number of threads."""
    spread: set[Buffer] = set()  # written by several threads
    calls = [step.action for step in steps if isinstance(step.action, Call)]
    # BLAS's threads go on spinning after a call, and ours would then wait their turn for a core.
    beside_blas = any(call.op.primitive.core and not call.only_if for call in calls)
    enough = _ALONE * (_BESIDE_BLAS if beside_blas else 1)
    for step in steps:
        kernel, after = step.action, []
        follows = step.work >= _FOLLOWING and not spread.isdisjoint(step.reads)
        if not isinstance(kernel, Call) and (follows or step.work >= enough):
            # A power of two divides evenly among the usual numbers of threads.
            wanted = 2 if step.work < _ALONE else 2 ** int(math.log2(max(step.work / _CHUNK, 4)))
            wanted = min(wanted, MOST_CHUNKS)
            if isinstance(kernel, LoopKernel):
                step.action, step.chunks = _split_loop(kernel, wanted)
                after = _combine_partials(step, step.action, target)
            else:
                step.action = kernel._replace(share=math.ceil(kernel.share / wanted))
                step.chunks = math.ceil(kernel.share / step.action.share)
            if step.chunks > 1:
                spread.update(
                    buffer for buffer in step.writes if buffer.size * buffer.dtype.itemsize >= 2**15
                )
        yield from (step, *after)
