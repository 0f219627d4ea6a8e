"""From fused groups to steps: a kernel's description, apart from the buffers and numbers that it is given."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

from autodiff.compiler.chunks import chunk_count, shape_loop
from autodiff.compiler.expression import Buffer, Expr, load
from autodiff.compiler.fusion import Group
from autodiff.compiler.native.loop_kernel import Instruction, LoopKernel
from autodiff.compiler.native.machine import Target
from autodiff.compiler.native.matmul_kernel import MatmulKernel, Tiling
from autodiff.compiler.tasks import Call, Product, Store


class Place(NamedTuple):
    buffer: Buffer
    offset: int


@dataclass(eq=False)
class Step:
    action: LoopKernel | MatmulKernel | Call
    reads: list[Buffer]
    writes: list[Buffer]
    places: list[Place] = field(default_factory=list)
    scalars: list[float] = field(default_factory=list)
    chunks: int = 1
    work: float = 0  # roughly, in vector instructions


class _Body:
    """A loop's instructions. A value that the loop stores and then reads stays in its register."""

    def __init__(self, stores: Sequence[Store], wanted: set[Buffer]) -> None:
        self.lines: list[Instruction] = []
        self.step = Step(cast(Any, None), [], [])
        self.numbers: dict[Expr, int] = {}
        self.forwarded: dict[Expr, Expr] = {}
        for store in stores:
            if store.op == "set" and store.target is not None and not store.target.source.rewritten:
                self.forwarded[store.target] = store.value
        # A scalar kernel may read what it stored through another view, so later stores decide on earlier ones.
        kept, seen = [], set[Expr]()
        for store in reversed(stores):
            if store.result is None or store.result.slot or store.result in wanted:
                kept.append(store)
                self.want(store.loads, seen, wanted)
        for store in reversed(kept):
            self.store(store)

    def want(self, loads: Sequence[Expr], seen: set[Expr], wanted: set[Buffer]) -> None:
        stack = list(loads)
        while stack:
            expr = stack.pop()
            if expr.op == "load" and expr not in seen:
                seen.add(expr)
                if expr in self.forwarded:
                    stack += (self.forwarded[expr], *self.forwarded[expr].leaves)
                else:
                    wanted.add(expr.source)

    def place(self, expr: Expr) -> int:
        self.step.places.append(Place(expr.source, expr.offset))
        return len(self.step.places) - 1

    def store(self, store: Store) -> None:
        value, target = self.number(store.value), store.target
        if target is None:
            self.lines.append(Instruction("check", store.value.dtype, (value,)))
        else:
            args = (value, *map(self.number, target.args[:1]))
            self.lines.append(
                Instruction(store.op, target.dtype, args, self.place(target), target.strides, store.combine)
            )
            self.step.writes.append(target.source)

    def number(self, root: Expr) -> int:
        numbers, stack = self.numbers, [root]
        while stack:
            expr = stack.pop()
            if expr in numbers:
                continue
            same = self.forwarded.get(expr)
            missing = [arg for arg in ((same,) if same else expr.args) if arg not in numbers]
            if missing:
                stack += expr, *reversed(missing)
            elif same:
                numbers[expr] = numbers[same]
            else:
                numbers[expr] = len(self.lines)
                self.lines.append(self.instruction(expr, tuple([numbers[arg] for arg in expr.args])))
        return numbers[root]

    def instruction(self, expr: Expr, args: tuple[int, ...]) -> Instruction:
        if expr.op == "load":
            self.step.reads.append(expr.source)
            return Instruction("load", expr.dtype, args, self.place(expr), expr.strides)
        if expr.op == "index":
            return Instruction("index", expr.dtype, (), expr.offset, expr.strides)
        if expr.op == "const" and expr.dtype.kind == "f" and repr(expr.source) not in ("0.0", "1.0"):
            self.step.scalars.append(expr.source)
            return Instruction("scalar", expr.dtype, (), len(self.step.scalars) - 1)
        return Instruction(expr.op, expr.dtype, args, expr.source)


def _loop_steps(stores: Sequence[Store], wanted: set[Buffer], target: Target) -> list[Step]:
    body = _Body(stores, wanted)
    if not body.lines:
        return []
    step = body.step
    kernel, step.chunks, step.work = shape_loop(stores[0].shape, tuple(body.lines), len(step.places), target)
    step.action, steps = kernel, [step]
    for line in kernel.body if step.chunks > 1 else ():
        if line.chunk_stride:  # each chunk reduces into its own row, and another step combines the rows
            final = step.places[line.number].buffer
            rows = Buffer(step.chunks * line.chunk_stride, final.dtype)
            step.places[line.number] = Place(rows, 0)
            step.writes[step.writes.index(final)] = rows
            rank = 1 if final.size == 1 else 2
            shape, strides = (step.chunks, final.size)[:rank], (line.chunk_stride, 1)[:rank]
            last = Store("reduce", shape, load(rows, 0, strides), load(final, 0, (0, 1)[:rank]), line.combine)
            steps += _loop_steps([last], {final}, target)
    return steps


@functools.lru_cache(256)
def _product_kernel(dtype: Any, a: Any, b: Any, target: Target) -> tuple[MatmulKernel, int, float]:
    (*batch, m, k), n = a[0], b[0][-1]
    tiling = Tiling.of(m, n, dtype, target)
    tiles = math.prod((*batch, *tiling.count(m, n)))
    work = tiles * k * tiling.rows * math.ceil(tiling.columns / tiling.lanes)
    share = math.ceil(tiles / chunk_count(work))
    return (
        MatmulKernel(dtype, tuple(batch), m, n, k, a[1], b[1], tiling, share),
        math.ceil(tiles / share),
        work,
    )


def _product_step(task: Product, target: Target) -> Step:
    a, b = task.a.expr, task.b.expr
    kernel, chunks, work = _product_kernel(
        a.dtype, (task.a.shape, a.strides), (task.b.shape, b.strides), target
    )
    places = [Place(a.source, a.offset), Place(b.source, b.offset), Place(task.result, 0)]
    return Step(kernel, [a.source, b.source], [task.result], places, [], chunks, work)


def make_steps(groups: Sequence[Group], target: Target) -> list[Step]:
    """The steps that run these groups, leaving out the stores that nothing reads from memory."""
    wanted: set[Buffer] = set()
    steps: list[Step] = []
    for group in reversed(groups):
        task = group.tasks[0]
        if isinstance(task, Store):
            steps += reversed(_loop_steps(cast(list[Store], group.tasks), wanted, target))
        elif isinstance(task, Call):
            steps.append(Step(task, [expr.source for expr in task.loads], [task.result]))
            wanted.update(steps[-1].reads)
        elif task.result.slot or task.result in wanted:
            steps.append(_product_step(task, target))
            wanted.update(steps[-1].reads)
    return steps[::-1]
