"""Sums over some axes, for gradients. BLAS does many short sums several times as fast as a reduction."""

from __future__ import annotations

import functools
import inspect
import math
from typing import Any

import numpy as np

_ROW = 8192  # BLAS gives a longer dot product to its threads, which takes the data out of this core's cache
_vdot = inspect.unwrap(np.vdot)  # without the search for overrides, which doubles its cost
_LONGEST = 1 << 14  # past this, pairwise summation is more accurate


@functools.lru_cache(maxsize=64)
def _ones(length: int, dtype: np.dtype[Any]) -> Any:
    return np.ones(length, dtype)


def _suits_blas(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype.char in "fd" and array.flags.c_contiguous


def vdot(a: Any, b: Any) -> Any:
    """`np.vdot` of two arrays of one shape. Like it, this overflows in silence."""
    return _vdot(a, b) if a.size <= _ROW else _long_vdot(a, b)


@np.errstate(all="ignore")
def _long_vdot(a: Any, b: Any) -> Any:
    a, b, whole = a.reshape(-1), b.reshape(-1), a.size - a.size % _ROW
    rows = np.vecdot(a[:whole].reshape(-1, _ROW), b[:whole].reshape(-1, _ROW))
    return np.add.reduce(rows) + _vdot(a[whole:], b[whole:])


def sum_leading(array: Any, count: int) -> Any:
    """The sum of an array or a Tensor over its first `count` axes."""
    if count < array.ndim and _suits_blas(array):
        if array.ndim == 2 and len(array) <= _LONGEST:
            return array[0] if len(array) == 1 else _ones(len(array), array.dtype).dot(array)
        if 0 < (length := math.prod(array.shape[:count])) <= _LONGEST:
            return _ones(length, array.dtype).dot(array.reshape(length, -1)).reshape(array.shape[count:])
    return np.add.reduce(array, 0 if count == 1 else tuple(range(count)))


def sum_keeping(array: Any, axes: tuple[int, ...]) -> Any:
    """The sum over these non-negative axes, which stay, with length 1."""
    if axes == (array.ndim - 1,) and _suits_blas(array) and 0 < (length := array.shape[-1]) <= _LONGEST:
        return array.reshape(-1, length).dot(_ones(length, array.dtype)).reshape((*array.shape[:-1], 1))
    return np.add.reduce(array, axes, keepdims=True)
