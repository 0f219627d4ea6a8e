"""Joining and splitting, beyond `concatenate` and `stack`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.ops.registry import direct, implements, known, operand
from autodiff.ops.shape import broadcast_to, concatenate, copy, outline, reshape


def at_least(a: Any, ndim: int) -> Any:
    """`a` with axes of length 1 put in front, until it has `ndim`."""
    a = operand(a)
    return reshape(a, (1,) * (ndim - a.ndim) + a.shape)


def _declare_widening(function: Any) -> None:
    @direct(function)
    def widen(*arys: Any) -> Any:
        shaped = [(a, function(outline(a)).shape) for a in map(operand, arys)]
        results = tuple(a if a.shape == shape else a.reshape(shape) for a, shape in shaped)
        return results[0] if len(results) == 1 else results


for _function in np.atleast_1d, np.atleast_2d, np.atleast_3d:
    _declare_widening(_function)


@direct(np.broadcast_arrays)
def broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    arrays = [operand(array) for array in args]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(array if array.shape == shape else np.broadcast_to(array, shape) for array in arrays)


@implements(np.meshgrid)
def meshgrid(*xi: Any, sparse: bool = False, indexing: Any = "xy") -> tuple[Any, ...]:
    arrays = [operand(x) for x in xi]
    shapes = [line.shape for line in np.meshgrid(*map(outline, arrays), sparse=True, indexing=indexing)]
    full = np.broadcast_shapes(*shapes)
    lines = [reshape(array, shape) for array, shape in zip(arrays, shapes)]
    return tuple(copy(line if sparse else broadcast_to(line, full), "C") for line in lines)


@implements(np.vstack, copies=True)
def vstack(tup: Sequence[Any], *, dtype: Any = None) -> Any:
    return concatenate([at_least(a, 2) for a in tup], 0, dtype=dtype)


@implements(np.hstack, copies=True)
def hstack(tup: Sequence[Any], *, dtype: Any = None) -> Any:
    arrays = [at_least(a, 1) for a in tup]
    return concatenate(arrays, min(arrays[0].ndim - 1, 1), dtype=dtype)


@implements(np.dstack, copies=True)
def dstack(tup: Sequence[Any]) -> Any:
    return concatenate([np.atleast_3d(operand(a)) for a in tup], 2)


@implements(np.column_stack, copies=True)
def column_stack(tup: Sequence[Any]) -> Any:
    return concatenate([a if a.ndim > 1 else reshape(a, (a.size, 1)) for a in map(operand, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Any:
    return concatenate([arr, values], axis)


@implements(np.block)
def block(arrays: Any) -> Any:
    def leaves(part: Any, depth: int) -> list[tuple[int, int]]:
        if type(part) is tuple:
            raise TypeError("block: arrange the blocks in lists, not tuples.")
        if type(part) is not list:
            return [(depth, np.ndim(part))]
        return [leaf for each in part for leaf in leaves(each, depth + 1)]

    depths, ranks = zip(*leaves(arrays, 0))
    if len(set(depths)) > 1:
        raise ValueError("block: the lists must all be nested to one depth.")

    def build(part: Any, depth: int) -> Any:
        if not depth:
            return at_least(part, max(*depths, *ranks))
        return concatenate([build(each, depth - 1) for each in part], -depth)

    return build(arrays, depths[0])


@direct(np.array_split)
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    ary = operand(ary)
    length = ary.shape[normalize_axis_index(axis, ary.ndim)]
    if np.ndim(indices_or_sections):
        cuts = known(indices_or_sections).tolist()
    elif (count := int(indices_or_sections)) > 0:
        cuts = [i * (length // count) + min(i, length % count) for i in range(1, count)]
    else:
        raise ValueError(f"split: the number of sections must be positive, not {count}.")
    before = (slice(None),) * (axis % ary.ndim)
    return [ary[(*before, slice(*ends))] for ends in zip([0, *cuts], [*cuts, length])]


@direct(np.split)
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    parts = array_split(ary, indices_or_sections, axis)
    if not np.ndim(indices_or_sections) and parts[0].shape != parts[-1].shape:
        raise ValueError(
            f"split: {len(parts)} equal parts do not make {ary.shape[axis]}. Use np.array_split."
        )
    return parts


@direct(np.hsplit)
def hsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return split(ary, indices_or_sections, min(ary.ndim - 1, 1))


@direct(np.vsplit)
def vsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    if ary.ndim < 2:
        raise ValueError(f"vsplit: needs two axes or more, not shape {ary.shape}.")
    return split(ary, indices_or_sections, 0)


@direct(np.dsplit)
def dsplit(ary: Any, indices_or_sections: Any) -> list[Any]:
    return split(ary, indices_or_sections, 2)


@direct(np.unstack)
def unstack(x: Any, *, axis: int = 0) -> tuple[Any, ...]:
    return tuple(np.moveaxis(x, axis, 0))


@direct(np.apply_along_axis)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    """A Python loop, as in NumPy. `ad.vmap` is the vectorised way."""
    axis = normalize_axis_index(axis, arr.ndim)
    rows = np.moveaxis(arr, axis, -1)
    results = np.stack([operand(func1d(rows[i], *args, **kwargs)) for i in np.ndindex(rows.shape[:-1])])
    results = results.reshape(rows.shape[:-1] + results.shape[1:])
    new = range(arr.ndim - 1, results.ndim)
    return np.moveaxis(results, new, range(axis, axis + len(new)))


@direct(np.apply_over_axes)
def apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    for axis in np.atleast_1d(axes).tolist():
        result = func(a, axis % a.ndim)
        a = result if result.ndim == a.ndim else np.expand_dims(result, axis)
    return a
