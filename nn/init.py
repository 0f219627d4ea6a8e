"""Initial weights, drawn from the stream that `ad.seed` sets. Each function takes a shape.

A shape with two axes is a Dense weight's, `(n_in, n_out)`; one with more is a convolution's,
`(out, in, *kernel)`. Pass a function as a layer's `init=`, or write `w.assign(he_normal(w.shape))`.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import autodiff as ad
from autodiff import Tensor

Shape = tuple[int, ...]
Initialiser = Callable[[Shape], Any]


def parameter(value: Any, name: str, dtype: DTypeLike) -> Tensor:
    """A layer's variable."""
    if np.dtype(dtype).kind not in "fc":
        raise TypeError(f"dtype: a layer's must be a float, not {np.dtype(dtype)}.")
    return ad.variable(value, name, dtype)


def drawn(init: Initialiser, shape: Shape, caller: str) -> Any:
    """`init(shape)`, which must have that shape."""
    weight = init(shape)
    if np.shape(weight) != shape:
        raise ValueError(f"{caller}: init gave shape {np.shape(weight)} for a weight of shape {shape}.")
    return weight


def _fans(shape: Shape) -> tuple[int, int]:
    """How many inputs an output sees, and how many outputs an input reaches."""
    if len(shape) < 2:
        raise ValueError(f"init: a weight has two axes or more, not shape {shape}.")
    if len(shape) == 2:
        return shape[0], shape[1]
    return math.prod(shape[1:]), shape[0] * math.prod(shape[2:])


def uniform(shape: Shape, bound: float) -> Tensor:
    """Uniform between `-bound` and `bound`."""
    return ad.random.uniform(-bound, bound, shape)


def glorot_uniform(shape: Shape) -> Tensor:
    """Uniform with variance 2 / (fan in + fan out), which suits tanh and sigmoid."""
    return uniform(shape, math.sqrt(6 / sum(_fans(shape))))


def glorot_normal(shape: Shape) -> Tensor:
    """Normal with variance 2 / (fan in + fan out)."""
    return ad.random.normal(0.0, math.sqrt(2 / sum(_fans(shape))), shape)


def he_uniform(shape: Shape) -> Tensor:
    """Uniform with variance 2 / fan in, which suits ReLU."""
    return uniform(shape, math.sqrt(6 / _fans(shape)[0]))


def he_normal(shape: Shape) -> Tensor:
    """Normal with variance 2 / fan in."""
    return ad.random.normal(0.0, math.sqrt(2 / _fans(shape)[0]), shape)
