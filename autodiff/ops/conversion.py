"""Operations that choose between values or change their type, leaving the values as they are."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autodiff.core.mode import current_mode
from autodiff.core.primitive import Kind, Primitive, passed_on
from autodiff.ops.registry import (
    Unsupported,
    direct,
    elementwise,
    implements,
    operand,
    operation,
    weak_operand,
)


def _detach(x: Any) -> Any:
    """The same values as a constant: no gradient flows through the result."""
    return x


detach = elementwise(_detach)
cast = Primitive("astype", lambda x, dtype: x.astype(dtype), passed_on, kind=Kind.ELEMENTWISE, saves=False)
select = Primitive(
    "where",
    np.where,
    None,
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
    kind=Kind.SELECT,
)
real_part = Primitive("real", np.real, passed_on, kind=Kind.ELEMENTWISE, saves=False)
imaginary_part = Primitive("imag", np.imag, lambda g, out, x: g * -1j, kind=Kind.ELEMENTWISE, saves=False)


def working_dtype(dtype: DTypeLike | None) -> np.dtype[Any]:
    """The dtype asked for, except that a gradient check widens floats."""
    found = np.dtype(dtype)
    if found.kind not in "biufc":
        raise Unsupported(f"A Tensor holds numbers, not values of dtype {found}")
    return np.promote_types(found, np.float64) if found.kind in "fc" and current_mode().wide else found


def astype(x: Any, dtype: DTypeLike | None) -> Any:
    """`x` in `dtype`: itself, if it has that already."""
    dtype = working_dtype(dtype)
    return x if x.dtype == dtype else cast(x, dtype=dtype)


_astype = operation(astype, copies=True)


@direct(np.astype)
def _astype_or_same(x: Any, dtype: DTypeLike, *, copy: bool = True) -> Any:
    """The values in another dtype. A cast to integers has no gradient."""
    return x if not copy and x.dtype == working_dtype(dtype) else _astype(x, dtype)


def inexact(x: Any) -> Any:
    """Integers and booleans as float64, and anything else as it is."""
    if type(x) is not np.ndarray:
        x = operand(x)
    return x if x.dtype.kind in "fc" else cast(x, dtype=np.dtype(np.float64))


def conj(x: Any) -> Any:
    """The conjugate, at no cost for real values."""
    return np.conjugate(x) if x.dtype.kind == "c" else x


def common(*arrays: Any) -> list[Any]:
    """The arrays in the one dtype that holds them all."""
    operands = [operand(array) for array in arrays]
    dtype = functools.reduce(np.promote_types, [array.dtype for array in operands])
    return [array if array.dtype == dtype else cast(array, dtype=dtype) for array in operands]


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    """`where(condition, x, y)`: x where the condition holds, else y. The other never affects a gradient."""
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise ValueError("where: give both x and y, or neither.")
    return select(operand(condition), *map(weak_operand, choices))


@implements(np.real, view=True)
def real(val: Any) -> Any:
    return real_part(val) if val.dtype.kind == "c" else val


@implements(np.imag, view=True)
def imag(val: Any) -> Any:
    return imaginary_part(val) if val.dtype.kind == "c" else np.zeros_like(val)


class _Refused(ValueError):
    """A subclass, since a plain ValueError from a primitive is taken for one about shapes."""


def _checked(x: Any, holds: Any, complaint: str) -> Any:
    if not np.all(holds):
        raise _Refused(complaint)
    return np.where(holds, x, x)


# x, or a ValueError unless `holds` everywhere. Unlike an `if`, it works under vmap.
checked = Primitive("check", _checked, passed_on, None, kind=Kind.ELEMENTWISE, saves=False)
