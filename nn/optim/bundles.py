"""Updating small parameters as one array, since on few elements a NumPy call costs more than its work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from autodiff import Tensor

Update = TypeVar("Update", bound=Callable[..., Any])
# A parameter and its state; then its value, its gradient and the values of that state.
Job = tuple[tuple[Tensor, ...], tuple[Any, ...]]
_SMALL = 8192  # elements


def elementwise(update: Update) -> Update:
    """Mark an optimizer's `update` as one in which no element depends on another."""
    update.is_elementwise = True  # type: ignore[attr-defined]
    return update


def bundle_key(arrays: tuple[Any, ...]) -> tuple[Any, ...] | None:
    """What the jobs of one bundle share: a dtype and a step count. None for a job that is best done alone."""
    value = arrays[0]
    if type(value) is not np.ndarray or not value.ndim or value.size > _SMALL or value.dtype.kind != "f":
        return None
    key: tuple[Any, ...] = (value.dtype,)
    for state in arrays[2:]:
        if not state.ndim:
            key += (float(state),)
    return key


def bundled(jobs: Sequence[Job]) -> list[Any]:
    """The jobs' values end to end, then their gradients, then each piece of their state."""
    columns = zip(*[arrays for _, arrays in jobs])
    return [np.concatenate(column, None) if column[0].ndim else column[0] for column in columns]


def unbundled(jobs: Sequence[Job], results: Sequence[Any]) -> list[tuple[Tensor, Any]]:
    """Each Tensor of the jobs, with its part of the results."""
    updates, stop = [], 0
    for tensors, arrays in jobs:
        start, shape = stop, arrays[0].shape
        stop += arrays[0].size
        for tensor, result in zip(tensors, results):
            updates.append((tensor, result[start:stop].reshape(shape) if result.ndim else result))
    return updates
