"""Gradient clipping."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from autodiff import Tensor
from autodiff.state import take_gradients
from nn.inputs import check_number
from nn.optim.group import variables_in

Gradients = Mapping[Tensor, Any]


def clipped_by_norm(gradients: Gradients, limit: float) -> tuple[Gradients, Any]:
    """The gradients, scaled down together to a norm of at most `limit`, and the norm that they had."""
    # In float64, since the squares of the float32 gradients that most need clipping overflow.
    squares = [np.square(abs(g).astype(np.float64)).sum() for g in gradients.values()]
    norm = np.sqrt(functools.reduce(np.add, squares, np.float64(0)))
    scale = np.minimum(limit / (norm + 1e-6), 1.0)
    return {parameter: g * scale.astype(g.dtype) for parameter, g in gradients.items()}, norm


def clipped_by_value(gradients: Gradients, limit: float) -> Gradients:
    """The gradients, with each element brought within `limit` of 0. An infinity stays, to be reported."""
    return {
        parameter: np.where((abs(g) > limit) & np.isfinite(g), np.sign(g) * limit, g)
        for parameter, g in gradients.items()
    }


def clip_grad_norm_(params: Any, max_norm: float) -> Tensor:
    """Between `backward()` and `step()`, limit the gradients' joint norm. Returns the norm that they had."""
    limit = check_number("clip_grad_norm_", "max_norm", max_norm)
    gradients, norm = clipped_by_norm(take_gradients(variables_in(params, "clip_grad_norm_")), limit)
    _put_back(gradients)
    return Tensor(norm)


def clip_grad_value_(params: Any, clip_value: float) -> None:
    """Between `backward()` and `step()`, bring each element of the gradients within `clip_value` of 0."""
    limit = check_number("clip_grad_value_", "clip_value", clip_value)
    _put_back(clipped_by_value(take_gradients(variables_in(params, "clip_grad_value_")), limit))


def _put_back(gradients: Gradients) -> None:
    for parameter, gradient in gradients.items():
        parameter.grad = gradient
