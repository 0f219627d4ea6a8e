"""The basic reductions."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from autodiff.core.primitive import Kind, Primitive, Rule
from autodiff.ops.conversion import astype
from autodiff.ops.registry import UFUNC_METHODS, implements, operand, operation
from autodiff.ops.shape import broadcast, ravel, reshape, reshaped

Axes = tuple[int, ...]


def as_axes(axis: Any, ndim: int) -> Axes:
    """NumPy's `axis` argument as a sorted tuple with nothing negative, which is how primitives take it."""
    if axis is None:
        return tuple(range(ndim))
    if type(axis) is int:
        return (normalize_axis_index(axis, ndim),) if ndim or axis not in (0, -1) else ()
    return tuple(sorted(normalize_axis_tuple(axis, ndim)))


def keep_axes(reduced: Any, x: Any, axis: Axes) -> Any:
    """A reduction of `x`, shaped to broadcast against `x`."""
    if reduced.ndim in (0, x.ndim):
        return reduced
    return reshaped(reduced, shape=tuple([1 if i in axis else n for i, n in enumerate(x.shape)]))


def reduction(name: str, ufunc: np.ufunc, *rule: Rule, kind: Kind, saves: bool = True) -> Primitive:
    """Declare `ufunc.reduce` as a primitive with the settings `axis` and `keepdims`."""
    reduce: Any = ufunc.reduce
    primitive = Primitive(
        name, lambda x, axis, keepdims: reduce(x, axis, None, None, keepdims), *rule, kind=kind, saves=saves
    )

    def method(array: Any, axis: Any = 0, keepdims: bool = False) -> Any:
        return primitive(array, axis=as_axes(axis, array.ndim), keepdims=bool(keepdims))

    UFUNC_METHODS[ufunc, "reduce"] = operation(method, name)
    return primitive


def _spread(g: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    return broadcast(keep_axes(g, x, axis), shape=x.shape)


def _to_extremes(beaten: np.ufunc) -> Rule:
    def rule(g: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
        winners = (~beaten(x, keep_axes(out, x, axis))).astype(g.dtype)  # all of them, beside a NaN
        return winners * (keep_axes(g, x, axis) / summed(winners, axis=axis, keepdims=True))

    return rule


summed = reduction("sum", np.add, _spread, kind=Kind.ROUTING, saves=False)
largest = reduction("max", np.maximum, _to_extremes(np.less), kind=Kind.ROUTING)
smallest = reduction("min", np.minimum, _to_extremes(np.greater), kind=Kind.ROUTING)
_any = reduction("any", np.logical_or, kind=Kind.REDUCTION)
_all = reduction("all", np.logical_and, kind=Kind.REDUCTION)
_argmax = Primitive("argmax", lambda x, axis: x.argmax(axis), kind=Kind.REDUCTION)
_argmin = Primitive("argmin", lambda x, axis: x.argmin(axis), kind=Kind.REDUCTION)


@implements(np.sum)
def sum(a: Any, axis: Any = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Any:
    """The sum over `axis`, or over everything."""
    a = operand(a) if dtype is None else astype(operand(a), dtype)
    total = summed(a, axis=as_axes(axis, a.ndim), keepdims=bool(keepdims))
    return total if dtype is None else astype(total, dtype)


@implements(np.mean)
def mean(a: Any, axis: Any = None, dtype: DTypeLike | None = None, *, keepdims: bool = False) -> Any:
    """The mean over `axis`, or over everything."""
    a = operand(a)
    axes, shape = as_axes(axis, a.ndim), a.shape
    if dtype is None and a.dtype == np.float16:
        return astype(mean(a, axis, np.float32, keepdims=keepdims), np.float16)
    if dtype is not None or a.dtype.kind in "biu":
        a = astype(a, dtype or np.float64)
    return summed(a, axis=axes, keepdims=bool(keepdims)) / math.prod([shape[i] for i in axes])


@implements(np.max, np.amax)
def max(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The largest value over `axis`, or of all. Tied values share the gradient equally."""
    return largest(a, axis=as_axes(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.min, np.amin)
def min(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The smallest value over `axis`, or of all. Tied values share the gradient equally."""
    return smallest(a, axis=as_axes(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.any)
def any(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _any(a, axis=as_axes(axis, a.ndim), keepdims=bool(keepdims))


@implements(np.all)
def all(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _all(a, axis=as_axes(axis, a.ndim), keepdims=bool(keepdims))


def _position(primitive: Primitive, a: Any, axis: int | None, keepdims: bool) -> Any:
    axes = as_axes(axis, a.ndim)
    found = primitive(ravel(a), axis=0) if axis is None or not axes else primitive(a, axis=axes[0])
    return reshape(found, [1 if i in axes else n for i, n in enumerate(a.shape)]) if keepdims else found


@implements(np.argmax)
def argmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _position(_argmax, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _position(_argmin, a, axis, keepdims)
