"""`reduce`, `accumulate`, `outer`, `reduceat` and `at`, for every ufunc of two arguments."""

from __future__ import annotations

import functools
import itertools
import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.core.origin import Scope
from autodiff.core.tensor import Tensor
from autodiff.ops import cumulative
from autodiff.ops.activation import logsumexp
from autodiff.ops.assignment import write
from autodiff.ops.conversion import astype
from autodiff.ops.indexing import along, scatter_add
from autodiff.ops.reduction import as_axes, as_rows, kept_shape
from autodiff.ops.registry import NUMPY, Unsupported, direct, known, operand
from autodiff.ops.shape import broadcast_to, concatenate, moveaxis, ravel, reshape, stack
from autodiff.ops.writing import writable

_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min,
    np.fmax: np.nanmax, np.fmin: np.nanmin, np.logical_or: np.any, np.logical_and: np.all,
}  # fmt: skip
_SCANS = {
    np.add: cumulative.running_sum, np.multiply: cumulative.running_product,
    np.maximum: cumulative.running_max, np.minimum: cumulative.running_min,
}  # fmt: skip
# These take a number of operations that grows with the logarithm of the length. Others loop over it.
_ASSOCIATIVE = {
    np.logaddexp, np.logaddexp2, np.hypot, np.fmax, np.fmin, np.gcd, np.lcm,
    np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
}  # fmt: skip


def _in_own_dtype(ufunc: np.ufunc, array: Any, dtype: Any) -> Any:
    return astype(array, ufunc.accumulate(np.ones(1, array.dtype), dtype=dtype).dtype)


@direct(name="ufunc.reduce")
def reduce(ufunc: np.ufunc, array: Any, axis: Any = 0, dtype: Any = None, **options: Any) -> Any:
    if ufunc in _REDUCTIONS:
        if dtype is None:
            return NUMPY[_REDUCTIONS[ufunc]](array, axis, **options)
        return astype(_REDUCTIONS[ufunc](astype(array, dtype), axis, **options), dtype)
    keepdims, initial = options.pop("keepdims", False), options.pop("initial", None)
    if options:
        raise Unsupported(f"{ufunc.__name__}.reduce: the keyword {next(iter(options))}= is not supported")
    with Scope(f"{ufunc.__name__}.reduce", "function"):
        axes = as_axes(axis, array.ndim)
        if len(axes) > 1 and ufunc not in _ASSOCIATIVE:
            raise ValueError(f"{ufunc.__name__}.reduce: the order matters, so give one axis.")
        rows = moveaxis(as_rows(_in_own_dtype(ufunc, array, dtype), axes), -1, 0)
        start = ufunc.identity if initial is None and (ufunc is np.hypot or not len(rows)) else initial
        if start is not None:
            rows = concatenate([broadcast_to(astype(operand(start), rows.dtype), (1, *rows.shape[1:])), rows])
        return reshape(_fold(ufunc, rows), kept_shape(array, axes) if keepdims else rows.shape[1:])


def _fold(ufunc: np.ufunc, rows: Any) -> Any:
    if not len(rows):
        raise ValueError(f"{ufunc.__name__}.reduce: an empty axis needs initial=.")
    if ufunc is np.logaddexp:
        return logsumexp(rows, 0)
    while ufunc in _ASSOCIATIVE and (half := len(rows) // 2):
        rows = concatenate([ufunc(rows[:half], rows[half : 2 * half]), rows[2 * half :]])
    return functools.reduce(ufunc, rows)


@direct(name="ufunc.accumulate")
def accumulate(ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    with Scope(f"{ufunc.__name__}.accumulate", "function"):
        x, axis = _in_own_dtype(ufunc, array, dtype), normalize_axis_index(axis, array.ndim)
        if ufunc in _SCANS:
            return astype(_SCANS[ufunc](x, axis=axis), x.dtype)
        if x.shape[axis] < 2:
            return x.copy()
        if ufunc not in _ASSOCIATIVE:
            return stack(list(itertools.accumulate(moveaxis(x, axis, 0), ufunc)), axis)
        for reach in (2**i for i in range(math.ceil(math.log2(x.shape[axis])))):
            combined = ufunc(along(x, axis, None, -reach), along(x, axis, reach))
            x = concatenate([along(x, axis, None, reach), combined], axis)
        return x


@direct(name="ufunc.outer")
def outer(ufunc: np.ufunc, a: Any, b: Any, **options: Any) -> Any:
    a, b = operand(a), operand(b)
    return ufunc(reshape(a, a.shape + (1,) * b.ndim), b, **options)


@direct(name="ufunc.reduceat")
def reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    starts, length = known(indices).tolist(), array.shape[axis]
    if not all(0 <= start < length for start in starts):
        raise IndexError(f"{ufunc.__name__}.reduceat: an index is outside an axis of length {length}.")
    parts = [along(array, axis, i, max(j, i + 1)) for i, j in zip(starts, [*starts[1:], length])]
    return stack([ufunc.reduce(part, axis, dtype) for part in parts], axis)


@direct(name="ufunc.at")
def at(ufunc: np.ufunc, a: Any, indices: Any, b: Any = None) -> None:
    if ufunc not in (np.add, np.subtract):
        raise Unsupported(f"{ufunc.__name__}.at is not supported on Tensors, but add.at and subtract.at are")

    def change(x: Any, values: Any) -> Any:
        if getattr(values, "requires_grad", False) and x.dtype.kind not in "fc":
            raise TypeError(f"{ufunc.__name__}.at: a Tensor of {x.dtype} cannot keep a gradient.")
        values = astype(values, np.promote_types(x.dtype, values.dtype))
        if x.ndim and getattr(indices, "ndim", 0) and indices.dtype.kind in "iu":  # whole rows at a time
            rows = Tensor(np.arange(len(x)))[indices]  # which refuses one out of range
            totals = scatter_add(broadcast_to(values, rows.shape + x.shape[1:]), rows, shape=x.shape)
        else:
            places = Tensor(np.arange(x.size).reshape(x.shape))[indices]
            totals = scatter_add(ravel(broadcast_to(values, places.shape)), ravel(places), shape=(x.size,))
        return astype(ufunc(x, reshape(totals, x.shape)), x.dtype)

    write(writable(a, f"{ufunc.__name__}.at"), change, operand(b))
