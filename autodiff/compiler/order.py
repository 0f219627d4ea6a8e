"""Choosing the order of a loop's axes, and with it the axis that goes into vectors."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from autodiff.compiler.expression import Expr, Formula, Shape, Strides, dense_strides, leaves
from autodiff.compiler.native.kernel import NEAR
from autodiff.compiler.native.machine import Target


class _Access(NamedTuple):
    strides: Strides
    jumps: tuple[bool, ...]  # the axes along which an array of indices moves it
    weight: int  # a scattered store costs more than a scattered load


def _access(load: Expr, weight: int) -> _Access:
    movers = leaves(load.args[0]) if load.args else ()
    jumps = tuple(map(any, zip(*[leaf.strides for leaf in movers]))) or (False,) * len(load.strides)
    return _Access(load.strides, jumps, weight)


def loop_order(value: Formula, place: Formula | None, reduced: Shape, target: Target) -> Shape:
    """The axes longer than 1, outermost first, for a loop that stores `value` in `place` or reduces it."""
    axes = tuple([axis for axis, n in enumerate(value.shape) if n != 1])
    if len(axes) < 2:
        return axes
    accesses = [_access(leaf, 1) for leaf in leaves(value.expr) if leaf.op == "load"]
    accesses += [_access(place.expr, 3)] if place else []
    lanes = min(target.lanes(value.expr.dtype), target.vector_bytes // 4)
    return _best_order(value.shape, axes, tuple(accesses), reduced, value.expr.cost, lanes)


@functools.lru_cache(4096)
def _best_order(
    shape: Shape, given: Shape, accesses: tuple[_Access, ...], reduced: Shape, cost: int, lanes: int
) -> Shape:
    """As the largest array lies, except that the cheapest axis for vectors goes last."""
    largest = max(
        [access.strides for access in accesses if not any(access.jumps)] or [dense_strides(shape)],
        key=lambda strides: math.prod(shape[axis] for axis in given if strides[axis]),
    )
    moving = iter(sorted((axis for axis in given if largest[axis]), key=lambda axis: -abs(largest[axis])))
    axes = [next(moving) if largest[axis] else axis for axis in given]

    def row_length(inner: int) -> int:
        """Counting the axes before it that every access runs on into."""
        length = shape[inner]
        for axis in axes[-2::-1] if inner == axes[-1] else ():
            joins = all(s[axis] == s[inner] * length and not (j[axis] or j[inner]) for s, j, _ in accesses)
            if not joins or (axis in reduced) != (inner in reduced):
                break
            length *= shape[axis]
        return length

    def price(inner: int) -> float:
        each, length = cost + 1, row_length(inner)
        for strides, jumps, weight in accesses:
            step = abs(strides[inner])
            scattered = jumps[inner] or step > NEAR
            each += 2 * min(lanes, length) * weight if scattered else step if step < 2 else step * weight
        row = math.ceil(length / lanes) * each + (8 if inner in reduced else 2)
        return row / length * (1 if inner == axes[-1] else 1.5)  # the usual order fuses more often

    inner = min(reversed(axes), key=price)
    short = inner not in reduced and row_length(inner) <= 2 * lanes
    axes.remove(inner)
    if short:
        axes.sort(key=reduced.__contains__)  # so that the row's totals stay in registers
    return (*axes, inner)
