"""Elementwise functions that are compositions of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.arithmetic import maximum, minimum, real_sign
from autodiff.ops.conversion import astype, imag, inexact, real, select
from autodiff.ops.creation import zeros
from autodiff.ops.registry import direct, implements, operand, operation, surely_none, weak_operand

_rounded = Primitive("round", lambda x, decimals: np.round(x, decimals), kind=Kind.ELEMENTWISE)
_exponent = Primitive("exponent", lambda x: np.frexp(x)[1], kind=Kind.ELEMENTWISE)


def _smallest_float(x: Any) -> Any:
    """`x` in the float dtype that a ufunc would take it in."""
    return x if x.dtype.kind in "fc" else astype(x, np.promote_types(x.dtype, np.float16))


@implements(np.sign)
def sign(x: Any) -> Any:
    x = operand(x)
    if x.dtype.kind != "c":
        return real_sign(x)
    return select(x == 0, 0, x / select(x == 0, 1, np.abs(x)))  # unlike the real sign, this one turns


@implements(np.angle)
def angle(z: Any, deg: bool = False) -> Any:
    turn = np.arctan2(imag(z), real(z)) if z.dtype.kind == "c" else np.arctan2(0, z)
    return turn * (180 / math.pi) if deg else turn


@implements(np.deg2rad, np.radians)
def deg2rad(x: Any) -> Any:
    return _smallest_float(x) * (math.pi / 180)


@implements(np.rad2deg, np.degrees)
def rad2deg(x: Any) -> Any:
    return _smallest_float(x) * (180 / math.pi)


@implements(np.float_power)
def float_power(x1: Any, x2: Any) -> Any:
    return np.power(*(astype(x, np.promote_types(x.dtype, np.float64)) for x in map(operand, (x1, x2))))


@implements(np.divmod)
def divmod(x1: Any, x2: Any) -> tuple[Any, Any]:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


@implements(np.modf)
def modf(x: Any) -> tuple[Any, Any]:
    x = _smallest_float(x)
    return select(np.isinf(x), 0, x) - select(np.isinf(x), 0, np.trunc(x)), np.trunc(x)


@implements(np.frexp)
def frexp(x: Any) -> tuple[Any, Any]:
    exponent = _exponent(x)
    return np.ldexp(x, -exponent), exponent


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    """The values held between two bounds, either of which may be None."""
    a = operand(a)
    for limit, bound in (
        (maximum, min if a_min is None else a_min),
        (minimum, max if a_max is None else a_max),
    ):
        if type(bound) is int and a.dtype.kind in "iu":  # a bound beyond the dtype's range is no bound
            bound = sorted([np.iinfo(a.dtype).min, bound, np.iinfo(a.dtype).max])[1]
        if bound is not None:
            a = limit(a, weak_operand(bound))
    return a


@implements(np.round, np.around)
def round(a: Any, decimals: int = 0) -> Any:
    return np.rint(a) if decimals == 0 and a.dtype.kind == "f" else _rounded(a, decimals=int(decimals))


@implements(np.fix)
def fix(x: Any) -> Any:
    return np.trunc(x)


def _nan_to_num(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    if x.dtype.kind == "c":
        return _nan_to_num(real(x), nan, posinf, neginf) + 1j * _nan_to_num(imag(x), nan, posinf, neginf)
    if x.dtype.kind != "f" or surely_none(~np.isfinite(x)):
        return x
    limit = np.finfo(x.dtype).max
    out = select(np.isnan(x), nan, x)
    out = select(x == np.inf, limit if posinf is None else posinf, out)
    return astype(select(x == -np.inf, -limit if neginf is None else neginf, out), x.dtype)


_replace_non_finite = operation(_nan_to_num, "nan_to_num")


@direct(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    out = _replace_non_finite(x, nan, posinf, neginf)
    if copy:
        return out
    x[...] = out
    return x


@implements(np.isposinf)
def isposinf(x: Any) -> Any:
    return x == np.inf


@implements(np.isneginf)
def isneginf(x: Any) -> Any:
    return x == -np.inf


@implements(np.isreal)
def isreal(x: Any) -> Any:
    return imag(x) == 0


@implements(np.iscomplex)
def iscomplex(x: Any) -> Any:
    return imag(x) != 0


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = weak_operand(a), b if type(b) in (int, float) else inexact(b)
    b = float(b) if type(b) is int else b
    with np.errstate(invalid="ignore"):
        close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@implements(np.select)
def select_first(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select: give one choice for each condition, and at least one.")
    *choices, out = map(weak_operand, (*choicelist, default))
    dtype = np.result_type(*(getattr(each, "dtype", each) for each in (*choices, out)))
    out = astype(operand(out), dtype)
    for condition, choice in zip(list(condlist)[::-1], choices[::-1]):
        out = select(operand(condition), choice, out)
    return out


@direct(np.piecewise)
def piecewise(
    x: Any, condlist: Any, funclist: Sequence[Callable[..., Any] | Any], *args: Any, **kw: Any
) -> Any:
    """As in NumPy, each function is given only its own elements, so the shapes depend on the values."""
    x, conditions = operand(x), operand(condlist)
    conditions = list(conditions if conditions.ndim > x.ndim else conditions[None])
    if len(funclist) == len(conditions) + 1:
        conditions.append(~np.any(np.stack(conditions), axis=0))
    if len(funclist) != len(conditions):
        raise ValueError("piecewise: give one function for each condition, and at most one more.")
    out = zeros(x.shape, x.dtype)
    for condition, function in zip(conditions, funclist):
        chosen = astype(condition, bool)
        if not callable(function):
            out[chosen] = function
        elif (values := x[chosen]).size:
            out[chosen] = function(values, *args, **kw)
    return out
