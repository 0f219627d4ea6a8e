"""The part of `fit` that touches the model, as one process does it alone."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor
from nn.data import Dataset
from nn.inputs import as_tensor, joined
from nn.module import Module
from nn.optim import Optimizer

Measure = Callable[[Any, Any], Any]  # of a prediction and a target


class Worker:
    """Takes batches through the model. With `keep`, it gives their predictions beside their losses."""

    leads = True  # whether it is the one that prints

    def __init__(self, model: Module, loss: Measure, optimizer: Optimizer, keep: bool, jit: bool) -> None:
        def forward(*arrays: Any) -> tuple[Tensor, Any]:
            *inputs, target = map(as_tensor, arrays)
            prediction = model(*inputs)
            return loss(prediction, target), ad.tree.map_leaves(Tensor.detach, prediction) if keep else None

        def step(*arrays: Any) -> tuple[Tensor, Any]:
            value, prediction = forward(*arrays)
            return optimizer.minimize(value), prediction

        self.forward: Callable[..., tuple[Tensor, Any]] = forward
        self._step = ad.jit(step) if jit else step

    @contextlib.contextmanager
    def working(self, training: Dataset, held_out: Dataset | None, plan: dict[str, Any]) -> Iterator[None]:
        """The block in which all the epochs run."""
        yield

    def train(self, data: Dataset, rows: Any) -> tuple[Any, Any]:
        """One update on these rows: the loss before it, and the prediction."""
        return self._step(*data.rows(rows))

    def evaluate(self, data: Dataset, rows: Any) -> tuple[Any, Any]:
        """The same with no update."""
        return self.forward(*data.rows(rows))

    def measured(self, measures: dict[str, Measure], predictions: list[Any], target: Any) -> dict[str, float]:
        """The metrics of a whole epoch's predictions."""
        whole = joined(predictions)
        return {name: float(measure(whole, target)) for name, measure in measures.items()}

    def asks_to_stop(self, callback: Callable[..., Any] | None, *args: Any) -> bool:
        """Run the user's callback."""
        answer = None if callback is None else callback(*args)
        return isinstance(answer, bool | np.bool_) and bool(answer)
