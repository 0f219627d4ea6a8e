"""Rearranging axes, and joining arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple
from numpy.typing import DTypeLike

from autodiff.core.primitive import Kind, Primitive, passed_on
from autodiff.core.tensor import Tensor
from autodiff.core.views import is_c_contiguous
from autodiff.ops.conversion import astype
from autodiff.ops.registry import Unsupported, identity, implements, operand

_NO_BYTES = np.dtype([])


def _broadcast(x: Any, shape: tuple[int, ...]) -> Any:
    # np.broadcast_to is slow, and the gradient of every large sum comes here.
    if x.ndim == 0 and min(shape, default=0) >= 0:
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
broadcast = Primitive("broadcast_to", _broadcast, passed_on, kind=Kind.ROUTING, saves=False)
concatenated = Primitive(
    "concatenate",
    lambda *arrays, axis: np.concatenate(arrays, axis),
    joint=_split_cotangent,
    kind=Kind.ROUTING,
    saves=False,
)


def as_shape(shape: Any) -> tuple[int, ...]:
    """An integer or a sequence of them, as a tuple."""
    if type(shape) is int or (type(shape) not in (tuple, list) and np.ndim(shape) == 0):
        return (operator.index(shape),)
    return tuple(map(operator.index, shape))


def outline(a: Any) -> Any:
    """An array of `a`'s shape that takes no memory, on which NumPy can work out a shape or its error."""
    return np.empty(a.shape, _NO_BYTES)


def permute(a: Any, axes: Sequence[int]) -> Any:
    """`a` with its axes in this order, and no operation if they are already."""
    return a if list(axes) == list(range(a.ndim)) else transposed(a, axes=tuple(axes))


def with_length(shape: tuple[int, ...], axis: int, *lengths: int) -> tuple[int, ...]:
    """`shape` with a non-negative axis replaced by any number of others."""
    return (*shape[:axis], *lengths, *shape[axis + 1 :])


def with_axis(a: Any, axis: int | None) -> tuple[Any, int]:
    """An array and a non-negative axis of it. For None, the array is flattened."""
    a = operand(a)
    if axis is None or not a.ndim:
        a, axis = ravel(a), axis or 0
    return a, normalize_axis_index(axis, a.ndim)


@implements(np.reshape, view=True)
def reshape(a: Any, shape: Any, *more: int, order: str = "C") -> Any:
    """The same elements in another shape, given as a tuple or as several integers; one may be -1."""
    a, shape = operand(a), as_shape((shape, *more) if more else shape)
    if order == "F":
        return transpose(reshape(transpose(a), shape[::-1]))
    if order != "C":
        raise Unsupported(f"reshape: order={order!r} depends on the layout in memory; use 'C' or 'F'")
    if shape and min(shape) < 0:
        shape = outline(a).reshape(shape).shape
    return a if shape == a.shape else reshaped(a, shape=shape)


@implements(np.ravel, view=True)
def ravel(a: Any, order: str = "C") -> Any:
    if type(a) is np.ndarray and order in "CF":
        return np.ravel(a, cast(Any, order))  # which copies in some cases where reshape does not
    if order != "C":
        return reshape(a, (a.size,), order=order)
    return a if a.ndim == 1 else reshaped(a, shape=(a.size,))


@implements(copies=True)
def flatten(a: Any, order: str = "C") -> Any:
    """A copy with one axis."""
    if isinstance(order, int):
        raise TypeError(
            "flatten: gives one axis, as in NumPy. To keep the first, write x.reshape(len(x), -1)."
        )
    return ravel(a, order)


@implements(np.copy, copies=True)
def copy(a: Any, order: str = "K") -> Any:
    """A Tensor with the same values and gradient, which can be written to separately."""
    if order == "C" and a.ndim > 1 and not is_c_contiguous(a):
        return reshape(ravel(a), a.shape)
    return identity(a) if isinstance(a, Tensor) else a.copy(order)


@implements(np.transpose, view=True)
def transpose(a: Any, axes: Any = None, *more: int) -> Any:
    """The axes in the given order, or reversed."""
    a = operand(a)
    if axes is None:
        return transposed(a, axes=tuple(range(a.ndim))[::-1])
    if len(more) == 1 and a.ndim > 2:
        raise TypeError(
            f"transpose: takes the order of all {a.ndim} axes. To swap two, use x.swapaxes(i, j)."
        )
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
    if type(source) is int and type(destination) is int:
        axes = list(range(a.ndim))
        axes.insert(normalize_axis_index(destination, a.ndim), axes.pop(normalize_axis_index(source, a.ndim)))
        return permute(a, axes)
    return permute(a, np.moveaxis(_numbered_axes(a), source, destination).shape)


@implements(np.rollaxis, view=True)
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    return permute(a, np.rollaxis(_numbered_axes(a), axis, start).shape)


def _numbered_axes(a: Any) -> Any:
    return np.empty(tuple(range(a.ndim)), _NO_BYTES)  # each axis is as long as its number


@implements(np.flip, view=True)
def flip(m: Any, axis: Any = None) -> Any:
    axes = range(m.ndim) if axis is None else normalize_axis_tuple(axis, m.ndim)
    return m[tuple([slice(None, None, -1 if i in axes else None) for i in range(m.ndim)])]


@implements(np.fliplr, view=True)
def fliplr(m: Any) -> Any:
    return flip(m, 1)


@implements(np.flipud, view=True)
def flipud(m: Any) -> Any:
    return flip(m, 0)


@implements(np.rot90, view=True)
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    i, j = normalize_axis_tuple(axes, m.ndim)
    flipped = flip(m, [(), j, (i, j), i][k % 4])
    return swapaxes(flipped, i, j) if k % 2 else flipped


@implements(np.expand_dims, view=True)
def expand_dims(a: Any, axis: Any) -> Any:
    return reshape(a, np.expand_dims(outline(a), axis).shape)


@implements(np.squeeze, view=True)
def squeeze(a: Any, axis: Any = None) -> Any:
    return reshape(a, outline(a).squeeze(axis).shape)


@implements(np.broadcast_to, view=True)
def broadcast_to(array: Any, shape: Any) -> Any:
    array, shape = operand(array), as_shape(shape)
    return array if shape == array.shape else broadcast(array, shape=shape)


def _operands(arrays: Sequence[Any], dtype: DTypeLike | None, caller: str) -> list[Any]:
    found = [operand(array) for array in arrays]
    if not found:
        raise ValueError(f"{caller}: needs at least one array.")
    return found if dtype is None else [astype(array, dtype) for array in found]


@implements(np.concatenate, copies=True)
def concatenate(arrays: Sequence[Any], axis: int | None = 0, *, dtype: DTypeLike | None = None) -> Any:
    """Join arrays along an axis that they have."""
    arrays = _operands(arrays, dtype, "concatenate")
    if axis is None:
        arrays, axis = [ravel(array) for array in arrays], 0
    return concatenated(*arrays, axis=normalize_axis_index(axis, arrays[0].ndim))


@implements(np.stack, copies=True)
def stack(arrays: Sequence[Any], axis: int = 0, *, dtype: DTypeLike | None = None) -> Any:
    """Join arrays of one shape along a new axis."""
    arrays = _operands(arrays, dtype, "stack")
    shape = arrays[0].shape
    for array in arrays:
        if array.shape != shape:
            raise ValueError(f"stack: the arrays must have one shape, but have {shape} and {array.shape}.")
    axis = normalize_axis_index(axis, len(shape) + 1)
    shape = (*shape[:axis], 1, *shape[axis:])
    return concatenated(*(reshaped(array, shape=shape) for array in arrays), axis=axis)
