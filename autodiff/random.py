"""The seeded random stream that layers and dropout draw from.

It is SplitMix64: the state is one counter, and each number is a hash of its next value. Being ordinary
arithmetic on a Tensor, it compiles with the rest of a step and gives the same numbers either way.
"""

from __future__ import annotations

import math
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from autodiff.core.mode import current_mode
from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor, wrap
from autodiff.ops.shape import as_shape
from autodiff.state import commit, read

_STRIDE = 0x9E3779B97F4A7C15
stream = Tensor(np.frombuffer(os.urandom(8), np.uint64), name="random stream")
"""The whole state of the stream. Save it with `stream.numpy()`, and restore it with `stream.assign`."""


def _counters(start: Any, shape: tuple[int, ...]) -> Any:
    return (start + np.arange(1, math.prod(shape) + 1, dtype=np.uint64) * _STRIDE).reshape(shape)


# The counter's values for one draw, and its value after them. vmap widens `shape` in both.
counters = Primitive("counters", _counters, kind=Kind.OPAQUE)
advance = Primitive(
    "advance", lambda start, shape: start + math.prod(shape) * _STRIDE % 2**64, kind=Kind.OPAQUE
)


def _hash(z: Any) -> Any:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9
    z = (z ^ (z >> 27)) * 0x94D049BB133111EB
    return z ^ (z >> 31)


def seed(n: int) -> None:
    """Restart the stream, so that initial weights, dropout and shuffling repeat."""
    stream.assign(_hash(np.array([int(n) % 2**64], np.uint64)))


def _unit(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> Any:
    """Uniform on [0, 1), with as many random bits as the dtype holds exactly."""
    start, size, bits = read(stream), shape or (1,), min(np.finfo(dtype).nmant + 1, 53)  # type: ignore[arg-type]
    draws = (_hash(counters(start, shape=size)) >> 64 - bits).astype(np.int64).astype(dtype) * 2.0**-bits
    commit([(stream, advance(start, shape=size))])
    draws = draws.reshape(shape)
    return draws if current_mode().tracer is not None else wrap(draws)


def _shape(size: Any, *parameters: Any) -> tuple[int, ...]:
    return np.broadcast_shapes(*map(np.shape, parameters)) if size is None else as_shape(size)


def _refuse_shape(caller: str, first: Any, size: Any) -> None:
    """Other libraries take the shape first. Here `normal((2, 3))` would draw two numbers, around 2 and 3."""
    if size is None and type(first) is tuple and all(type(n) is int for n in first):
        raise TypeError(f"{caller}: the shape goes last, as in NumPy. Write {caller}(size={first}).")


def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None, dtype: DTypeLike = np.float64) -> Tensor:
    """Uniform draws from [low, high). Gradients flow to both bounds."""
    _refuse_shape("uniform", low, size)
    return (low + (high - low) * _unit(_shape(size, low, high), dtype)).astype(dtype)


def normal(loc: Any = 0.0, scale: Any = 1.0, size: Any = None, dtype: DTypeLike = np.float64) -> Tensor:
    """Normal draws. Gradients flow to `loc` and `scale`."""
    _refuse_shape("normal", loc, size)
    shape = _shape(size, loc, scale)
    standard = np.sqrt(-2 * np.log(1 - _unit(shape))) * np.cos(2 * np.pi * _unit(shape))
    return (loc + scale * standard.astype(dtype)).astype(dtype)


def bernoulli(p: Any = 0.5, size: Any = None, dtype: DTypeLike = np.float64) -> Tensor:
    """1 with probability `p`, and otherwise 0."""
    return (_unit(_shape(size, p)) < p).astype(dtype)
