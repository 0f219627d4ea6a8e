"""Putting a failed or inconclusive check into words."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autodiff.core.origin import operation_name
from autodiff.testing.blame import Audit, at_line
from autodiff.testing.patterns import pattern_of
from autodiff.testing.probe import Finding, Probe, Rows, Status
from autodiff.testing.problem import Problem
from autodiff.testing.survey import Survey
from autodiff.testing.verdicts import GradientError, InconclusiveError


def failure(survey: Survey, finding: Finding, audits: Sequence[Audit], what: str) -> GradientError:
    """The error for a wrong gradient. `audits` end with the guilty operation, if there is one."""
    problem = survey.problem
    block = problem.inputs[finding.line.which]
    culprit = audits[-1] if audits and audits[-1].guilty else None
    pattern = None
    if culprit is not None:
        pattern = pattern_of(culprit.survey.problem, culprit.survey.worst.line, culprit.node)
    pattern = pattern or pattern_of(problem, finding.line)
    finding, rows = _one_output(survey.rows, finding)
    lines = _values(finding, rows)
    if pattern is not None:
        lines["pattern"] = pattern
    kinks = [audit for audit in audits if audit.kinked]
    if culprit is not None:
        argument = culprit.survey.problem.inputs[culprit.survey.worst.line.which].name
        lines["guilty operation"] = f"{culprit.place}, in its rule for {argument}"
    elif problem.cuts:
        lines["likely cause"] = (
            f"every rule is right, but the gradient stops at {', '.join(problem.cuts[:3])}"
        )
    elif unclear := [audit for audit in audits if audit.unclear]:
        lines["likely cause"] = f"{unclear[0].place}, whose rule could not be cleared"
    elif kinks:
        lines["likely cause"] = f"f has a slope here, but is computed through a kink of {kinks[0].place}"
    else:
        lines["likely cause"] = (
            "every rule is right, so a value bypasses the graph, or a branch holds only here"
        )
    if problem.warnings:
        lines["warning"] = next(iter(problem.warnings))
    error = GradientError(_table(f"gradcheck: {what} with respect to {block.name} is wrong.", lines))
    error.argument, error.pattern = block.name, pattern
    error.analytic, error.numeric = float(finding.claimed[finding.row]), float(finding.measured[finding.row])
    error.index = block.locate(finding.line.positions[0]) if len(finding.line.positions) == 1 else None
    error.operation = culprit and operation_name(culprit.node)
    return error


def _one_output(rows: Rows, finding: Finding) -> tuple[Finding, Rows]:
    """Narrow a finding about a sum of outputs down to one of them, if one shows it alone."""
    best = finding, rows
    weights = rows.weights[finding.row]
    while finding.status >= Status.OUTSIDE and (used := np.flatnonzero(weights)).size > 1:
        halves = np.zeros((2, weights.size))
        for half, part in zip(halves, np.array_split(used, 2)):
            half[part] = weights[part] if part.size > 1 else 1
        rows = Rows(rows.problem, halves)
        finding = Probe(rows, finding.line).run()
        weights = halves[finding.row]
    return (finding, rows) if finding.status >= Status.OUTSIDE else best


def _values(finding: Finding, rows: Rows) -> dict[str, str]:
    problem, row, (which, positions, _) = rows.problem, finding.row, finding.line
    block = problem.inputs[which]
    if len(positions) == 1:
        lines = {
            "worst element": f"{block.element(positions[0])} = {problem.point[which][positions[0]]:.10g}"
        }
    else:
        lines = {"direction": f"{len(positions)} elements of {block.name}, moved together"}
    used = np.flatnonzero(weights := rows.weights[row])
    if used.size != 1:
        lines["slope of"] = "a random sum of the outputs"
    elif weights[used[0]] != 1:
        lines["slope of"] = f"{weights[used[0]]:.6g} * {problem.output_element(used[0])}"
    elif problem.value.size > 1:
        lines["slope of"] = problem.output_element(used[0])
    lines["backward pass"] = f"{finding.claimed[row]:.10g}"
    if finding.status == Status.OUTSIDE and finding.sides is not None:
        left, right = (side[row] for side in finding.sides)
        lines["finite differences"] = f"{left:.10g} from the left and {right:.10g} from the right"
    elif np.isfinite(finding.margin[row]):
        lines["finite differences"] = f"{finding.measured[row]:.10g} ± {finding.margin[row]:.1g}"
    else:
        lines["finite differences"] = "none: the function is not finite on either side"
    return lines


def _table(headline: str, lines: dict[str, str]) -> str:
    return "\n".join([headline, *(f"  {label + ':':<20}{text}" for label, text in lines.items())])


def imprecise(survey: Survey, finding: Finding, obstacle: str, what: str) -> InconclusiveError:
    """The error for a slope that finite differences could not pin down."""
    name = survey.problem.inputs[finding.line.which].name
    lines = _values(finding, survey.rows)
    lines["reason"] = "the function jumps or is too steep here, or rounding drowns its changes"
    lines["nor rule by rule"] = obstacle
    lines["way out"] = "check at another point, drop large constant terms, and keep primitives in float64"
    return InconclusiveError(
        _table(f"gradcheck: cannot tell if {what} with respect to {name} is right.", lines)
    )


def not_finite(problem: Problem, what: str) -> InconclusiveError:
    """The error for a function that has no finite value to differentiate."""
    position = int(np.isfinite(problem.value).argmin())
    value = "NaN" if np.isnan(problem.value[position]) else "infinite"
    origin = next((node for node in problem.operations if not np.isfinite(node.out).all()), None)
    began = "" if origin is None else f", beginning in {operation_name(origin)}{at_line(origin)}"
    return InconclusiveError(
        f"gradcheck: cannot tell if {what} is right: the function itself is {value} there "
        f"({problem.output_element(position)}{began}). Check at a point inside its domain."
    )


def no_finite_input() -> InconclusiveError:
    """The error for a point from which no step can be taken."""
    return InconclusiveError("gradcheck: every input is infinite or NaN. Check at a finite point.")


def not_repeatable() -> InconclusiveError:
    """The error for a function that gives different results for the same input."""
    return InconclusiveError(
        "gradcheck: f is not repeatable: it gave different results for the same input. Tensors, ad.random "
        "and the global state of np.random and random are held fixed, but a Generator, a counter or an "
        "iterator is not. Create it inside f, with a fixed seed, or draw from ad.random."
    )
