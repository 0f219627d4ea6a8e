"""Moments, and the reductions that skip NaNs."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.ops import cumulative, reduction
from autodiff.ops.arithmetic import square
from autodiff.ops.conversion import astype, checked, conj, inexact, select
from autodiff.ops.joining import at_least
from autodiff.ops.reduction import as_axes, count, kept_shape, masked, mean, summed
from autodiff.ops.registry import implements, operand, surely_none
from autodiff.ops.scientific.norms import euclidean
from autodiff.ops.shape import broadcast_to, concatenate, permute, reshape, squeeze
from autodiff.ops.transcendental import sqrt

# For a function that passes `**options` on: a wrong keyword is then reported under its own name.
_same_options = functools.partial(functools.wraps, assigned=())


def _spread(
    a: Any, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, centre: Any, least: Any, root: bool
) -> Any:
    """The variance, or its `root`. With no degrees of freedom left, the divisor is `least`."""
    a = inexact(a) if dtype is None else astype(operand(a), dtype)
    axes, keepdims = as_axes(axis, a.ndim), bool(keepdims)
    if centre is None:
        centre = mean(a, axis, keepdims=len(axes) < a.ndim, where=where)
    gaps = masked(a - centre, where, 0)
    squares = np.square(gaps.real) + np.square(gaps.imag) if a.dtype.kind == "c" else square(gaps)
    freedom = count(a, axes, keepdims, where) - (ddof.item() if isinstance(ddof, np.generic) else ddof)
    if type(freedom) in (int, float):
        freedom = freedom if freedom > 0 else least
    else:
        freedom = select(freedom > 0, freedom, least)
    variance = summed(squares, axis=axes, keepdims=keepdims) / freedom
    if not root:
        return variance
    if surely_none(flat := variance == 0):
        return sqrt(variance)
    # The tip of a cone, where a square root has no slope and a norm has the right one.
    tip = euclidean(gaps, axis=axes, keepdims=keepdims) / freedom**0.5
    return select(flat, tip, sqrt(select(flat, 1, variance)))


def _declare_spread(function: Any, root: bool, skip_nans: bool) -> None:
    @implements(function)
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Any:
        ddof, least = ddof if correction is None else correction, 0.0
        if skip_nans:
            least = np.nan if a.dtype.kind in "fc" else 0
            a, where = _without_nans(a, 0), _numbers(a, where)
        return _spread(a, axis, dtype, ddof, keepdims, where, mean, least, root)


_declare_spread(np.var, root=False, skip_nans=False)
_declare_spread(np.std, root=True, skip_nans=False)
_declare_spread(np.nanvar, root=False, skip_nans=True)
_declare_spread(np.nanstd, root=True, skip_nans=True)


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduction.max(a, axis, keepdims=keepdims) - reduction.min(a, axis, keepdims=keepdims)


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reduction.sum(a != 0, axis, keepdims=keepdims)


@implements(np.average)
def average(
    a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False
) -> Any:
    a = operand(a)
    axes = as_axes(axis, a.ndim)
    if weights is None:
        result = mean(a, axes, keepdims=keepdims)
        total = np.full(result.shape, count(a, axes, keepdims, True), result.dtype)
        return (result, total) if returned else result
    weights = operand(weights)
    if weights.shape != a.shape:
        order = () if axis is None else normalize_axis_tuple(axis, a.ndim)
        if axis is None or weights.shape != tuple(a.shape[i] for i in order):
            raise ValueError(f"average: weights of shape {weights.shape} do not fit {a.shape}, axis={axis}.")
        others = tuple(i for i in range(a.ndim) if i not in axes)
        weights = reshape(permute(weights, [order.index(i) for i in axes]), kept_shape(a, others))
    a = inexact(a)
    weights = astype(weights, np.promote_types(a.dtype, weights.dtype))
    total = summed(weights, axis=axes, keepdims=bool(keepdims))
    total = checked(total, total != 0, complaint="average: the weights sum to zero.")
    result = summed(a * weights, axis=axes, keepdims=bool(keepdims)) / total
    return (result, broadcast_to(total, result.shape)) if returned else result


@implements(np.cov)
def cov(
    m: Any,
    y: Any = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Any = None,
    aweights: Any = None,
    *,
    dtype: Any = None,
) -> Any:
    parts = [operand(part) for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise ValueError("cov: the data can have two axes at most.")
    dtype = np.result_type(np.float64, *(part.dtype for part in parts)) if dtype is None else dtype
    x = concatenate([p.T if p.ndim == 2 and not rowvar else at_least(p, 2) for p in parts], dtype=dtype)
    ddof = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        gaps = weighted = x - mean(x, 1, keepdims=True)
        freedom = max(x.shape[1] - ddof, 0)
    else:
        f, a = (1.0 if w is None else astype(operand(w), np.float64) for w in (fweights, aweights))
        weights: Any = f * a
        gaps = x - average(x, 1, weights, keepdims=True)
        weighted, total = gaps * weights, np.sum(weights)
        freedom = np.maximum(total - ddof * np.sum(weights * a) / total, 0)
    return squeeze(gaps @ conj(weighted).T / freedom)


@implements(np.corrcoef)
def corrcoef(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    spread = np.sqrt(np.real(np.diagonal(c)))
    c = c / spread[:, None] / spread
    return c if c.dtype.kind == "c" else select(abs(c) > 1, np.sign(c), c)


def _without_nans(a: Any, filler: float) -> Any:
    return select(np.isnan(a), filler, a) if a.dtype.kind in "fc" else a


def _numbers(a: Any, where: Any) -> Any:
    if a.dtype.kind not in "fc":
        return where
    return ~np.isnan(a) if where is True else ~np.isnan(a) & where


@implements(np.nansum)
@_same_options(reduction.sum)
def nansum(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return reduction.sum(_without_nans(a, 0), axis, dtype, **options)


@implements(np.nanprod)
@_same_options(cumulative.prod)
def nanprod(a: Any, axis: Any = None, dtype: Any = None, **options: Any) -> Any:
    return cumulative.prod(_without_nans(a, 1), axis, dtype, **options)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return cumulative.cumsum(_without_nans(a, 0), axis, dtype)


@implements(np.nancumprod)
def nancumprod(a: Any, axis: int | None = None, dtype: Any = None) -> Any:
    return cumulative.cumprod(_without_nans(a, 1), axis, dtype)


@implements(np.nanmean)
def nanmean(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True) -> Any:
    return mean(a, axis, dtype, keepdims=keepdims, where=_numbers(a, where))


def _nan_extreme(extreme: Any, worst: float, a: Any, axis: Any, options: dict[str, Any]) -> Any:
    found = extreme(_without_nans(a, worst), axis, **options)
    if a.dtype.kind not in "fc" or options.get("initial") is not None:
        return found
    return select(reduction.all(np.isnan(a), axis, keepdims=options.get("keepdims", False)), np.nan, found)


@implements(np.nanmax)
@_same_options(reduction.max)
def nanmax(a: Any, axis: Any = None, **options: Any) -> Any:
    return _nan_extreme(reduction.max, -np.inf, a, axis, options)


@implements(np.nanmin)
@_same_options(reduction.min)
def nanmin(a: Any, axis: Any = None, **options: Any) -> Any:
    return _nan_extreme(reduction.min, np.inf, a, axis, options)


def _nan_position(position: Any, worst: float, a: Any, axis: int | None, keepdims: bool) -> Any:
    found = position(_without_nans(a, worst), axis, keepdims=keepdims)
    some = ~reduction.all(np.isnan(a), axis, keepdims=keepdims)
    return checked(found, some, complaint=f"nan{position.__name__}: a slice holds nothing but NaNs.")


@implements(np.nanargmax)
def nanargmax(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _nan_position(reduction.argmax, -np.inf, a, axis, keepdims)


@implements(np.nanargmin)
def nanargmin(a: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    return _nan_position(reduction.argmin, np.inf, a, axis, keepdims)
