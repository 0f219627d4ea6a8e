"""Sorting, searching in sorted arrays, and order statistics."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.conversion import astype, checked, inexact, select
from autodiff.ops.cumulative import running_sum
from autodiff.ops.indexing import gather, scatter_add
from autodiff.ops.reduction import as_axes, as_rows, kept_shape, mean, summed
from autodiff.ops.registry import Unsupported, implements, known, operand, weak_operand
from autodiff.ops.selecting import take_along_axis
from autodiff.ops.shape import concatenated, moveaxis, ravel, reshape, with_axis


def _search(a: Any, v: Any, side: Any) -> Any:
    if a.ndim == 1:
        return a.searchsorted(v, side)
    return np.vectorize(functools.partial(np.searchsorted, side=side), [np.intp], signature="(n),(m)->(m)")(
        a, v
    )


def _average_over_ties(g: Any, out: Any, x: Any) -> Any:
    starts = concatenated(np.ones((*x.shape[:-1], 1), bool), x[..., 1:] != x[..., :-1], axis=x.ndim - 1)
    run = running_sum(ravel(starts), axis=0) - 1
    totals = scatter_add(ravel(g), run, shape=(x.size,))
    lengths = scatter_add(np.ones(x.size, g.dtype), run, shape=(x.size,))
    return reshape(gather(totals, run) / gather(lengths, run), x.shape)


_order = Primitive("argsort", lambda x, axis, stable: x.argsort(axis, stable=stable), kind=Kind.REDUCTION)
_partial_order = Primitive(
    "argpartition", lambda x, kth, axis: x.argpartition(kth, axis), kind=Kind.REDUCTION
)
_positions = Primitive("searchsorted", _search, kind=Kind.OPAQUE, core=(1, 1))
# Sorted rows, unchanged. Equal neighbours share their gradient, as tied values do in `max`.
_share_ties = Primitive("share_ties", lambda x: x, _average_over_ties, kind=Kind.ROUTING, core=(1,))


@implements(np.argsort)
def argsort(a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    a, axis = with_axis(a, axis)
    return _order(a, axis=axis, stable=bool(stable) or kind in ("stable", "mergesort"))


@implements(np.sort)
def sort(a: Any, axis: int | None = -1, kind: str | None = None, *, stable: bool | None = None) -> Any:
    return take_along_axis(a, argsort(a, axis, kind, stable=stable), axis)


@implements(np.argpartition)
def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Any:
    a, axis = with_axis(a, axis)
    return _partial_order(a, kth=tuple(np.ravel(known(kth)).tolist()), axis=axis)


@implements(np.partition)
def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect") -> Any:
    return take_along_axis(a, argpartition(a, kth, axis), axis)


@implements(np.lexsort)
def lexsort(keys: Any, axis: int = -1) -> Any:
    first, *others = map(operand, keys)
    order = argsort(first, axis, stable=True)
    for key in others:
        order = take_along_axis(order, argsort(take_along_axis(key, order, axis), axis, stable=True), axis)
    return order


@implements(np.searchsorted)
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = operand(a), operand(v)
    if a.ndim != 1:
        raise ValueError(f"searchsorted: the sorted array must have one axis, but has shape {a.shape}.")
    return reshape(
        _positions(a if sorter is None else gather(a, operand(sorter)), ravel(v), side=side), v.shape
    )


@implements(np.digitize)
def digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = operand(bins), "left" if right else "right"
    rising = np.all(bins[1:] >= bins[:-1])
    monotonic = rising | np.all(bins[1:] <= bins[:-1])
    rising = checked(rising, monotonic, complaint="digitize: the bins must rise or fall throughout.")
    return select(rising, searchsorted(bins, x, side), len(bins) - searchsorted(bins[::-1], x, side))


@implements(np.unique)
def unique(
    ar: Any, return_index: bool = False, return_inverse: bool = False, return_counts: bool = False
) -> Any:
    flat = ravel(ar)
    order = argsort(flat, stable=True)
    ranked = gather(flat, order)
    starts = np.ones(flat.size, bool)
    starts[1:] = known((ranked[1:] != ranked[:-1]) & ~np.isnan(ranked[:-1]))
    (first,) = starts.nonzero()
    results = [gather(_share_ties(ranked) if flat.size else ranked, first)]
    if return_index:
        results.append(gather(order, first))
    if return_inverse:
        results.append(reshape(gather(starts.cumsum() - 1, argsort(order)), ar.shape))
    if return_counts:
        results.append(np.diff(first, append=flat.size))
    return tuple(results) if len(results) > 1 else results[0]


def _plotting_position(alpha: float, beta: float) -> Callable[[Any, Any], Any]:
    return lambda n, q: n * q + (alpha + q * (1 - alpha - beta)) - 1


# Where quantile q lies among n sorted values. Between two, it is interpolated.
_RANKS: dict[str, Callable[[Any, Any], Any]] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (np.floor((n - 1) * q) + np.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (np.ceil(n * q - 1) + np.floor(n * q)) / 2,
    "interpolated_inverted_cdf": _plotting_position(0, 1),
    "hazen": _plotting_position(0.5, 0.5),
    "weibull": _plotting_position(0, 0),
    "median_unbiased": _plotting_position(1 / 3, 1 / 3),
    "normal_unbiased": _plotting_position(3 / 8, 3 / 8),
}
_WHOLE_RANKS: dict[str, Callable[[Any, Any], Any]] = {
    "lower": lambda n, q: np.floor((n - 1) * q),
    "higher": lambda n, q: np.ceil((n - 1) * q),
    "nearest": lambda n, q: np.rint((n - 1) * q),
    "inverted_cdf": lambda n, q: np.ceil(n * q - 1),
    "closest_observation": lambda n, q: np.rint(n * q) - 1,
}


def _quantile(a: Any, q: Any, axis: Any, method: str, keepdims: bool, skip_nans: bool) -> Any:
    a, q = operand(a), weak_operand(q)
    if method not in _RANKS and method not in _WHOLE_RANKS:
        raise Unsupported(f"quantile: method={method!r} is none of {[*_RANKS, *_WHOLE_RANKS]}")
    levels = ravel(operand(q))
    complaint = "quantile: quantiles lie between 0 and 1, and percentiles between 0 and 100."
    levels = checked(levels, (levels >= 0) & (levels <= 1), complaint=complaint)
    axes = as_axes(axis, a.ndim)
    rows = as_rows(a, axes)
    shape = np.shape(q) + (kept_shape(a, axes) if keepdims else rows.shape[:-1])
    if not rows.shape[-1]:
        return np.broadcast_to(mean(a, axes, keepdims=keepdims), shape)  # NaN, with a warning
    rows = _share_ties(sort(rows))
    n = np.full((1,) * rows.ndim, rows.shape[-1])
    if skip_nans:  # they sort last
        n = np.maximum(summed(~np.isnan(rows), axis=(rows.ndim - 1,), keepdims=True), 1)
    rank = (_RANKS | _WHOLE_RANKS)[method](n, levels)
    rank = select(rank < 0, 0, select(rank > n - 1, n - 1, rank))
    below = astype(np.floor(rank), np.intp)
    found = take_along_axis(rows, below, -1)
    if method in _RANKS:
        low, high = inexact(found), inexact(take_along_axis(rows, np.minimum(below + 1, n - 1), -1))
        part = astype(rank - below, np.result_type(low.dtype, getattr(q, "dtype", q)))
        with np.errstate(invalid="ignore"):  # beside an infinity the difference is no use
            beside = select(part == 0, low, low + high)
            found = select(np.isinf(low) | np.isinf(high), beside, low + (high - low) * part)
    if not skip_nans and a.dtype.kind == "f":
        found = select(np.isnan(rows[..., -1:]), rows[..., -1:], found)
    return reshape(moveaxis(found, -1, 0), shape)


def _declare(median: Any, quantile: Any, percentile: Any, skip_nans: bool) -> None:
    @implements(median)
    def _(a: Any, axis: Any = None, *, overwrite_input: bool = False, keepdims: bool = False) -> Any:
        return _quantile(a, 0.5, axis, "linear", keepdims, skip_nans)

    def of_fraction(
        a: Any,
        q: Any,
        axis: Any = None,
        *,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Any:
        return _quantile(a, q, axis, method, keepdims, skip_nans)

    implements(quantile)(of_fraction)

    @implements(percentile)
    @functools.wraps(of_fraction)
    def of_percentage(a: Any, q: Any, *args: Any, **options: Any) -> Any:
        return of_fraction(a, weak_operand(q) / 100, *args, **options)


_declare(np.median, np.quantile, np.percentile, skip_nans=False)
_declare(np.nanmedian, np.nanquantile, np.nanpercentile, skip_nans=True)
