"""`ad.gradcheck`: from the findings to a verdict."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.backward import gradients, leading_to
from autodiff.core.graph import ancestry
from autodiff.core.mode import using
from autodiff.core.tensor import Tensor, variable
from autodiff.testing import messages
from autodiff.testing.arguments import bind
from autodiff.testing.blame import Audit, audits
from autodiff.testing.probe import Status
from autodiff.testing.problem import Problem, blocks_of
from autodiff.testing.survey import Survey, random_signed, rows_for
from autodiff.testing.verdicts import Report


def gradcheck(f: Callable[..., Any], *args: Any, wrt: Any = None, order: int = 1) -> Report:
    """Check the gradient of `f(*args)` against finite differences, in float64, with nothing to tune.

    It is checked for every float or complex array in `args`, which may be nested. `wrt` names variables
    that `f` reads, or a whole model; with it, only those of `args` that track a gradient are checked too.
    `f` may return arrays, nested as well. `order=2` also checks the derivative of the gradient.

    Returns a report if the gradient is right. Raises `GradientError` if it is wrong, and
    `InconclusiveError` if finite differences cannot tell. Variables, their gradients, running statistics
    and the random stream are the same for every evaluation, and are left as they were.

    >>> report = gradcheck(lambda x: np.sin(x).sum(), np.array([0.5, 2.0]))
    """
    __tracebackhide__ = True  # pytest then shows the user's line and the message
    if not isinstance(order, int | np.integer) or order < 1:
        raise ValueError(f"gradcheck: order is {order!r}. Pass 1 for gradients, or 2 for theirs too.")
    with using(grad=True, tracer=None), np.errstate(all="ignore"):
        problem = Problem(*bind(f, args, wrt))
        inputs, inquiry = problem.inputs, Inquiry()
        for n in range(1, order + 1):
            problem = problem if n == 1 else _derivative(problem)
            error = inquiry.judge(problem, "the gradient" if n == 1 else f"the derivative of order {n}")
            if error is not None:
                raise error
    return Report(
        inputs=tuple(block.name for block in inputs),
        elements=sum(block.value.size for block in inputs),
        order=order,
        evaluations=sum(survey.problem.evaluations for survey in inquiry.surveys),
        error=max(map(_disagreement, inquiry.surveys)),
        notes=tuple(inquiry.notes),
    )


class Inquiry:
    """Weighs what finite differences say of the whole function, and then of its operations."""

    def __init__(self) -> None:
        self.surveys: list[Survey] = []
        self.notes: dict[str, None] = {}

    def judge(self, problem: Problem, what: str, moved: bool = False) -> AssertionError | None:
        """The error to raise, if any. `moved` says that this is the point beside a kink."""
        if not problem.repeats():
            return messages.not_repeatable()
        survey = Survey(rows_for(problem)).run()
        self.surveys.append(survey)
        if survey.status > Status.KINK and not all(problem.repeats() for _ in range(8)):
            return messages.not_repeatable()
        kinked = bool(survey.having(Status.KINK, Status.OUTSIDE, Status.UNSURE))
        settled = Status.RIGHT if moved else Status.KINK  # for a kink there is still the point beside it
        checked = _until_guilty(problem) if survey.status > settled else []
        if checked and checked[-1].guilty:
            return messages.failure(survey, survey.worst, checked, what)
        if survey.status >= Status.OUTSIDE:
            # Where f has no derivative, rules that are each right may add up to any value.
            kinked = survey.worst_is_at_kink()
            if not kinked or not np.isfinite(survey.worst.claimed).all():
                return messages.failure(survey, survey.worst, checked, what)
        if not np.isfinite(problem.value).all():
            return None if moved else messages.not_finite(problem, what)
        if not survey.findings:
            return messages.no_finite_input()
        if unsure := survey.having(Status.UNSURE, Status.FAINT):
            obstacles = [f"the gradient stops at {cut}" for cut in problem.cuts]
            obstacles += [f"{a.place} is as hard" for a in checked if a.unclear]
            if not all(np.isfinite(finding.claimed).all() for finding in unsure):
                obstacles.append("the gradient is not finite")
            if obstacles:
                return messages.imprecise(survey, unsure[0], obstacles[0], what)
            self.notes["Some slopes were too faint or rough, so each operation was also checked alone."] = (
                None
            )
        for beside in survey.beside() if kinked and not moved else ():
            self.notes["The point is at a kink, so the gradient was also checked just beside it."] = None
            if error := self.judge(beside, f"just beside a kink, {what}", moved=True):
                return error
        return None


def _until_guilty(problem: Problem) -> list[Audit]:
    checked = []
    for audit in audits(problem):
        checked.append(audit)
        if audit.guilty:
            break
    return checked


def _derivative(problem: Problem) -> Problem:
    """The backward pass as a function, of the inputs and of the gradient that it starts from."""
    rng = np.random.default_rng(6)
    weights = [variable(out.shaped(random_signed(rng, out.length))) for out in problem.outputs]

    def backward() -> dict[str, Tensor]:
        seeds: dict[Any, Any] = {}
        for out, weight in zip(blocks_of(problem.function()), weights):
            if out.node is not None:
                seeds[out.node] = seeds[out.node] + weight if out.node in seeds else weight
        targets: dict[Any, Any] = {block.node: block for block in problem.inputs}
        nodes = leading_to(ancestry(seeds), targets)
        seeds = {node: seeds[node] for node in nodes if node in seeds}
        found = gradients(nodes, seeds, targets, differentiable=True)
        return {f"d/d {b.name}": found.get(node, np.zeros_like(b.value)) for node, b in targets.items()}

    incoming = {weight: f"the gradient of {out.name}" for weight, out in zip(weights, problem.outputs)}
    return Problem(backward, problem.variables | incoming)


def _disagreement(survey: Survey) -> float:
    worst = 0.0
    for finding in survey.findings:
        size = np.maximum(survey.rows.sizes[finding.line.which], np.abs(finding.claimed))
        right = (finding.statuses == Status.RIGHT) & (size > finding.margin)
        worst = (np.abs(finding.claimed[right] - finding.measured[right]) / size[right]).max(initial=worst)
    return float(worst)
