"""Tensors that stand for ndarrays and Python numbers in a recording, so that it sees what is done to them."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.origin import calling_line
from autodiff.core.tensor import Tensor
from autodiff.jitting.errors import Refusal
from autodiff.program.ir import expect

INT_LIMIT = 2**31  # the product of two ints below this fits an int64, as it would a Python int


class Array(Tensor):
    """Stands for an ndarray that belongs to the caller."""

    __slots__ = ()

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "_written":
            raise Refusal("it writes into an ndarray that it was given. Write into a copy", calling_line())
        super().__setattr__(name, value)


class Number(Tensor):
    """Stands for a Python float or int. It takes the dtype of the arrays that it meets."""

    __slots__ = ()

    def like(self, others: list[Any]) -> Tensor:
        """This number as an operand beside `others`, which are dtypes and Python numbers."""
        plain = as_kind(Tensor, self)
        dtype = np.result_type(*others, self._data.item())
        if dtype == self.dtype:
            return plain
        if dtype.kind in "iu":
            bounds = np.iinfo(dtype)
            require(
                (plain >= bounds.min) & (plain <= min(bounds.max, INT_LIMIT)), "an int that fits its dtype"
            )
        return plain.astype(dtype)


def as_kind(kind: type[Tensor], tensor: Tensor) -> Any:
    """The same value of the recording, as another class of Tensor."""
    twin = object.__new__(kind)
    twin._data, twin._node = tensor._data, None
    return twin


def require(holds: Any, what: str) -> None:
    """Let the program go on only if `holds`."""
    expect(holds, reason=f"{what} at {calling_line()}")


def _python_operator(name: str, compute: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    inherited = getattr(Tensor, name)

    def method(*operands: Any) -> Any:
        if not all(type(each) in (Number, int, float, bool) for each in operands):
            return inherited(*operands)
        plain = [as_kind(Tensor, each) if type(each) is Number else each for each in operands]
        if compute is operator.pow and all(np.result_type(getattr(p, "dtype", p)).kind != "f" for p in plain):
            return compute(*map(int, plain[::-1] if reflected else plain))  # it may be huge, or a float
        result = compute(*plain[::-1] if reflected else plain)
        # Python raises an error or changes type where NumPy gives inf or NaN, or wraps around.
        if compute in (operator.floordiv, operator.mod):
            require(as_kind(Tensor, result) * 0 + (plain[0] if reflected else plain[1]) != 0, "a divisor")
        if result.dtype.kind == "i":
            require(abs(result) < INT_LIMIT, "a small int")
        elif compute in (operator.truediv, operator.pow):
            require(np.isfinite(result), "a finite float")
        return as_kind(Number, result)

    return method


for _symbol in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow"):
    for _prefix in ("", "r", "i"):
        _name = f"__{'r' * (_prefix == 'r')}{_symbol}__"
        setattr(
            Number,
            f"__{_prefix}{_symbol}__",
            _python_operator(_name, getattr(operator, _symbol), _prefix == "r"),
        )
for _symbol in ("neg", "pos", "abs"):
    setattr(Number, f"__{_symbol}__", _python_operator(f"__{_symbol}__", getattr(operator, _symbol)))
