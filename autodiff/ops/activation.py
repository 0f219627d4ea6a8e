"""The functions of neural networks and log-probabilities that NumPy lacks."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.cotangent import is_finite
from autodiff.core.mode import current_mode
from autodiff.core.primitive import NO_PARAMS, Kind, Primitive, apply
from autodiff.core.sums import sum_keeping
from autodiff.core.tensor import Tensor
from autodiff.core.views import logit_of
from autodiff.ops.conversion import astype, detach, inexact
from autodiff.ops.creation import tensor
from autodiff.ops.reduction import Axes, as_axes, largest, summed
from autodiff.ops.registry import OPERATIONS, alias, elementwise, implements, operand
from autodiff.ops.shape import squeeze


def _relu(x: Any) -> Any:
    """max(x, 0), with slope 0 at 0."""
    if type(x) is np.ndarray and x.ndim and x.dtype.kind == "f" and x.flags.c_contiguous:
        zeros = np.zeros(x.shape, x.dtype)  # against a single number, NumPy uses no vector instructions
        return np.maximum(x, zeros, out=zeros)
    return np.maximum(x, 0)


@np.errstate(over="ignore")  # far to the left exp gives inf, and the quotient rightly 0
def _sigmoid(x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-inexact(x)))


def _sigmoid_slope(g: Any, out: Any, x: Any) -> Any:
    """sigmoid(x) sigmoid(-x): 1 - out would round to 0 far to the right."""
    if isinstance(x, Tensor):  # where exp overflows, the form below would have a NaN derivative
        return g * (out * logistic(-x))
    return g * (out / (1.0 + np.exp(x)))


def _softplus(x: Any) -> Any:
    """log(1 + exp(x)), without overflow."""
    x = inexact(x)
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


relu = elementwise(_relu, lambda g, out, x: g * (out != 0), kind=Kind.SELECT, saves=False)
logistic: Primitive = elementwise(_sigmoid, _sigmoid_slope)
softplus = elementwise(_softplus, lambda g, out, x: g * logistic(x))


def sigmoid(x: Any) -> Tensor:
    """1 / (1 + exp(-x)), without overflow. `logit` of the result is x itself."""
    x = x if isinstance(x, Tensor) else tensor(x)
    out = apply(logistic, (x,), NO_PARAMS)
    out._logit = alias(x)
    return out


sigmoid.primitive = logistic  # type: ignore[attr-defined]
OPERATIONS["sigmoid"] = sigmoid


def before_sigmoid(p: Any) -> Tensor | None:
    """What went into the `sigmoid` that made `p`, however it was moved since. None if it came another way."""
    x = logit_of(p) if isinstance(p, Tensor) else None
    if x is None or x.requires_grad != p.requires_grad:
        return None
    return alias(x) if current_mode().grad else detach(x)


@implements()
def logit(p: Any) -> Any:
    """log(p / (1 - p)). If `p` came from `sigmoid`, this is what went in, even where `p` has saturated."""
    x = before_sigmoid(p)
    if x is None:
        with np.errstate(divide="ignore"):
            return np.log(inexact(p)) - np.log1p(-inexact(p))
    return astype(x, p.dtype)


def _shifted(x: Any, axis: Axes) -> Any:
    """x less its largest finite value, so that exp cannot overflow."""
    x = inexact(x)
    if x.size == 0:
        return x
    peak = largest(x, axis=axis, keepdims=True)
    if isinstance(peak, Tensor) or not is_finite(peak):
        peak = np.where(np.isfinite(peak), peak, 0)
    return x - peak


# The forward functions below are written in calls that Tensors have too, so the compiler can open them up.


def _weights(x: Any, axis: Axes) -> tuple[Any, Any]:
    """exp(x) over that of the largest value, and that value. Equal infinities tie, as other values do."""
    x = inexact(x)
    if x.size == 0:
        return x, 0.0
    peak = largest(x, axis=axis, keepdims=True)
    if not isinstance(peak, Tensor) and is_finite(peak):
        return np.exp(x - peak), peak
    with np.errstate(invalid="ignore"):
        return np.exp(np.where(x == peak, 0, x - peak)), peak


def _logsumexp(x: Any, axis: Axes) -> Any:
    weights, peak = _weights(x, axis)
    with np.errstate(divide="ignore", over="ignore"):
        return np.log(summed(weights, axis=axis, keepdims=True)) + peak


def _shares(x: Any, axis: Axes) -> Any:
    """The slope of `_logsumexp`: a softmax that is defined at infinities too."""
    weights = _weights(x, axis)[0]  # compiled, these are the forward pass's own
    return weights / summed(weights, axis=axis, keepdims=True)


def _softmax(x: Any, axis: Axes) -> Any:
    weights = np.exp(_shifted(x, axis))
    return weights / summed(weights, axis=axis, keepdims=True)


def _log_softmax(x: Any, axis: Axes) -> Any:
    shifted = _shifted(x, axis)
    return shifted - np.log(summed(np.exp(shifted), axis=axis, keepdims=True))


def _softmax_rule(g: Any, out: Any, x: Any, axis: Axes) -> Any:
    return out * (g - sum_keeping(g * out, axis))


normalised = Primitive("softmax", _softmax, _softmax_rule, kind=Kind.REDUCTION, saves=False)
shares = Primitive("shares", _shares, _softmax_rule, kind=Kind.REDUCTION, saves=False)
log_normalised = Primitive(
    "log_softmax",
    _log_softmax,
    lambda g, out, x, axis: g - np.exp(out) * sum_keeping(g, axis),
    kind=Kind.REDUCTION,
    saves=False,
)
log_total = Primitive(
    "logsumexp", _logsumexp, lambda g, out, x, axis: g * shares(x, axis=axis), kind=Kind.REDUCTION
)


@implements()
def softmax(x: Any, axis: Any = -1) -> Any:
    """exp(x), scaled to sum to 1 along `axis`."""
    x = operand(x)
    return normalised(x, axis=as_axes(axis, x.ndim))


@implements()
def log_softmax(x: Any, axis: Any = -1) -> Any:
    """The logarithm of `softmax`, accurate where that underflows."""
    x = operand(x)
    return log_normalised(x, axis=as_axes(axis, x.ndim))


@implements()
def logsumexp(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """log(sum(exp(x))) over `axis`, or over everything, without overflow."""
    x = operand(x)
    axes = as_axes(axis, x.ndim)
    total = log_total(x, axis=axes)
    return total if keepdims else squeeze(total, axes)
