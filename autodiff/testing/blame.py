"""Checking the operations of a graph one by one, each at the values that it was given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.graph import Blank, Node
from autodiff.core.origin import operation_name, scopes, user_line
from autodiff.core.primitive import apply
from autodiff.core.tensor import Tensor, variable, wrap
from autodiff.testing.probe import Status
from autodiff.testing.problem import Problem, flat
from autodiff.testing.survey import FEW_ELEMENTS, FEW_OUTPUTS, Survey, random_signed, rows_for


class Audit(NamedTuple):
    """The check of one operation on its own."""

    node: Node
    survey: Survey
    guilty: bool

    @property
    def kinked(self) -> bool:
        """Whether an operation that is not guilty was given a point where it has no derivative."""
        return bool(self.survey.having(Status.KINK, Status.OUTSIDE, Status.WRONG))

    @property
    def unclear(self) -> bool:
        """Whether its rule stays in doubt.

        A faint slope, as where tanh saturates, is accepted of a rule that is right where slopes are clear.
        The library's own rules are tested there, and the user's are tried closer to zero.
        """
        if self.survey.having(Status.UNSURE):
            return True
        if not self.survey.having(Status.FAINT) or is_built_in(self.node):
            return False
        # Longer steps that contradict the rule are not outweighed by a flat stair somewhere else.
        if any((f.gaps > 3 * f.margin).any() for f in self.survey.having(Status.FAINT)):
            return True
        problem = self.survey.problem
        closer = (problem.moved([x / 4**n for x in problem.point]) for n in range(1, 6))
        statuses = (Survey(rows_for(p)).run().status for p in closer if p and np.isfinite(p.value).all())
        return next((status for status in statuses if status != Status.FAINT), None) != Status.RIGHT

    @property
    def place(self) -> str:
        """Its name, and where the user wrote it."""
        text = operation_name(self.node)
        for scope in scopes(self.node):
            if scope.kind != "function":
                text += f" in {'layer' if scope.kind == 'layer' else 'the rule of'} {scope.name}"
                break
        return text + at_line(self.node)


def at_line(node: Node) -> str:
    """Words for the user's line that made a node, if it was one of the user's."""
    line = user_line(node)
    return "" if line is None else f" at {line}"


def is_built_in(node: Node) -> bool:
    """Whether the operation is one of the library's."""
    return node.primitive.is_registered


def audits(problem: Problem) -> Iterator[Audit]:
    """Check each operation that the gradient passes through: the user's own first, and the latest first."""
    problem = Problem(problem.function, problem.variables, problem.values, opened=True)
    usable = np.isfinite(problem.value)
    problem.pull(random_signed(np.random.default_rng(2), usable.size) * usable)
    on_path = set(problem.nodes)
    reached = [(node, node.grad) for node in reversed(problem.operations) if node.grad is not None]
    for node, cotangent in sorted(reached, key=lambda pair: is_built_in(pair[0])):
        wanted = flat(np.asarray(cotangent != 0) * (1 + 1j if np.iscomplexobj(node.out) else 1)) != 0
        wanted |= getattr(node, "blamed", False)  # a NaN spreads even where the cotangent is 0
        if wanted.any():
            built_in = is_built_in(node)
            rows = rows_for(_alone(node, on_path), wanted, few=1 if built_in else FEW_OUTPUTS)
            survey = Survey(rows, few=2 if built_in else FEW_ELEMENTS).run()
            yield Audit(node, survey, survey.status >= Status.OUTSIDE and not _shares_a_tie(survey))


def _shares_a_tie(survey: Survey) -> bool:
    """Whether a rule that disagrees with the slopes merely divides the gradient among tied elements.

    It must be right close by, give no share larger than any that it gives there, and have them add up.
    """
    worst, beside = survey.worst, survey.beside()
    which, positions, _ = worst.line
    x = survey.problem.point[which]
    tied = np.count_nonzero(np.isin(x, x[positions])) > np.unique(x[positions]).size
    if not beside or not np.isfinite(worst.claimed).all() or not (tied or survey.worst_is_at_kink()):
        return False
    nearby = [point.pull(survey.rows.weights[worst.row])[0][which] for point in beside]
    low, high = 1.01 * np.nanmin(nearby, initial=0), 1.01 * np.nanmax(nearby, initial=0)
    return (
        (len(positions) > 1 or low <= worst.claimed[worst.row] <= high)
        and survey.together(which).status != Status.WRONG
        and Survey(rows_for(beside[0])).run().status < Status.OUTSIDE
    )


def _alone(node: Node, on_path: set[Node]) -> Problem:
    args: list[Any] = []
    variables: dict[Tensor, str] = {}
    for i, (value, parent) in enumerate(zip(node.args, node.parents)):
        if isinstance(value, Blank):  # its rules never read it, so any values will do where there are none
            value = getattr(
                parent, "out", np.random.default_rng(3).normal(size=value.shape).astype(value.dtype)
            )
        if parent in on_path:
            args.append(variable(value))
            variables[args[-1]] = f"argument {i}"
        else:
            args.append(wrap(value) if isinstance(value, np.ndarray) else value)
    return Problem(lambda: apply(node.primitive, args, node.params), variables, opened=True)
