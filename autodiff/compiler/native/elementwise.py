"""The code for each elementwise operation, by the name of its primitive. Results are NumPy's, NaN included.

Products and sums are never contracted. A value may be computed in two kernels and then compared with
itself, as in the gradient of `max`, so it must round the same way wherever it appears.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from autodiff.compiler.native import error_function, vector_math
from autodiff.compiler.native.builder import BOOL, Value


class Elementwise(NamedTuple):
    emit: Callable[..., Value]
    kinds: str = "biuf"  # the dtypes that it takes
    cost: int = 1  # roughly, in vector instructions


def _extreme(x: Value, y: Value, wins: Value) -> Value:
    best = wins.select(x, y)
    return x.differs(x).select(x, best) if x.dtype.kind == "f" else best


def _sign(x: Value) -> Value:
    return (x > 0).select(1, (x < 0).select(-1, x.equals(0).select(0, x)))


def _divmod(x: Value, y: Value) -> tuple[Value, Value]:
    """Rounding down, and with no trap for a zero divisor or for the most negative number over -1."""
    minus_one = y.equals(-1) & (y < 0)
    safe = (y.equals(0) | minus_one).select(1, y)
    quotient, rest = x / safe, x % safe
    over = rest.differs(0) & ((rest ^ safe) < 0)
    quotient = minus_one.select(-x, quotient - over.astype(x.dtype))
    return y.equals(0).select(0, quotient), over.select(rest + safe, rest)


def _shift(x: Value, y: Value, left: bool) -> Value:
    beyond = (y < 0) | (y >= 8 * x.dtype.itemsize)
    return beyond.select(0 if left else -(x < 0).astype(x.dtype), x << y if left else x >> y)


def _logaddexp(x: Value, y: Value) -> Value:
    gap = x.equals(y).select(0, -abs(x - y))  # equal infinities have no difference
    return (x > y).select(x, y) + vector_math.log1p(vector_math.exp(gap))


def _logical(combine: Callable[..., Value]) -> Elementwise:
    return Elementwise(lambda *values: combine(*(value.astype(BOOL) for value in values)))


def _intrinsic(name: str, cost: int = 1) -> Elementwise:
    return Elementwise(lambda x, *others: x.intrinsic(name, *others), "f", cost)


ELEMENTWISE: dict[str, Elementwise] = {
    "add": Elementwise(lambda x, y: x | y if x.dtype == BOOL else x + y),
    "subtract": Elementwise(operator.sub, "iuf"),
    "multiply": Elementwise(operator.mul),
    "divide": Elementwise(operator.truediv, "f", 8),
    "floor_divide": Elementwise(lambda x, y: _divmod(x, y)[0], "iu", 40),
    "remainder": Elementwise(lambda x, y: _divmod(x, y)[1], "iu", 40),
    "negative": Elementwise(operator.neg, "iuf"),
    "absolute": Elementwise(abs, "iuf"),
    "square": Elementwise(lambda x: x * x),
    "reciprocal": Elementwise(lambda x: 1 / x, "f", 8),
    "sign": Elementwise(_sign, "iuf", 4),
    "maximum": Elementwise(lambda x, y: _extreme(x, y, x > y), cost=2),
    "minimum": Elementwise(lambda x, y: _extreme(x, y, x < y), cost=2),
    "where": Elementwise(Value.select),
    "less": Elementwise(operator.lt),
    "less_equal": Elementwise(operator.le),
    "greater": Elementwise(operator.gt),
    "greater_equal": Elementwise(operator.ge),
    "equal": Elementwise(Value.equals),
    "not_equal": Elementwise(Value.differs),
    "logical_and": _logical(operator.and_),
    "logical_or": _logical(operator.or_),
    "logical_xor": _logical(operator.xor),
    "logical_not": _logical(operator.invert),
    "bitwise_and": Elementwise(operator.and_, "biu"),
    "bitwise_or": Elementwise(operator.or_, "biu"),
    "bitwise_xor": Elementwise(operator.xor, "biu"),
    "invert": Elementwise(operator.invert, "biu"),
    "left_shift": Elementwise(lambda x, y: _shift(x, y, left=True), "iu"),
    "right_shift": Elementwise(lambda x, y: _shift(x, y, left=False), "iu"),
    "isfinite": Elementwise(lambda x: abs(x) < math.inf, "f"),
    "isinf": Elementwise(lambda x: abs(x).equals(math.inf), "f"),
    "isnan": Elementwise(lambda x: x.differs(x), "f"),
    "signbit": Elementwise(lambda x: x.code.number(1, x.dtype).intrinsic("copysign", x) < 0, "f"),
    "copysign": _intrinsic("copysign"),
    "fabs": _intrinsic("fabs"),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "trunc": _intrinsic("trunc"),
    "rint": _intrinsic("rint"),
    "sqrt": _intrinsic("sqrt", 10),
    "exp": Elementwise(vector_math.exp, "f", 24),
    "expm1": Elementwise(vector_math.expm1, "f", 26),
    "tanh": Elementwise(vector_math.tanh, "f", 32),
    "log": Elementwise(vector_math.log, "f", 36),
    "log1p": Elementwise(vector_math.log1p, "f", 48),
    "sin": Elementwise(vector_math.sin, "f", 36),
    "cos": Elementwise(vector_math.cos, "f", 36),
    "logaddexp": Elementwise(_logaddexp, "f", 76),
    "special.erf": Elementwise(error_function.erf, "f", 90),
    "special.erfc": Elementwise(error_function.erfc, "f", 74),
    "special.ndtr": Elementwise(error_function.ndtr, "f", 76),
}

# These go one element at a time, which beats a call into NumPy only for a few elements.
C_LIBRARY = {
    "power": "pow", "tan": "tan", "sinh": "sinh", "cosh": "cosh", "arcsin": "asin", "arccos": "acos",
    "arctan": "atan", "arctan2": "atan2", "arcsinh": "asinh", "arccosh": "acosh", "arctanh": "atanh",
    "hypot": "hypot", "cbrt": "cbrt", "exp2": "exp2", "log2": "log2", "log10": "log10",
}  # fmt: skip
for _name, _function in C_LIBRARY.items():
    ELEMENTWISE[_name] = Elementwise(functools.partial(vector_math.c_library, _function), "f", 100)
