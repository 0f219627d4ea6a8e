"""The error function and its complement, in vectors. GELU, probit models and Ewald sums rest on them."""

from __future__ import annotations

import math

from autodiff.compiler.native.builder import FLOAT32, FLOAT64, Value
from autodiff.compiler.native.vector_math import BITS, by_width, exp, polynomial

# Past these, SciPy's erfc is 0.
_LAST = {FLOAT32: 10.054194, FLOAT64: math.sqrt(709.782712893384)}
# (1 + 2x) exp(x**2) erfc(x) from 0 to there, in powers of (x - 4) / (x + 4), from mpmath's `chebyfit`.
_SCALED = {
    FLOAT32: [
        1.23299513, -0.139621059, 0.0153775239, 0.0680932213, -0.100993962, 0.0938203119, -0.0666138787,
        0.0364350477, -0.015944368, 0.0069493901, 0.00085644578,
    ],
    FLOAT64: [
        1.2329951186255526, -0.13962111684056272, 0.0153796521026068, 0.06809705425471825,
        -0.10103906603560903, 0.09373283499749453, -0.06633036582690396, 0.037167515549245196,
        -0.016197733897471256, 0.0050319699006448676, -0.0007577743155524609, -0.0001992564670477432,
        0.0001506257855515498, -2.4399215541009464e-05, -1.1232556235227364e-05, 5.70773890969451e-06,
        3.1092579620084913e-07, -8.194108827129077e-07, 5.778963088854873e-08, 1.018350001122473e-07,
        -9.008386153577899e-09, -8.75299864115069e-09,
    ],
}  # fmt: skip


def _tail(x: Value) -> Value:
    """erfc(|x|)."""
    beyond = abs(x) > _LAST[x.dtype]
    x = beyond.select(0, abs(x))
    # The square of the leading half of x is exact. Rounding x**2 would cost x**2 units in the last place.
    leading = (x.view(BITS[x.dtype]) & -(1 << by_width(x, 12, 27))).view(x.dtype)
    rest = polynomial(
        (leading - x) * (leading + x), [1 / math.factorial(k) for k in range(by_width(x, 6, 4))]
    )
    scaled = polynomial((x - 4) / (x + 4), _SCALED[x.dtype]) / x.multiply_add(2, 1)
    return beyond.select(0, scaled * rest * exp(-(leading * leading)))


def erfc(x: Value) -> Value:
    tail = _tail(x)
    return (x < 0).select(2 - tail, tail)


def erf(x: Value) -> Value:
    terms = range(by_width(x, 11, 18))
    series = [2 / math.sqrt(math.pi) * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in terms]
    return (abs(x) < 1).select(x * polynomial(x * x, series), (1 - _tail(x)).intrinsic("copysign", x))


def ndtr(x: Value) -> Value:
    return 0.5 * erfc(x * -math.sqrt(0.5))
