"""Rearranging axes, and joining arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.registry import NUMPY, Unsupported, implements, operand


def _broadcast(x: Any, shape: tuple[int, ...]) -> Any:
    if x.ndim == 0:  # np.broadcast_to takes microseconds, and the gradient of every sum comes here
        return np.ndarray(shape, x.dtype, x.tobytes(), 0, (0,) * len(shape))
    return np.broadcast_to(x, shape)


def _split_cotangent(g: Any, out: Any, *arrays: Any, axis: int) -> list[Any]:
    edges = itertools.accumulate((array.shape[axis] for array in arrays), initial=0)
    return [g[(slice(None),) * axis + (slice(*edge),)] for edge in itertools.pairwise(edges)]


# The settings of these primitives are normalised: no -1 in a shape, and no negative axis.
reshaped: Primitive = Primitive(
    "reshape",
    lambda x, shape: x.reshape(shape),
    lambda g, out, x, shape: reshaped(g, shape=x.shape),
    kind=Kind.ROUTING,
    saves=False,
)
transposed: Primitive = Primitive(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda g, out, x, axes: transposed(g, axes=tuple(map(axes.index, range(len(axes))))),
    kind=Kind.ROUTING,
    saves=False,
)
broadcast = Primitive("broadcast_to", _broadcast, lambda g, out, x, shape: g, kind=Kind.ROUTING, saves=False)
concatenated = Primitive(
    "concatenate",
    lambda *arrays, axis: np.concatenate(arrays, axis),
    joint=_split_cotangent,
    kind=Kind.ROUTING,
    saves=False,
)


def as_shape(shape: Any) -> tuple[int, ...]:
    """An integer or a sequence of them, as a tuple."""
    if type(shape) is int or (type(shape) is not tuple and np.ndim(shape) == 0):
        return (operator.index(shape),)
    return tuple(map(operator.index, shape))


@implements(np.reshape, view=True)
def reshape(a: Any, shape: Any, *more: int, order: str = "C") -> Any:
    """The same elements in another shape, given as a tuple or as several integers; one may be -1."""
    a, shape = operand(a), as_shape((shape, *more) if more else shape)
    if order == "F":
        return transpose(reshape(transpose(a), shape[::-1]))
    if order != "C":
        raise Unsupported(f"reshape: order={order!r} depends on the layout in memory; use 'C' or 'F'")
    if shape and min(shape) < 0:
        shape = np.empty(a.shape, []).reshape(shape).shape  # elements of no bytes: NumPy works out the -1
    return a if shape == a.shape else reshaped(a, shape=shape)


@implements(np.ravel, view=True)
def ravel(a: Any, order: str = "C") -> Any:
    return reshape(a, a.size, order=order)


@implements()
def flatten(a: Any, order: str = "C") -> Any:
    """A copy with one axis."""
    return ravel(a, order)


@implements(np.transpose, view=True)
def transpose(a: Any, axes: Any = None, *more: int) -> Any:
    """The axes in the given order, or reversed."""
    if axes is None:
        return transposed(a, axes=tuple(range(a.ndim))[::-1])
    return transposed(a, axes=normalize_axis_tuple((axes, *more) if more else axes, a.ndim))


@implements(np.swapaxes, view=True)
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    axes = list(range(a.ndim))
    i, j = normalize_axis_index(axis1, a.ndim), normalize_axis_index(axis2, a.ndim)
    axes[i], axes[j] = j, i
    return transposed(a, axes=tuple(axes))


@implements(np.matrix_transpose, np.linalg.matrix_transpose, view=True)
def matrix_transpose(x: Any) -> Any:
    return swapaxes(x, -1, -2)


@implements(np.moveaxis, view=True)
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    probe = np.empty(tuple(range(a.ndim)), [])  # each axis is as long as its number
    return transposed(a, axes=np.moveaxis(probe, source, destination).shape)


@implements(np.expand_dims, view=True)
def expand_dims(a: Any, axis: Any) -> Any:
    return reshape(a, np.expand_dims(np.empty(a.shape, []), axis).shape)


@implements(np.squeeze, view=True)
def squeeze(a: Any, axis: Any = None) -> Any:
    return reshape(a, np.empty(a.shape, []).squeeze(axis).shape)


@implements(np.broadcast_to, view=True)
def broadcast_to(array: Any, shape: Any) -> Any:
    array, shape = operand(array), as_shape(shape)
    return array if shape == array.shape else broadcast(array, shape=shape)


@implements(np.concatenate)
def concatenate(arrays: Sequence[Any], axis: int | None = 0) -> Any:
    """Join arrays along an axis that they have."""
    arrays = [operand(array) for array in arrays]
    if axis is None:
        arrays, axis = [ravel(array) for array in arrays], 0
    return concatenated(*arrays, axis=normalize_axis_index(axis, arrays[0].ndim))


@implements(np.stack)
def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    """Join arrays of one shape along a new axis."""
    arrays = [operand(array) for array in arrays]
    shape = arrays[0].shape
    for array in arrays:
        if array.shape != shape:
            raise ValueError(f"stack: the arrays must have one shape, but have {shape} and {array.shape}.")
    axis = normalize_axis_index(axis, len(shape) + 1)
    shape = (*shape[:axis], 1, *shape[axis:])
    return concatenated(*(reshaped(array, shape=shape) for array in arrays), axis=axis)


NUMPY[np.shape] = lambda a: a.shape
NUMPY[np.ndim] = lambda a: a.ndim
NUMPY[np.size] = lambda a, axis=None: a.size if axis is None else a.shape[axis]
