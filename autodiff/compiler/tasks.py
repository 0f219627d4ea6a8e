"""The units of work that a program is lowered to, and the decisions about what to store and in what order."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from autodiff.compiler.expression import (
    Buffer,
    Expr,
    Formula,
    Shape,
    dense_strides,
    leaves,
    load,
    stored,
    strides_of,
)
from autodiff.compiler.native.builder import DType
from autodiff.compiler.native.elimination_kernel import EliminationKernel
from autodiff.compiler.native.machine import Target
from autodiff.compiler.native.matmul_kernel import MatmulKernel
from autodiff.compiler.native.scan_kernel import ScanKernel
from autodiff.compiler.native.solve_kernel import SolveKernel
from autodiff.compiler.native.transpose_kernel import BLOCK, TransposeKernel
from autodiff.compiler.order import loop_order
from autodiff.program.ir import Op

WholeKernel = EliminationKernel | MatmulKernel | ScanKernel | SolveKernel | TransposeKernel


@dataclass(eq=False, slots=True)
class Store:
    """A loop over `shape`, innermost axis last, that does `op` with `value`: see Instruction."""

    op: str
    shape: Shape
    value: Expr
    target: Expr | None  # a load that names the place; None for a check
    combine: str = ""

    @property
    def loads(self) -> list[Expr]:
        below = leaves(self.value) + (self.target.leaves if self.target else ())
        return [leaf for leaf in below if leaf.op == "load"]

    @property
    def result(self) -> Buffer | None:
        return self.target.source if self.target else None

    @property
    def is_final(self) -> bool:
        """Whether a later load of `target` is sure to give `value`."""
        return self.op == "set" and self.target is not None and not self.target.source.rewritten


@dataclass(eq=False, slots=True)
class Routine:
    """A kernel that fuses with nothing, in one chunk, on stored arrays. The last array is its result."""

    kernel: WholeKernel
    arrays: tuple[Formula, ...]
    work: float  # roughly, in vector instructions

    @property
    def loads(self) -> list[Expr]:
        return [array.expr for array in self.arrays[:-1]]

    @property
    def result(self) -> Buffer:
        return self.arrays[-1].expr.source


@dataclass(eq=False, slots=True)
class Call:
    """An operation left to NumPy, on stored arrays and Python numbers, whose result is dense.

    With `only_if`, a stored truth value, it is skipped unless that holds: the result is there already.
    """

    op: Op
    args: list[Any]
    result: Buffer
    only_if: Formula | None = None

    @property
    def loads(self) -> list[Expr]:
        earlier = [self.only_if.expr, load(self.result, 0, ())] if self.only_if else []
        return [arg.expr for arg in self.args if type(arg) is Formula] + earlier


Task = Store | Routine | Call


@dataclass
class Tasks:
    """A growing list of tasks, each after those whose results it reads."""

    target: Target
    done: list[Task] = field(default_factory=list)
    _stored: dict[Formula, Formula] = field(default_factory=dict)
    _dense: dict[Formula, Formula] = field(default_factory=dict)

    def order(self, value: Formula, target: Formula | None = None, reduced: Shape = ()) -> Shape:
        return loop_order(value, target, reduced, self.target)

    def add(
        self, op: str, value: Formula, target: Formula | None, order: Shape | None = None, combine: str = ""
    ) -> None:
        """Add a loop that stores, accumulates, reduces or checks `value`."""
        if value.size:
            order = self.order(value, target) if order is None else order
            value = value.pick(order)
            self.done.append(Store(op, value.shape, value.expr, target and target.pick(order).expr, combine))

    def empty(self, shape: Shape, dtype: DType, order: Shape | None = None) -> Formula:
        return stored(Buffer(math.prod(shape), dtype), shape, order)

    def latest(self, value: Formula) -> Formula:
        """`value` as read from memory, if it has been stored."""
        return self._stored.get(value, value)

    def store(self, value: Formula) -> Formula:
        """`value` as a view of a buffer, laid out in whatever way is fastest to fill."""
        if value.expr.is_stored:
            return value
        if value not in self._stored:
            compact = value.compact()
            order = self.order(compact)
            place = self.empty(compact.shape, value.expr.dtype, order)
            self.add("set", compact, place, order)
            self._stored[value] = Formula(place.expr, value.shape)
        return self._stored[value]

    def copy(self, value: Formula) -> Formula:
        """`value` in a new buffer, in C order."""
        place = self.empty(value.shape, value.expr.dtype)
        order, natural = self.order(value), self.order(place)
        if order[-1:] == natural[-1:] or min(value.shape[order[-1]], value.shape[natural[-1]]) < BLOCK:
            self.add("set", value, place)
            return place
        value, across, along = self.store(value), order[-1], natural[-1]
        if value.expr.strides[across] == 1 == place.expr.strides[along]:
            axes = [*(axis for axis in natural if axis not in (across, along)), across, along]
            arrays = value.pick(axes), place.pick(axes)
            shape = arrays[0].shape
            strips = math.prod(shape[:-2]) * math.ceil(shape[-2] / BLOCK)
            kernel = TransposeKernel(value.expr.dtype, shape, strides_of(arrays), strips)
            self.done.append(Routine(kernel, arrays, value.size))
        else:
            self.add("set", value, place)
        return place

    def scratch(self, value: Formula) -> Formula:
        """A copy of `value` that later tasks change in place, in turn."""
        result = self.copy(value)
        result.expr.source.rewritten = True
        return result

    def dense(self, value: Formula) -> Formula:
        """`value` as a view of a buffer in C order."""
        value = self.latest(value)
        if value.expr.is_stored and value.expr.strides == dense_strides(value.shape):
            return value
        if value not in self._dense:
            self._dense[value] = self.copy(value)
            if not value.expr.is_stored:
                self._stored[value] = self._dense[value]
        return self._dense[value]

    def reshape(self, value: Formula, shape: Shape) -> Formula:
        view = value.reshape(shape) or self.dense(value).reshape(shape)
        assert view is not None
        return view

    def broadcast(self, value: Formula, shape: Shape) -> Formula:
        """`value` spread over `shape`, stored first if that saves computing it again and again."""
        if value.shape == shape:
            return value
        if value.expr.cost > (12 if value.size == 1 else 1) and value.size < math.prod(shape):
            value = self.store(value)
        return value.broadcast(shape)
