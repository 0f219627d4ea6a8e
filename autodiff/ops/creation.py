"""Making Tensors."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autodiff.core.tensor import Tensor
from autodiff.ops.registry import implements, operand


def tensor(data: Any, requires_grad: bool = False, dtype: DTypeLike | None = None) -> Tensor:
    """Like `Tensor`, and also stacks nested lists that hold Tensors, keeping their gradients."""
    if isinstance(data, list | tuple):
        data = operand(data)
    if isinstance(data, Tensor) and (data.requires_grad or not requires_grad):
        return data.astype(data.dtype if dtype is None else dtype)
    return Tensor(data, requires_grad, dtype=dtype)


def zeros(shape: Any, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A Tensor of zeros, float64 unless told otherwise. Values stored into it keep their gradients."""
    return Tensor(np.zeros(shape, dtype), requires_grad)


def ones(shape: Any, dtype: DTypeLike | None = None, requires_grad: bool = False) -> Tensor:
    """A Tensor of ones, float64 unless told otherwise."""
    return Tensor(np.ones(shape, dtype), requires_grad)


@implements(np.zeros_like)
def zeros_like(a: Any, dtype: DTypeLike | None = None, *, shape: Any = None) -> Tensor:
    return zeros(a.shape if shape is None else shape, a.dtype if dtype is None else dtype)


@implements(np.ones_like)
def ones_like(a: Any, dtype: DTypeLike | None = None, *, shape: Any = None) -> Tensor:
    return ones(a.shape if shape is None else shape, a.dtype if dtype is None else dtype)
