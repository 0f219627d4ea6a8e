"""Planning one workspace for all of a program's intermediate values."""

from __future__ import annotations

import bisect
from collections.abc import Sequence

from autodiff.compiler.expression import Buffer
from autodiff.compiler.native.machine import CACHE_LINE
from autodiff.compiler.steps import Step


def _room(buffer: Buffer) -> int:
    return max(-(-buffer.size * buffer.dtype.itemsize // CACHE_LINE), 1) * CACHE_LINE


class _Heap:
    def __init__(self) -> None:
        self.gaps: list[tuple[int, int]] = []  # start and stop, in order
        self.size = 0

    def take(self, size: int) -> int:
        for i, (start, stop) in enumerate(self.gaps):
            if stop - start >= size or stop == self.size:
                self.gaps[i : i + 1] = [(start + size, stop)] if start + size < stop else []
                break
        else:
            start = self.size
        self.size = max(self.size, start + size)
        return start

    def give_back(self, start: int, stop: int) -> None:
        i = bisect.bisect(self.gaps, (start, stop))
        if i < len(self.gaps) and self.gaps[i][0] == stop:
            stop = self.gaps.pop(i)[1]
        if i and self.gaps[i - 1][1] == start:
            i -= 1
            start = self.gaps.pop(i)[0]
        self.gaps.insert(i, (start, stop))


def plan_memory(steps: Sequence[Step]) -> tuple[dict[Buffer, int], int]:
    """Each intermediate buffer's byte offset, and the total size. Room is reused once a buffer is dead."""
    last = {buffer: step for step in steps for buffer in (*step.reads, *step.writes)}
    heap, offsets = _Heap(), {}
    for step in steps:
        own = [b for b in dict.fromkeys((*step.writes, *step.reads)) if not b.slot and b.constant is None]
        for buffer in own:
            if buffer not in offsets:
                offsets[buffer] = heap.take(_room(buffer))
        for buffer in own:
            if last[buffer] is step:
                heap.give_back(offsets[buffer], offsets[buffer] + _room(buffer))
    return offsets, heap.size
