"""Picking elements by position: take and its relatives, diagonals and triangles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.ops.conversion import astype, select
from autodiff.ops.indexing import assemble, gather, index_with_arrays, scatter_add
from autodiff.ops.reduction import as_rows, sum
from autodiff.ops.registry import Unsupported, direct, implements, known, operand
from autodiff.ops.shape import broadcast_to, concatenate, moveaxis, ravel, reshape, stack, with_axis


def as_indices(indices: Any, length: int, mode: str, caller: str) -> Any:
    """Integers into an axis of this length, after NumPy's `mode` for those that are out of range."""
    indices = operand(indices)
    if indices.dtype.kind not in "biu" and indices.size:
        raise TypeError(f"{caller}: indices must be integers, not {indices.dtype}.")
    indices = astype(indices, np.intp)
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f"{caller}: mode must be 'raise', 'wrap' or 'clip', not {mode!r}.")
    if mode == "raise" or not length:
        return indices
    return indices % length if mode == "wrap" else np.clip(indices, 0, length - 1)


@implements(np.take, copies=True)
def take(a: Any, indices: Any, axis: int | None = None, *, mode: str = "raise") -> Any:
    a, axis = with_axis(a, axis)
    indices = as_indices(indices, a.shape[axis], mode, "take")
    return index_with_arrays(a, (slice(None),) * axis + (indices,)) if axis else gather(a, indices)


def index_along(a: Any, indices: Any, axis: int, caller: str) -> tuple[Any, ...]:
    """The index that picks `indices` on one axis and keeps the place on the others."""
    if indices.ndim != a.ndim or indices.dtype.kind not in "iu":
        raise ValueError(f"{caller}: needs integers with {a.ndim} axes, not {indices.dtype} {indices.shape}.")
    return tuple(
        indices if i == axis else np.arange(n).reshape((n,) + (1,) * (a.ndim - 1 - i))
        for i, n in enumerate(a.shape)
    )


@implements(np.take_along_axis, copies=True)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr, axis = with_axis(arr, axis)
    return gather(arr, *index_along(arr, operand(indices), axis, "take_along_axis"))


@implements(np.choose)
def choose(a: Any, choices: Sequence[Any], *, mode: str = "raise") -> Any:
    index, *options = as_indices(a, len(choices), mode, "choose"), *map(operand, choices)
    index = select(index < 0, len(options), index)  # out of range, not counted from the end
    shape = np.broadcast_shapes(index.shape, *(option.shape for option in options))
    stacked = stack([broadcast_to(option, shape) for option in options])
    return take_along_axis(stacked, broadcast_to(index, (1, *shape)), 0)[0]


@implements(np.compress)
def compress(condition: Any, a: Any, axis: int | None = None) -> Any:
    if np.ndim(condition) != 1:
        raise ValueError("compress: the condition must have one axis.")
    return take(a, known(operand(condition) != 0).nonzero()[0], axis)


@implements(np.extract)
def extract(condition: Any, arr: Any) -> Any:
    return compress(ravel(operand(condition)), arr)


@direct(np.trim_zeros)
def trim_zeros(filt: Any, trim: str = "fb") -> Any:
    if filt.ndim != 1:
        raise Unsupported(f"trim_zeros: is supported for vectors, not shape {filt.shape}")
    (kept,) = known(filt != 0).nonzero()
    if not kept.size:
        return filt[:0]
    return filt[kept[0] if "f" in trim.lower() else None : kept[-1] + 1 if "b" in trim.lower() else None]


@implements(np.delete)
def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    arr, axis = with_axis(arr, axis)
    return take(arr, np.delete(np.arange(arr.shape[axis]), _places(obj)), axis)


def _places(obj: Any) -> Any:
    return obj if isinstance(obj, slice) or not np.size(obj) else known(obj)


@implements(np.insert)
def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    arr, axis = with_axis(arr, axis)
    values, n = astype(operand(values), arr.dtype), arr.shape[axis]
    if not isinstance(obj, slice) and np.ndim(obj) == 0:  # the values' first axis then counts the insertions
        values = moveaxis(reshape(values, (1,) * (arr.ndim - values.ndim) + values.shape), 0, axis)
    given = values.shape[axis - arr.ndim] if values.ndim >= arr.ndim - axis else 1
    order = np.insert(np.arange(n), _places(obj), np.arange(n, n + given))
    new = broadcast_to(values, (*arr.shape[:axis], given, *arr.shape[axis + 1 :]))
    return take(concatenate([arr, new], axis), order, axis)


@implements(np.bincount)
def bincount(x: Any, weights: Any = None, minlength: int = 0) -> Any:
    x = operand(x)
    if x.ndim != 1 or (weights is not None and np.shape(weights) != x.shape):
        raise ValueError("bincount: needs integers along one axis, and one weight for each.")
    x = as_indices(x, 0, "raise", "bincount")
    if np.any(x < 0):
        raise ValueError("bincount: the integers cannot be negative.")
    length = int(np.max(x + 1, initial=minlength))  # a constant, where `minlength` is enough
    weights = np.ones(x.shape, np.intp) if weights is None else astype(operand(weights), np.float64)
    return scatter_add(weights, x, shape=(length,))


def diagonal_slice(rows: int, columns: int, offset: int) -> slice:
    """Where a diagonal lies in a flattened matrix."""
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    start = offset if offset >= 0 else -offset * columns
    return slice(start, start + length * (columns + 1), columns + 1)


@implements(np.diagonal, view=True)
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    if type(a) is np.ndarray:
        return a.diagonal(offset, axis1, axis2)  # a view, whatever the layout
    axes = normalize_axis_tuple((axis1, axis2), a.ndim)
    return as_rows(a, axes)[..., diagonal_slice(a.shape[axis1], a.shape[axis2], int(offset))]


@implements(np.linalg.diagonal, view=True)
def last_diagonal(x: Any, *, offset: int = 0) -> Any:
    return diagonal(x, offset, -2, -1)


@implements(np.trace)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None) -> Any:
    return sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.linalg.trace)
def last_trace(x: Any, *, offset: int = 0, dtype: Any = None) -> Any:
    return trace(x, offset, -2, -1, dtype)


@implements(np.diagflat)
def diagflat(v: Any, k: int = 0) -> Any:
    n = v.size + abs(int(k))
    return reshape(assemble(ravel(v), keys=((diagonal_slice(n, n, int(k)),),), shape=(n * n,)), (n, n))


@implements(np.diag, view=True)
def diag(v: Any, k: int = 0) -> Any:
    if v.ndim not in (1, 2):
        raise ValueError(f"diag: needs a vector or a matrix, not shape {v.shape}.")
    return diagflat(v, k) if v.ndim == 1 else diagonal(v, k)


@implements(np.tril)
def tril(m: Any, k: int = 0) -> Any:
    return select(np.tri(*m.shape[-2:], k=k, dtype=bool), m, m.dtype.type(0))  # type: ignore[call-overload]


@implements(np.triu)
def triu(m: Any, k: int = 0) -> Any:
    return select(np.tri(*m.shape[-2:], k=k - 1, dtype=bool), m.dtype.type(0), m)  # type: ignore[call-overload]
