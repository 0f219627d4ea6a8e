"""`fit(distributed=True)`: every rank runs the same loop, on its share of each batch."""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import distributed
from autodiff.tree import map_leaves
from nn.data import Dataset
from nn.distributed.coupling import LEAST, coupled_axes, predictor, surroundings, within_batch
from nn.distributed.packing import gradient_half
from nn.distributed.replica import Replica
from nn.inputs import as_rows
from nn.module import Module
from nn.optim import Optimizer
from nn.worker import Measure, Worker


class Team(Worker):
    """A loss that is a mean over rows is computed share by share. Any other is given the whole batch."""

    def __init__(self, model: Module, loss: Measure, optimizer: Optimizer, keep: bool, jit: bool) -> None:
        super().__init__(model, loss, optimizer, keep, jit)
        self.model, self.loss, self.optimizer, self.jit = model, loss, optimizer, jit
        self.leads = distributed.rank() == 0

    @contextlib.contextmanager
    def working(self, training: Dataset, held_out: Dataset | None, plan: dict[str, Any]) -> Iterator[None]:
        with distributed.lockstep():
            data = {
                "their data": distributed.checksum(training.arrays),
                "their validation data": held_out and distributed.checksum(held_out.arrays),
            }
            advice = (
                "Every rank passes the same arguments, with all the rows, so seed any random data. For ranks "
                "that hold only their own rows, use nn.Distributed."
            )
            distributed.require_same("fit", data | plan, advice)
            self.replica = Replica("fit", self.optimizer, self.model, self.jit)
            self.half = self.replica.compiled(gradient_half)
            with self.replica.trial(), self.model.evaluating():
                self.axes = _on_all(lambda: coupled_axes(self.model, self.loss, training))[0]
            if self.axes is not None:
                self.predict = self.replica.compiled(predictor(self.model))
                self.forward = within_batch(self.model, self.loss, self.axes)
            yield
            distributed.barrier()  # where a late Ctrl-C reaches all

    def _share(self, data: Dataset, rows: Any) -> tuple[int, list[Any]]:
        """How many of these rows are this rank's, and its arguments for `forward`."""
        own = distributed.shard(rows, LEAST)
        arrays = data.rows(own)
        if self.axes is None:
            return len(own), arrays
        with self.replica.trial(), ad.no_grad():
            outputs = _on_all(lambda: self.predict(*arrays[:-1]) if len(own) else None)
        if not len(own):
            return 0, []
        around = surroundings(list(filter(None, outputs)), distributed.rank(), self.axes)
        return len(own), [around, data.arrays[-1].take(rows, 0), *arrays[:-1]]

    def train(self, data: Dataset, rows: Any) -> tuple[Any, Any]:
        count, share = self._share(data, rows)
        return self.replica.step(lambda *own: self.half(self.forward, self.optimizer, *own, *share), count)

    def evaluate(self, data: Dataset, rows: Any) -> tuple[Any, Any]:
        count, share = self._share(data, rows)
        prediction = None

        def weighted_loss() -> float:
            nonlocal prediction
            value, prediction = self.forward(*share)
            return value.item() * count

        with self.replica.trial():
            return np.sum(_on_all(weighted_loss if count else float)) / len(rows), prediction

    def measured(self, measures: dict[str, Measure], predictions: list[Any], target: Any) -> dict[str, float]:
        batches = zip(*_on_all(lambda: map_leaves(as_rows, predictions)))
        shares, alone = [share for batch in batches for share in batch if share is not None], super().measured
        return _on_all(lambda: alone(measures, shares, target) if self.leads else None)[0]

    def asks_to_stop(self, callback: Callable[..., Any] | None, *args: Any) -> bool:
        if callback is None:
            return False
        alone = super().asks_to_stop
        with contextlib.nullcontext() if self.leads else contextlib.redirect_stdout(io.StringIO()):
            return any(_on_all(lambda: alone(callback, *args)))


def _on_all(function: Callable[[], Any]) -> list[Any]:
    """What `function` gives on each rank. If it raises on one, it raises on all."""
    try:
        result = function()
    except Exception as error:
        return distributed.allgather(None, "fit", error)
    return distributed.allgather(result, "fit")
