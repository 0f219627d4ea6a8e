"""Learning-rate schedules: functions of the number of updates so far, whose value multiplies the rate.

They are plain NumPy on a number that the optimizer keeps in a Tensor, so they compile with the step.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nn.inputs import check_count, check_number


@dataclass(frozen=True)
class StepSchedule:
    """Multiplies the rate by `gamma` after every `step_size` updates."""

    step_size: int
    gamma: float = 0.1

    def __post_init__(self) -> None:
        check_count("StepSchedule", "step_size", self.step_size)
        check_number("StepSchedule", "gamma", self.gamma)

    def __call__(self, step: Any) -> Any:
        return self.gamma ** np.floor(step / self.step_size)


@dataclass(frozen=True)
class CosineSchedule:
    """Lowers the rate along half a cosine over `steps` updates, to `final` times itself, where it stays."""

    steps: int
    final: float = 0.0

    def __post_init__(self) -> None:
        check_count("CosineSchedule", "steps", self.steps)
        check_number("CosineSchedule", "final", self.final)

    def __call__(self, step: Any) -> Any:
        return self.final + (1 - self.final) / 2 * (1 + np.cos(np.minimum(step / self.steps, 1.0) * np.pi))


@dataclass(frozen=True)
class WarmupSchedule:
    """Raises the rate evenly, reaching it at update number `steps`; the schedule `then` starts after that."""

    steps: int
    then: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        check_count("WarmupSchedule", "steps", self.steps)

    def __call__(self, step: Any) -> Any:
        rising = np.minimum((step + 1) / self.steps, 1.0)
        return rising if self.then is None else rising * self.then(np.maximum(step - self.steps, 0.0))
