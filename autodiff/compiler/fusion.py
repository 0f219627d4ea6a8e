"""Grouping loops of one shape, so that they go through memory once and pass values in registers."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from autodiff.compiler.expression import Buffer, Expr, Shape
from autodiff.compiler.tasks import Call, Store, Task

_MOST_WEIGHT = 600  # of one kernel; more would spill registers and take long to compile
_RECENT = 8  # groups of each shape that a loop may join


@dataclass(eq=False)
class Group:
    """Tasks that run as one step. Only Stores share a group."""

    bit: int
    tasks: list[Task] = field(default_factory=list)
    needs: dict[Group, None] = field(default_factory=dict)
    needed_by: list[Group] = field(default_factory=list)
    ancestors: int = 0  # the bits of all that must run before it
    known: set[Expr | None] = field(
        default_factory=set
    )  # the loads whose values it stores, and so has at hand
    touched: set[Buffer] = field(default_factory=set)
    weight: int = 0

    def depend_on(self, other: Group) -> None:
        if other is self or other in self.needs:
            return
        self.needs[other] = None
        other.needed_by.append(self)
        gained, stack = other.ancestors | other.bit, [self]
        while stack:
            group = stack.pop()
            if gained & ~group.ancestors:
                group.ancestors |= gained
                stack += group.needed_by


def _weight(store: Store) -> int:
    return store.value.cost + 4 * len(store.value.leaves) + 4


def _is_scattered(store: Store) -> bool:
    return store.target is not None and bool(store.target.args)


class _Fuser:
    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.writers: dict[Buffer, dict[Group, None]] = {}
        self.open: dict[Shape, deque[Group]] = {}
        self.checks: dict[Group, None] = {}

    def add(self, task: Task) -> None:
        loads, result = task.loads, task.result
        needs: dict[Group, None] = {}
        for load in loads:
            needs |= self.writers.get(load.source, {})
        if result is not None and result.rewritten:
            needs |= self.writers.pop(result, {})
        if type(task) is Call:  # it may be a user's function that an earlier branch protects
            needs |= self.checks
        fusible = type(task) is Store and not _is_scattered(task)
        group = self.choose(task, loads, needs) if type(task) is Store and fusible else None
        if group is None:
            group = Group(1 << len(self.groups))
            self.groups.append(group)
            if type(task) is Store and fusible:
                self.open.setdefault(task.shape, deque(maxlen=_RECENT)).appendleft(group)
        group.tasks.append(task)
        for need in needs:
            group.depend_on(need)
        if result is None:
            self.checks[group] = None
        else:
            self.writers.setdefault(result, {})[group] = None
        if type(task) is Store:
            group.weight += _weight(task)
            group.touched.update(load.source for load in loads if all(load.strides))
            if task.is_final:
                group.known.add(task.target)

    def choose(self, store: Store, loads: list[Expr], needs: dict[Group, None]) -> Group | None:
        """The group that `store` can join and shares the most memory with."""
        before = 0
        for need in needs:
            before |= need.ancestors
        best, most = None, 0.0
        for group in self.open.get(store.shape, ()):
            if group.bit & before or group.weight + _weight(store) > _MOST_WEIGHT:
                continue
            # With no loop, statements simply run in order. In one, only this turn's values are there yet.
            if store.shape and group in needs and not self.has_all(group, store, loads):
                continue
            shared = sum([2 if load in group.known else load.source in group.touched for load in loads])
            gain = shared + (0 if store.shape else 0.5)
            if gain > most:
                best, most = group, gain
        return best

    def has_all(self, group: Group, store: Store, loads: list[Expr]) -> bool:
        result = store.result
        if result is not None and result.rewritten and any(task.result is result for task in group.tasks):
            return False
        return all(load in group.known or group not in self.writers.get(load.source, ()) for load in loads)


def _in_order(groups: Sequence[Group]) -> Iterator[Group]:
    """Each group after those that it needs, and otherwise as they were made."""
    seen = set()
    for root in groups:
        stack = [] if root in seen else [(root, iter(root.needs))]
        seen.add(root)
        while stack:
            need = next((need for need in stack[-1][1] if need not in seen), None)
            if need is None:
                yield stack.pop()[0]
            else:
                seen.add(need)
                stack.append((need, iter(need.needs)))


def fuse(tasks: Sequence[Task]) -> list[Group]:
    """The tasks in groups, in an order in which they can run."""
    fuser = _Fuser()
    for task in tasks:
        fuser.add(task)
    return list(_in_order(fuser.groups))
