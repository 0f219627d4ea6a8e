"""From fused groups to steps: a kernel's description, apart from the buffers and numbers that it is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

from autodiff.compiler.expression import Buffer, Expr
from autodiff.compiler.fusion import Group
from autodiff.compiler.loops import shape_loop
from autodiff.compiler.native.loop_kernel import Instruction, LoopKernel
from autodiff.compiler.native.machine import Target
from autodiff.compiler.tasks import Call, Store, WholeKernel


class Place(NamedTuple):
    buffer: Buffer
    offset: int


@dataclass(eq=False)
class Step:
    action: LoopKernel | WholeKernel | Call
    reads: list[Buffer]
    writes: list[Buffer]
    places: list[Place] = field(default_factory=list)
    scalars: list[float] = field(default_factory=list)
    work: float = 0  # roughly, in vector instructions
    chunks: int = 1


class _Body:
    """A loop's instructions. A value that the loop stores and then reads stays in its register."""

    def __init__(self, stores: Sequence[Store], beside: Sequence[Store]) -> None:
        self.lines: list[Instruction] = []
        self.reads: list[Buffer] = []
        self.writes: list[Buffer] = []
        self.places: list[Place] = []
        self.scalars: list[float] = []
        self.numbers: dict[Expr, int] = {}
        self.forwarded = {store.target: store.value for store in beside if store.is_final}
        for store in stores:
            self.store(store)

    def place(self, expr: Expr) -> int:
        self.places.append(Place(expr.source, expr.offset))
        return len(self.places) - 1

    def store(self, store: Store) -> None:
        value, target = self.number(store.value), store.target
        if target is None:
            self.lines.append(Instruction("check", store.value.dtype, (value,)))
        else:
            args = (value, *map(self.number, target.args[:1]))
            self.lines.append(
                Instruction(store.op, target.dtype, args, self.place(target), target.strides, store.combine)
            )
            self.writes.append(target.source)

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
            self.reads.append(expr.source)
            return Instruction("load", expr.dtype, args, self.place(expr), expr.strides)
        if expr.op == "index":
            return Instruction("index", expr.dtype, (), expr.offset, expr.strides)
        if expr.op == "const" and expr.dtype.kind == "f" and repr(expr.source) not in ("0.0", "1.0"):
            self.scalars.append(expr.source)
            return Instruction("scalar", expr.dtype, (), len(self.scalars) - 1)
        return Instruction(expr.op, expr.dtype, args, expr.source)


def loop_step(stores: Sequence[Store], target: Target, beside: Sequence[Store] = ()) -> Step:
    """One loop that does these stores, and computes on the way what it needs of those `beside` them."""
    body = _Body(stores, beside)
    kernel, work = shape_loop(stores[0].shape, tuple(body.lines), len(body.places), target)
    return Step(kernel, body.reads, body.writes, body.places, body.scalars, work)


def _needed(stores: Sequence[Store], wanted: set[Buffer]) -> list[Store]:
    """Those of a loop's stores that something reads from memory. Adds what they read to `wanted`."""
    at_hand = {store.target: store for store in stores if store.is_final}
    kept, seen = [], set()
    for store in reversed(stores):  # a scalar kernel may read what it stored through another view
        if store.result is None or store.result.slot or store.result in wanted:
            kept.append(store)
            loads = store.loads
            while loads:
                if (load := loads.pop()) not in at_hand:
                    wanted.add(load.source)
                elif load not in seen:
                    seen.add(load)
                    loads += at_hand[load].loads
    return kept[::-1]


def make_steps(groups: Sequence[Group], target: Target) -> list[Step]:
    """The steps that run these groups, leaving out whatever nothing reads."""
    wanted: set[Buffer] = set()
    steps: list[Step] = []
    for group in reversed(groups):
        task = group.tasks[0]
        if isinstance(task, Store):
            stores = cast(list[Store], group.tasks)
            if needed := _needed(stores, wanted):
                steps.append(loop_step(needed, target, stores))
            continue
        reads = [expr.source for expr in task.loads]
        if isinstance(task, Call):
            steps.append(Step(task, reads, [task.result]))
            wanted.update(reads)
        elif task.result.slot or task.result in wanted:
            places = [Place(array.expr.source, array.expr.offset) for array in task.arrays]
            steps.append(Step(task.kernel, reads, [task.result], places, [], task.work))
            wanted.update(reads)
    return steps[::-1]
