"""The recording behind `jit`: a rehearsal of a call that has already been made, which changes nothing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.graph import Leaf, next_order
from autodiff.core.origin import calling_line, current_scope
from autodiff.core.primitive import NUMBERS, Kind, Primitive
from autodiff.core.tensor import Tensor, wrap
from autodiff.jitting.errors import Refusal
from autodiff.jitting.standins import Number, as_kind
from autodiff.program.ir import Var
from autodiff.program.record import Cell, Recorder

MAX_OPERATIONS = 20_000
State = dict[tuple[int, str], Any]  # what each cell held, by its owner's id and its field


class Rehearsal(Recorder):
    """Reads cells from `before`, the state that the real call began with, and keeps its writes to itself."""

    def __init__(self, before: State) -> None:
        super().__init__()
        self.before = before
        self.start = next_order()
        self.written: State = {}
        self.varying: set[Var] = set()  # the values that depend on an input

    def _is_local(self, owner: Any, field: str) -> bool:
        if type(owner) is Leaf:
            return owner.order > self.start
        return self.lookup(getattr(owner, field)) is not None

    def input(self, value: Any) -> tuple[Any, Var]:
        array, var = super().input(value)
        self.varying.add(var)
        return array, var

    def stand_in(self, kind: type[Tensor], value: Any) -> tuple[Tensor, Var]:
        """A new input, as a Tensor of this class."""
        array, var = self.input(value)
        return as_kind(kind, wrap(array)), var

    def _cell(self, owner: object, field: str) -> Cell:
        key = id(owner), field
        if key not in self.cells:
            self.cells[key] = Cell(owner, field, self.before.get(key, getattr(owner, field)))
        return self.cells[key]

    def _read(self, owner: object, field: str) -> Any:
        if self._is_local(owner, field):
            return getattr(owner, field)
        cell = self._cell(owner, field)
        if cell.was_written:
            return self.written[id(owner), field]
        if not cell.was_read and cell.before is not None:
            cell.array, cell.input = self.input(cell.before)
        cell.was_read = True
        return cell.array

    def store(self, owner: object, field: str, value: Tensor | None) -> Any:
        array = None if value is None else self.own(value)._data
        if self._is_local(owner, field):
            return array
        if (id(owner), field) not in self.before:
            raise Refusal(
                "it changes a Tensor that it reached in a way that cannot be guarded", calling_line()
            )
        cell = self._cell(owner, field)
        cell.was_written, cell.output = True, self.lookup(array)
        self.written[id(owner), field] = array
        return getattr(owner, field)

    def apply(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        scope = current_scope()
        if scope is not None and scope.kind == "backward" and scope.subject.order < self.start:
            raise Refusal(OUTER_GRAPH, calling_line())
        if len(self.program.ops) >= MAX_OPERATIONS:
            raise Refusal(f"it runs more than {MAX_OPERATIONS:,} operations", calling_line())
        if "raise" in np.geterr().values():
            raise Refusal("NumPy is set to raise floating-point errors", calling_line())
        if primitive.kind in (Kind.ELEMENTWISE, Kind.SELECT) and Number in map(type, args):
            others = [_promotes_as(arg) for arg in args]
            args = [arg.like(others) if type(arg) is Number else arg for arg in args]
        try:
            result = super().apply(primitive, args, params)
        except Exception as error:  # if the function catches it, the program could not tell when to
            raise Refusal(f"{primitive.name} raised {type(error).__name__}", calling_line(), True) from error
        op = self.program.ops[-1]
        if not self.varying.isdisjoint(op.inputs):
            self.varying.add(op.out)
        return result

    def escape(self, tensor: Tensor, how: str) -> None:
        if self.var(tensor) in self.varying:
            raise Refusal(f"a value leaves the compiled code, through {how}", calling_line())

    def discard(self, reason: str) -> None:
        raise Refusal(reason, calling_line(), passing=True)


OUTER_GRAPH = "its backward pass goes through operations that ran before the call"


def _promotes_as(arg: Any) -> Any:
    if type(arg) is Number:
        return arg._data.item()
    return arg if type(arg) in NUMBERS else (arg if isinstance(arg, Tensor) else np.asarray(arg)).dtype
