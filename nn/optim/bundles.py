"""Updating small parameters as one array, since on few elements a NumPy call costs more than its work."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy import ndarray

from autodiff import Tensor

Update = TypeVar("Update", bound=Callable[..., Any])
# A parameter, its state, and then as a list its value, its gradient and the values of that state.
Job = tuple[Tensor, tuple[Tensor, ...], list[Any]]
_SMALL = 8192  # elements
_concatenate = inspect.unwrap(np.concatenate)  # without the search for overrides


def elementwise(update: Update) -> Update:
    """Mark an optimizer's `update` as one in which no element depends on another."""
    update.is_elementwise = True  # type: ignore[attr-defined]
    return update


def bundle(jobs: Sequence[Job]) -> tuple[list[Job], list[Job]]:
    """The small jobs with the first one's dtype and step count, and then the rest."""
    together: list[Job] = []
    alone: list[Job] = []
    first = None
    for job in jobs:
        value, _, *state = job[2]
        if type(value) is ndarray and value.ndim and value.size <= _SMALL:
            kind = [value.dtype]
            for piece in state:
                if not piece.ndim:
                    kind.append(piece)
            if first is None and value.dtype.kind == "f":
                first = kind
            if kind == first:
                together.append(job)
                continue
        alone.append(job)
    return together, alone


def joined(jobs: Sequence[Job]) -> list[Any]:
    """The jobs' values end to end, then their gradients, then each piece of their state."""
    columns = zip(*[arrays for _, _, arrays in jobs])
    return [_concatenate(column, None) if column[0].ndim else column[0] for column in columns]


def parted(jobs: Sequence[Job], results: Sequence[Any]) -> list[tuple[Tensor, Any]]:
    """Each Tensor of the jobs, with its part of the results."""
    updates, start = [], 0
    for parameter, state, arrays in jobs:
        shape, part = arrays[0].shape, slice(start, start + arrays[0].size)
        for tensor, result in zip((parameter, *state), results):
            if result.ndim:
                result = result[part] if len(shape) == 1 else result[part].reshape(shape)
            updates.append((tensor, result))
        start = part.stop
    return updates
