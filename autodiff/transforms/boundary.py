"""How values enter and leave a transform: NumPy in gives NumPy out, and a Tensor in gives Tensors out."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.blame import contained
from autodiff.core.mode import current_mode
from autodiff.core.tensor import Tensor, wrap
from autodiff.ops.conversion import detach
from autodiff.ops.registry import alias, identity
from autodiff.tree import flatten

Function = Callable[..., Any]


def transformed(caller: str, f: Function) -> Callable[[Function], Function]:
    """Make a transform's result `contained`, with the name and docstring of `f` but not its attributes."""
    if not callable(f):
        raise TypeError(f"{caller}: takes a function, as in ad.{caller}(f)(x), not a {type(f).__name__}.")
    return lambda function: functools.wraps(f, updated=())(contained(function))


def as_tensor(value: Any, caller: str, role: str) -> Tensor:
    """`value` if it is a Tensor, and otherwise a Tensor with a copy of it."""
    if isinstance(value, Tensor):
        return value
    try:
        return Tensor(value)
    except TypeError as error:
        raise TypeError(
            f"{caller}: {role} must be numbers, arrays or Tensors, alone or in lists and dicts. {error}"
        ) from None


def holds_tensor(*trees: Any) -> bool:
    """Whether a Tensor is among the leaves."""
    for tree in trees:
        if type(tree) is not np.ndarray and any([isinstance(leaf, Tensor) for leaf in flatten(tree)[0]]):
            return True
    return False


def hand_over(values: Sequence[Any], tensors: bool, tracked: bool, fresh: bool = False) -> list[Any]:
    """Arrays or Tensors as a transform's results: Tensors if `tensors`, which keep a gradient if `tracked`.

    Otherwise they are NumPy values that the caller owns. `fresh` says that nothing outside `values` holds
    their memory, which saves a copy.
    """
    if current_mode().tracer is not None:
        through: Function = identity if tracked else detach
        return [through(value) if isinstance(value, Tensor) else Tensor(value) for value in values]
    if tensors:
        handle: Function = alias if tracked else detach
        return [handle(value) if isinstance(value, Tensor) else wrap(value) for value in values]
    taken: set[int] | None = set() if fresh else None
    return [_owned(value._data if isinstance(value, Tensor) else value, taken) for value in values]


def _owned(array: Any, taken: set[int] | None) -> Any:
    if array.ndim == 0:
        return array[()]
    memory = array if array.base is None else array.base
    if taken is None or id(memory) in taken or not (array.flags.forc and array.flags.writeable):
        return array.copy()
    if type(memory) is not np.ndarray or memory.nbytes != array.nbytes:
        return array.copy()
    taken.add(id(memory))
    return array
