"""Arithmetic, comparisons and logic: what the operators do."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.primitive import NUMBERS, Kind
from autodiff.ops.registry import elementwise


def _power_base(g: Any, out: Any, x: Any, y: Any) -> Any:
    if type(y) in NUMBERS:
        if y == 0:
            return None
        return g if y == 1 else g * (y * (x if y == 2 else x ** (y - 1)))
    y = y.astype(out.dtype)  # an unsigned exponent would wrap around
    return g * (y * x ** np.where((y == 0) & (x == 0), 1, y - 1))


def _power_exponent(g: Any, out: Any, x: Any, y: Any) -> Any:
    return g * (out * np.log(np.where(x == 0, 1, x).astype(out.dtype)))


def _share(wins: Any, tie: Any, g: Any) -> Any:
    """Tied values share the gradient. Callers let a NaN win, so that it is not mistaken for discarded."""
    return g * (wins.astype(g.dtype) - tie.astype(g.dtype) * 0.5)


def _absolute(g: Any, out: Any, x: Any) -> Any:
    if x.dtype.kind == "c":
        return g * np.conjugate(x) / np.where(out == 0, 1, out)
    return g * np.sign(x)


add = elementwise(np.add, lambda g, out, x, y: g, lambda g, out, x, y: g, saves=False)
subtract = elementwise(np.subtract, lambda g, out, x, y: g, lambda g, out, x, y: -g, saves=False)
multiply = elementwise(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
# out / y, not x / y**2, whose square overflows long before the answer does
divide = elementwise(np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * (out / y))
power = elementwise(np.power, _power_base, _power_exponent)
remainder = elementwise(np.remainder, lambda g, out, x, y: g, lambda g, out, x, y: -g * (x // y))
negative = elementwise(np.negative, lambda g, out, x: -g, saves=False)
positive = elementwise(np.positive, lambda g, out, x: g, saves=False)
square = elementwise(np.square, lambda g, out, x: g * (2 * x))
absolute = elementwise(np.absolute, _absolute)
conjugate = elementwise(np.conjugate, lambda g, out, x: np.conjugate(g), saves=False)
maximum = elementwise(
    np.maximum,
    lambda g, out, x, y: _share(~np.less(x, y), np.equal(x, y), g),
    lambda g, out, x, y: _share(~np.less(y, x), np.equal(x, y), g),
    kind=Kind.SELECT,
)
minimum = elementwise(
    np.minimum,
    lambda g, out, x, y: _share(~np.less(y, x), np.equal(x, y), g),
    lambda g, out, x, y: _share(~np.less(x, y), np.equal(x, y), g),
    kind=Kind.SELECT,
)

for _derivative_free in (
    np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal,
    np.logical_and, np.logical_or, np.logical_xor, np.logical_not,
    np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift,
    np.isfinite, np.isnan, np.isinf, np.signbit, np.sign, np.floor, np.ceil, np.trunc, np.rint,
    np.floor_divide,
):  # fmt: skip
    elementwise(_derivative_free)
