"""What a gradient check ends in."""

from __future__ import annotations

from dataclasses import dataclass


class GradientError(AssertionError):
    """A gradient disagrees with finite differences. What could not be found out is None."""

    argument: str | None = None  # the argument or parameter
    index: tuple[int, ...] | None = None  # its worst element
    analytic: float | None = None  # what the backward pass gives there
    numeric: float | None = None  # what finite differences give
    pattern: str | None = None
    operation: str | None = None  # the name of the operation whose rule is wrong


class InconclusiveError(AssertionError):
    """Finite differences cannot tell whether a gradient is right."""


@dataclass(frozen=True)
class Report:
    """What a check that passed has covered."""

    inputs: tuple[str, ...]
    elements: int
    order: int
    evaluations: int
    error: float  # the largest disagreement, as a share of the gradient's size
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        names = ", ".join(self.inputs) if len(self.inputs) <= 6 else f"{len(self.inputs)} inputs"
        orders = "the gradient is" if self.order == 1 else f"derivatives up to order {self.order} are"
        summary = (
            f"gradcheck: {orders} right for {names} ({self.elements:,} element{'s' * (self.elements != 1)}, "
            f"{self.evaluations:,} evaluations, relative error {self.error:.0e})."
        )
        return "\n  ".join([summary, *self.notes])
