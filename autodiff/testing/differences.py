"""The slope of a function along a line, from its values alone, with an estimate of the error.

The function is evaluated on a ladder of steps, each `RATIO` times the one below. Three neighbouring rungs
give one extrapolated slope. Small steps suffer from rounding and large ones from curvature and kinks, so the
best is the most precise one that no smaller step contradicts (Lepski's method).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

import numpy as np

from autodiff.testing.problem import Vector

RATIO = 4.1231  # no simple fraction, so that the steps do not all fall on a function's period
FIRST_STEP = 1.3e-4  # rung 0, as a share of the input's size
SAFETY = 16  # the errors are typical sizes; this many of them make a bound
_COARSEST = 1e10  # times float64's rounding: a little worse than float32

Side = Literal["both", "left", "right"]


class Slope(NamedTuple):
    """Estimates for several outputs at once. The error is infinite where there is none."""

    value: Vector
    error: Vector
    step: Vector


def rung_of(step: float) -> int:
    """The rung whose step is nearest to this one."""
    return round((np.log(step) - np.log(FIRST_STEP)) / np.log(RATIO))


class Ladder:
    """`change(t)` is how far the outputs move in a step `t`, and `noise` is their known rounding error."""

    def __init__(self, change: Callable[[float], Vector], noise: Vector) -> None:
        self._change = change
        self.noise = noise
        self.rungs: dict[int, tuple[float, Vector, Vector]] = {}

    def climb(self, rungs: Iterable[int]) -> None:
        """Evaluate the function on these rungs too."""
        for rung in rungs:
            if rung not in self.rungs:
                step = FIRST_STEP * np.float64(RATIO) ** rung
                self.rungs[rung] = step, self._change(-step) / -step, self._change(step) / step

    def slopes(self, side: Side = "both") -> Slope:
        """The estimate from each three neighbouring rungs, smallest steps first."""
        rungs = sorted(self.rungs)
        steps, left, right = map(np.array, zip(*(self.rungs[rung] for rung in rungs)))
        if side == "both":
            value, error = _extrapolate((left + right) / 2, 2, 4)
            # Central differences are blind to a kink. It shows as a gap between the sides that stays open.
            error = np.maximum(error, np.abs(_extrapolate(right - left, 1, 3)[0]) / 2)
        else:
            value, error = _extrapolate(left if side == "left" else right, 1, 2)
        whole = np.subtract(rungs[2:], rungs[:-2]) == 2
        value, error, step = value[whole], error[whole], steps[:-2, None][whole]
        known = np.isfinite(value) & np.isfinite(error)
        # Scatter that smaller steps show is there at larger ones too, even if they happen to line up.
        scatter = np.maximum.accumulate(np.where(known, error * step, 0))
        error = np.where(known, (scatter + self.noise) / step, np.inf)
        return Slope(np.where(known, value, 0), error, np.broadcast_to(step, value.shape))

    def best(self, side: Side = "both", longest: float = np.inf) -> Slope:
        """The most precise estimate that agrees with all from smaller steps, up to a `longest` step."""
        value, error, step = self.slopes(side)
        low = np.maximum.accumulate(value - SAFETY * error)
        high = np.minimum.accumulate(value + SAFETY * error)
        error = np.where((low <= high) & (step <= longest), error, np.inf)
        chosen = error.argmin(0), np.arange(value.shape[1])
        return Slope(value[chosen], error[chosen], step[chosen])

    def flat(self, longest: float) -> Vector:
        """Whether no step up to `longest` changed the output at all: on the left, and on the right."""
        return ~np.any([sides for step, *sides in self.rungs.values() if step <= longest], 0)

    def stairs(self, longest: float, slope: Vector) -> Vector:
        """Rounding beyond the known noise: scatter that stays level as the step grows, unlike curvature's.

        To count as rounding it must be small, both beside the values and beside what `slope` does to them.
        """
        _, error, step = self.slopes()
        scatter = error * step
        tallest = np.clip(self.noise * _COARSEST, slope * longest / 1e4, slope * longest / SAFETY)
        level = (scatter[2:] < 4 * scatter[:-2]) & (step[2:] <= longest) & (scatter[2:] < tallest)
        return scatter[2:].max(0, where=level & (scatter[2:] > 8 * self.noise), initial=0)


def _extrapolate(quotients: Vector, first: int, second: int) -> tuple[Vector, Vector]:
    """Richardson's limit at step 0, for errors that go as two powers of the step, and its likely error."""
    once = quotients[:-1] + (quotients[:-1] - quotients[1:]) / (RATIO**first - 1)
    gap = once[:-1] - once[1:]
    return once[:-1] + gap / (RATIO**second - 1), np.abs(gap)
