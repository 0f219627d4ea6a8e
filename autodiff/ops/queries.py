"""Questions about a Tensor: its type, its non-zero elements, and how it compares with another."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff.core.tensor import Tensor
from autodiff.ops.conversion import astype, checked
from autodiff.ops.pointwise import isclose
from autodiff.ops.registry import direct, implements, known, operand
from autodiff.ops.shape import as_shape, ravel
from autodiff.ops.sorting import searchsorted, sort


def _without_values(function: Any) -> None:
    def blank(x: Any) -> Any:
        return np.broadcast_to(x.dtype.type(0), x.shape) if isinstance(x, Tensor) else x

    direct(function)(lambda *args, **kwargs: function(*map(blank, args), **kwargs))


for _function in (
    np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj,
    np.diag_indices_from, np.tril_indices_from, np.triu_indices_from,
):  # fmt: skip
    _without_values(_function)

direct(np.shape)(lambda a: a.shape)
direct(np.ndim)(lambda a: a.ndim)
direct(np.size)(lambda a, axis=None: a.size if axis is None else np.size(np.empty(a.shape, []), axis))


def _of_non_zeros(function: Any) -> None:
    direct(function)(lambda a: function(known(a if a.dtype == bool else a != 0)))


for _search in np.nonzero, np.flatnonzero, np.argwhere:
    _of_non_zeros(_search)


@direct(np.real_if_close)
def real_if_close(a: Any, tol: float = 100) -> Any:
    if a.dtype.kind != "c":
        return a
    return a.real if np.all(abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol)) else a


@direct(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> bool:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


@direct(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> bool:
    a, b = operand(a1), operand(a2)
    return a.shape == b.shape and bool(np.all((a == b) | np.isnan(a) & np.isnan(b) if equal_nan else a == b))


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    element, pool = operand(element), sort(ravel(operand(test_elements)))
    found = (searchsorted(pool, element, "right") > searchsorted(pool, element)) & ~np.isnan(element)
    return ~found if invert else found


@implements(np.unravel_index)
def unravel_index(indices: Any, shape: Any, order: Any = "C") -> tuple[Any, ...]:
    lengths, found = as_shape(shape)[:: -1 if order == "C" else 1], []
    inside = (indices >= 0) & (indices < math.prod(lengths))
    rest = checked(astype(indices, np.intp), inside, complaint=f"unravel_index: an index is outside {shape}.")
    for length in lengths:
        found.append(rest % length)
        rest = rest // length
    return tuple(found[:: -1 if order == "C" else 1])
