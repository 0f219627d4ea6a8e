"""Arithmetic, comparisons and logic: what the operators do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.primitive import NUMBERS, Kind, Primitive, passed_on
from autodiff.ops.cones import pointed
from autodiff.ops.registry import elementwise, surely_none


def _doubled(g: Any, out: Any, x: Any) -> Any:
    """The rule of a square. It doubles the smaller factor."""
    return g * (x + x) if g.size == x.size else (g + g) * x


def _power_base(g: Any, out: Any, x: Any, y: Any) -> Any:
    if type(y) in NUMBERS:
        if y == 0:
            return None
        if y == 2:
            return _doubled(g, None, x)
        return g if y == 1 else g * (y * x ** (y - 1))
    y = y.astype(g.dtype)  # an unsigned exponent would wrap around
    return g * (y * x ** np.where((y == 0) & (x == 0), 1, y - 1))


def _power_exponent(g: Any, out: Any, x: Any, y: Any) -> Any:
    return g * (out * np.log(np.where(np.equal(x, 0), 1, x).astype(out.dtype)))


def _share(wins: Any, tie: Any, g: Any) -> Any:
    """Tied values share the gradient."""
    return g * wins if surely_none(tie) else g * (wins.astype(g.dtype) - tie.astype(g.dtype) * 0.5)


def _extreme(ufunc: np.ufunc, wins: Callable[[Any, Any], Any]) -> Primitive:
    return elementwise(
        ufunc,
        lambda g, out, x, y: _share(wins(x, y), np.equal(x, y), g),
        lambda g, out, x, y: _share(wins(y, x), np.equal(x, y), g),
        kind=Kind.SELECT,
    )


def _absolute(g: Any, out: Any, x: Any) -> Any:
    if x.dtype.kind == "c":
        return pointed(g * np.conjugate(x) / np.where(out == 0, 1, out), g, x, out)
    return g * real_sign(x)


add = elementwise(np.add, passed_on, passed_on, saves=False)
subtract = elementwise(np.subtract, passed_on, lambda g, out, x, y: -g, saves=False)
multiply = elementwise(np.multiply, lambda g, out, x, y: g * y, lambda g, out, x, y: g * x)
# out / y, not x / y**2, whose square overflows long before the answer does
divide = elementwise(np.divide, lambda g, out, x, y: g / y, lambda g, out, x, y: -g * (out / y))
power = elementwise(np.power, _power_base, _power_exponent)
remainder = elementwise(np.remainder, passed_on, lambda g, out, x, y: -g * (x // y))
negative = elementwise(np.negative, lambda g, out, x: -g, saves=False)
positive = elementwise(np.positive, passed_on, saves=False)
square = elementwise(np.square, _doubled)
absolute = elementwise(np.absolute, _absolute)
conjugate = elementwise(np.conjugate, lambda g, out, x: np.conjugate(g), saves=False)
# A NaN wins, so that it is not mistaken for discarded.
maximum = _extreme(np.maximum, lambda x, y: ~np.less(x, y))
minimum = _extreme(np.minimum, lambda x, y: ~np.less(y, x))
fmax = _extreme(np.fmax, lambda x, y: np.greater_equal(x, y) | np.isnan(y))
fmin = _extreme(np.fmin, lambda x, y: np.less_equal(x, y) | np.isnan(y))
fmod = elementwise(np.fmod, passed_on, lambda g, out, x, y: g * np.rint((out - x) / y))
reciprocal = elementwise(np.reciprocal, lambda g, out, x: -(g * out) * out, saves=False)
fabs = elementwise(np.fabs, _absolute)
copysign = elementwise(np.copysign, lambda g, out, x, y: g * (np.sign(x) * np.sign(out)), None)
heaviside = elementwise(np.heaviside, None, lambda g, out, x, y: g * np.equal(x, 0), kind=Kind.SELECT)
ldexp = elementwise(np.ldexp, lambda g, out, x, n: np.ldexp(g, n), None)
nextafter = elementwise(np.nextafter, passed_on, None, saves=False)
real_sign = elementwise(np.sign)

for _derivative_free in (
    np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal,
    np.logical_and, np.logical_or, np.logical_xor, np.logical_not,
    np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert, np.left_shift, np.right_shift,
    np.isfinite, np.isnan, np.isinf, np.signbit, np.floor, np.ceil, np.trunc, np.rint,
    np.floor_divide, np.gcd, np.lcm, np.bitwise_count,
):  # fmt: skip
    elementwise(_derivative_free)
