"""Binds a Tensor's operators and methods to the operations."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.backward import backward
from autodiff.core.interface import Methods
from autodiff.core.mode import current_mode
from autodiff.core.primitive import NO_PARAMS, PRIMITIVES, Primitive, apply, make_node, own_copy, shape_error
from autodiff.core.tensor import Tensor
from autodiff.ops.assignment import in_place, setitem
from autodiff.ops.indexing import getitem
from autodiff.ops.matmul import matrix_product
from autodiff.ops.registry import OPERATIONS, SHORT_NAMES, is_numeric, operand
from autodiff.ops.writing import Flat, put_flat

Method = Callable[..., Any]
REFLECTED: dict[np.ufunc, Method] = {}  # `ndarray * t` reaches us as a ufunc, and is handed to `t.__rmul__`

_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power",
    "matmul": "matmul",
}  # fmt: skip
_STEPPED = {
    "floordiv": "floor_divide", "mod": "remainder", "and": "bitwise_and", "or": "bitwise_or",
    "xor": "bitwise_xor", "lshift": "left_shift", "rshift": "right_shift",
}  # fmt: skip
_COMPARISONS = {
    "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal",
    "eq": "equal", "ne": "not_equal",
}  # fmt: skip
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_DENSE = (Tensor, np.ndarray)


def _binary(primitive: Primitive, reflected: bool = False) -> Method:
    def method(self: Tensor, other: Any, *, depth: int = 2) -> Any:
        if not is_numeric(other):
            return NotImplemented
        if type(other) is list or type(other) is tuple:
            other = operand(other)
        return apply(primitive, (other, self) if reflected else (self, other), NO_PARAMS, depth)

    return method


def _arithmetic(primitive: Primitive, compute: Method, reflected: bool = False) -> Method:
    """`_binary` with a short cut for the commonest operands, which decides the speed of small graphs.

    On NumPy scalars `compute`, Python's operator, is ten times as fast as the ufunc.
    """
    matrices = primitive is matrix_product
    general = _matmul(reflected) if matrices else _binary(primitive, reflected)
    new, ndarray = object.__new__, np.ndarray

    def method(self: Tensor, other: Any, *, depth: int = 2) -> Any:
        mode, kind = current_mode(), type(other)
        if mode.tracer is not None:
            return general(self, other)
        a, p = self._data, self._node
        if kind is Tensor:
            b, q = other._data, other._node
        elif kind is float or kind is int or (kind is ndarray and other.dtype.kind in "biufc"):
            b, q = other, None
        else:
            return general(self, other, depth=depth + 1)
        if matrices and not (type(b) is ndarray and a.ndim == 2 == b.ndim):
            return general(self, other, depth=depth + 1)
        try:
            out = compute(b, a) if reflected else compute(a, b)
        except ValueError as error:
            raise shape_error(primitive, (b, a) if reflected else (a, b), error) from None
        result = new(Tensor)
        result._data = out
        if (p is None and q is None) or not mode.grad:
            result._node = None
            return result
        if kind is ndarray:
            b = own_copy(primitive, b)
        if reflected:
            result._node = make_node(primitive, (b, a), NO_PARAMS, (q, p), out, depth)
        else:
            result._node = make_node(primitive, (a, b), NO_PARAMS, (p, q), out, depth)
        return result

    return method


def _power(x: Any, y: Any) -> Any:
    """`x ** y`. NumPy's own takes a hundred times as long over the cube of a negative number."""
    if type(y) is int and 3 <= y <= 4 and type(x) is np.ndarray and x.dtype.char in "fd":
        square = x * x
        return square * (x if y == 3 else square)
    return x**y


def _matmul(reflected: bool = False) -> Method:
    def method(self: Tensor, other: Any, *, depth: int = 2) -> Any:
        if not (is_numeric(other) or hasattr(other, "tocsr")):
            return NotImplemented
        a, b = (other, self) if reflected else (self, other)
        if type(other) in _DENSE and a.ndim == 2 == b.ndim:
            return apply(matrix_product, (a, b), NO_PARAMS, depth)
        return OPERATIONS["matmul"](a, b)

    return method


def _in_place_method(name: str) -> Method:
    def method(self: Tensor, *args: Any, **kwargs: Any) -> None:
        self[...] = OPERATIONS[name](self, *args, **kwargs)

    method.__doc__ = f"`np.{name}`, in place."
    return method


def _own_spellings() -> dict[str, Any]:
    """What an ndarray spells otherwise than the function of that name."""
    copy, round, compress = (OPERATIONS[name] for name in ("copy", "round", "compress"))
    methods = {
        "copy": lambda self, order="C": copy(self, order),
        "compress": lambda self, condition, axis=None: compress(condition, self, axis),
        "fill": lambda self, value: setitem(self, ..., value),
    }
    for name, method in methods.items():
        method.__doc__ = f"`np.ndarray.{name}`, for Tensors."
    return methods | {
        "sort": _in_place_method("sort"),
        "partition": _in_place_method("partition"),
        "flat": property(Flat, lambda self, values: put_flat(self, slice(None), values)),
        "itemsize": property(lambda self: self.dtype.itemsize),
        "nbytes": property(lambda self: self.size * self.dtype.itemsize),
        "__divmod__": lambda self, other: (self // other, self % other),
        "__rdivmod__": lambda self, other: (other // self, other % self),
        "__round__": lambda self, ndigits=None: int(round(self)) if ndigits is None else round(self, ndigits),
        "__contains__": lambda self, value: bool(np.any(self == value)),
    }


def install() -> None:
    """Give Tensor everything that `interface` names."""
    methods: dict[str, Any] = {"__getitem__": getitem, "__setitem__": setitem, "backward": backward}
    for symbol, name in _ARITHMETIC.items():
        compute = {"matmul": matrix_product.forward, "power": _power}.get(name) or getattr(operator, symbol)
        methods[f"__{symbol}__"] = _arithmetic(PRIMITIVES[name], compute)
        methods[f"__r{symbol}__"] = _arithmetic(PRIMITIVES[name], compute, reflected=True)
        REFLECTED[getattr(np, name)] = methods[f"__r{symbol}__"]
    for symbol, name in (_STEPPED | _COMPARISONS).items():
        methods[f"__{symbol}__"] = _binary(PRIMITIVES[name])
    for symbol, name in _STEPPED.items():
        methods[f"__r{symbol}__"] = _binary(PRIMITIVES[name], reflected=True)
    for symbol in (*_ARITHMETIC, *_STEPPED):
        methods[f"__i{symbol}__"] = in_place(methods[f"__{symbol}__"])
    for symbol, name in _UNARY.items():
        methods[f"__{symbol}__"] = OPERATIONS[name]
    for attribute, name in {
        "T": "transpose",
        "mT": "matrix_transpose",
        "real": "real",
        "imag": "imag",
    }.items():
        methods[attribute] = property(OPERATIONS[name])
    methods |= _own_spellings()
    for name in Methods.__annotations__.keys() - methods:
        methods[name] = OPERATIONS[SHORT_NAMES.get(name, name)]
    for name, method in methods.items():
        setattr(Tensor, name, method)
