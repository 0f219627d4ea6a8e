"""Code for a nest of loops, vectorised along the last axis."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from autodiff.compiler.native.builder import BOOL, INT32, INT64, DType, Pointer, Value
from autodiff.compiler.native.elementwise import ELEMENTWISE
from autodiff.compiler.native.interior import interior
from autodiff.compiler.native.kernel import Kernel, read, write
from autodiff.compiler.native.machine import Target

_UNROLLED = 2  # a row of up to this many vectors, in a loop over rows, has no loop of its own
_FAILED = -1, -1  # the key of the total that says in which lanes a check has failed


class Instruction(NamedTuple):
    """One line of a loop body. `args` are the numbers of earlier lines.

    - "const": `number` itself. "scalar": the kernel's scalar of that `number`.
    - "index": `number` plus the loop counters times `strides`.
    - "load": from pointer `number` at `strides`; any args are a further offset and a condition.
    - "set": stores its first argument likewise, moved by the second. "accumulate" adds it to what is there.
    - "reduce": combines it by the ufunc `combine` over the axes whose stride is 0.
    - "check": fails the kernel unless its argument is true throughout.
    - "astype", or the name of an elementwise operation.
    """

    op: str
    dtype: DType
    args: tuple[int, ...] = ()
    number: Any = None
    strides: tuple[int, ...] = ()
    combine: str = ""
    chunk_stride: int = 0  # between the partial results of a reduction whose axis is split into chunks

    @property
    def is_scattered(self) -> bool:
        return self.op in ("set", "accumulate") and len(self.args) > 1


class LoopKernel(NamedTuple):
    shape: tuple[int, ...]
    body: tuple[Instruction, ...]
    pointers: int
    lanes: int
    split: int  # the axis that is cut into chunks
    share: int  # how much of it a chunk takes

    def emit(self, target: Target) -> Kernel:
        return _Emitter(self, target).emit()


def depths(body: tuple[Instruction, ...]) -> list[int]:
    """For each line, the number of loops that it must be inside."""
    found: list[int] = []
    for line in body:
        own = max([axis + 1 for axis, stride in enumerate(line.strides) if stride], default=0)
        found.append(max([own, *(found[arg] for arg in line.args)]))
    return found


def identity(combine: str, dtype: DType) -> Any:
    """The value that a reduction starts from."""
    if combine in ("add", "multiply") or dtype == BOOL:
        return combine in ("multiply", "minimum")
    low, high = (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low if combine == "maximum" else high


class _Emitter:
    def __init__(self, kernel: LoopKernel, target: Target) -> None:
        self.kernel, self.target, self.rank = kernel, target, len(kernel.shape)
        self.code = code = Kernel(kernel.pointers, target)
        self.bounds: list[tuple[Any, Any]] = [(0, n) for n in kernel.shape]
        if kernel.shape:
            self.bounds[kernel.split] = code.share(kernel.share, kernel.shape[kernel.split])
        self.values: dict[int, Value] = {}
        # Running results held in registers, by line and, for one that runs down columns, first column.
        self.totals: dict[tuple[int, int], Value] = {}
        self.column = 0
        length = kernel.shape[-1] if kernel.shape else 0
        longest = kernel.lanes * (_UNROLLED if self.rank > 1 else 1)
        unrolled = length <= longest and isinstance(self.bounds[-1][0] if length else 0, int)
        self.columns = range(0, length if unrolled else 0, kernel.lanes)
        # Rows inside it get a second loop, with no tests. Scattered stores must keep their order.
        self.interior = None if any(line.is_scattered for line in kernel.body) else interior(kernel)
        self.known: dict[int, bool] = {}
        self.counters: list[Value] = []
        self.mask: Value | None = None  # the lanes in use, where a row does not fill its last vector
        self.pointers: dict[int, Pointer] = {}
        self.levels: list[list[int]] = [[] for _ in range(self.rank + 1)]
        self.opened: list[list[tuple[int, int]]] = [
            [] for _ in range(self.rank + 1)
        ]  # the totals that span each level
        for i, (line, depth) in enumerate(zip(kernel.body, depths(kernel.body))):
            stores = line.op in ("set", "accumulate", "reduce")
            self.levels[self.rank if stores or line.op == "check" else depth].append(i)
            if stores or line.op == "load":
                self.pointers[i] = code.argument(line.number, line.dtype)
            if line.chunk_stride:
                self.pointers[i] += code.chunk * line.chunk_stride
            if line.op == "reduce":
                first = max([a + 1 for a, s in enumerate(line.strides[:-1]) if s], default=0)
                if not line.strides[-1]:
                    self.opened[first].append((i, -1))
                elif first < self.rank - 1:
                    self.opened[first] += [(i, column) for column in self.columns]

    def emit(self) -> Kernel:
        self.totals[_FAILED] = self.code.number(False, BOOL, self.kernel.lanes)
        self.level(0)
        return self.code.close(self.totals[_FAILED].any().astype(INT64))

    def level(self, depth: int) -> None:
        body, lanes = self.kernel.body, self.kernel.lanes
        for i in self.levels[depth]:
            if i not in self.known:
                self.line(i, body[i], lanes if depth == self.rank else 1)
        if depth == self.rank:
            return
        for i, column in self.opened[depth]:
            start = identity(body[i].combine, body[i].dtype)
            self.totals[i, column] = self.code.number(start, body[i].dtype, lanes)
        if depth < self.rank - 1:
            self.loop(depth, *self.bounds[depth], 1, ragged=False)
        else:
            self.row(depth)
        for i, column in self.opened[depth]:
            line, total = body[i], self.totals.pop((i, column))
            if column < 0:
                self.merge(i, line, total.fold(ELEMENTWISE[line.combine].emit), 0, None)
            else:
                self.merge(i, line, total, column * line.strides[-1], self.mask_at(column))

    def mask_at(self, column: int) -> Value | None:
        lanes, left = self.kernel.lanes, self.kernel.shape[-1] - column
        return self.code.vector([lane < left for lane in range(lanes)], BOOL) if left < lanes else None

    def row(self, depth: int) -> None:
        lanes, length, (start, stop) = self.kernel.lanes, self.kernel.shape[-1], self.bounds[depth]
        whole = length - length % lanes
        if self.columns:
            for column in self.columns:
                self.column = column
                self.turn(depth, self.code.number(self.column, INT64), self.mask_at(self.column))
            return
        inside = self.inside(start, stop) if self.interior else None
        if whole == length or self.target.has_masks:
            self.loop(depth, start, stop, lanes, whole < length, inside)
        else:
            end = whole if isinstance(stop, int) else stop.intrinsic("smin", whole)
            self.loop(depth, start, end, lanes, False, inside)
            self.loop(depth, whole, stop, lanes, ragged=True)
        if self.interior and inside:
            outside, self.known = dict(self.values), self.interior.known
            self.values |= {i: self.code.number(holds, BOOL) for i, holds in self.known.items()}
            self.loop(depth, *inside, lanes, ragged=False)
            self.values, self.known = outside, {}

    def inside(self, start: Any, stop: Any) -> tuple[Value, Value]:
        """Where this part of this row enters the interior and leaves it; -1 and -1 if it does not."""
        assert self.interior is not None
        *spans, (low, high) = self.interior.spans
        first = self.code.number(start, INT64).intrinsic("smax", low)
        last = self.code.number(stop, INT64).intrinsic("smin", high)
        enters = first < last
        for counter, (low, high) in zip(self.counters, spans):
            enters &= (counter >= low) & (counter < high)
        return enters.select(first, -1), enters.select(last, -1)

    def loop(
        self,
        depth: int,
        start: Any,
        stop: Any,
        step: int,
        ragged: bool,
        skipped: tuple[Value, Value] | None = None,
    ) -> None:
        code, mask = self.code, None
        if skipped:
            start = skipped[0].equals(start).select(skipped[1], start)
        with code.loop(start, stop, step, list(self.totals.values())) as loop:
            self.totals = dict(zip(self.totals, loop.carried))
            if ragged:
                left = (self.kernel.shape[-1] - loop.index).intrinsic("smin", step)
                mask = code.vector(range(step), INT32) < left.astype(INT32)
            self.turn(depth, loop.index, mask)
            loop.carried = list(self.totals.values())
            if skipped:
                loop.index = (loop.index + step).equals(skipped[0]).select(skipped[1] - step, loop.index)
        self.totals = dict(zip(self.totals, loop.carried))

    def turn(self, depth: int, counter: Value, mask: Value | None) -> None:
        self.counters.append(counter)
        self.mask = mask
        self.level(depth + 1)
        self.mask = None
        self.counters.pop()

    def offset(self, strides: tuple[int, ...]) -> Any:
        terms = [counter if s == 1 else counter * s for counter, s in zip(self.counters, strides) if s]
        return sum(terms[1:], terms[0]) if terms else 0

    def line(self, i: int, line: Instruction, lanes: int) -> None:
        code, args = self.code, [self.values[arg] for arg in line.args]
        stride = line.strides[-1] if line.strides else 0
        match line.op:
            case "const":
                self.values[i] = code.number(line.number, line.dtype)
            case "scalar":
                self.values[i] = code.scalar(line.number, line.dtype)
            case "index":
                first = code.number(self.offset(line.strides) + line.number, INT64).astype(line.dtype)
                steps = [lane * stride for lane in range(lanes)]
                self.values[i] = first + code.vector(steps, line.dtype) if lanes > 1 else first
            case "load" if args and args[1].text == "0":
                self.values[i] = code.number(0, line.dtype)
            case "load":
                at, mask = self.pointers[i] + self.offset(line.strides), self.mask
                if args:
                    at += args[0]
                    if args[1].text != "1":
                        mask = args[1] if mask is None else mask & args[1]
                self.values[i] = read(at, stride, lanes, mask)
            case "set" | "accumulate":
                at, value = self.pointers[i] + self.offset(line.strides), args[0].spread(lanes)
                at = at + args[1] if len(args) > 1 else at
                if line.op == "accumulate":
                    value = ELEMENTWISE["add"].emit(read(at, stride, lanes, self.mask), value)
                write(at, stride, value, self.mask)
            case "reduce":
                key = i, self.column if stride else -1
                if key in self.totals:
                    total = self.totals[key]
                    new = ELEMENTWISE[line.combine].emit(total, args[0])
                    self.totals[key] = new if self.mask is None else self.mask.select(new, total)
                else:
                    self.merge(i, line, args[0].spread(lanes), 0, self.mask)
            case "check":
                self.totals[_FAILED] |= ~args[0] if self.mask is None else self.mask & ~args[0]
            case "astype":
                self.values[i] = args[0].astype(line.dtype)
            case _:
                self.values[i] = ELEMENTWISE[line.op].emit(*args)

    def merge(self, i: int, line: Instruction, value: Value, moved: int, mask: Value | None) -> None:
        """Store a reduction's result, combined with those of earlier turns of the enclosing loops."""
        at, stride = self.pointers[i] + self.offset(line.strides) + moved, line.strides[-1]
        turns = [
            counter.differs(start)
            for counter, (start, _), moves in zip(self.counters, self.bounds, line.strides)
            if not moves
        ]
        if turns:
            later = turns[0]
            for turn in turns[1:]:
                later |= turn
            earlier = later.select(read(at, stride, value.lanes, mask), identity(line.combine, line.dtype))
            value = ELEMENTWISE[line.combine].emit(earlier, value)
        write(at, stride, value, mask)
