"""Operations that choose between values or change their type, leaving the values as they are."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autodiff.core.mode import current_mode
from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.registry import Unsupported, elementwise, identity, implements, operand


def _detach(x: Any) -> Any:
    """The same values as a constant: no gradient flows through the result."""
    return x


detach = elementwise(_detach)
cast = Primitive(
    "astype", lambda x, dtype: x.astype(dtype), lambda g, out, x, dtype: g, kind=Kind.ELEMENTWISE, saves=False
)
select = Primitive(
    "where",
    np.where,
    None,
    lambda g, out, condition, x, y: np.where(condition, g, 0),
    lambda g, out, condition, x, y: np.where(condition, 0, g),
    kind=Kind.SELECT,
)
real_part = Primitive("real", np.real, lambda g, out, x: g, kind=Kind.ELEMENTWISE, saves=False)
imaginary_part = Primitive("imag", np.imag, lambda g, out, x: g * -1j, kind=Kind.ELEMENTWISE, saves=False)


@implements(np.astype)
def astype(x: Any, dtype: DTypeLike, copy: bool = True) -> Any:
    """The values in another dtype. A cast to integers has no gradient."""
    dtype = np.dtype(dtype)
    if dtype.kind in "fc" and current_mode().wide:
        dtype = np.promote_types(dtype, np.float64)
    return x if x.dtype == dtype else cast(x, dtype=dtype)


@implements(np.copy)
def copy(a: Any, order: str = "K") -> Any:
    """A Tensor with the same values and gradient, which can be written to separately."""
    return identity(a)


@implements(np.where)
def where(condition: Any, *choices: Any) -> Any:
    """`where(condition, x, y)`: x where the condition holds, else y. The other never affects a gradient."""
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise Unsupported("where: give both x and y, or neither")
    return select(operand(condition), *(operand(c) if isinstance(c, list | tuple) else c for c in choices))


@implements(np.real, view=True)
def real(val: Any) -> Any:
    return real_part(val) if val.dtype.kind == "c" else val


@implements(np.imag, view=True)
def imag(val: Any) -> Any:
    return imaginary_part(val) if val.dtype.kind == "c" else np.zeros_like(val)
