"""Norms of vectors and matrices. None overflows before its result does, and at 0 the slope is 0."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor
from autodiff.ops.cones import pointed
from autodiff.ops.conversion import astype, conj, inexact
from autodiff.ops.reduction import Axes, as_axes, keep_axes, largest, smallest, summed
from autodiff.ops.registry import implements
from autodiff.ops.scientific.matrices import matrices, ratio
from autodiff.ops.scientific.solving import inverse_or_nan
from autodiff.ops.scientific.svd import singular_values
from autodiff.ops.shape import moveaxis, reshape


def _sum_of_squares(x: Any, axis: Axes, keepdims: bool) -> Any:
    squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
    return summed(squares, axis=axis, keepdims=keepdims)


def _euclidean(x: Any, axis: Axes, keepdims: bool) -> Any:
    """Written in calls that Tensors have too, so that the compiler can open it up."""
    plain = not isinstance(x, Tensor)
    if plain and len(axis) == x.ndim and not keepdims and x.dtype.char in "dD":
        total = np.vdot(x, x).real
        if 1e-290 < total < math.inf:  # no square that matters was lost
            return np.float64(math.sqrt(total))
    if x.dtype == np.float16:
        return astype(_euclidean(astype(x, np.float32), axis, keepdims), np.float16)
    info = np.finfo(x.dtype)
    low, high = info.tiny / info.eps, info.max
    with np.errstate(over="ignore", under="ignore"):
        total = _sum_of_squares(x, axis, keepdims)
        small, large = total < low, total > high
        if plain and not (small | large).any():
            return np.sqrt(total)
        up = info.dtype.type(2) ** (info.maxexp * 3 // 4)  # a power of two scales without rounding
        scale = np.where(small, up, np.where(large, 1 / up, 1))
        return np.sqrt(_sum_of_squares(x * keep_axes(scale, x, axis), axis, keepdims)) / scale


def _euclidean_rule(g: Any, out: Any, x: Any, axis: Axes, keepdims: bool) -> Any:
    if type(g) is type(out) is np.float64 and 1e-290 < abs(divisor := out / g) < 1e290:
        return conj(x) / divisor
    # The direction first: g / out could overflow or underflow where the product does not.
    g, length = keep_axes(g, x, axis), keep_axes(out, x, axis)
    return pointed(ratio(conj(x), length) * g, g, x, length)


def _p_norm(x: Any, axis: Axes, keepdims: bool, p: float) -> Any:
    sizes = abs(x)
    peak = (largest if p > 0 else smallest)(sizes, axis=axis, keepdims=keepdims)
    scale = np.where((peak > 0) & (peak < np.inf), peak, 1)
    with np.errstate(divide="ignore", under="ignore"):
        total = summed((sizes / keep_axes(scale, x, axis)) ** p, axis=axis, keepdims=keepdims)
        return scale * total ** (1 / p)


def _p_norm_rule(g: Any, out: Any, x: Any, axis: Axes, keepdims: bool, p: float) -> Any:
    g, length = keep_axes(g, x, axis), keep_axes(out, x, axis)
    share = ratio(abs(x), length)
    # Below 2, the power has an infinite slope or curvature wherever an element is 0.
    slope = np.where(share == 0, 0, np.where(share == 0, 1, share) ** (p - 1))
    return pointed(g * (slope * conj(np.sign(x))), g, x, share if p < 2 else length)


euclidean = Primitive("norm", _euclidean, _euclidean_rule, kind=Kind.REDUCTION)
p_norm = Primitive("p_norm", _p_norm, _p_norm_rule, kind=Kind.REDUCTION)


def _largest(sizes: Any, axis: Axes, keepdims: bool) -> Any:
    """The largest of no magnitudes is 0."""
    return (largest if sizes.size else summed)(sizes, axis=axis, keepdims=keepdims)


def _vector_norm(x: Any, ord: Any, axis: Axes, keepdims: bool) -> Any:
    if ord is None or ord == 2:
        return euclidean(x, axis=axis, keepdims=keepdims)
    if isinstance(ord, str):
        raise ValueError(f"linalg.norm: ord={ord!r} is for matrices. A vector takes a number.")
    if x.size and ord not in (0, 1, math.inf, -math.inf):
        return p_norm(x, axis=axis, keepdims=keepdims, p=float(ord))
    sizes = abs(x)
    if ord == -math.inf:
        return smallest(sizes, axis=axis, keepdims=keepdims)
    if ord == math.inf:
        return _largest(sizes, axis, keepdims)
    if ord == 0:
        return summed(astype(x != 0, sizes.dtype), axis=axis, keepdims=keepdims)
    total = summed(sizes, axis=axis, keepdims=keepdims)
    return total if ord > 0 else total + math.inf


def _matrix_norm(x: Any, ord: Any, rows: int, columns: int, keepdims: bool) -> Any:
    axes = tuple(sorted((rows, columns)))
    if ord in (None, "fro", "f"):
        return euclidean(x, axis=axes, keepdims=keepdims)
    if ord in (2, -2, "nuc"):
        s = singular_values(moveaxis(x, (rows, columns), (-2, -1)))
        size = _vector_norm(s, 1 if ord == "nuc" else ord * math.inf, (s.ndim - 1,), False)
        return reshape(size, [1 if i in axes else n for i, n in enumerate(x.shape)]) if keepdims else size
    if ord not in (1, -1, math.inf, -math.inf):
        raise ValueError(f"linalg.norm: a matrix takes ord 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}.")
    sums = summed(abs(x), axis=(rows if abs(ord) == 1 else columns,), keepdims=True)
    return _largest(sums, axes, keepdims) if ord > 0 else smallest(sums, axis=axes, keepdims=keepdims)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x, keepdims = inexact(x), bool(keepdims)
    if axis is None:
        axes = tuple(range(x.ndim))
    else:
        axes = normalize_axis_tuple(axis if isinstance(axis, tuple) else operator.index(axis), x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        return _vector_norm(x, ord, axes, keepdims)
    if len(axes) != 2:
        raise ValueError(
            f"linalg.norm: works on one axis or two, not {len(axes)}. Use np.linalg.vector_norm."
        )
    return _matrix_norm(x, ord, axes[0], axes[1], keepdims)


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    return _vector_norm(inexact(x), ord, as_axes(axis, x.ndim), bool(keepdims))


@implements(np.linalg.matrix_norm)
def matrix_norm(x: Any, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.cond)
def cond(x: Any, p: Any = None) -> Any:
    x = matrices(x, "cond", square=p not in (None, 2, -2))
    if 0 in x.shape[-2:]:
        raise np.linalg.LinAlgError(f"linalg.cond: a matrix of shape {x.shape[-2:]} has no condition number.")
    with np.errstate(all="ignore"):
        if p in (None, 2, -2):
            s = singular_values(x)
            number = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        else:
            number = matrix_norm(x, ord=p) * matrix_norm(inverse_or_nan(x), ord=p)
    singular = np.isnan(number) & ~np.any(np.isnan(x), axis=(-2, -1))
    return np.where(singular, np.inf, number)
