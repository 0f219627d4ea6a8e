"""Recognising the usual mistakes from how a wrong gradient relates to the right one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autodiff.core.graph import Node
from autodiff.testing.differences import Ladder
from autodiff.testing.probe import Line, Rows, Status
from autodiff.testing.problem import Problem, Vector, flat
from autodiff.testing.survey import FEW_ELEMENTS, Survey, random_signed, scales_of

_SAMPLE = 16  # elements of a large input


def pattern_of(problem: Problem, line: Line, node: Node | None = None) -> str | None:
    """The mistake in the gradient of the input that `line` lies in. `node` is given if it is all there is."""
    which, block, rng = line.which, problem.inputs[line.which], np.random.default_rng(4)
    usable = np.isfinite(problem.value)
    weights = random_signed(rng, usable.size) * usable if usable.size > 1 else np.ones(1)
    survey = Survey(Rows(problem, weights[None]))
    gradient = survey.rows.gradients[which][0]
    positions = np.flatnonzero(np.isfinite(problem.point[which]))
    if positions.size > FEW_ELEMENTS:
        positions = np.union1d(rng.choice(positions, _SAMPLE, replace=False), line.positions[:1])
    found = [survey.probe(survey.element(which, position)) for position in positions.tolist()]
    found = [finding for finding in found if finding.status not in (Status.KINK, Status.OUTSIDE)]
    wrong = np.array([finding.status == Status.WRONG for finding in found])
    if not wrong.any():
        return None
    positions = np.array([finding.line.positions[0] for finding in found])
    measured, margin = np.array([(finding.measured[0], finding.margin[0]) for finding in found]).T
    claimed = gradient[positions]

    def fits(candidate: Vector, target: Vector = measured) -> bool:
        return bool((np.abs(candidate - target) <= 3 * margin + 1e-6 * np.abs(target)).all())

    if not np.isfinite(claimed).all():
        return "the gradient is not finite, although the function has a finite slope"
    if not gradient.any():
        return "the gradient is missing: the backward pass gives zero everywhere"
    if fits(-claimed):
        return "the sign is wrong"
    for description, candidate in _rearrangements(block.shaped(gradient)):
        if fits(flat(candidate)[positions]):
            return description
    if weights.size == block.length > 1 and fits(_pushed(survey, which, weights)[positions], claimed):
        return "the Jacobian is transposed: the rule multiplies by it from the wrong side"
    if node is not None and (axis := _unsummed_axis(problem, which, weights, gradient)) is not None:
        return f"a missing sum over broadcast axis {axis}: only one slice of the incoming gradient counts"
    clearest = np.argmax(np.where(wrong, np.abs(measured) / margin, 0))
    factor = claimed[clearest] / measured[clearest]
    if (wrong.sum() > 1 or block.length == 1) and np.isfinite(factor) and fits(claimed / factor):
        hint = _hint(factor, block.value.shape, node)
        return f"a constant factor: the gradient is {factor:.6g} times what it should be{hint}"
    return None


def _rearrangements(gradient: Any) -> Iterator[tuple[str, Any]]:
    if np.iscomplexobj(gradient):
        yield "the gradient is conjugated", gradient.conj()
    if gradient.ndim > 1:
        swapped = (*gradient.shape[:-2], *gradient.shape[:-3:-1])
        yield "the gradient is transposed", gradient.reshape(swapped).swapaxes(-1, -2)
        yield "the gradient is transposed", gradient.reshape(gradient.shape[::-1]).T
    for axis in range(gradient.ndim):
        yield f"the gradient is reversed along axis {axis}", np.flip(gradient, axis)


def _pushed(survey: Survey, which: int, direction: Vector) -> Vector:
    """The Jacobian times a direction, by finite differences."""
    problem, x = survey.problem, survey.problem.point[which]
    scale = np.median(scales_of(x))
    ladder = Ladder(
        lambda step: problem.evaluate(which, x + step * scale * direction) - problem.value,
        np.finfo(float).eps * np.abs(problem.value),
    )
    ladder.climb(range(-4, 3))
    return ladder.best().value / scale


def _unsummed_axis(problem: Problem, which: int, weights: Vector, gradient: Vector) -> int | None:
    """An axis that the input is broadcast along, of which the rule uses the first or last slice alone."""
    output, shape = problem.outputs[0], problem.inputs[which].value.shape
    incoming = output.shaped(weights)
    padded = (1,) * (incoming.ndim - len(shape)) + shape
    for axis, (have, stretched) in enumerate(zip(padded, incoming.shape)):
        for end in (0, -1) if have == 1 < stretched else ():
            one = np.zeros_like(incoming)
            np.moveaxis(one, axis, 0)[end] = np.moveaxis(incoming, axis, 0)[end]
            if np.allclose(problem.pull(flat(one))[0][which], gradient, rtol=1e-9, atol=0):
                return axis
    return None


def _hint(factor: float, shape: tuple[int, ...], node: Node | None) -> str:
    """A factor of 1/n, where the input is broadcast n times, is a sum that was left out or averaged."""
    for other in () if node is None else (node.out, *node.args):
        wide = getattr(other, "shape", ())
        padded = (1,) * (len(wide) - len(shape)) + shape
        counts = [n for have, n in zip(padded, wide) if have == 1 < n]
        for count in (*counts, np.prod(counts, dtype=int)):
            if count > 1 and abs(factor * count - 1) < 1e-5:
                return f", as from a missing sum over a broadcast axis of {count} (or a mean in its place)"
    return ""
