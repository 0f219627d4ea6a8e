"""Making Tensors: `ad.zeros`, NumPy's `like=` argument, the `*_like` family, and evenly spaced values."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autodiff.core.tensor import Tensor
from autodiff.core.views import is_c_contiguous
from autodiff.ops.conversion import astype, inexact, select, working_dtype
from autodiff.ops.registry import direct, implements, operand, weak_operand
from autodiff.ops.shape import broadcast_to, copy, moveaxis, reshape


def tensor(data: Any, requires_grad: bool = False, dtype: DTypeLike | None = None) -> Tensor:
    """Like `Tensor`, and also stacks nested lists that hold Tensors, keeping their gradients."""
    if isinstance(data, list | tuple):
        data = operand(data)
    if isinstance(data, Tensor) and (data.requires_grad or not requires_grad):
        return data.astype(data.dtype if dtype is None else dtype)
    return Tensor(data, requires_grad, dtype=dtype)


def zeros(shape: Any, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A Tensor of zeros, float64 unless told otherwise. Values stored into it keep their gradients."""
    return Tensor(np.zeros(shape, _dtype("zeros", dtype)), requires_grad)


def ones(shape: Any, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A Tensor of ones, float64 unless told otherwise."""
    return Tensor(np.ones(shape, _dtype("ones", dtype)), requires_grad)


def _dtype(caller: str, dtype: Any) -> Any:
    if isinstance(dtype, int):
        raise TypeError(f"{caller}: the shape is one tuple, as in ad.{caller}((2, 3)).")
    return working_dtype(dtype)


def _from_numpy(function: Any) -> None:
    direct(function)(lambda *args, **kwargs: Tensor(function(*args, **kwargs)))


for _constant in np.zeros, np.ones, np.eye, np.identity, np.tri, np.arange:
    _from_numpy(_constant)


@direct(np.empty)
def empty(shape: Any, dtype: DTypeLike | None = None, order: str = "C") -> Tensor:
    return zeros(shape, dtype)


@direct(np.array)
def array(object: Any, dtype: DTypeLike | None = None, *, copy: bool | None = True, ndmin: int = 0) -> Tensor:
    out = tensor(object, dtype=dtype) if copy else asarray(object, dtype)
    return out if out.ndim >= ndmin else out[(None,) * (ndmin - out.ndim)]


@direct(np.asarray, np.asanyarray)
def asarray(a: Any, dtype: DTypeLike | None = None, *, copy: bool | None = None) -> Tensor:
    same = isinstance(a, Tensor) and (dtype is None or a.dtype == dtype)
    return a if same and not copy else tensor(a, dtype=dtype)


@direct(np.ascontiguousarray)
def ascontiguousarray(a: Any, dtype: DTypeLike | None = None) -> Tensor:
    out = array(a, dtype, copy=None, ndmin=1)
    return out if is_c_contiguous(out) else out.copy()


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: DTypeLike | None = None, order: str = "C") -> Tensor:
    return copy(broadcast_to(tensor(fill_value, dtype=dtype), shape), "C")


@implements(np.full_like)
def full_like(
    a: Any, fill_value: Any, dtype: DTypeLike | None = None, order: str = "K", *, shape: Any = None
) -> Tensor:
    dtype = a.dtype if dtype is None else dtype
    if getattr(fill_value, "requires_grad", False) and np.dtype(dtype).kind not in "fc":
        raise TypeError(f"full_like: a Tensor of {np.dtype(dtype)} cannot keep a gradient. Pass dtype=float.")
    return full(a.shape if shape is None else shape, fill_value, dtype)


@implements(np.zeros_like, np.empty_like)
def zeros_like(a: Any, dtype: DTypeLike | None = None, order: str = "K", *, shape: Any = None) -> Tensor:
    return zeros(a.shape if shape is None else shape, a.dtype if dtype is None else dtype)


@implements(np.ones_like)
def ones_like(a: Any, dtype: DTypeLike | None = None, order: str = "K", *, shape: Any = None) -> Tensor:
    return ones(a.shape if shape is None else shape, a.dtype if dtype is None else dtype)


def _ends(*ends: Any) -> list[Any]:
    """The ends of a range, in one shape and one float dtype."""
    dtype = np.result_type(1.0, *(getattr(end, "dtype", end) for end in map(weak_operand, ends)))
    arrays = [astype(operand(end), dtype) for end in ends]
    shape = np.broadcast_shapes(*(end.shape for end in arrays))
    return [broadcast_to(end, shape) for end in arrays]


def _steps(num: int, like: Any) -> Any:
    """0, 1, 2... on a new first axis."""
    if operator.index(num) < 0:
        raise ValueError(f"linspace: the number of samples cannot be negative, but is {num}.")
    return np.arange(num, dtype=like.dtype).reshape((num,) + (1,) * like.ndim)


@implements(np.linspace)
def linspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    start, stop = _ends(start, stop)
    steps, gaps = _steps(num, start), num - 1 if endpoint else num
    step = (stop - start) / max(gaps, 1)
    values = steps * step + start
    if endpoint and num > 1:
        values = select(steps == gaps, stop, values)  # exactly
    if dtype is not None:
        values = astype(np.floor(values) if np.dtype(dtype).kind in "iu" else values, dtype)
    values = moveaxis(values, 0, axis)
    return (values, step if gaps > 0 else np.nan) if retstep else values


@implements(np.logspace)
def logspace(
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: Any = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Any:
    base = weak_operand(base)
    exponents = linspace(start, stop, num, endpoint)
    extra = (1,) * (np.ndim(base) + 1 - exponents.ndim)
    values = moveaxis(base ** reshape(exponents, (num, *extra, *exponents.shape[1:])), 0, axis)
    return values if dtype is None else astype(values, dtype)


@implements(np.geomspace)
def geomspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: DTypeLike | None = None, axis: int = 0
) -> Any:
    start, stop = _ends(inexact(start), inexact(stop), np.float64(0))[:2]
    sign, steps = np.sign(start), _steps(num, start)
    values = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    values = select(steps == 0, start, select(steps == num - 1, stop, values) if endpoint else values)
    return moveaxis(values if dtype is None else astype(values, dtype), 0, axis)
