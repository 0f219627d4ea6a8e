"""The basic reductions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autodiff.core.primitive import Kind, Primitive, Rule, apply
from autodiff.core.sums import reduced
from autodiff.core.tensor import Tensor
from autodiff.ops.conversion import astype, select
from autodiff.ops.registry import implements, operand
from autodiff.ops.shape import broadcast, broadcast_to, permute, ravel, reshape, reshaped

Axes = tuple[int, ...]
_WORTH_BROADCASTING = 4096  # elements; a smaller array is quicker to fill, and to work on afterwards


def as_axes(axis: Any, ndim: int) -> Axes:
    """NumPy's `axis` argument as a sorted tuple with nothing negative, which is how primitives take it."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),) if ndim or axis not in (0, -1) else ()
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def keep_axes(result: Any, x: Any, axis: Axes) -> Any:
    """A reduction of `x`, shaped to broadcast against `x`."""
    if result.ndim in (0, x.ndim):
        return result
    return reshaped(result, shape=kept_shape(x, axis))


def as_rows(x: Any, axis: Axes) -> Any:
    """`x` with these axes merged into one, which comes last."""
    others = [i for i in range(x.ndim) if i not in axis]
    length = math.prod([x.shape[i] for i in axis])
    return reshape(permute(x, [*others, *axis]), (*[x.shape[i] for i in others], length))


def kept_shape(x: Any, axis: Axes) -> tuple[int, ...]:
    """The shape of a reduction of `x` with `keepdims=True`."""
    return tuple([1 if i in axis else n for i, n in enumerate(x.shape)])


def reduction(name: str, ufunc: np.ufunc, *rule: Rule, kind: Kind, saves: bool = True) -> Primitive:
    """Declare `ufunc.reduce` as a primitive with the settings `axis` and `keepdims`."""
    return Primitive(
        name, lambda x, axis, keepdims: reduced(ufunc, x, axis, keepdims), *rule, kind=kind, saves=saves
    )


def _spread(g: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    if type(x) is np.ndarray and x.size <= _WORTH_BROADCASTING and not isinstance(g, Tensor):
        spread = np.empty(x.shape, g.dtype)
        spread[...] = keep_axes(g, x, axis) if g.ndim else g
        return spread
    return broadcast(keep_axes(g, x, axis), shape=x.shape)


def _largest(x: Any, axis: Axes, keepdims: bool) -> Any:
    width = x.shape[-1] if axis == (x.ndim - 1,) else 0
    if not (16 < width <= 128 <= x.size // width and x.flags.c_contiguous):
        return reduced(np.maximum, x, axis, keepdims)
    # A reduction takes long to start on each row, and argmax does not.
    found = x.reshape(-1)[x.argmax(-1).reshape(-1) + np.arange(0, x.size, width)]
    return found.reshape(x.shape[:-1] + (1,) * keepdims)


def _to_extremes(beaten: np.ufunc) -> Rule:
    def rule(g: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
        winners = ~beaten(x, keep_axes(out, x, axis))  # all of them, beside a NaN
        if type(winners) is np.ndarray and np.count_nonzero(winners) == out.size:  # no ties to count
            return winners * keep_axes(g, x, axis)
        winners = winners.astype(g.dtype)
        return winners * (keep_axes(g, x, axis) / summed(winners, axis=axis, keepdims=True))

    return rule


summed = reduction("sum", np.add, _spread, kind=Kind.ROUTING, saves=False)
largest = Primitive("max", _largest, _to_extremes(np.less), kind=Kind.ROUTING)
smallest = reduction("min", np.minimum, _to_extremes(np.greater), kind=Kind.ROUTING)
_any = reduction("any", np.logical_or, kind=Kind.REDUCTION)
_all = reduction("all", np.logical_and, kind=Kind.REDUCTION)
_argmax = Primitive("argmax", lambda x, axis: x.argmax(axis), kind=Kind.REDUCTION)
_argmin = Primitive("argmin", lambda x, axis: x.argmin(axis), kind=Kind.REDUCTION)


def masked(a: Any, where: Any, filler: Any) -> Any:
    """`a` with `filler` in the places that a `where=` argument leaves out."""
    if where is True:
        return a
    return select(broadcast_to(where, a.shape), a, astype(operand(filler), a.dtype))


def count(a: Any, axes: Axes, keepdims: bool, where: Any) -> Any:
    """How many elements go into each result of a reduction of `a`, a float array."""
    if where is True:
        return math.prod([a.shape[i] for i in axes])
    total = summed(broadcast_to(where, a.shape), axis=axes, keepdims=keepdims)
    return astype(total, np.finfo(a.dtype).dtype)


def totalled(
    primitive: Primitive,
    ufunc: np.ufunc,
    a: Any,
    axis: Any,
    dtype: Any,
    keepdims: bool,
    initial: Any,
    where: Any,
) -> Any:
    """A sum or a product, with all of NumPy's options."""
    a = operand(a) if dtype is None else astype(operand(a), dtype)
    if where is not True:
        a = masked(a, where, ufunc.identity)
    total = primitive(a, axis=as_axes(axis, a.ndim), keepdims=bool(keepdims))
    if initial is not None:
        total = ufunc(total, astype(operand(initial), total.dtype))
    return total if dtype is None else astype(total, dtype)


@implements(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    """The sum over `axis`, or over everything."""
    if type(a) is Tensor and dtype is None and initial is None and where is True:
        return apply(summed, (a,), {"axis": as_axes(axis, a._data.ndim), "keepdims": bool(keepdims)})
    return totalled(summed, np.add, a, axis, dtype, keepdims, initial, where)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    """The mean over `axis`, or over everything."""
    a = operand(a) if dtype is None else astype(operand(a), dtype)
    if a.dtype.char not in "fdgFDG":  # a narrower type would overflow in the sum or the count
        wide = mean(astype(a, np.float64), axis, keepdims=keepdims, where=where)
        return astype(wide, a.dtype) if dtype is not None or a.dtype.kind == "f" else wide
    total = sum(a, axis, keepdims=keepdims, where=where)
    if where is True and total.size:
        return total / (a.size // total.size)
    return total / count(a, as_axes(axis, a.ndim), bool(keepdims), where)


def _extreme(
    primitive: Primitive, ufunc: np.ufunc, a: Any, axis: Any, keepdims: bool, initial: Any, where: Any
) -> Any:
    a = operand(a)
    axes, keepdims = as_axes(axis, a.ndim), bool(keepdims)
    if initial is None:
        if where is not True:
            raise ValueError(f"{primitive.name}: where= needs initial=, for when it leaves out everything.")
        return primitive(a, axis=axes, keepdims=keepdims)
    initial = astype(operand(initial), a.dtype)
    if not a.size:
        return astype(summed(a, axis=axes, keepdims=keepdims) + initial, a.dtype)
    return ufunc(primitive(masked(a, where, initial), axis=axes, keepdims=keepdims), initial)


@implements(np.max, np.amax)
def max(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Any:
    """The largest value over `axis`, or of all. Tied values share the gradient equally."""
    return _extreme(largest, np.maximum, a, axis, keepdims, initial, where)


@implements(np.min, np.amin)
def min(a: Any, axis: Any = None, *, keepdims: bool = False, initial: Any = None, where: Any = True) -> Any:
    """The smallest value over `axis`, or of all. Tied values share the gradient equally."""
    return _extreme(smallest, np.minimum, a, axis, keepdims, initial, where)


@implements(np.any)
def any(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _any(masked(a, where, 0), axis=as_axes(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.all)
def all(a: Any, axis: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return _all(masked(a, where, 1), axis=as_axes(axis, a.ndim), keepdims=bool(keepdims))


def _position(primitive: Primitive, a: Any, axis: int | None, keepdims: bool) -> Any:
    axes = as_axes(axis, a.ndim)
    found = primitive(ravel(a), axis=0) if axis is None or not axes else primitive(a, axis=axes[0])
    return reshape(found, kept_shape(a, axes)) if keepdims else found


@implements(np.argmax)
def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _position(_argmax, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _position(_argmin, a, axis, keepdims)
