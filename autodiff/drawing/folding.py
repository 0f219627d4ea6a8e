"""Making any graph small enough to read, by the gentlest means that will do."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

from autodiff.drawing.loops import fold_loops
from autodiff.drawing.picture import Box, Picture, pile, plural, unique

_ROOMY = 36
_MOST_BOXES = 70
_MOST_EDGES = 140
_MOST_LEAVES = 8  # into one box
_MOST_USES = 8  # of one variable or constant
_STRETCHES = 5


def fold_repeats(picture: Picture) -> None:
    """Fold loops, and long lists of variables or constants that go into one operation."""
    leaves = [box for box in picture.steps if box.is_leaf]  # those that are results
    if len(leaves) > _MOST_LEAVES:
        used = {source for box in picture.steps for source in box.inputs}
        unused = pile([leaf for leaf in leaves if leaf not in used])
        picture.steps = unused + [box for box in picture.steps if not box.is_leaf]
    fold_loops(picture, _same_code)
    _pile_leaves(picture, _MOST_LEAVES)


def fold_crowds(picture: Picture) -> None:
    """While the picture is too large, fold runs of similar layers, and then whole stretches."""
    if not is_roomy(picture):
        fold_loops(picture, _same_kinds)
    if _is_crowded(picture):
        _fold_stretches(picture)
        _pile_leaves(picture, 2)


def _same_code(box: Box) -> Hashable:
    return box.site, box.layers, *(group.title for group in box.groups)


def _same_kinds(box: Box) -> Hashable:
    shape = getattr(box.value, "shape", None)
    return box.site, box.operation, shape, *(group.subtitle or group.title for group in box.groups)


def is_roomy(picture: Picture) -> bool:
    """Whether it would fit on a slide."""
    return len(picture.boxes()) <= _ROOMY


def _is_crowded(picture: Picture) -> bool:
    edges = sum(len(set(box.inputs)) + len(box.carried) for box in picture.steps)
    return len(picture.boxes()) > _MOST_BOXES or edges > _MOST_EDGES


def _pile_leaves(picture: Picture, most: int) -> None:
    for box in picture.steps:
        leaves = unique(source for source in box.inputs if source.is_leaf)
        if len(leaves) > most:
            piles = [replace(leaf, groups=()) if leaf.count > 1 else leaf for leaf in pile(leaves)]
            box.inputs = [source for source in box.inputs if not source.is_leaf] + piles


def _fold_stretches(picture: Picture) -> None:
    """Fold consecutive operations, which cannot make a cycle. The end and the first alarms stay apart."""
    steps = picture.steps
    apart = {*steps[-2:], *[box for box in steps if box.alarms][:3]}
    longest = -(-len(steps) // _STRETCHES)
    stretches: list[list[Box]] = []
    for box in steps:
        if not stretches or len(stretches[-1]) == longest or box in apart or stretches[-1][0] in apart:
            stretches.append([])
        stretches[-1].append(box)
    picture.steps = [stretch[0] if len(stretch) == 1 else _merge(stretch) for stretch in stretches]
    stand_ins = {box: merged for stretch, merged in zip(stretches, picture.steps) for box in stretch}
    behind: dict[Box, set[Box]] = {}
    for box in picture.steps:
        sources = [s for s in unique(stand_ins.get(source, source) for source in box.inputs) if s is not box]
        implied = {earlier for source in sources for earlier in behind.get(source, ())}
        behind[box] = implied.union(source for source in sources if not source.is_leaf)
        box.inputs = [source for source in sources if source not in implied or box.kind != "folded"]
        box.carried, box.groups = [], ()
        box.inputs = [replace(s, groups=()) if s.is_leaf and s.groups else s for s in box.inputs]
    total = plural(sum(box.count for box in steps), "operation")
    picture.notes = [note for note in picture.notes if not note.startswith("Each loop")]
    picture.notes.append(f"{total} are folded into stretches, in the order in which they ran.")
    picture.notes.append("Only the arrows between neighbouring stretches are drawn.")


def _merge(stretch: list[Box]) -> Box:
    counts: Counter[str] = Counter()
    for box in stretch:
        counts[box.operation] += box.count
    commonest = counts.most_common(4)
    details = [f"{count:,} {operation}" for operation, count in commonest]
    if others := counts.total() - sum(count for _, count in commonest):
        details.append(plural(others, "other"))
    return Box(
        "folded",
        plural(counts.total(), "operation"),
        inputs=[source for box in stretch for source in box.inputs],
        details=details,
        alarms=list(dict.fromkeys(alarm for box in stretch for alarm in box.alarms)),
        line=stretch[0].line,
        count=counts.total(),
        is_result=any(box.is_result for box in stretch),
    )


def repeat_shared_leaves(picture: Picture) -> None:
    """Draw a much-used variable or constant beside each use. Its long edges would take minutes to lay out."""
    uses = Counter(source for box in picture.steps for source in unique(box.inputs) if source.is_leaf)
    shared = {leaf for leaf, count in uses.items() if count > _MOST_USES}
    for box in picture.steps:
        box.inputs = [replace(s, groups=box.groups) if s in shared else s for s in unique(box.inputs)]
    if shared:
        picture.notes.append("Variables and constants with many uses are repeated beside each.")
