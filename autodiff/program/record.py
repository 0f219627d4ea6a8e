"""Recording by running: the function gets real values and gives its real answer, and we take notes."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.graph import Blank
from autodiff.core.mode import using
from autodiff.core.origin import calling_line
from autodiff.core.primitive import NUMBERS, Primitive, apply
from autodiff.core.sums import compact
from autodiff.core.tensor import Tensor, as_array, wrap
from autodiff.program.ir import Op, Program, Var, expect


@dataclass(eq=False)
class Cell:
    """State from outside the recording: a Tensor's `_data`, or a Leaf's `grad` or `pending`."""

    owner: Any
    field: str
    before: Any  # what the attribute held when the recording first touched it: an array or None
    was_read: bool = False  # before any write, so the recording depends on it
    input: Var | None = None  # None if it was not read, or held None
    array: Any = None  # the recording's own view of `before`
    was_written: bool = False
    output: Var | None = None  # what was written last; None for None


class Recorder:
    """Notes the operations run under `using(tracer=recorder)` as a Program.

    Values are known by the identity of their arrays, which is all that graph nodes keep of them. So each
    value gets an array object of its own. A Tensor whose array is unknown is from outside, and a cell.
    """

    def __init__(self) -> None:
        self.program = Program()
        self.cells: dict[tuple[int, str], Cell] = {}
        self._known: dict[int, tuple[weakref.ref[Any], Var]] = {}
        self._borrowed: dict[int, Any] = {}  # our copies of plain arrays, by the id of the original

    def lookup(self, array: Any) -> Var | None:
        """The Var that this array is the value of, if it is one of this recording's."""
        entry = self._known.get(id(array))
        return entry[1] if entry is not None and entry[0]() is array else None

    def _adopt(self, value: Any) -> tuple[Any, Var]:
        array = np.asarray(value).view()
        var = Var(array.shape, array.dtype)
        self._known[id(array)] = weakref.ref(array), var
        return array, var

    def input(self, value: Any) -> tuple[Any, Var]:
        """Add an input to the program. Returns the array that stands for it, and its Var."""
        array, var = self._adopt(value)
        self.program.inputs.append(var)
        return array, var

    def _cell(self, owner: object, field: str) -> Cell:
        key = id(owner), field
        if key not in self.cells:
            self.cells[key] = Cell(owner, field, getattr(owner, field))
        return self.cells[key]

    def _read(self, owner: object, field: str) -> Any:
        value = getattr(owner, field)
        if self.lookup(value) is not None:
            return value
        cell = self._cell(owner, field)
        if cell.was_written:
            return value
        if not cell.was_read and value is not None:
            cell.array, cell.input = self.input(value)
        cell.was_read = True
        return cell.array

    def _constant(self, value: Any) -> Any:
        array, var = self._adopt(value)
        self.program.constants[var] = array
        return array

    def own(self, value: Any) -> Tensor:
        """A Tensor or plain data, as a Tensor whose array this recording knows."""
        if isinstance(value, Tensor):
            return wrap(self._read(value, "_data"), value._node)
        array, copy = as_array(value), self._borrowed.get(id(value))
        if 0 in array.strides:  # a broadcast, such as the cotangent of a sum, stays as small as it is
            return wrap(self._constant(np.broadcast_to(compact(array).copy(), array.shape)))
        alike = copy is not None and (copy.shape, copy.dtype) == (array.shape, array.dtype)
        if copy is None or not alike or copy.tobytes() != array.tobytes():
            copy = self._borrowed[id(value)] = self._constant(array.copy())
        return wrap(copy)

    def var(self, value: Any) -> Var:
        """The Var for a Tensor or for plain data."""
        var = self.lookup(self.own(value)._data)
        assert var is not None
        return var

    def apply(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        args = [arg if type(arg) in NUMBERS else self.own(arg) for arg in args]
        with using(tracer=None):  # so that the node lets go of the large arrays that no rule reads
            result = apply(primitive, args, params, traced=False)
        result._data, out = self._adopt(result._data)
        if result._node is not None and type(result._node.out) is not Blank:
            result._node.out = result._data
        operands = tuple([arg if type(arg) in NUMBERS else self.lookup(arg._data) for arg in args])
        self.program.ops.append(Op(primitive, operands, params, out, result._node is not None))
        return result

    def constant(self, tensor: Tensor) -> None:
        tensor._data = self._constant(tensor._data)

    def branch(self, tensor: Tensor) -> None:
        expect(np.equal(tensor, tensor._data.copy()), reason=f"the branch at {calling_line()}")

    def escape(self, tensor: Tensor, how: str) -> None:
        raise NotImplementedError("Each kind of recording decides what a value leaving it means.")

    def finite(self, tensors: Sequence[Tensor]) -> bool:
        """Whether every element is finite. A yes is recorded as an expectation; a no leaves no trace."""
        if not all(np.isfinite(self.own(tensor)._data).all() for tensor in tensors):
            return False
        for tensor in tensors:
            expect(np.isfinite(tensor), reason="that the gradients are finite")
        return True

    def discard(self, reason: str) -> None:
        """This call is about to warn or raise about its values, which a replay would not do."""

    def load(self, owner: object, field: str) -> Tensor | None:
        array = self._read(owner, field)
        return None if array is None else wrap(array)

    def store(self, owner: object, field: str, value: Tensor | None) -> Any:
        array = None if value is None else self.own(value)._data
        if isinstance(owner, Tensor) and (id(owner), field) not in self.cells and self.lookup(owner._data):
            return array  # a Tensor made during the recording
        cell = self._cell(owner, field)
        cell.was_written, cell.output = True, self.lookup(array)
        return array
