"""Losses that couple a batch's rows: telling them from a mean over rows, and sharing them out exactly."""

from __future__ import annotations

import contextlib
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor
from autodiff.tree import flatten, map_leaves, unflatten
from nn.data import Dataset
from nn.inputs import as_rows, as_tensor
from nn.module import Module
from nn.worker import Measure

LEAST = 2  # rows in a share: BatchNorm needs two, and a model's squeeze() would take away an axis of one
_TRIED_ROWS, _TRIED_ELEMENTS = 1024, 2**22  # the most that a loss is tried on

Axes = list[int | None]  # for each of a model's outputs, the axis along which its rows lie, if it has rows


def coupled_axes(model: Module, loss: Measure, data: Dataset) -> Axes | None:
    """None if the loss is a mean over rows, and otherwise where the rows are in the model's outputs."""
    if len(data) < 2 * LEAST:
        return None
    rows = np.random.RandomState(0).permutation(len(data))
    few, more = (model(*map(as_tensor, data.rows(rows[:n])[:-1])) for n in (LEAST, LEAST + 1))
    outputs, structure = flatten(map_leaves(as_rows, more))
    axes = [_row_axis(np.shape(a), b.shape) for a, b in zip(flatten(few)[0], outputs)]
    most = max(_TRIED_ELEMENTS // max(sum(x.size for x in outputs), 1), 2 * LEAST)
    rows = rows[: min(most, _TRIED_ROWS)]

    def slopes(count: int) -> Any:
        """`count` times the gradient for that many rows. For a mean, no row's depends on the rest."""
        repeated = [
            x if axis is None else x.take(range(x.shape[axis] // (LEAST + 1) * count), axis, mode="wrap")
            for x, axis in zip(outputs, axes)
        ]
        target = Tensor(data.arrays[-1][rows[:count]])
        found = map(as_rows, ad.grad(lambda xs: loss(unflatten(structure, xs), target))(repeated))
        by_row = [
            np.moveaxis(g, axis, 0).reshape(count, -1) for g, axis in zip(found, axes) if axis is not None
        ]
        return np.hstack(by_row) * count

    # A loss that cannot be tried out gets the whole batch, which is right for any.
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        whole = slopes(len(rows))
        noise = 1e-6 * abs(whole).max()
        if noise and all(np.allclose(slopes(n), whole[:n], 1e-4, noise) for n in (LEAST, len(rows) // 2)):
            return None
    return axes


def _row_axis(few: tuple[int, ...], more: tuple[int, ...]) -> int | None:
    axes = [axis for axis, (a, b) in enumerate(zip(few, more)) if a != b]
    if len(axes) > 1:
        raise ValueError(
            f"fit: for {LEAST + 1} rows the model gives shape {more}, so it pairs rows that would be on "
            "different ranks. Return a result for each row, and pair them in the loss."
        )
    return axes[0] if axes else None


def predictor(model: Module) -> Callable[..., list[Any]]:
    """A function that gives the model's outputs as a list of ndarrays."""

    def predict(*inputs: Any) -> list[Any]:
        return list(map(as_rows, flatten(model(*map(as_tensor, inputs)))[0]))

    return predict


def surroundings(shares: Sequence[list[Any]], rank: int, axes: Axes) -> list[Any]:
    """For each output, the rows of the ranks before this one, and of those after it."""
    return [
        [] if axis is None else [_joined(column[:rank], axis), _joined(column[rank + 1 :], axis)]
        for column, axis in zip(zip(*shares), axes)
    ]


def _joined(arrays: Sequence[Any], axis: int) -> list[Any]:
    return [np.concatenate(arrays, axis)] if arrays else []


def within_batch(model: Module, loss: Measure, axes: Axes) -> Callable[..., tuple[Tensor, Any]]:
    """The whole batch's loss, from its target, a share's inputs, and the share's `surroundings`."""

    def forward(around: list[Any], target: Any, *inputs: Any) -> tuple[Tensor, Any]:
        prediction = model(*map(as_tensor, inputs))
        outputs, structure = flatten(prediction)
        # The step weights the gradient by the share. That is right for what all ranks compute, such as a
        # penalty on the weights, and is undone here for the outputs, which one rank alone has.
        boost = len(target) / len(inputs[0]) - 1
        for i, (x, axis) in enumerate(zip(outputs, axes)):
            if axis is not None:
                x = x + np.where(np.isfinite(x), x - x.detach(), 0) * boost if x.requires_grad else x
                outputs[i] = np.concatenate([*around[i][0], x, *around[i][1]], axis)
        return loss(unflatten(structure, outputs), as_tensor(target)), map_leaves(Tensor.detach, prediction)

    return forward
