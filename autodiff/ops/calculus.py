"""Sampled functions: differences, integrals, interpolation and convolution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.conversion import astype, conj, inexact, select
from autodiff.ops.cumulative import cumsum
from autodiff.ops.indexing import along, gather
from autodiff.ops.joining import at_least
from autodiff.ops.reduction import sum
from autodiff.ops.registry import implements, operand, surely_none, weak_operand
from autodiff.ops.shape import broadcast_to, concatenate, moveaxis, ravel, reshape, with_length
from autodiff.ops.sorting import argsort, searchsorted


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    a = operand(a)
    if n == 0:
        return a
    if n < 0:
        raise ValueError(f"diff: the order cannot be negative, but is {n}.")
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        parts = [operand(part) for part in (prepend, a, append) if part is not None]
        a = concatenate(
            [p if p.ndim else broadcast_to(p, with_length(a.shape, axis, 1)) for p in parts], axis
        )
    for _ in range(n):
        later, earlier = along(a, axis, 1), along(a, axis, None, -1)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    steps = diff(ravel(operand(ary)))
    return concatenate(
        [part for part in (to_begin, steps, to_end) if part is not None], None, dtype=steps.dtype
    )


def _slopes(f: Any, spacing: Any, edge_order: int) -> Any:
    """Along the last axis: the slope at each point of the parabola through it and its neighbours."""
    n = f.shape[-1]
    if n <= edge_order:
        raise ValueError(
            f"gradient: edge_order={edge_order} needs {edge_order + 1} points, but there are {n}."
        )
    if np.ndim(spacing) and spacing.shape != (n,):
        raise ValueError(f"gradient: coordinates of shape {spacing.shape} do not fit an axis of length {n}.")
    if np.ndim(spacing):
        h = diff(inexact(spacing))
        chords = diff(f) / h
        share = h[:-1] / (h[:-1] + h[1:])
        middle = chords[..., :-1] * (1 - share) + chords[..., 1:] * share
        first, last = chords[..., :1], chords[..., -1:]
    else:
        middle = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
        first, last = diff(f[..., :2]) / spacing, diff(f[..., -2:]) / spacing
    if edge_order == 2:  # a parabola's chord has the mean of the slopes at its ends
        first, last = 2 * first - middle[..., :1], 2 * last - middle[..., -1:]
    return concatenate([first, middle, last], -1, dtype=f.dtype)


@implements(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    f, spacings = inexact(f), [weak_operand(spacing) for spacing in varargs] or [1.0]
    axes = range(f.ndim) if axis is None else normalize_axis_tuple(axis, f.ndim)
    if len(spacings) == 1 and not np.ndim(spacings[0]):
        spacings *= len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise ValueError("gradient: give one spacing, or one for each axis, and an edge_order of 1 or 2.")
    slopes = [moveaxis(_slopes(moveaxis(f, i, -1), h, edge_order), -1, i) for i, h in zip(axes, spacings)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@implements(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = operand(y)
    if x is None:
        widths = weak_operand(dx)
    elif np.ndim(x) == 1:
        widths = diff(x)
        widths = reshape(widths, with_length((1,) * y.ndim, normalize_axis_index(axis, y.ndim), widths.size))
    else:
        widths = diff(x, axis=axis)
    return sum(widths * (along(y, axis, 1) + along(y, axis, None, -1)) / 2.0, axis)


@implements(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    steps = diff(p, axis=axis)
    turns = np.sign(steps) * np.ceil(abs(steps) / period - 0.5)
    if discont is not None:
        turns = select(abs(steps) < discont, 0, turns)
    shifts = astype(cumsum(turns, axis), np.result_type(p.dtype, getattr(period, "dtype", period))) * period
    return concatenate([along(p, axis, None, 1), along(p, axis, 1) - shifts], axis)


@implements(np.interp)
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    x, xp, fp = (astype(a, np.promote_types(a.dtype, np.float64)) for a in map(operand, (x, xp, fp)))
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        raise ValueError(f"interp: xp and fp must be vectors of one length, not {xp.shape} and {fp.shape}.")
    if period is not None:
        period, left, right = abs(period), None, None
        x, xp = x % period, xp % period
        order = argsort(xp)
        xp, fp = gather(xp, order), gather(fp, order)
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period])
        fp = concatenate([fp[-1:], fp, fp[:1]])
    inside = select(x < xp[0], xp[0], select(x > xp[-1], xp[-1], x))
    if len(xp) == 1:
        values = broadcast_to(fp[0], x.shape)
    else:
        i = np.clip(searchsorted(xp, inside, "right") - 1, 0, len(xp) - 2)
        widths = diff(xp)
        empty = widths == 0  # of which only a last one is ever chosen, at its end
        slopes, starts = select(empty, 0, diff(fp)) / select(empty, 1, widths), select(empty, fp[1:], fp[:-1])
        values = gather(slopes, i) * (inside - gather(xp, i)) + gather(starts, i)
        if not surely_none(lost := np.isnan(values)):  # beside a value that is not finite
            before, after = gather(fp, i), gather(fp, i + 1)
            known = select(inside == xp[-1], fp[-1], select(inside == gather(xp, i), before, before + after))
            values = select(lost & ~np.isnan(x) & np.isfinite(gather(widths, i)), known, values)
    values = select(x < xp[0], fp[0] if left is None else left, values)
    return select(x > xp[-1], fp[-1] if right is None else right, values)


def _convolve(a: Any, v: Any, mode: Any) -> Any:
    if a.ndim == 1 == v.ndim:
        return np.convolve(a, v, mode)
    if a.shape[-1] < v.shape[-1]:
        a, v = v, a
    if mode == "full":
        a = np.pad(a, [(0, 0)] * (a.ndim - 1) + [(v.shape[-1] - 1,) * 2])
    return np.einsum(
        "...ij,...j->...i", np.lib.stride_tricks.sliding_window_view(a, v.shape[-1], -1), v[..., ::-1]
    )


def _correlated(g: Any, x: Any, other: Any, mode: str) -> Any:
    wider = mode == "valid" and x.shape[-1] >= other.shape[-1]
    return convolved(g, other[..., ::-1], mode="full" if wider else "valid")


# The mode is "full" or "valid".
convolved: Primitive = Primitive(
    "convolve",
    _convolve,
    lambda g, out, a, v, mode: _correlated(g, a, v, mode),
    lambda g, out, a, v, mode: _correlated(g, v, a, mode),
    kind=Kind.MULTILINEAR,
    core=(1, 1),
)


def _in_mode(a: Any, v: Any, mode: str, caller: str, late: bool = False) -> Any:
    if a.ndim != 1 or v.ndim != 1 or not (a.size and v.size):
        raise ValueError(
            f"{caller}: needs two vectors that are not empty, not shapes {a.shape} and {v.shape}."
        )
    if mode not in ("full", "valid", "same"):
        raise ValueError(f"{caller}: mode must be 'full', 'valid' or 'same', not {mode!r}.")
    if mode != "same":
        return convolved(a, v, mode=mode)
    start = (min(a.size, v.size) - 1 + late) // 2
    return convolved(a, v, mode="full")[start : start + max(a.size, v.size)]


@implements(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _in_mode(at_least(a, 1), at_least(v, 1), mode, "convolve")


@implements(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    a, v = operand(a), operand(v)
    v = np.flip(conj(v))
    return _in_mode(a, v, mode, "correlate", late=a.size < v.size)
