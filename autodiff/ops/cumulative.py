"""Products, and running sums, products and extremes. No rule divides by a value that may be zero."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.conversion import astype
from autodiff.ops.indexing import along
from autodiff.ops.reduction import Axes, as_rows, keep_axes, reduction, totalled
from autodiff.ops.registry import implements, operand
from autodiff.ops.shape import concatenated, flip, moveaxis, reshape, with_axis, with_length


def _delayed(x: Any, axis: int, first: int) -> Any:
    """x one place later along the axis, after `first`."""
    if not x.shape[axis]:
        return x
    start = np.full(with_length(x.shape, axis, 1), first, x.dtype)
    return concatenated(start, along(x, axis, None, -1), axis=axis)


def _recur(a: Any, b: Any, axis: int) -> Any:
    """Solve for the odd places first, as a recurrence of half the length, so that NumPy does the looping."""
    a, b = np.broadcast_arrays(a, b)
    out = np.array(b, np.result_type(a, b))
    if b.shape[axis] > 1:
        a, s = a.swapaxes(0, axis), out.swapaxes(0, axis)
        s[1::2] = _recur(a[1::2] * a[:-1:2], s[1::2] + a[1::2] * s[:-1:2], 0)
        s[2::2] += a[2::2] * s[1:-1:2]
    return out


def _recur_back(a: Any, g: Any, axis: int) -> Any:
    """s[i] = g[i] + a[i + 1] s[i + 1]: the transpose of the recurrence."""
    return flip(recurrence(_delayed(flip(a, axis), axis, 0), flip(g, axis), axis=axis), axis)


def _recurrence_rule(g: Any, out: Any, a: Any, b: Any, axis: int) -> list[Any]:
    back = _recur_back(a, g, axis)
    return [back * _delayed(out, axis, 0), back]


# s[i] = b[i] + a[i] s[i - 1], for a and b of one shape.
recurrence = Primitive("recurrence", _recur, joint=_recurrence_rule, kind=Kind.REDUCTION)
running_sum: Primitive = Primitive(
    "cumsum",
    lambda x, axis: x.cumsum(axis),
    lambda g, out, x, axis: flip(running_sum(flip(g, axis), axis=axis), axis),
    kind=Kind.ROUTING,
    saves=False,
)
running_product = Primitive(
    "cumprod",
    lambda x, axis: x.cumprod(axis),
    lambda g, out, x, axis: _delayed(out, axis, 1) * _recur_back(x, g, axis),
    kind=Kind.REDUCTION,
)


def _to_record_holders(g: Any, out: Any, x: Any, axis: int) -> Any:
    """Each result's gradient is shared by the values so far that equal it."""
    holders = astype((x == out) | np.isnan(x), g.dtype)
    stands = astype((out == _delayed(out, axis, 0)) | np.isnan(_delayed(out, axis, 0)), g.dtype)
    return holders * _recur_back(stands, g / recurrence(stands, holders, axis=axis), axis)


running_max = Primitive("cummax", np.maximum.accumulate, _to_record_holders, kind=Kind.ROUTING)
running_min = Primitive("cummin", np.minimum.accumulate, _to_record_holders, kind=Kind.ROUTING)


def _product_of_others(g: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    if type(x) is np.ndarray and np.all((abs(out) >= np.finfo(out.dtype).tiny) & np.isfinite(out)):
        return keep_axes(g, x, axis) * (keep_axes(out, x, axis) / x)  # nothing was zero or overflowed
    rows, last = as_rows(x, axis), x.ndim - len(axis)
    before = running_product(_delayed(rows, last, 1), axis=last)
    after = flip(running_product(_delayed(flip(rows, last), last, 1), axis=last), last)
    others = reshape(before * after, (*rows.shape[:-1], *(x.shape[i] for i in axis)))
    others = moveaxis(others, range(last, x.ndim), axis)
    return keep_axes(g, x, axis) * others


multiplied = reduction("prod", np.multiply, _product_of_others, kind=Kind.REDUCTION)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The product over `axis`, or over everything. The gradient is exact where elements are zero."""
    return totalled(multiplied, np.multiply, a, axis, dtype, keepdims, initial, where)


def _running(primitive: Primitive, a: Any, axis: int | None, dtype: Any) -> Any:
    a, axis = with_axis(a, axis)
    return primitive(a, axis=axis) if dtype is None else astype(primitive(astype(a, dtype), axis=axis), dtype)


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(running_sum, a, axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return _running(running_product, a, axis, dtype)


def _starting_from(first: int | None, x: Any, axis: int | None, caller: str) -> Any:
    if axis is None and x.ndim > 1:
        raise ValueError(f"{caller}: give an axis, since the array has more than one.")
    x, axis = with_axis(operand(x), axis)
    if first is None:
        return x
    return concatenated(np.full(with_length(x.shape, axis, 1), first, x.dtype), x, axis=axis)


@implements(np.cumulative_sum)
def cumulative_sum(
    x: Any, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return cumsum(_starting_from(0 if include_initial else None, x, axis, "cumulative_sum"), axis, dtype)


@implements(np.cumulative_prod)
def cumulative_prod(
    x: Any, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    return cumprod(_starting_from(1 if include_initial else None, x, axis, "cumulative_prod"), axis, dtype)
