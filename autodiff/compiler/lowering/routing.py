"""Lowering the operations that move elements about."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.compiler.expression import (
    Expr,
    Formula,
    Shape,
    Strides,
    cast,
    constant,
    counter,
    dot,
    load,
    remap,
    resolve,
)
from autodiff.compiler.lowering.arithmetic import Rule, combine
from autodiff.compiler.native.builder import BOOL, INT32, INT64, UINT64
from autodiff.compiler.tasks import Tasks
from autodiff.program.ir import Op

_MOST_PADDED = 10  # slices that one formula adds up; more are accumulated in memory


def _evenly_spaced(parts: Sequence[Formula], axis: int) -> Formula | None:
    """Like views of one array, at equal distances, as one view with a new axis at `axis`."""
    first, shape = parts[0].expr, parts[0].shape
    if not first.is_stored:
        return None
    step = parts[1].expr.offset - first.offset
    for i, part in enumerate(parts):
        if part != (load(first.source, first.offset + i * step, first.strides), shape):
            return None
    strides = (*first.strides[:axis], step, *first.strides[axis:])
    return Formula(load(first.source, first.offset, strides), (*shape[:axis], len(parts), *shape[axis:]))


def _concatenate(tasks: Tasks, op: Op, *parts: Formula) -> Formula:
    axis, shape, dtype = op.params["axis"], op.out.shape, op.out.dtype
    if len(parts) > 2 and (stack := _evenly_spaced(parts, axis)):
        return tasks.reshape(stack, shape)
    edges = itertools.pairwise(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
    keys = [[*[slice(None)] * axis, slice(*edge)] for edge in edges]
    if len(parts) == 2 and all(
        part.expr.is_stored and part.expr.source is parts[0].expr.source for part in parts
    ):
        # Two views of one array, as in a roll, are cheaper to choose between than to copy.
        second = _padded(parts[1], keys[1], shape, constant(0, dtype))
        both = second and _padded(parts[0], keys[0], shape, second)
        if both is not None:
            return Formula(both, shape)
    result = tasks.empty(shape, dtype)
    for part, key in zip(parts, keys):
        tasks.add("set", part.astype(dtype), result.slice(key))
    return result


def _padded(part: Formula, key: Sequence[Any], shape: Shape, outside: Expr) -> Expr | None:
    """A formula over `shape` that is `part` at `key`, if the slice takes neighbouring elements."""
    starts, axes = resolve(key, shape)
    if any(axis.step != 1 and axis.length > 1 for axis in axes) or max(shape, default=0) >= 2**31:
        return None
    lengths, inside = {axis.source: axis.length for axis in axes}, []
    for axis, (start, n) in enumerate(zip(starts, shape)):
        if lengths.get(axis, 1) < n:
            place = counter(shape, axis, INT32, start)
            unsigned = np.dtype(np.uint32)  # one comparison then tests both ends
            inside.append(
                combine("less", cast(place, unsigned), constant(lengths.get(axis, 1), unsigned), dtype=BOOL)
            )

    def move(offset: int, strides: Strides) -> tuple[int, Strides]:
        along = {axis.source: stride for axis, stride in zip(axes, strides)}
        strides = tuple(along.get(axis, 0) for axis in range(len(shape)))
        if any(strides) and lengths.get(len(shape) - 1, 1) == 1 < shape[-1]:
            strides = (*strides[:-1], 1)  # one column is read whatever this is, and 0 would make it a gather
        return offset - dot(starts, strides), strides

    if not inside:
        return remap(part.expr, move)
    condition = functools.reduce(functools.partial(combine, "bitwise_and"), inside)
    moved = remap(part.expr, move, condition)
    if part.expr.is_stored and moved.args and outside is constant(0, moved.dtype):
        return moved  # a load gives 0 where its condition fails
    return combine("where", condition, moved, outside)


def _tile_exactly(keys: Sequence[Any], shape: Shape) -> bool:
    covered = np.zeros(shape, bool)
    for key in keys:
        covered[key] = True
    return bool(covered.all())


def _zeros(tasks: Tasks, op: Op) -> Formula:
    return tasks.scratch(Formula(constant(0, op.out.dtype), op.out.shape))


def _assemble(tasks: Tasks, op: Op, *parts: Formula) -> Formula:
    keys, shape, dtype = op.params["keys"], op.out.shape, op.out.dtype
    parts, size = tuple(part.astype(dtype) for part in parts), math.prod(shape)
    covered = sum(part.size for part in parts)
    tiled = covered == size and _tile_exactly(keys, shape)
    if not (tiled and len(parts) > 1) and len(parts) <= _MOST_PADDED and 3 * covered > len(parts) * size:
        terms = [_padded(part, key, shape, constant(0, dtype)) for part, key in zip(parts, keys)]
        if None not in terms:
            return Formula(functools.reduce(functools.partial(combine, "add"), terms), shape)  # type: ignore[arg-type]
    result = tasks.empty(shape, dtype) if tiled else _zeros(tasks, op)
    for part, key in zip(parts, keys):
        tasks.add("set" if tiled else "accumulate", part, result.slice(key))
    return result


def _put(tasks: Tasks, op: Op, x: Formula, value: Formula) -> Formula:
    key, value = op.params["key"], value.astype(op.out.dtype)
    merged = _padded(value, key, x.shape, x.expr) if 3 * value.size > x.size or not value.expr.cost else None
    if merged is not None:
        return Formula(merged, x.shape)
    result = tasks.scratch(x)
    tasks.add("set", value, result.slice(key))
    return result


def _indexed(tasks: Tasks, x: Formula, indices: Sequence[Formula]) -> Formula:
    """`x[indices]` for a stored x. An index out of range fails a check, and is never followed."""
    shape, terms = np.broadcast_shapes(*(index.shape for index in indices)), []
    for index, n, stride in zip(indices, x.shape, x.expr.strides):
        place, zero = cast(index.expr, INT64), constant(0, INT64)
        behind = combine("less", place, zero, dtype=BOOL)
        place = combine("where", behind, combine("add", place, constant(n, INT64)), place)
        valid = combine("less", cast(place, UINT64), constant(n, UINT64), dtype=BOOL)
        tasks.add("check", Formula(valid, index.shape), None)
        steps = combine("multiply", combine("where", valid, place, zero), constant(stride, INT64))
        terms.append(tasks.broadcast(Formula(steps, index.shape), shape).expr)
    moved = tasks.store(Formula(functools.reduce(functools.partial(combine, "add"), terms), shape))
    rest = x.shape[len(indices) :]
    moved = moved.pick([*range(len(shape)), *[None] * len(rest)])
    strides = (0,) * len(shape) + x.expr.strides[len(indices) :]
    return Formula(load(x.expr.source, x.expr.offset, strides, moved.expr), shape + rest)


def _in_c_order(value: Formula) -> Shape:
    return tuple(axis for axis, n in enumerate(value.shape) if n != 1)


def _scatter_add(tasks: Tasks, op: Op, values: Formula, *indices: Formula) -> Formula:
    result = _zeros(tasks, op)
    places = _indexed(tasks, result, indices)
    values = tasks.store(values) if values.expr.cost > 8 else values  # this loop may go one element at a time
    tasks.add("accumulate", values.broadcast(places.shape), places, _in_c_order(places))
    return result


def _scatter(tasks: Tasks, op: Op, x: Formula, values: Formula, index: Formula) -> Formula:
    result = tasks.scratch(x)
    places = _indexed(tasks, result, [index])
    tasks.add("set", values.astype(op.out.dtype).broadcast(places.shape), places, _in_c_order(places))
    return result


RULES: dict[str, Rule] = {
    "reshape": lambda tasks, op, x: tasks.reshape(x, op.out.shape),
    "transpose": lambda tasks, op, x: x.pick(op.params["axes"]),
    "broadcast_to": lambda tasks, op, x: tasks.broadcast(x, op.out.shape),
    "slice": lambda tasks, op, x: x.slice(op.params["key"]),
    "gather": lambda tasks, op, x, *indices: _indexed(tasks, tasks.store(x), indices),
    "concatenate": _concatenate,
    "assemble": _assemble,
    "put": _put,
    "scatter_add": _scatter_add,
    "scatter": _scatter,
}
