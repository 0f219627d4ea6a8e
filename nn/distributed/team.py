"""`fit(distributed=True)`: every rank runs the same loop, on its share of each batch."""

from __future__ import annotations

import contextlib
import io
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor, distributed
from autodiff.tree import flatten, map_leaves, unflatten
from nn.data import Dataset
from nn.distributed.packing import gradient_half
from nn.distributed.replica import Replica
from nn.inputs import as_rows, as_tensor
from nn.module import Module
from nn.optim import Optimizer
from nn.worker import Measure, Worker

_LEAST = 2  # rows in a share: BatchNorm needs two, and a model's squeeze() would take away an axis of one
_PROBED = 1024  # rows on which the loss is tried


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
                self.by_row = _on_all(lambda: self._needs_whole_batch(training))[0]
            if self.by_row is not None:
                self.predict = self.replica.compiled(_predictor(self.model))
                self.forward = _within_batch(self.model, self.loss, self.by_row)
            yield
            distributed.barrier()  # where a late Ctrl-C reaches all

    def _needs_whole_batch(self, data: Dataset) -> list[bool] | None:
        """None for a mean over rows. For any other loss, which of the model's outputs have a row for each."""
        if len(data) < 2 * _LEAST:
            return None
        rows = np.random.RandomState(0).permutation(len(data))[:_PROBED]
        few, more = (self.model(*map(as_tensor, data.rows(rows[:n])[:-1])) for n in (_LEAST, _LEAST + 1))
        outputs, structure = flatten(map_leaves(as_rows, more))
        by_row = [np.shape(a) != b.shape for a, b in zip(flatten(few)[0], outputs)]

        def slopes(count: int) -> Any:
            """`count` times the gradient for that many rows. For a mean, no row's depends on the rest."""
            given = [x[np.arange(count) % len(x)] if has_rows else x for x, has_rows in zip(outputs, by_row)]
            target = Tensor(data.arrays[-1][rows[:count]])
            found = ad.grad(lambda xs: self.loss(unflatten(structure, xs), target))(given)
            return (
                np.hstack([as_rows(g).reshape(count, -1) for g, wanted in zip(found, by_row) if wanted])
                * count
            )

        # A loss that cannot be tried out gets the whole batch, which is right for any.
        with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
            whole = slopes(len(rows))
            counts = _LEAST, len(rows) // 2
            if whole.any() and all(
                np.allclose(slopes(n), whole[:n], 1e-4, 1e-6 * abs(whole).max()) for n in counts
            ):
                return None
        return by_row

    def _share(self, data: Dataset, rows: Any) -> tuple[int, list[Any]]:
        """How many of these rows are this rank's, and its arguments for `forward`."""
        own = distributed.shard(rows, _LEAST)
        arrays = data.rows(own)
        if self.by_row is None:
            return len(own), arrays
        with self.replica.trial(), ad.no_grad():
            outputs = _on_all(lambda: self.predict(*arrays[:-1]) if len(own) else None)
        if not len(own):
            return 0, []
        rank, columns = distributed.rank(), zip(*filter(None, outputs), self.by_row)
        around = [
            [np.concatenate([column[0][:0], *side]) for side in (column[:rank], column[rank + 1 :])]
            if has_rows
            else []
            for *column, has_rows in columns
        ]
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
    except (Exception, KeyboardInterrupt) as error:
        return distributed.allgather(None, "fit", error)
    return distributed.allgather(result, "fit")


def _predictor(model: Module) -> Callable[..., list[Any]]:
    def predict(*inputs: Any) -> list[Any]:
        return list(map(as_rows, flatten(model(*map(as_tensor, inputs)))[0]))

    return predict


def _within_batch(model: Module, loss: Measure, by_row: list[bool]) -> Callable[..., tuple[Tensor, Any]]:
    """The whole batch's loss, from a share's inputs and the outputs for the rows before and after it."""

    def forward(around: list[Any], target: Any, *inputs: Any) -> tuple[Tensor, Any]:
        prediction = model(*map(as_tensor, inputs))
        outputs, structure = flatten(prediction)
        # The step weights the gradient by the share. That is right for what all ranks compute, such as a
        # penalty on the weights, and is undone here for the outputs, which one rank alone has.
        boost = len(target) / len(inputs[0]) - 1
        for i, x in enumerate(outputs):
            if by_row[i]:
                x = x + np.where(np.isfinite(x), x - x.detach(), 0) * boost if x.requires_grad else x
                outputs[i] = np.concatenate([around[i][0], x, around[i][1]])
        return loss(unflatten(structure, outputs), as_tensor(target)), map_leaves(Tensor.detach, prediction)

    return forward
