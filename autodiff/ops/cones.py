"""The tip of a cone, such as a norm at 0, where the slope is taken as 0 and the curvature is unknown.

The square of a norm is smooth there, but the chain rule meets 0 times infinity on the way to its Hessian.
So a direction that leaves the tip gets NaN. One that stays on it, as on the diagonal of a matrix of
distances, gets the 0 that is right for it.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.mode import current_mode
from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor
from autodiff.ops.registry import surely_none


def _moves(direction: Any, tip: Any) -> Any:
    return tip & (direction != 0)


def _zeros(a: Any, x: Any, tip: Any, forwards: bool) -> Any:
    return np.zeros(np.broadcast_shapes(np.shape(a), x.shape, tip.shape), x.dtype)


def _unknown(cotangent: Any, direction: Any, tip: Any) -> Any:
    dtype = np.result_type(cotangent, direction)  # a real result would lose an imaginary direction
    return np.where(_moves(direction, tip), np.nan, np.zeros_like(cotangent, dtype))


# The part of the slope that is 0 at the tip, times a cotangent or, `forwards`, a direction.
_slope: Primitive = Primitive(
    "tip_slope",
    _zeros,
    lambda g, out, a, x, tip, forwards: _slope(g, x, tip, forwards=not forwards),
    lambda g, out, a, x, tip, forwards: _curvature(g, a, tip) if forwards else _curvature(a, g, tip),
    None,
    kind=Kind.ELEMENTWISE,
    register=False,
)
# Its derivative. The cotangent's value plays no part: a 0 there is just what the square of a norm sends.
_curvature: Primitive = Primitive(
    "tip_curvature",
    _unknown,
    lambda g, out, cotangent, direction, tip: _curvature(np.ones((), g.dtype), g, _moves(direction, tip)),
    lambda g, out, cotangent, direction, tip: _curvature(cotangent, g, tip),
    None,
    kind=Kind.ELEMENTWISE,
    register=False,
)


def pointed(cotangent: Any, g: Any, x: Any, length: Any) -> Any:
    """For a rule: `cotangent`, which is `g` times the slope in `x`, with a tip where `length` is 0."""
    if not isinstance(x, Tensor) or not current_mode().grad or surely_none(tip := length == 0):
        return cotangent
    return cotangent + _slope(g, x, tip, forwards=False)
