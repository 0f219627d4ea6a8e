"""Roots, exponentials, logarithms and trigonometry."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor
from autodiff.ops.activation import logistic
from autodiff.ops.cones import pointed
from autodiff.ops.conversion import inexact
from autodiff.ops.registry import elementwise, implements, surely_none

LN2, LN10 = math.log(2), math.log(10)


def _tanh(g: Any, out: Any, x: Any) -> Any:
    """Not 1 - out**2, which loses a digit at each step from 0 and is nothing by 19."""
    if not isinstance(x, Tensor):
        cosh = np.cosh(x)
        cosh *= cosh
        return g / cosh
    # cosh overflows, which would make second derivatives NaN. This holds on either side, so has no kink.
    left = (x.real if x.dtype.kind == "c" else x) < 0
    return g * (np.exp(2 * np.where(left, x, -x)) * np.square(1 + np.where(left, -out, out)))


def _log_share(g: Any, x: Any, y: Any, scale: float = 1) -> Any:
    """g exp(x) / (exp(x) + exp(y)). Equal infinities share it as other equal values do."""
    gap = x - y
    if not surely_none(undefined := np.isnan(gap)):
        gap = np.where(undefined & np.equal(x, y), 0, gap)
    return g * logistic(gap if scale == 1 else gap * scale)


def _cosine(x: Any, length: Any) -> Any:
    return x / (length if surely_none(length == 0) else np.where(length == 0, 1, length))


def _over_square_length(g: Any, top: Any, x: Any, y: Any) -> Any:
    squares = np.square(inexact(x)) + np.square(inexact(y))
    if squares.dtype == g.dtype and surely_none((squares < 1e-30) | (squares > 1e30)):
        return g * (top / squares)
    length = np.hypot(x, y)  # slower, but the squares overflow and underflow long before the answer does
    return g * (top / length / length)


sqrt = elementwise(np.sqrt, lambda g, out, x: g / (2 * out), saves=False)
cbrt = elementwise(np.cbrt, lambda g, out, x: g / (3 * out * out), saves=False)
hypot = elementwise(
    np.hypot,
    lambda g, out, x, y: pointed(g * _cosine(x, out), g, x, out),
    lambda g, out, x, y: pointed(g * _cosine(y, out), g, y, out),
)
exp = elementwise(np.exp, lambda g, out, x: g * out, saves=False)
exp2 = elementwise(np.exp2, lambda g, out, x: g * (out * LN2), saves=False)
expm1 = elementwise(np.expm1, lambda g, out, x: g * np.exp(x))  # out + 1 would round to 0 far to the left
log = elementwise(np.log, lambda g, out, x: g / x)
log2 = elementwise(np.log2, lambda g, out, x: g / x / LN2)
log10 = elementwise(np.log10, lambda g, out, x: g / x / LN10)
log1p = elementwise(np.log1p, lambda g, out, x: g / (1 + x))
logaddexp = elementwise(
    np.logaddexp, lambda g, out, x, y: _log_share(g, x, y), lambda g, out, x, y: _log_share(g, y, x)
)
logaddexp2 = elementwise(
    np.logaddexp2,
    lambda g, out, x, y: _log_share(g, x, y, LN2),
    lambda g, out, x, y: _log_share(g, y, x, LN2),
)
sin = elementwise(np.sin, lambda g, out, x: g * np.cos(x))
cos = elementwise(np.cos, lambda g, out, x: -(np.sin(x) * g))
tan = elementwise(np.tan, lambda g, out, x: g * (1 + out * out), saves=False)
arcsin = elementwise(np.arcsin, lambda g, out, x: g / np.sqrt((1 - x) * (1 + x)))
arccos = elementwise(np.arccos, lambda g, out, x: -g / np.sqrt((1 - x) * (1 + x)))
arctan = elementwise(np.arctan, lambda g, out, x: g / (1 + x * x))
arctan2 = elementwise(
    np.arctan2,
    lambda g, out, y, x: _over_square_length(g, x, x, y),
    lambda g, out, y, x: _over_square_length(-g, y, x, y),
)
sinh = elementwise(np.sinh, lambda g, out, x: g * np.cosh(x))
cosh = elementwise(np.cosh, lambda g, out, x: g * np.sinh(x))
tanh = elementwise(np.tanh, _tanh)
arcsinh = elementwise(np.arcsinh, lambda g, out, x: g / np.cosh(out), saves=False)  # 1 + x**2 would overflow
arccosh = elementwise(np.arccosh, lambda g, out, x: g / (np.sqrt(x - 1) * np.sqrt(x + 1)))
arctanh = elementwise(np.arctanh, lambda g, out, x: g / ((1 - x) * (1 + x)))


def _sinc(x: Any, order: int) -> Any:
    """The derivative of that order. Its closed form cancels near 0, where a series takes over."""
    if not order:
        return np.sinc(x)
    y = np.asarray(np.pi * x)
    near = np.abs(y) < 0.25 * order
    far = np.where(near, 1, y)
    waves = np.sin(far), np.cos(far)
    value = waves[0] / far
    for n in range(1, order + 1):
        value = ((-waves[n % 2] if n % 4 > 1 else waves[n % 2]) - n * value) / far
    value = np.asarray(value)
    if near.any():
        powers = range(10 + 4 * order, -1, -1)
        series = [(1, 0, -1, 0)[(k + order) % 4] / (math.factorial(k) * (k + order + 1)) for k in powers]
        value[near] = np.polyval(series, y[near])
    return value * np.pi**order


sinc_derivative: Primitive = Primitive(
    "sinc", _sinc, lambda g, out, x, order: g * sinc_derivative(x, order=order + 1), kind=Kind.ELEMENTWISE
)


@implements(np.sinc)
def sinc(x: Any) -> Any:
    return sinc_derivative(inexact(x), order=0)
