"""Folding loops: where the same code ran several times in a row, keep the last step and the count."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace

from autodiff.drawing.picture import Box, Group, Picture, pile, shared_groups, unique
from autodiff.drawing.values import magnitude

_FEWEST_STEPS = 3
_FEWEST_BOXES = 13  # a shorter loop reads better in full
_PERIODS_TRIED = 12


def fold_loops(picture: Picture, likeness: Callable[[Box], Hashable]) -> None:
    """Fold each run of steps that are alike, and then the runs inside and around those."""
    while True:
        steps = picture.steps
        numbers: dict[Hashable, int] = {}
        # The alarms count, so that the step where a NaN begins stays apart.
        tokens = [numbers.setdefault((likeness(box), *box.alarms), len(numbers)) for box in steps]
        stand_ins: dict[Box, Box] = {}
        users = Counter(source for box in steps for source in set(box.inputs))
        for start, period, count in _runs(tokens):
            stand_ins |= _fold(
                [steps[i : i + period] for i in range(start, start + count * period, period)], users
            )
        if not stand_ins:
            return
        picture.steps = [box for box in steps if stand_ins.get(box, box) is box]
        for box in picture.steps:
            box.inputs = unique(stand_ins.get(source, source) for source in box.inputs)
            box.carried = unique(stand_ins.get(source, source) for source in box.carried)
        note = "Each loop is folded into its last step; dashed arrows come from the step before."
        if note not in picture.notes:
            picture.notes.append(note)


def _runs(tokens: list[int]) -> Iterator[tuple[int, int, int]]:
    """(start, period, count) of the repeats. They are sought from the end: a first step is often special."""
    latest: dict[int, int] = {}
    earlier = []  # where each token last stood
    for i, token in enumerate(tokens):
        earlier.append(latest.get(token, -1))
        latest[token] = i
    last = len(tokens) - 1
    while last > 0:
        best, twin = (0, 0), earlier[last]
        for _ in range(_PERIODS_TRIED):
            if twin < 0:
                break
            period, matched = last - twin, 0
            while matched <= twin and tokens[twin - matched] == tokens[last - matched]:
                matched += 1
            count = matched // period + 1
            if count >= _FEWEST_STEPS and count * period > best[0] * best[1]:
                best = period, count
            twin = earlier[twin]
        length = best[0] * best[1]
        if length >= _FEWEST_BOXES:
            yield last + 1 - length, *best
        last -= length if length >= _FEWEST_BOXES else 1


def _fold(steps: list[list[Box]], users: Counter[Box]) -> dict[Box, Box]:
    """Make the last step stand for all. Returns the box that stands for each."""
    step_of = {box: i for i, step in enumerate(steps) for box in step}
    outer = shared_groups(step_of)
    loop = Group("loop", f"× {len(steps):,}")
    loop.sizes = [magnitude(step[-1].grad) for step in steps]
    stand_ins: dict[Box, Box] = {}

    def enclose(box: Box) -> tuple[Group, ...]:
        return (*outer, loop, *box.groups[len(outer) :])

    uses = Counter(leaf for step in steps for leaf in {s for box in step for s in box.inputs if s.is_leaf})
    for leaf, count in Counter(source for box in step_of for source in set(box.inputs)).items():
        if uses[leaf] > 1 and count == users[leaf]:  # every step uses it, and nothing else does
            leaf.groups = enclose(leaf)
    piles: dict[tuple[Box, ...], list[Box]] = {}
    for column in zip(*steps):
        inputs, carried = [], []
        own: dict[int, list[Box]] = defaultdict(list)  # the leaves of one step alone, by their position
        for box in column:
            carried += box.carried
            for position, source in enumerate(box.inputs):
                if uses[source] == 1:
                    own[position].append(source)
                elif step_of.get(source, step_of[box]) < step_of[box]:
                    carried.append(source)
                else:
                    inputs.append(source)
        for leaves in map(tuple, own.values()):
            if leaves not in piles:
                piles[leaves] = [
                    replace(leaf, groups=enclose(leaf) if len(leaves) > 1 else leaf.groups[: len(outer)])
                    for leaf in pile(leaves)
                ]
            inputs += piles[leaves]
        kept = column[-1]
        kept.inputs, kept.carried, kept.groups = inputs, carried, enclose(kept)
        kept.is_result = any(box.is_result for box in column)
        kept.count = sum(box.count for box in column)
        stand_ins |= dict.fromkeys(column, kept)
    return stand_ins
