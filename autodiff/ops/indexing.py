"""Reading by index. Every NumPy index becomes a slice, a transpose and a gather on the leading axes."""

from __future__ import annotations

import math
import operator
from types import EllipsisType, NoneType
from typing import Any

import numpy as np

from autodiff.core.cotangent import Piece
from autodiff.core.mode import current_mode
from autodiff.core.origin import current_scope
from autodiff.core.primitive import Kind, Primitive, apply
from autodiff.core.tensor import Tensor
from autodiff.core.views import link
from autodiff.ops.registry import called_by_user, known, operand, operation
from autodiff.ops.shape import broadcast_to, concatenated, moveaxis, reshape

Key = tuple[Any, ...]


def _assemble(*values: Any, keys: tuple[Key, ...], shape: tuple[int, ...]) -> Any:
    out = np.zeros(shape, values[0].dtype)
    out[keys[0]] = values[0]
    for i in range(1, len(keys)):
        part = out[keys[i]]
        if part.ndim:
            part += values[i]
        else:
            out[keys[i]] = part + values[i]
    return out


def _scatter_add(values: Any, *indices: Any, shape: tuple[int, ...]) -> Any:
    out = np.zeros(shape, values.dtype)
    if len(shape) == 1 or values.size < 64 or not out.size:
        np.add.at(out, indices, values)
        return out
    # np.add.at is several times as fast with one index into one axis.
    leading, trailing = shape[: len(indices)], shape[len(indices) :]
    flat = (
        np.asarray(indices[0], np.intp)
        if len(indices) == 1
        else np.ravel_multi_index(indices, leading, "wrap")
    )
    values = np.broadcast_to(values, flat.shape + trailing)
    if trailing:
        flat = flat[..., None] * math.prod(trailing) + np.arange(math.prod(trailing))
    np.add.at(out.reshape(-1), flat.reshape(-1), values.reshape(-1))
    return out


def _total_of_slices(pieces: list[Piece], like: Any) -> Any:
    return assemble(*[p.value for p in pieces], keys=tuple([p.place for p in pieces]), shape=like.shape)


def _total_of_gathers(pieces: list[Piece], like: Any) -> Any:
    if len(pieces) == 1:
        return scatter_add(pieces[0].value, *pieces[0].place, shape=like.shape)
    totals = []
    for count in {len(piece.place) for piece in pieces}:
        group = [(piece.value, *piece.place) for piece in pieces if len(piece.place) == count]
        if len(group) > 1:
            rows = [_as_rows(*arrays) for arrays in group]
            group = [tuple(concatenated(*column, axis=0) for column in zip(*rows))]
        totals.append(scatter_add(*group[0], shape=like.shape))
    return sum(totals[1:], totals[0])


def _as_rows(value: Any, *indices: Any) -> tuple[Any, ...]:
    shape = np.broadcast_shapes(*(index.shape for index in indices))
    flat = [reshape(broadcast_to(index, shape), -1) for index in indices]
    return reshape(value, flat[0].shape + value.shape[len(shape) :]), *flat


# `key` is a tuple of integers, slices, None and Ellipsis.
sliced = Primitive(
    "slice",
    lambda x, key: x[key],
    lambda g, out, x, key: Piece(_total_of_slices, g, key, x),
    kind=Kind.ROUTING,
    saves=False,
)
# Zeros of `shape`, with each value added at its key.
assemble = Primitive(
    "assemble",
    _assemble,
    joint=lambda g, out, *values, keys, shape: [sliced(g, key=key) for key in keys],
    kind=Kind.ROUTING,
    saves=False,
)
# x[i, j, ...], for integer arrays that broadcast together.
gather = Primitive(
    "gather",
    lambda x, *indices: x[indices],
    joint=lambda g, out, x, *indices: [Piece(_total_of_gathers, g, indices, x)],
    kind=Kind.ROUTING,
)
# Zeros of `shape`, with the values added at [i, j, ...]: the transpose of gather.
scatter_add = Primitive(
    "scatter_add",
    _scatter_add,
    joint=lambda g, out, values, *indices, shape: [gather(g, *indices)],
    kind=Kind.ROUTING,
)

_BOUNDS = frozenset({int, NoneType})
_BASIC = frozenset({int, slice, NoneType, EllipsisType})


def along(a: Any, axis: int, start: int | None = None, stop: int | None = None) -> Any:
    """`a[start:stop]` on the given axis, but not as a view."""
    return sliced(a, key=(slice(None),) * (axis % a.ndim) + (slice(start, stop),))


def _is_plain(entry: slice) -> bool:
    return type(entry.start) in _BOUNDS and type(entry.stop) in _BOUNDS and type(entry.step) in _BOUNDS


def parse(key: Any) -> tuple[Key, bool]:
    """`key` as a tuple of basic entries and arrays, and whether all are basic."""
    entries, basic = [], True
    for entry in key if isinstance(key, tuple) else (key,):
        if type(entry) is slice:
            if not _is_plain(entry):
                bounds = entry.start, entry.stop, entry.step
                entry = slice(*(bound if bound is None else operator.index(bound) for bound in bounds))
        elif isinstance(entry, np.integer):
            entry = int(entry)
        elif type(entry) not in _BASIC:
            listed, entry, basic = isinstance(entry, list | tuple), _as_index(entry), False
            if listed and entry.size == 0:
                entry = entry.astype(np.intp)
            if entry.dtype.kind not in "biu":
                raise IndexError(f"An index must hold integers or booleans, not {entry.dtype}.")
        entries.append(entry)
    return tuple(entries), basic


def _as_index(entry: Any) -> Any:
    try:
        return operand(entry)
    except TypeError:
        raise IndexError(f"An index must hold integers or booleans, not a {type(entry).__name__}.") from None


def _axes_taken(entry: Any) -> int:
    if entry is None or entry is ...:
        return 0
    return entry.ndim if type(entry) not in _BASIC and entry.dtype == bool else 1


def index_with_arrays(x: Any, key: Key) -> Any:
    """`x[key]` by NumPy's rules for advanced indexing."""
    if len(key) == 1 and x.ndim and key[0].dtype.kind != "b":
        return gather(x, key[0])
    spare = x.ndim - sum(map(_axes_taken, key))
    if spare < 0 or sum(entry is ... for entry in key) > 1:
        raise IndexError(f"Too many indices for a Tensor of shape {x.shape}.")
    basic: list[Any] = []
    indices: dict[int, Any] = {}  # by the axis of x[basic] that each one indexes
    positions = []
    for position, entry in enumerate(key):
        if entry is ...:
            basic += [slice(None)] * spare
        elif entry is None or type(entry) is slice:
            basic.append(entry)
        else:
            positions.append(position)
            if type(entry) is int or entry.dtype != bool:
                arrays = [operand(entry)]
            else:
                axis = sum(each is not None for each in basic)
                arrays = _mask_indices(entry, x.shape[axis : axis + entry.ndim])
            for array in arrays:
                indices[len(basic)] = array
                basic.append(slice(None) if _axes_taken(entry) else None)
    if any(entry != slice(None) for entry in basic):
        x = sliced(x, key=tuple(basic))
    axes = list(indices)
    if axes[-1] != len(axes) - 1:
        x = moveaxis(x, axes, range(len(axes)))
    out = gather(x, *indices.values())
    if axes[0] and positions[-1] - positions[0] == len(positions) - 1:  # neighbours stay where they were
        count = out.ndim - (x.ndim - len(axes))
        out = moveaxis(out, range(count), range(axes[0], axes[0] + count))
    return out


def _mask_indices(mask: Any, shape: tuple[int, ...]) -> list[Any]:
    if mask.shape != shape:
        raise IndexError(f"A mask of shape {mask.shape} does not match axes of shape {shape}.")
    return list(np.atleast_1d(known(mask)).nonzero())


_index_with_arrays = operation(index_with_arrays, "index", copies=True)


def _take_slice(x: Tensor, key: Key) -> Tensor:
    return sliced(x, key=key)


def getitem(self: Tensor, key: Any) -> Tensor:
    """`t[key]`, for every index that NumPy accepts."""
    if type(key) is not int and current_mode().tracer is not None:
        for entry in key if type(key) is tuple else (key,):
            start = entry.start if type(entry) is slice else entry
            if hasattr(type(start), "window") and start.ndim == 0:  # an int that varies under jit
                return start.window(self, key)
    if type(key) is int or (type(key) is slice and _is_plain(key)):
        key = (key,)
    else:
        key, basic = parse(key)
        if not basic:
            return _index_with_arrays(self, key)
    out = apply(sliced, (self,), {"key": key})
    if out._data.ndim or ... in key:  # anything else is a scalar, not a view
        if self._written and out._node is not None and current_mode().tracer is None:
            # Its own memory: otherwise a loop that fills an array row by row would keep every version.
            out._data = out._node.out = out._data.copy("K")
        scope = current_scope()
        if scope is None or not scope.closed or called_by_user():
            link(out, self, _take_slice, key)
    return out
