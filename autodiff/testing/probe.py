"""One comparison: the backward pass against finite differences, along one direction in one input."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from autodiff.testing.differences import SAFETY, Ladder, Slope, rung_of
from autodiff.testing.problem import Problem, Vector, norm

ALLOWANCE = 2e-7  # a rule may be this far off, as one that holds a float32 constant is
RESOLUTION = 2e-5  # a pass means that an error of this share of the gradient's size would have shown
_AMPLE = 1e-6  # at this precision there is no need for more steps
_EPS = np.finfo(float).eps
_FINEST = -15  # a step of a few hundred units in the input's last place


class Status(enum.IntEnum):
    """What a comparison showed, from best to worst."""

    RIGHT = enum.auto()
    KINK = enum.auto()  # the slopes on the two sides differ, and the gradient lies between them
    FAINT = enum.auto()  # no disagreement, but rounding drowns the slope
    UNSURE = enum.auto()  # no disagreement, but the estimates do not settle
    OUTSIDE = enum.auto()  # the slopes on the two sides differ, and the gradient is not between them
    WRONG = enum.auto()


class Rows:
    """Weighted sums of a problem's outputs, and their gradients by the backward pass."""

    def __init__(self, problem: Problem, weights: Vector) -> None:
        self.problem = problem
        self.weights = weights
        pulled, noise = zip(*map(problem.pull, weights))
        self.gradients = [np.array(rows) for rows in zip(*pulled)]  # for each input, (rows, elements)
        self.noise = np.array(noise)
        self.sizes = [_largest(gradient) for gradient in self.gradients]

    def project(self, change: Vector) -> Vector:
        """The sums of a change in the outputs. An output with no weight may be NaN."""
        finite = np.isfinite(change)
        if finite.all():
            return self.weights @ change
        return np.where(self.weights[:, ~finite].any(1), np.nan, self.weights @ np.where(finite, change, 0))


def _largest(gradient: Vector) -> Vector:
    sizes = np.where(np.isfinite(gradient), np.abs(gradient), 0).max(1, initial=0)
    return np.where(sizes > 0, sizes, sizes.max())


class Line(NamedTuple):
    """A direction in one input. A step of 1 along it is about as large as the input itself."""

    which: int
    positions: Any
    direction: Vector


class Finding(NamedTuple):
    """The outcome for each row. Slopes are for a step of 1 in the element that moves most."""

    line: Line
    statuses: Any
    claimed: Vector
    measured: Vector
    margin: Vector
    step: Vector  # in units of the line's direction
    sides: tuple[Vector, Vector] | None

    @property
    def status(self) -> Status:
        """That of the worst row."""
        return Status(self.statuses.max())

    @property
    def gaps(self) -> Vector:
        """How far apart the two slopes are, in the rows that have the worst status."""
        gaps = np.nan_to_num(np.abs(self.claimed - self.measured), nan=np.inf)
        return np.where(self.statuses == self.statuses.max(), gaps, -1)

    @property
    def row(self) -> int:
        """The worst row. The last is a random sum, and any other is easier to read."""
        return int(self.gaps[:-1].argmax() if (self.gaps[:-1] >= 0).any() else self.gaps.argmax())


class Probe:
    """Takes more and more steps along a line, until the slope there is clear or the steps run out."""

    def __init__(self, rows: Rows, line: Line) -> None:
        self.rows, self.line = rows, line
        self.x = rows.problem.point[line.which]
        gradient = rows.gradients[line.which][:, line.positions]
        terms = gradient * line.direction
        self.unit = np.abs(line.direction).max()
        self.claimed = terms.sum(1)
        self.own_size = np.maximum(norm(terms, 1), np.nan_to_num(np.abs(self.claimed), posinf=0))
        self.size = np.maximum(self.own_size, rows.sizes[line.which] * self.unit)
        self.allowance = ALLOWANCE * self.own_size
        self.reach = max(1.0, 1 / self.unit)  # an input near 0 says nothing of the function's scale
        self.longest = self.reach / 100  # a longer step may confirm a gradient, but not refute one
        noise = rows.noise + _EPS * norm(gradient * self.x[line.positions], 1) + np.finfo(float).tiny
        self.ladder = Ladder(self._change, noise)

    def _at(self, step: float) -> Vector:
        x = self.x.copy()
        x[self.line.positions] += step * self.line.direction
        return x

    def _change(self, step: float) -> Vector:
        problem = self.rows.problem
        return self.rows.project(problem.evaluate(self.line.which, self._at(step)) - problem.value)

    def run(self, start: int = 0, thorough: bool = False) -> Finding:
        """Compare, beginning at the rung `start`.

        A disagreement counts only if `thorough`, which tries every step before it accepts one.
        """
        for stage, rungs in enumerate(self._schedule(start)):
            self.ladder.climb(rungs)
            slope = self.ladder.best()
            # A slope that is small beside the others gets a few more tries at precision of its own.
            size = np.maximum(self.own_size, np.abs(slope.value))
            goal = _AMPLE * np.maximum(size, np.where((size == 0) | (stage > 1), self.size / 100, 0))
            if (SAFETY * slope.error <= goal).all():
                finding = self._finding(self._compare(slope), slope)
                if finding.status == Status.RIGHT or (finding.status == Status.WRONG and not thorough):
                    return finding
        return self._conclude()

    def _schedule(self, start: int) -> Iterator[range]:
        top = rung_of(self.reach)
        yield range(start, start + 3)
        slope = self.ladder.best()
        if self._only_rounding(slope).all():  # longer steps will help
            yield range(start, min(start + 5, top))
            yield range(top - 6, top - 2)
        for low in range(start - 2, -9, -2):
            yield range(low, start)
        yield range(_FINEST, 7)
        yield range(max(top - 16, 0), top + 3)

    def _only_rounding(self, slope: Slope) -> Any:
        return slope.error * slope.step < 8 * self.ladder.noise

    def _margin(self, slope: Slope) -> Vector:
        return SAFETY * slope.error + self.allowance

    def _compare(self, slope: Slope) -> Any:
        margin, gap = self._margin(slope), np.abs(self.claimed - slope.value)
        precise = margin <= RESOLUTION * self.size
        # An infinite gradient is right where the slope keeps growing, so only a settled slope refutes one.
        settled = (margin <= 1e-3 * np.abs(slope.value)) | self._only_rounding(slope)
        refuted = np.where(np.isfinite(self.claimed), gap > 3 * margin, settled & np.isfinite(margin))
        return np.select(
            [refuted, precise & (gap <= 3 * margin)], [Status.WRONG, Status.RIGHT], Status.UNSURE
        )

    def _conclude(self) -> Finding:
        """The verdict when all steps have been tried, and no plain agreement came of it."""
        # At a stationary point the gradient has no size, and the slopes around it stand in.
        _, *around = self.ladder.rungs[rung_of(self.longest)]
        self.size = np.fmax(self.size, np.abs(around).min(0) - SAFETY * self.ladder.noise / self.longest)
        finding = self._weigh()
        # A primitive may round more coarsely than the graph shows. Small steps then see only a flat stair.
        stairs = self.ladder.stairs(self.longest, self.size)
        if (stairs > self.ladder.noise).any():
            self.ladder.noise = np.maximum(stairs, self.ladder.noise)
            before, finding = finding.statuses, self._weigh()
            # The stairs are a guess: they may clear a gradient or cast doubt on it, but not convict it.
            cleared = before < Status.OUTSIDE
            doubted = np.maximum(before, Status.FAINT * (finding.statuses >= Status.OUTSIDE))
            finding.statuses[cleared] = np.minimum(finding.statuses, doubted)[cleared]
        if finding.status == Status.WRONG:
            wrong = np.flatnonzero(finding.statuses == Status.WRONG)
            finding.statuses[wrong[self._too_fine(finding, wrong)]] = Status.FAINT
        return finding

    def _weigh(self) -> Finding:
        """The verdict from the central estimate and the two one-sided ones."""
        both, left, right = (self.ladder.best(side, self.longest) for side in ("both", "left", "right"))
        statuses = self._compare(both)
        undecided = statuses == Status.UNSURE
        statuses[undecided & self._only_rounding(self.ladder.slopes()).any(0)] = Status.FAINT
        statuses[undecided & (self._compare(self.ladder.best()) == Status.RIGHT)] = Status.RIGHT
        flat = (self.claimed == 0) & self.ladder.flat(self.longest)
        statuses[flat.all(0)] = Status.RIGHT
        undecided &= statuses != Status.RIGHT
        # What remains may be a kink, a jump or the edge of the domain, where each side has its own slope.
        on_left, on_right = self._compare(left), self._compare(right)
        edge = np.isinf(left.error) | np.isinf(right.error)
        refuted = np.where(edge, np.maximum(on_left, on_right), np.minimum(on_left, on_right)) == Status.WRONG
        between = (left.value - self.claimed) * np.sign(right.value - self.claimed) < 0
        split = np.abs(left.value - right.value) > self._margin(left) + self._margin(right)
        one_agrees = flat.any(0) | (np.minimum(on_left, on_right) == Status.RIGHT)
        statuses[undecided & (split | one_agrees)] = Status.KINK
        outside = undecided & refuted & (edge | ~between)
        statuses[outside] = np.where(split, Status.OUTSIDE, Status.WRONG)[outside]
        one_side = np.where(left.error < right.error, left, right)
        slope = Slope(*np.where(outside | np.isinf(both.error), one_side, both))
        return self._finding(statuses, slope, (left.value / self.unit, right.value / self.unit))

    def _too_fine(self, finding: Finding, rows: Any) -> Any:
        """Whether the function may turn within the step that refuted these rows, unseen in rounding.

        The backward pass itself tells. It then gives another slope a step away, but not yet a hair away.
        """
        claimed, measured, step = finding.claimed[rows], finding.measured[rows], finding.step[finding.row]
        gap = np.abs(claimed - measured)
        away = np.array([self._claimed_at(t, rows) for t in (-step, step)])
        turns = np.abs(away.mean(0) - claimed) > gap / 3
        swing = np.abs(away - claimed).max(0)  # two swings of about the gap may cancel by chance
        turns |= (swing > np.maximum(gap, np.abs(claimed)) / 3) & (swing < 100 * gap)
        turns |= np.isnan(away).any(0) & np.isfinite(self.ladder.best().error[rows])
        if not turns.any():
            return turns
        hair = np.array([self._claimed_at(t, rows) for t in (-16 * _EPS, 16 * _EPS)])
        return turns & (np.abs(hair - measured) > gap / 3).any(0)

    def _claimed_at(self, step: float, rows: Any) -> Vector:
        problem, (which, positions, direction) = self.rows.problem, self.line
        moved = problem.moved([self._at(step) if i == which else x for i, x in enumerate(problem.point)])
        if moved is None:
            return np.full(len(rows), np.nan)
        return Rows(moved, self.rows.weights[rows]).gradients[which][:, positions] @ direction / self.unit

    def _finding(self, statuses: Any, slope: Slope, sides: tuple[Vector, Vector] | None = None) -> Finding:
        slopes = (values / self.unit for values in (self.claimed, slope.value, self._margin(slope)))
        claimed, measured, margin = slopes
        return Finding(self.line, statuses, claimed, measured, margin, slope.step, sides)
