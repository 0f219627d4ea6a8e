"""A picture as text, for terminals: one line for each box, oldest first."""

from __future__ import annotations

from autodiff.drawing.picture import Box, Group, Picture, shared_groups, unique
from autodiff.drawing.values import description, printable, rows, summary


def as_text(picture: Picture) -> str:
    """Each line has the box's number, its heading, the numbers of its inputs, and what it shows."""
    boxes = _in_order(picture.boxes())
    ids = {box: f"#{i}" for i, box in enumerate(boxes, 1)}
    table: list[list[str]] = []
    previous = Box("constant")
    for box in boxes:
        for level in range(len(shared_groups([previous, box])), len(box.groups)):
            table.append(["", "  " * level + _title(box.groups[level]), "", ""])
        sources = [ids[source] for source in unique(box.inputs)]
        sources += [f"previous {ids[source]}" for source in box.carried]
        facts = [*box.details, description(box), *(f"{label} {summary(array)}" for label, array in rows(box))]
        facts += [f"!! {alarm}" for alarm in box.alarms]
        heading = "  " * len(box.groups) + printable(box.heading)
        inputs = f"<- {', '.join(sources)}" if sources else ""
        table.append([ids[box], heading, inputs, "  ".join(map(printable, filter(None, facts)))])
        previous = box
    widths = [min(max(map(len, column)), 40) for column in zip(*table)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return "\n".join([*lines, *map(printable, picture.notes)])


def _in_order(boxes: list[Box]) -> list[Box]:
    """Each group in one piece, after the variables and constants that go into it from outside."""
    starts: dict[tuple[Group, ...], int] = {}
    places: dict[Box, float] = {box: i for i, box in enumerate(boxes)}
    for i, box in enumerate(boxes):
        for level in range(len(box.groups)):
            starts.setdefault(box.groups[: level + 1], i)
        for leaf in (source for source in box.inputs if source.is_leaf):
            level = len(shared_groups([leaf, box]))
            if level < len(box.groups):
                places[leaf] = min(places[leaf], starts[box.groups[: level + 1]] - 0.5)
    return sorted(boxes, key=places.__getitem__)


def _title(group: Group) -> str:
    return printable(f"{group.title} ({group.subtitle}):" if group.subtitle else f"{group.title}:")
