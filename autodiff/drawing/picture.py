"""What a picture holds, as plain data. It is read from a graph, folded, and written as DOT or as text."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from autodiff.core.origin import Line

BoxKind = Literal["variable", "constant", "operation", "backward", "layer", "folded", "kernel"]


@dataclass(eq=False)
class Group:
    """A labelled frame around boxes: one call of a layer, one operation's backward rule, or a loop."""

    kind: Literal["layer", "backward", "loop", "program"]
    title: str
    subtitle: str = ""
    sizes: list[float | None] = field(default_factory=list)  # of a loop: each step's gradient


@dataclass(eq=False)
class Box:
    """One value, with the operation that made it; or several, folded."""

    kind: BoxKind
    title: str = ""  # what was done: `mean`, `a * b`, `Dense`
    operation: str = ""  # the same in one word: `mean`, `multiply`, `Dense`
    name: str | None = None
    value: Any = None  # an array, a Blank, or None where there is no one value
    grad: Any = None
    inputs: list[Box] = field(default_factory=list)
    carried: list[Box] = field(default_factory=list)  # inputs that come from the previous step of a loop
    groups: tuple[Group, ...] = ()  # outermost first
    details: list[str] = field(default_factory=list)
    alarms: list[str] = field(default_factory=list)  # a NaN or an infinity begins here
    line: Line | None = None
    site: Hashable = None  # equal for two runs of one piece of code, and for two copies of one leaf
    layers: tuple[int, ...] = ()  # the ids of the layers that made it
    count: int = 1  # how many operations or leaves it stands for
    is_result: bool = False

    @property
    def is_leaf(self) -> bool:
        return self.kind in ("variable", "constant")

    @property
    def heading(self) -> str:
        if self.name is None:
            return self.title or self.kind
        return f"{self.name} = {self.title}" if self.title else self.name


@dataclass
class Picture:
    """`steps` are oldest first. Variables and constants are reached through them, unless they are results."""

    steps: list[Box]
    notes: list[str] = field(default_factory=list)

    def boxes(self) -> list[Box]:
        """Every box, with each variable and constant just before its first use."""
        return unique(box for step in self.steps for box in (*(i for i in step.inputs if i.is_leaf), step))

    def length(self) -> int:
        """The number of boxes on the longest path."""
        lengths: dict[Box, int] = {}
        for box in self.boxes():
            lengths[box] = 1 + max((lengths.get(source, 0) for source in box.inputs), default=0)
        return max(lengths.values())


def unique(boxes: Iterable[Box]) -> list[Box]:
    return list(dict.fromkeys(boxes))


def shared_groups(boxes: Iterable[Box]) -> tuple[Group, ...]:
    """The groups that hold all of `boxes`."""
    return tuple(level[0] for level in zip(*(box.groups for box in boxes)) if len(set(level)) == 1)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def pile(leaves: Sequence[Box]) -> list[Box]:
    """Variables as one box, and constants as another."""
    piles = []
    for kind in ("variable", "constant"):
        same = list({leaf.site: leaf for leaf in leaves if leaf.kind == kind}.values())
        if len(same) > 1:
            first, last = same[0], same[-1]
            box = Box(first.kind, count=sum(leaf.count for leaf in same), site=(first.site, last.site))
            box.groups, box.details = last.groups, [plural(box.count, kind)]
            if first.name and last.name:
                box.name = " … ".join(dict.fromkeys([first.name, last.name]))
            else:
                box.title = box.details.pop()
            shapes = {getattr(leaf.value, "shape", None) for leaf in same}
            if len(shapes) == 1 and None not in shapes:
                box.details.append(f"each {shapes.pop() or 'a scalar'}")
            box.alarms = list(dict.fromkeys(alarm for leaf in same for alarm in leaf.alarms))
            same = [box]
        piles += same
    return piles
