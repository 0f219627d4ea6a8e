"""Lowering elementwise operations, reductions and checks."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.compiler.expression import Expr, Formula, Shape, cast, constant, counter, node
from autodiff.compiler.native.builder import BOOL, FLOAT32, FLOAT64, INT64, TYPES, DType
from autodiff.compiler.native.elementwise import C_LIBRARY, ELEMENTWISE
from autodiff.compiler.tasks import Tasks
from autodiff.program.ir import Op

Rule = Callable[..., Formula | None]
UNROLLED = 4  # a reduction of this few terms is written out, and so fuses like any elementwise operation
_LONG_SUM = (
    512  # terms, past which a float32 sum is kept in float64, to be as accurate as NumPy's pairwise one
)
_FEW = 128  # elements, up to which the C library beats a call into NumPy


def combine(name: str, *args: Expr, dtype: DType | None = None) -> Expr:
    """An elementwise operation on expressions, less the multiplications by 1 that gradients are full of."""
    if name in ("multiply", "divide"):
        for factor, other in (args[::-1], args) if name == "multiply" else (args[::-1],):
            if factor.op == "const" and factor.source == 1:
                return other
    if name == "divide" and args[1].op == "const" and _has_exact_inverse(args[1].source):
        return combine("multiply", args[0], constant(1 / args[1].source, args[1].dtype))
    if name == "absolute" and args[0].op == "negative" and args[0].dtype.kind == "f":
        args = args[0].args
    return node(name, args[-1].dtype if dtype is None else dtype, args)


def _has_exact_inverse(number: float) -> bool:
    mantissa, exponent = math.frexp(number)
    return abs(mantissa) == 0.5 and abs(exponent) < 100


def operand(tasks: Tasks, arg: Any, shape: Shape, dtype: DType) -> Expr:
    if type(arg) is Formula:
        return cast(tasks.broadcast(arg, shape).expr, dtype)
    return constant(arg, dtype)


def _fits(arg: Any, dtype: DType) -> bool:
    """Whether an argument that is a Python number can become a constant of this dtype."""
    if type(arg) is int and dtype.kind in "iu":
        return np.iinfo(dtype).min <= arg <= np.iinfo(dtype).max
    return type(arg) is not complex


@functools.lru_cache(1024)
def _loop_dtype(function: np.ufunc, given: tuple[Any, ...]) -> DType | None:
    """The dtype that NumPy converts all the arguments to, if there is one."""
    first, *others = function.resolve_dtypes((*(BOOL if each is bool else each for each in given), None))[:-1]
    return first if first in TYPES and all(other == first for other in others) else None


def ufunc(tasks: Tasks, op: Op, *args: Any) -> Formula | None:
    function, name, shape = op.primitive.forward, op.primitive.name, op.out.shape
    if name not in ELEMENTWISE or function is not getattr(np, name):
        return None
    given: Any = tuple([arg.expr.dtype if type(arg) is Formula else type(arg) for arg in args])
    dtype = _loop_dtype(function, given)
    if dtype is None or not all([_fits(arg, dtype) for arg in args]):
        return None
    operands = [operand(tasks, arg, shape, dtype) for arg in args]
    if name == "power" and operands[1].op == "const":
        if operands[1].source == 0.5 and (type(args[1]) is not Formula or args[1].size == 1):
            return Formula(combine("sqrt", operands[0]), shape)  # as NumPy does, for one exponent
        simple = _small_power(operands[0], operands[1].source)
        if simple is not None:
            return Formula(simple, shape)
    if dtype.kind not in ELEMENTWISE[name].kinds or (name in C_LIBRARY and math.prod(shape) > _FEW):
        return None
    return Formula(combine(name, *operands, dtype=op.out.dtype), shape)


def _special(tasks: Tasks, op: Op, x: Formula) -> Formula:
    return Formula(combine(op.primitive.name, cast(x.expr, op.out.dtype)), x.shape)


def _small_power(x: Expr, exponent: float) -> Expr | None:
    """x ** exponent by multiplication, for small whole and half numbers."""
    dtype, one = x.dtype, constant(1, x.dtype)
    if not abs(exponent) <= 16 or exponent % 0.5 or (exponent < 0 and dtype.kind != "f"):
        return None
    result = one
    base = x if exponent >= 0 else combine("divide", one, x)  # first, or the power could overflow needlessly
    if exponent % 1:  # pow, unlike sqrt, takes -0 and -inf for their magnitudes
        edge = combine(
            "bitwise_or", combine("isinf", x, dtype=BOOL), combine("equal", x, constant(0, dtype), dtype=BOOL)
        )
        x = combine("where", edge, combine("absolute", x), x)
        result = combine("sqrt", x) if exponent > 0 else combine("divide", one, combine("sqrt", x))
        base = (
            x if exponent > 0 else combine("square", result) if exponent > -2 else combine("divide", one, x)
        )
    whole = int(abs(exponent))
    while whole:
        result = combine("multiply", result, base) if whole & 1 else result
        base, whole = combine("square", base), whole >> 1
    return result


def _where(tasks: Tasks, op: Op, condition: Any, *choices: Any) -> Formula | None:
    shape, dtype = op.out.shape, op.out.dtype
    if not all(_fits(choice, dtype) for choice in choices):
        return None
    test = operand(tasks, condition, shape, BOOL)
    if test.op == "const":
        return Formula(operand(tasks, choices[not test.source], shape, dtype), shape)
    return Formula(
        combine("where", test, *(operand(tasks, choice, shape, dtype) for choice in choices)), shape
    )


def _astype(tasks: Tasks, op: Op, x: Formula) -> Formula:
    dtype = op.out.dtype
    if x.expr.dtype.kind == "f" and dtype.kind in "iu":  # out of range, the result is up to the platform
        wide, limits = cast(x.expr, FLOAT64), np.iinfo(dtype)
        above = combine("greater", wide, constant(limits.min - 1, FLOAT64), dtype=BOOL)
        below = combine("less", wide, constant(limits.max + 1, FLOAT64), dtype=BOOL)
        tasks.add("check", Formula(combine("bitwise_and", above, below), x.shape), None)
    return x.astype(dtype)


def reduce(tasks: Tasks, name: str, x: Formula, axes: Shape) -> Formula:
    """`x` combined over `axes` by the ufunc `name`, keeping them with length 1."""
    shape = tuple([1 if axis in axes else n for axis, n in enumerate(x.shape)])
    count, dtype = x.size // math.prod(shape), x.expr.dtype
    if (compact := x.compact(keep=axes)) != x:  # equal results are worked out once
        return Formula(reduce(tasks, name, compact, axes).expr, shape)
    if count <= UNROLLED:
        x = tasks.store(x) if x.expr.cost * count > 60 else x
        places = itertools.product(*(range(x.shape[axis]) for axis in axes))
        # NumPy's sums start from +0, so that they never give -0.
        terms = [constant(0, dtype)] if name == "add" and dtype.kind == "f" else []
        for place in places:
            starts = dict(zip(axes, place))
            key = [slice(starts[a], starts[a] + 1) if a in starts else slice(None) for a in range(len(shape))]
            terms.append(x.slice(key).expr)
        return Formula(functools.reduce(functools.partial(combine, name), terms), shape)
    order = tasks.order(x, reduced=axes)
    wide = FLOAT64 if name == "add" and dtype == FLOAT32 and count > _LONG_SUM else dtype
    result = tasks.empty(shape, wide, order)
    tasks.add("reduce", x.astype(wide), Formula(result.expr, x.shape), order, name)
    return result.astype(dtype)


def _reduction(name: str) -> Rule:
    def rule(tasks: Tasks, op: Op, x: Formula) -> Formula:
        total = reduce(tasks, name, x.astype(op.out.dtype), op.params["axis"])
        return tasks.reshape(total, op.out.shape)

    return rule


def _position(name: str) -> Rule:
    """argmax: the first place that holds the largest value, or a NaN."""

    def rule(tasks: Tasks, op: Op, x: Formula) -> Formula:
        x, axis = tasks.store(x), op.params["axis"]
        best = tasks.broadcast(reduce(tasks, name, x, (axis,)), x.shape).expr
        found = combine("equal", x.expr, best, dtype=BOOL)
        found = combine("bitwise_or", found, combine("not_equal", x.expr, x.expr, dtype=BOOL))
        place = counter(x.shape, axis)
        places = Formula(combine("where", found, place, constant(x.shape[axis], INT64)), x.shape)
        return tasks.reshape(reduce(tasks, "minimum", places, (axis,)), op.out.shape)

    return rule


def _expect(tasks: Tasks, op: Op, holds: Formula) -> Formula:
    tasks.add("check", holds, None)
    return Formula(constant(True, BOOL), ())


def _check(tasks: Tasks, op: Op, x: Any, holds: Any) -> Formula:
    shape = op.out.shape
    tasks.add("check", Formula(operand(tasks, holds, shape, BOOL), shape), None)
    return Formula(operand(tasks, x, shape, op.out.dtype), shape)


RULES: dict[str, Rule] = {
    "where": _where,
    "astype": _astype,
    "expect": _expect,
    "check": _check,
    "sum": _reduction("add"),
    "prod": _reduction("multiply"),
    "max": _reduction("maximum"),
    "min": _reduction("minimum"),
    "any": _reduction("maximum"),
    "all": _reduction("minimum"),
    "argmax": _position("maximum"),
    "argmin": _position("minimum"),
    **{name: _special for name in ELEMENTWISE if name.startswith("special.")},
}
