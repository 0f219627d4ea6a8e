"""What a rehearsal calls in place of `float`, `isinstance`, `np.asarray`, `math.exp` and the like."""

from __future__ import annotations

import math
from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np

from autodiff.core.mode import current_mode
from autodiff.core.tensor import Tensor
from autodiff.jitting.standins import Number, Plain, as_kind, as_number, require
from autodiff.jitting.tables import Table
from autodiff.ops.registry import operand
from autodiff.tree import flatten


class _FloatType(type):
    def __instancecheck__(cls, value: Any) -> bool:
        return _isinstance(value, float)


class _Float(metaclass=_FloatType):
    dtype = np.dtype(float)  # for astype(float)

    def __new__(cls, value: Any = 0.0) -> Any:
        if isinstance(value, Tensor) and value.size == 1:
            return as_number(value.astype(np.float64))
        return float(value)


def _isinstance(value: Any, kinds: Any) -> bool:
    if type(value) is Number:
        value = value._data.item()
    elif isinstance(value, Plain):
        value = value._original if type(value) is Table else value._data[()]
    return isinstance(value, kinds)


def _conversion(function: Callable[..., Any]) -> Callable[..., Any]:
    def convert(*args: Any, **kwargs: Any) -> Any:
        leaves = flatten(args[0])[0] if 0 < len(args) < 3 and kwargs.keys() <= {"dtype"} else ()
        if not any(isinstance(leaf, Tensor) for leaf in leaves):
            return function(*args, **kwargs)
        value, dtype = operand(args[0]), kwargs.get("dtype", args[1] if len(args) > 1 else None)
        value = value.array() if type(value) is Table else value
        if dtype is not None and dtype != value.dtype:
            value = value.astype(dtype)
        elif function is not np.array and isinstance(value, Plain) and type(value) is not Number:
            return value
        return as_kind(Plain, value.detach())

    return convert


def _creation(function: Callable[..., Any]) -> Callable[..., Any]:
    """The new array may be indexed by a stand-in, or filled with one."""

    def create(*args: Any, **kwargs: Any) -> Any:
        array = function(*args, **kwargs)
        if current_mode().tracer is None or type(array) is not np.ndarray or array.dtype.kind not in "biufc":
            return array
        return as_kind(Plain, Tensor(array))

    return create


def _full(shape: Any, fill_value: Any, dtype: Any = None, *args: Any, **kwargs: Any) -> Any:
    if args or kwargs or not isinstance(fill_value, Tensor):
        return np.full(shape, fill_value, dtype, *args, **kwargs)
    return _NUMPY["array"](np.broadcast_to(fill_value, shape).copy(), dtype)


def _mathematical(name: str) -> Callable[..., Any]:
    def compute(*args: Any) -> Any:
        if len(args) != 1 or not isinstance(args[0], Tensor):
            return getattr(math, name)(*args)
        result = getattr(np, name)(_Float(args[0]))
        if result.dtype == bool:
            return bool(result)
        require(np.isfinite(result), "a float is finite")  # where `math` raises an error
        return as_number(result)

    return compute


def _module(module: ModuleType, members: dict[str, Any]) -> ModuleType:
    proxy = ModuleType(module.__name__)
    vars(proxy).update(members, __getattr__=lambda name: getattr(module, name))
    return proxy


_MATH = {
    name: _mathematical(name)
    for name in (
        "exp", "expm1", "log", "log2", "log10", "log1p", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan",
        "sinh", "cosh", "tanh", "fabs", "isfinite", "isinf", "isnan",
    )
}  # fmt: skip
_NUMPY = {name: _conversion(getattr(np, name)) for name in ("array", "asarray", "asanyarray")}
_NUMPY |= {name: _creation(getattr(np, name)) for name in ("zeros", "ones", "eye", "identity")}
_NUMPY |= {"empty": _NUMPY["zeros"], "full": _creation(_full)}
_SUBSTITUTES: dict[int, Any] = {id(float): _Float, id(isinstance): _isinstance}
for _original, _members in (math, _MATH), (np, _NUMPY):
    _SUBSTITUTES[id(_original)] = _module(_original, _members)
    _SUBSTITUTES |= {id(getattr(_original, name)): member for name, member in _members.items()}


def substitute(value: Any, steps: tuple[Any, ...]) -> Any:
    """What to put in place of a global whose value this is, when the code goes on by `steps`; or None."""
    other = _SUBSTITUTES.get(id(value))
    if isinstance(other, ModuleType) and not (steps and steps[0] in vars(other)):
        return None
    return other
