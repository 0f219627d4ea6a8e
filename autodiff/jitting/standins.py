"""Tensors that stand for ndarrays and Python numbers in a rehearsal, so that it sees what is done to them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.tensor import Tensor
from autodiff.core.views import link
from autodiff.jitting.errors import Refusal
from autodiff.jitting.trust import users_line
from autodiff.program.ir import expect

INT_LIMIT = 2**31  # the product of two ints below this fits an int64, as it would a Python int


def is_array(value: Any) -> bool:
    """Whether this is a plain NumPy array or scalar of numbers."""
    return (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufc"


class Plain(Tensor):
    """Stands for an ndarray or a NumPy scalar."""

    __slots__ = ()

    def concrete(self) -> Any:
        """The Python number itself. The program checks an int; a float cannot be compiled."""
        return self._decide().item() if self.dtype.kind in "biu" else self._item("its use as a Python number")

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(self.concrete()) if self.ndim == 0 else id(self)

    def astype(self, dtype: Any, order: Any = "K", *, copy: bool = True) -> Any:
        """As an ndarray's. The compiler chooses the layout."""
        return np.astype(self, dtype, copy=copy)  # type: ignore[call-overload]

    def window(self, whole: Tensor, key: Any) -> Tensor:
        """`whole[key]`, where this is an index or a slice's start, and the program is to serve any value."""
        entries = list(key if type(key) is tuple else (key,))
        position = next(i for i, e in enumerate(entries) if (e.start if type(e) is slice else e) is self)
        is_view = type(self) is not Borrowed and all(map(_is_basic, entries))
        if entries[position] is self:
            entries[position] = as_kind(Tensor, self)
            part = whole[tuple(entries)]
        else:
            part = self._slice(whole, entries, position)
        if is_view and part.ndim:  # a write through it, or to `whole`, then makes the int a constant
            link(part, whole, operator.getitem, key)
        return part

    def _slice(self, whole: Tensor, entries: list[Any], position: int) -> Tensor:
        stop, step, before = entries[position].stop, entries[position].step, entries[:position]
        if step is None and stop is not None and all(type(entry) in (slice, int) for entry in before):
            start, stop = as_kind(Tensor, self).astype(np.int64), Tensor(0) + stop
            end = np.minimum(stop, whole.shape[position])
            if start >= 0 and stop >= 0 and (count := int(end - start)) > 0:
                whole = whole[(slice(None),) * position + (start + np.arange(count),)]
                entries[position] = slice(None)
                return whole[tuple(entries)] if len(entries) > 1 else whole
        entries[position] = slice(operator.index(self), entries[position].stop, step)
        return whole[tuple(entries)]


def _is_basic(entry: Any) -> bool:
    """Whether NumPy gives a view for what this entry of an index stands for."""
    if type(entry) in (Plain, Number) or isinstance(entry, np.generic):
        return entry.ndim == 0 and entry.dtype.kind in "iu"
    return entry is None or entry is ... or type(entry) in (int, slice)


class Borrowed(Plain):
    """Stands for an ndarray that outlives the call."""

    __slots__ = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_written":
            _refuse_write(self, value)
        super().__setattr__(name, value)


class Number(Plain):
    """Stands for a Python float or int. It takes the dtype of the arrays that it meets."""

    __slots__ = ()

    def like(self, others: list[Any]) -> Tensor:
        """This number as an operand beside `others`, which are dtypes and Python numbers."""
        plain = as_kind(Plain, self)
        dtype = np.result_type(*others)
        if dtype != self.dtype and dtype.kind in "iu":
            bounds = np.iinfo(dtype)
            require((plain >= bounds.min) & (plain <= min(bounds.max, INT_LIMIT)), "an int fits its dtype")
        return plain if dtype == self.dtype else plain.astype(dtype)


def as_kind(kind: type[Tensor], tensor: Tensor) -> Any:
    """The same value of the recording, as another class of Tensor."""
    twin = object.__new__(kind)
    twin._data, twin._node = tensor._data, None
    return twin


def as_number(tensor: Tensor) -> Any:
    """What stands for `tensor.item()`."""
    value = tensor.detach().reshape(())
    if value.dtype.kind == "f":
        return as_kind(Number, value.astype(np.float64))
    if value.dtype.kind == "i":
        value = value.astype(np.int64)
        require((value > -INT_LIMIT) & (value < INT_LIMIT), "an int is small")
        return as_kind(Number, value)
    return as_kind(Plain, value).concrete()


def require(holds: Any, what: str) -> None:
    """Let the program go on only if `holds`."""
    expect(holds, reason=f"that {what} at {users_line()}")


def _refuse_write(self: Tensor, value: Any) -> Any:
    raise Refusal("it writes into an ndarray that it did not make. Write into a copy", users_line())


def _python_operator(inherited: Callable[..., Any], compute: Callable[..., Any], reflected: bool) -> Any:
    """An operator that gives what Python's would, or stops the program where that is an error."""

    def method(*operands: Any) -> Any:
        if type(operands[-1]) is not Number and isinstance(operands[-1], Tensor | np.ndarray | np.generic):
            return inherited(*operands)
        operands = operands[::-1] if reflected else operands
        values = [each._data.item() if type(each) is Number else each for each in operands]
        fits = all(type(v) is float or (type(v) in (int, bool) and abs(v) < INT_LIMIT) for v in values)
        if not fits or (compute is operator.pow and float not in map(type, values) and operands[1] != 2):
            return compute(*(each.concrete() if type(each) is Number else each for each in operands))
        plain = [as_kind(Plain, each) if type(each) is Number else each for each in operands]
        result = compute(*plain)
        if result.dtype == bool:
            return bool(result)
        if compute in (operator.floordiv, operator.mod) and isinstance(plain[1], Tensor):
            require(plain[1] != 0, "a divisor is not zero")
        if compute in (operator.truediv, operator.pow) and result.dtype.kind == "f":
            require(np.isfinite(result), "a float is finite")
        return as_number(result)

    return method


_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow")
for _symbol in (*_ARITHMETIC, "lshift", "rshift", "and", "or", "xor"):
    setattr(Borrowed, f"__i{_symbol}__", _refuse_write)
for _symbol in _ARITHMETIC:
    for _prefix, _inherited in (("", ""), ("r", "r"), ("i", "")):
        _method = getattr(Tensor, f"__{_inherited}{_symbol}__")
        _method = _python_operator(_method, getattr(operator, _symbol), _prefix == "r")
        setattr(Number, f"__{_prefix}{_symbol}__", _method)
for _name in ("__neg__", "__pos__", "__abs__", "__lt__", "__le__", "__gt__", "__ge__", "__eq__", "__ne__"):
    setattr(Number, _name, _python_operator(getattr(Tensor, _name), getattr(operator, _name), False))
for _name in ("__lshift__", "__rlshift__"):  # Python's never overflows
    setattr(Number, _name, lambda self, other, name=_name: getattr(self.concrete(), name)(other))
