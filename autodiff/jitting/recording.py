"""The recording behind `jit`: a rehearsal of a call that has already been made, which changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.graph import Leaf, next_order
from autodiff.core.origin import Scope, current_scope
from autodiff.core.primitive import NUMBERS, Kind, Primitive
from autodiff.core.tensor import Tensor, wrap
from autodiff.jitting.errors import Doubt, Refusal, Setback, TooLarge
from autodiff.jitting.standins import Number, Plain, as_kind, as_number
from autodiff.jitting.trust import users_line
from autodiff.program.ir import Var
from autodiff.program.record import Cell, Recorder
from autodiff.tree import flatten

MAX_OPERATIONS = 100_000
OUTER_GRAPH = "its backward pass goes through operations that ran before the call"
State = dict[tuple[int, str], Any]  # what each cell held, by its owner's id and its field


class Rehearsal(Recorder):
    """Reads cells from `before`, the state that the real call began with, and keeps its writes to itself."""

    def __init__(self, tensors: list[Tensor], before: State) -> None:
        super().__init__()
        self.tensors = tensors  # those that the guards can reach
        self.before = before
        self.start = next_order()
        self.written: State = {}
        self.given: list[Any] = []  # the value of each input
        self.from_rules: set[Var] = set()  # the values that a backward pass computed, and so rounded
        self.varying: set[Var] = set()  # the values that depend on an input
        self.assigned: dict[Var, Cell] = {}  # the values that variables took on
        self.origins: dict[Var, Scope] = {}  # of the tracked values, for blaming a NaN on the user's line
        self.comparable = True  # with the real call, value for value

    def _is_local(self, owner: Any, field: str) -> bool:
        if type(owner) is Leaf:
            return owner.order > self.start
        return self.lookup(getattr(owner, field)) is not None

    def input(self, value: Any) -> tuple[Any, Var]:
        array, var = super().input(value)
        self.varying.add(var)
        self.given.append(array)
        return array, var

    def stand_in(self, kind: type[Tensor], value: Any) -> tuple[Tensor, Var]:
        """A new input, as a Tensor of this class."""
        array, var = self.input(value)
        return as_kind(kind, wrap(array)), var

    def _cell(self, owner: object, field: str) -> Cell:
        key = id(owner), field
        if key not in self.cells:
            self.cells[key] = Cell(owner, field, self.before[key])
        return self.cells[key]

    def _read(self, owner: object, field: str) -> Any:
        if self._is_local(owner, field):
            return getattr(owner, field)
        if (id(owner), field) not in self.before:
            owner = self._original(owner)
        cell = self._cell(owner, field)
        if cell.was_written:
            return self.written[id(owner), field]
        if not cell.was_read and cell.before is not None:
            cell.array, cell.input = self.input(cell.before)
        cell.was_read = True
        return cell.array

    def _original(self, alias: Any) -> Tensor:
        """The tracked Tensor from outside on which `alias` is another handle."""
        node = alias._node if isinstance(alias, Tensor) else None
        found = [tensor for tensor in self.tensors if node is not None and tensor._node is node]
        if len(found) != 1 or found[0]._data is not alias._data:
            raise Doubt("it reads a Tensor that it reached in a way that cannot be guarded", users_line())
        return found[0]

    def store(self, owner: object, field: str, value: Tensor | None) -> Any:
        array = None if value is None else self.own(value)._data
        if self._is_local(owner, field):
            return array
        if (id(owner), field) not in self.before:
            raise Refusal("it changes a Tensor that it reached in a way that cannot be guarded", users_line())
        cell = self._cell(owner, field)
        if isinstance(owner, Tensor) and type(owner._node) is Leaf:  # a gradient stops here from now on
            array = wrap(array).detach()._data
            self.assigned[self.program.ops[-1].out] = cell
        cell.was_written, cell.output = True, self.lookup(array)
        self.written[id(owner), field] = array
        return getattr(owner, field)

    def apply(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        scope = current_scope()
        in_rule = scope is not None and scope.kind == "backward"
        if in_rule and scope.subject.order < self.start:  # type: ignore[union-attr]
            raise Refusal(OUTER_GRAPH, users_line())
        if len(self.program.ops) >= MAX_OPERATIONS:
            raise TooLarge(f"it runs more than {MAX_OPERATIONS:,} operations", users_line())
        if params and any(isinstance(setting, Tensor) for setting in flatten(params)[0]):
            raise Refusal(f"a setting of {primitive.name} is not a constant", users_line())
        if primitive.kind in (Kind.ELEMENTWISE, Kind.SELECT) and Number in map(type, args):
            others = [_promotes_as(arg) for arg in args]
            args = [arg.like(others) if type(arg) is Number else arg for arg in args]
        try:
            result = super().apply(primitive, args, params)
        except Exception as error:  # if the function catches it, the program could not tell when to
            raise Doubt(f"{primitive.name} raises {type(error).__name__}", users_line()) from error
        op = self.program.ops[-1]
        if not self.varying.isdisjoint(op.inputs):
            self.varying.add(op.out)
        if in_rule and primitive.kind in (Kind.ELEMENTWISE, Kind.MULTILINEAR):
            self.from_rules.add(op.out)
        if op.tracked:
            self.origins[op.out] = Scope(primitive.name, "function")
        elif all(isinstance(arg, Plain) or not isinstance(arg, Tensor) for arg in args):
            result.__class__ = Plain
        return result

    def converted(self, tensor: Tensor, kind: type) -> Any:
        """What stands for `tensor.numpy()` or `tensor.item()`. A constant needs nothing to stand for it."""
        if self.var(tensor) not in self.varying:
            return None
        return as_kind(Plain, tensor.detach()) if kind is np.ndarray else as_number(tensor)

    def escape(self, tensor: Tensor, how: str) -> None:
        if self.var(tensor) in self.varying:
            raise Refusal(f"a value leaves the compiled code, through {how}", users_line())

    def discard(self, reason: str) -> None:
        raise Setback(reason)


def _promotes_as(arg: Any) -> Any:
    if type(arg) is Number:
        return arg._data.item()
    return arg if type(arg) in NUMBERS else (arg if isinstance(arg, Tensor) else np.asarray(arg)).dtype
