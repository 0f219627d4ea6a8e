"""Quick sums and other reductions. NumPy's own take long to start on each short row."""

from __future__ import annotations

import functools
import inspect
import math
from typing import Any

import numpy as np
from numpy import ndarray

ROW = 8192  # BLAS gives a longer dot product to its threads, which takes the data out of this core's cache
short_vdot = inspect.unwrap(np.vdot)  # without the search for overrides, which doubles its cost
_LONGEST = 1 << 14  # past this, pairwise summation along a row is more accurate
_MANY = 256  # results, from which whole slices are quicker to combine than each result's own elements


@functools.lru_cache(maxsize=64)
def _ones(length: int, dtype: np.dtype[Any]) -> Any:
    return np.ones(length, dtype)


def vdot(a: Any, b: Any) -> Any:
    """`np.vdot` of two arrays of one shape. Like it, this overflows in silence."""
    return short_vdot(a, b) if a.size <= ROW else _long_vdot(a, b)


@np.errstate(all="ignore")
def _long_vdot(a: Any, b: Any) -> Any:
    a, b, whole = a.reshape(-1), b.reshape(-1), a.size - a.size % ROW
    rows = np.vecdot(a[:whole].reshape(-1, ROW), b[:whole].reshape(-1, ROW))
    return np.add.reduce(rows) + short_vdot(a[whole:], b[whole:])


def compact(array: Any) -> Any:
    """A broadcast array with one copy of each element: the axes that repeat them have length 1."""
    return array[tuple([slice(None if stride else 1) for stride in array.strides])]


def reduced(ufunc: Any, x: Any, axes: tuple[int, ...], keepdims: bool) -> Any:
    """`ufunc.reduce`. A short axis is combined slice by slice, in the order that NumPy takes."""
    if x.size < 2 * _MANY or type(x) is not ndarray or x.dtype.char not in "fd" or not axes:
        return ufunc.reduce(x, axes, None, None, keepdims)
    lengths = [x.shape[axis] for axis in axes]
    longest = 7 if ufunc.identity is not None else 16  # from 8 on, NumPy adds in pairs
    if not 1 < min(lengths) <= max(lengths) <= longest or x.size < _MANY * math.prod(lengths):
        return ufunc.reduce(x, axes, None, None, keepdims)
    for axis in axes:
        first, *others = (x[(slice(None),) * axis + (slice(i, i + 1),)] for i in range(x.shape[axis]))
        x = ufunc(first, others.pop(0) if ufunc.identity is None else ufunc.identity)
        for other in others:
            ufunc(x, other, out=x)
    return x if keepdims else x.squeeze(axes)


def sum_leading(array: Any, count: int) -> Any:
    """The sum of an array or a Tensor over its first `count` axes, in any order."""
    if type(array) is not ndarray or (count == array.ndim and array.size <= ROW):
        return np.add.reduce(array, 0 if count == 1 else tuple(range(count)))
    if count == 1 and array.ndim == 2 and (rows := len(array)) <= _LONGEST:
        if rows == 1:
            return array[0]
        if array.dtype.char in "fd" and array.flags.forc:
            return _ones(rows, array.dtype).dot(array)
    return sum_keeping(array, tuple(range(count)))[(0,) * count]


def sum_keeping(array: Any, axes: tuple[int, ...]) -> Any:
    """The sum, in any order, over these sorted, non-negative axes. They stay, with length 1."""
    if type(array) is not ndarray or array.dtype.char not in "fd" or not (axes and array.size):
        return np.add.reduce(array, axes, keepdims=True)
    shape = array.shape
    if not array.flags.c_contiguous:
        if array.size <= ROW or 0 not in array.strides:
            return reduced(np.add, array, axes, True)
        copies = math.prod([shape[axis] for axis in axes if not array.strides[axis]])
        total = sum_keeping(compact(array).copy(), axes) * copies
        return np.broadcast_to(total, [1 if axis in axes else n for axis, n in enumerate(shape)])
    start, stop = axes[0], axes[-1] + 1
    if stop - start > len(axes):  # not neighbours
        return sum_keeping(sum_keeping(array, axes[:1]), axes[1:])
    length, after = math.prod(shape[start:stop]), math.prod(shape[stop:])
    if (after == 1 and length > _LONGEST) or (start and after > 1 and length < 8):
        return reduced(np.add, array, axes, True)
    ones = _ones(length, array.dtype) if length <= _LONGEST else np.ones(length, array.dtype)
    total = array.reshape(-1, length).dot(ones) if after == 1 else ones @ array.reshape(-1, length, after)
    return total.reshape(shape[:start] + (1,) * len(axes) + shape[stop:])
