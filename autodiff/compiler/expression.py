"""Arrays as formulas over a loop's counters. A view changes only the strides at a formula's leaves."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from autodiff.compiler.native.builder import BOOL, INT64, DType
from autodiff.compiler.native.elementwise import ELEMENTWISE

Shape = tuple[int, ...]
Strides = tuple[int, ...]  # in elements
Remap = Callable[[int, Strides], tuple[int, Strides]]


@dataclass(eq=False, slots=True)
class Buffer:
    """Memory for `size` elements: a program's input or output, a constant, or part of its workspace."""

    size: int
    dtype: DType
    slot: int = 0  # in the table of inputs and outputs; 0 for neither
    constant: Any = None
    rewritten: bool = False  # some element is stored more than once


class Expr:
    """A node of a formula. Equal nodes are one object.

    `op` is as in a loop's Instruction. A "load" or an "index" is at `offset` plus the counters times
    `strides`, and `source` is a load's buffer or a constant's value.
    """

    __slots__ = ("args", "cost", "dtype", "leaves", "offset", "op", "source", "strides")

    op: str
    dtype: DType
    args: tuple[Expr, ...]
    source: Any
    offset: int
    strides: Strides
    cost: int  # of its arithmetic, counting a shared part at each use
    leaves: tuple[Expr, ...]  # the loads and indices below it

    @property
    def is_stored(self) -> bool:
        """Whether it is a plain view of a buffer."""
        return self.op == "load" and not self.args


_interned: dict[tuple[Any, ...], Expr] = {}
forget_expressions = _interned.clear


def node(
    op: str,
    dtype: DType,
    args: tuple[Expr, ...] = (),
    source: Any = None,
    offset: int = 0,
    strides: Strides = (),
) -> Expr:
    key = (op, dtype, args, repr(source) if op == "const" else source, offset, strides)  # 0.0 == -0.0
    expr = _interned.get(key)
    if expr is None:
        expr = _interned[key] = Expr()
        expr.op, expr.dtype, expr.args = op, dtype, args
        expr.source, expr.offset, expr.strides = source, offset, strides
        expr.cost, expr.leaves = 0, ()
        if args:
            expr.cost = sum([arg.cost for arg in args]) + (ELEMENTWISE[op].cost if op in ELEMENTWISE else 1)
            expr.leaves = tuple({leaf: None for arg in args for leaf in leaves(arg)})
    return expr


def leaves(expr: Expr) -> tuple[Expr, ...]:
    return (*expr.leaves, expr) if expr.op in ("load", "index") else expr.leaves


def constant(number: Any, dtype: DType) -> Expr:
    return node("const", dtype, source=dtype.type(number).item())


def load(buffer: Buffer, offset: int, strides: Strides, index: Expr | None = None) -> Expr:
    """Elements of a buffer, each moved by `index` elements."""
    return node("load", buffer.dtype, (index, constant(True, BOOL)) if index else (), buffer, offset, strides)


def counter(shape: Shape, axis: int, dtype: DType = INT64, start: int = 0) -> Expr:
    """Each element's place along an axis, counted from `start`."""
    strides = tuple([int(a == axis and n > 1) for a, n in enumerate(shape)])
    return node("index", dtype, offset=-start, strides=strides)


def cast(expr: Expr, dtype: DType) -> Expr:
    if expr.dtype == dtype:
        return expr
    if expr.op == "const" and expr.dtype == BOOL:
        return constant(expr.source, dtype)
    return node("astype", dtype, (expr,))


def remap(expr: Expr, move: Remap, only_where: Expr | None = None) -> Expr:
    """`expr` with every leaf moved, and reading memory only where the given condition holds."""
    done: dict[Expr, Expr] = {}

    def visit(old: Expr) -> Expr:
        if old.op == "const":
            return old
        if old not in done:
            args = tuple([visit(arg) for arg in old.args])
            if old.op not in ("load", "index"):
                done[old] = node(old.op, old.dtype, args)
                return done[old]
            offset, strides = move(old.offset, old.strides)
            if old.op == "load" and only_where is not None and (args or any(strides)):
                index, holds = args or (constant(0, INT64), constant(True, BOOL))
                args = (
                    index,
                    only_where if holds.op == "const" else node("bitwise_and", BOOL, (holds, only_where)),
                )
            done[old] = node(old.op, old.dtype, args, old.source, offset, strides)
        return done[old]

    return visit(expr)


@functools.lru_cache(1024)
def dense_strides(shape: Shape, order: tuple[int, ...] | None = None) -> Strides:
    """The strides of a dense array whose axes lie in `order`, slowest first. An axis of length 1 has 0."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if order is None else order):
        if shape[axis] != 1:
            strides[axis], step = step, step * shape[axis]
    return tuple(strides)


@functools.lru_cache(1024)
def _reshaped_strides(shape: Shape, strides: Strides, new: Shape) -> Strides | None:
    runs: list[tuple[int, int]] = []  # the length and stride of each evenly spaced run of axes, fastest first
    for n, stride in zip(shape[::-1], strides[::-1]):
        if runs and stride == runs[-1][0] * runs[-1][1]:
            runs[-1] = runs[-1][0] * n, runs[-1][1]
        elif n != 1:
            runs.append((n, stride))
    result, left, step = [], 1, 0
    for n in new[::-1]:
        if left == 1 and n != 1:
            left, step = runs.pop(0)
        if left % n:
            return None
        result.append(step if n != 1 else 0)
        left, step = left // n, step * n
    return tuple(result[::-1])


class Axis(NamedTuple):
    """An axis of a slice: which axis of the whole it runs along, if any, in what steps and how far."""

    source: int | None
    step: int
    length: int


def resolve(key: Sequence[Any], shape: Shape) -> tuple[list[int], list[Axis]]:
    """Where a basic index starts on each axis of `shape`, and the axes of its result."""
    entries: list[Any] = list(key) if ... in key else [*key, ...]
    at = entries.index(...)
    entries[at : at + 1] = [slice(None)] * (len(shape) + 1 - sum(entry is not None for entry in entries))
    starts: list[int] = []
    axes = []
    for entry in entries:
        if entry is None:
            axes.append(Axis(None, 1, 1))
        elif type(entry) is slice:
            run = range(shape[len(starts)])[entry]
            axes.append(Axis(len(starts), run.step, len(run)))
            starts.append(run.start)
        else:
            starts.append(entry % shape[len(starts)])
    return starts, axes


def dot(counts: Sequence[int], strides: Strides) -> int:
    return sum([count * stride for count, stride in zip(counts, strides)])


class Formula(NamedTuple):
    """An array, not necessarily stored anywhere."""

    expr: Expr
    shape: Shape

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def has_dense_rows(self) -> bool:
        return self.expr.is_stored and self.expr.strides[-1] == 1

    def compact(self, keep: Shape = ()) -> Formula:
        """With length 1 on each axis along which nothing changes, but for those in `keep`."""
        found = leaves(self.expr)
        varies = [a in keep or any([leaf.strides[a] for leaf in found]) for a in range(len(self.shape))]
        return Formula(self.expr, tuple([n if moves else 1 for n, moves in zip(self.shape, varies)]))

    def astype(self, dtype: DType) -> Formula:
        return Formula(cast(self.expr, dtype), self.shape)

    def pick(self, axes: Sequence[int | None], shape: Shape | None = None) -> Formula:
        """The given axes in the given order. None adds an axis along which nothing changes."""
        if shape is None:
            shape = tuple([1 if axis is None else self.shape[axis] for axis in axes])
        if list(axes) == list(range(len(self.shape))):
            return Formula(self.expr, shape)

        def move(offset: int, strides: Strides) -> tuple[int, Strides]:
            return offset, tuple([0 if axis is None else strides[axis] for axis in axes])

        return Formula(remap(self.expr, move), shape)

    def swapped(self) -> Formula:
        """Each matrix, transposed."""
        rank = len(self.shape)
        return self.pick([*range(rank - 2), rank - 1, rank - 2])

    def broadcast(self, shape: Shape) -> Formula:
        rank = len(self.shape)
        return (
            self if shape == self.shape else self.pick([*[None] * (len(shape) - rank), *range(rank)], shape)
        )

    def slice(self, key: Sequence[Any]) -> Formula:
        starts, axes = resolve(key, self.shape)

        def move(offset: int, strides: Strides) -> tuple[int, Strides]:
            steps = [0 if source is None or n == 1 else strides[source] * step for source, step, n in axes]
            return offset + dot(starts, strides), tuple(steps)

        return Formula(remap(self.expr, move), tuple([axis.length for axis in axes]))

    def reshape(self, shape: Shape) -> Formula | None:
        """The same elements in another shape, or None if strides cannot describe that."""
        new = {leaf.strides: _reshaped_strides(self.shape, leaf.strides, shape) for leaf in leaves(self.expr)}
        if None in new.values():
            return None
        return Formula(remap(self.expr, lambda offset, strides: (offset, new[strides] or ())), shape)


def stored(buffer: Buffer, shape: Shape, order: tuple[int, ...] | None = None) -> Formula:
    """A whole buffer, as a dense array."""
    return Formula(load(buffer, 0, dense_strides(shape, order)), shape)


def strides_of(arrays: Sequence[Formula]) -> tuple[Strides, ...]:
    return tuple([array.expr.strides for array in arrays])
