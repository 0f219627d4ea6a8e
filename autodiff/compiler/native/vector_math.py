"""exp, log, tanh, sin and cos as straight-line vector code, within a few units in the last place.

Each reduces its argument to a small range and sums a Taylor series there.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from autodiff.compiler.native.builder import FLOAT32, FLOAT64, INT32, INT64, DType, Value

_LN2 = Fraction("0.69314718055994530941723212145817656807550013436026")
_HALF_PI = Fraction("1.5707963267948966192313216916397514420985846996875529104874722961539")
BITS: dict[DType, DType] = {FLOAT32: INT32, FLOAT64: INT64}
_MANTISSA = {FLOAT32: 23, FLOAT64: 52}
_BIAS = {FLOAT32: 127, FLOAT64: 1023}


def _pieces(number: Fraction, bits: int, count: int) -> list[float]:
    """Floats that add up to `number`, all but the last so short that multiples of them are exact."""
    pieces = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(number)
        pieces.append(math.ldexp(round(mantissa * 2**bits), exponent - bits))
        number -= Fraction(pieces[-1])
    return [*pieces, float(number)]


_LN2_PIECES = {FLOAT32: _pieces(_LN2, 15, 2), FLOAT64: _pieces(_LN2, 40, 2)}
_HALF_PI_PIECES = _pieces(_HALF_PI, 32, 4)
_LARGEST_ANGLE = 1e6  # 2**21 quarter turns would use up the spare bits of those pieces


def by_width(x: Value, single: int, double: int) -> int:
    return single if x.dtype == FLOAT32 else double


def polynomial(x: Value, coefficients: Sequence[Any]) -> Value:
    """By Estrin's scheme, whose short chains of dependent steps keep the processor busy."""
    while len(coefficients) > 1:
        pairs = [x.multiply_add(odd, even) for even, odd in zip(coefficients[::2], coefficients[1::2])]
        coefficients = [*pairs, *coefficients[2 * len(pairs) :]]
        x = x * x if len(coefficients) > 1 else x
    return coefficients[0]


def _reduce(x: Value, pieces: Sequence[float]) -> tuple[Value, Value]:
    """The integer n and the small r for which x = n * sum(pieces) + r."""
    rounder = x.code.number(1.5 * 2 ** _MANTISSA[x.dtype], x.dtype)  # adding it leaves n in the low bits
    shifted = x.multiply_add(1 / sum(pieces), rounder)
    n = shifted - rounder
    for piece in pieces:
        x = n.multiply_add(-piece, x)
    return shifted.view(BITS[x.dtype]) - rounder.view(BITS[x.dtype]), x


def _power_of_two(n: Value, dtype: DType) -> Value:
    return ((n + _BIAS[dtype]) << _MANTISSA[dtype]).view(dtype)


def _split_exp(x: Value, high: float) -> tuple[Value, Value]:
    """n and p for which exp(min(x, high)) = 2**n * (1 + p)."""
    n, r = _reduce((x > high).select(high, x), _LN2_PIECES[x.dtype])  # a NaN fails the test and stays
    series = polynomial(r, [1 / math.factorial(k) for k in range(2, by_width(x, 8, 14))])
    return n, (r * r).multiply_add(series, r)


def _overflow(x: Value) -> float:
    return math.log(np.finfo(x.dtype).max) + 0.1


def exp(x: Value) -> Value:
    # Arithmetic that underflows is slow, and a masked softmax is half -inf.
    vanishes = x < math.log(np.finfo(x.dtype).smallest_subnormal) - 1
    n, p = _split_exp(vanishes.select(0, x), _overflow(x))
    half = n >> 1  # in two steps, since 2**n itself may overflow or be subnormal
    scale = _power_of_two(half, x.dtype)
    return vanishes.select(0, p.multiply_add(scale, scale) * _power_of_two(n - half, x.dtype))


def expm1(x: Value) -> Value:
    n, p = _split_exp((x < -50).select(-50, x), _overflow(x))
    scale = _power_of_two(n - 1, x.dtype)
    return n.equals(0).select(p, 2 * p.multiply_add(scale, scale - 0.5)).intrinsic("copysign", x)


def tanh(x: Value) -> Value:
    n, p = _split_exp(2 * abs(x), 40)
    scale = _power_of_two(n, x.dtype)
    grown = p.multiply_add(scale, scale - 1)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def log(x: Value) -> Value:
    dtype, bits, mantissa = x.dtype, BITS[x.dtype], _MANTISSA[x.dtype]
    subnormal = x < np.finfo(dtype).tiny
    word = subnormal.select(x * 2.0**mantissa, x).view(bits)
    exponent = (word - x.code.number(math.sqrt(0.5), dtype).view(bits)) >> mantissa
    f = (word - (exponent << mantissa)).view(dtype) - 1  # x = 2**exponent * (1 + f), with f near 0
    n = exponent.astype(INT32).astype(dtype)
    n = subnormal.select(n - mantissa, n)
    s = f / (f + 2)  # log(1 + f) = 2 artanh(s)
    square = s * s
    tail = square * polynomial(square, [2 / (2 * k + 3) for k in range(by_width(x, 4, 10))])
    high, low = _LN2_PIECES[dtype]
    result = n.multiply_add(high, f + n.multiply_add(low, s * (tail - f)))
    special = x.equals(0).select(-math.inf, (x < 0).select(math.nan, x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def log1p(x: Value) -> Value:
    rounded = x + 1
    lost = (x - (rounded - 1)) / rounded
    result = log(rounded) + lost.equals(lost).select(lost, 0)
    return rounded.equals(1).select(x, result)


def _sine(x: Value, quarter_turns: int, name: str) -> Value:
    n, r = _reduce(x.astype(FLOAT64), _HALF_PI_PIECES)
    n, r = (n + quarter_turns).astype(BITS[x.dtype]), r.astype(x.dtype)
    square, terms = r * r, range(1, by_width(x, 6, 9))
    odd = polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms])
    even = square.multiply_add(polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in terms]), 1)
    result = (n & 1).equals(0).select((r * square).multiply_add(odd, r), even)
    result = (n & 2).equals(0).select(result, -result)
    large = abs(x) > _LARGEST_ANGLE
    return x.code.replace_if(large.any(), result, lambda: large.select(c_library(name, x), result))


def sin(x: Value) -> Value:
    return x.equals(0).select(x, _sine(x, 0, "sin"))


def cos(x: Value) -> Value:
    return _sine(x, 1, "cos")


def c_library(name: str, *arguments: Value) -> Value:
    """A function of the C library, called in double precision on one lane after another."""
    code = arguments[0].code
    values = code.align(*arguments)
    dtype, lanes = values[0].dtype, values[0].lanes

    def call(scalars: list[Value]) -> Value:
        return code.call(name, [scalar.astype(FLOAT64) for scalar in scalars], FLOAT64).astype(dtype)

    if lanes == 1:
        return call(values)
    with code.loop(0, lanes, carried=values[:1]) as loop:
        result = call([value.lane(loop.index) for value in values])
        loop.carried[0] = code.emit(f"insertelement {loop.carried[0]}, {result}, {loop.index}", dtype, lanes)
    return loop.carried[0]
