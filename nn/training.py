"""The training loop, and its single step."""

from __future__ import annotations

import contextlib
import itertools
import math
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor
from autodiff.distributed import size as rank_count
from nn.data import Dataset, datasets
from nn.distributed.optimizer import Distributed, unwrapped
from nn.distributed.team import Team
from nn.history import History
from nn.inputs import as_tensor, check_count, check_number, several
from nn.losses import accuracy, mae, mse
from nn.module import Module
from nn.normalization import BatchNorm
from nn.optim import Optimizer
from nn.worker import Measure, Worker

_METRICS: dict[str, Measure] = {"accuracy": accuracy, "mae": mae, "mse": mse}


def train_step(
    model: Callable[..., Any], x: Any, y: Any, *, loss: Measure, optimizer: Optimizer | Distributed
) -> Tensor:
    """One update on one batch. Returns the loss before it. `ad.jit(nn.train_step)` is the compiled form."""
    share = {"rows": len(y)} if isinstance(optimizer, Distributed) else {}
    return optimizer.minimize(lambda: loss(model(*map(as_tensor, several(x))), as_tensor(y)), **share)


def fit(
    model: Module,
    x: Any,
    y: Any,
    *,
    loss: Measure,
    optimizer: Optimizer | Distributed,
    epochs: int,
    batch_size: int | None = None,
    validation: Any = None,
    shuffle: bool = True,
    metrics: Iterable[Measure | str] | Mapping[str, Measure] = (),
    patience: int | None = None,
    min_delta: float = 0.0,
    callback: Callable[[int, dict[str, float]], Any] | None = None,
    progress: bool = True,
    jit: bool = True,
    distributed: bool = False,
) -> History:
    """Train `model` to lower `loss(model(x), y)`, and return each epoch's loss and metrics.

    `x` and `y` are arrays or pandas objects; a tuple as `x` is several inputs. Without `batch_size` every
    step takes all the rows. `validation` is a pair `(x, y)`, or the share of the rows to hold out.
    `metrics` are functions of `(prediction, target)`, which get a whole epoch's as ndarrays.

    With `patience`, training stops after that many epochs in which the validation loss (without
    validation, the loss) has not fallen by more than `min_delta`, and the model ends with its best weights.
    `callback(epoch, values)` runs after each epoch, counted from 0, and stops training by returning True.

    With `distributed`, every rank of `mpiexec` passes the same arguments and takes its share of each batch.
    """
    distributed, optimizer = distributed or isinstance(optimizer, Distributed), unwrapped(optimizer)
    _check_parts(model, loss, optimizer)
    epochs = check_count("fit", "epochs", epochs, least=0)
    size = None if batch_size is None else check_count("fit", "batch_size", batch_size)
    measures = _named(metrics)
    stopping = None if patience is None else _EarlyStopping(model, optimizer, patience, min_delta)
    training, held_out = datasets(x, y, validation)
    batches = _batches(len(training), size, any(isinstance(m, BatchNorm) for m in model.modules()))
    kind = Team if distributed and rank_count() > 1 else Worker
    worker = kind(model, loss, optimizer, bool(measures), jit)
    plan = {"epochs": epochs, "batch_size": size, "shuffle": shuffle, "metrics": list(measures)}
    prefixes = [""] if held_out is None else ["", "val_"]
    history = History({prefix + name: [] for prefix in prefixes for name in ("loss", *measures)})
    with (
        _in_training(model),
        worker.working(training, held_out, plan | {"patience": (patience, min_delta)}),
        _bar(epochs * len(batches), progress and worker.leads) as bar,
    ):
        for epoch in range(epochs):
            order = np.arange(len(training))
            if shuffle and len(batches) > 1:
                order = ad.random.uniform(size=len(training)).numpy().argsort()
            bar.set_description(f"epoch {epoch + 1}/{epochs}", refresh=False)
            values = _sweep(worker, worker.train, training, order, batches, measures, bar.update)
            if held_out is not None:
                with model.evaluating():
                    rows = np.arange(len(held_out))
                    found = _sweep(
                        worker, worker.evaluate, held_out, rows, _batches(len(rows), size), measures
                    )
                values |= {f"val_{name}": value for name, value in found.items()}
            for name, value in values.items():
                history[name].append(value)
            bar.set_postfix(values, refresh=False)
            stalled = stopping is not None and stopping.stalled(epoch, values[f"{prefixes[-1]}loss"])
            if worker.asks_to_stop(callback, epoch, values) or stalled:
                break
    if stopping is not None:
        history.best_epoch = stopping.restore()
    return history


def _check_parts(model: Any, loss: Any, optimizer: Any) -> None:
    if not isinstance(model, Module):
        raise TypeError("fit: the model must be an nn.Module. Wrap layers or functions in nn.Sequential.")
    if not callable(loss):
        raise TypeError(f"fit: loss must be a function, such as nn.mse or nn.cross_entropy, not {loss!r}.")
    if not isinstance(optimizer, Optimizer):
        raise TypeError(f"fit: optimizer must be an instance, such as nn.Adam(lr=1e-3), not {optimizer!r}.")


def _named(metrics: Any) -> dict[str, Measure]:
    if not isinstance(metrics, Mapping):
        listed = [metrics] if callable(metrics) or isinstance(metrics, str) else list(metrics)
        names = [getattr(m, "func", m) for m in listed]
        metrics = {
            m if isinstance(m, str) else getattr(m, "__name__", "metric"): f for m, f in zip(names, listed)
        }
        if len(metrics) < len(listed):
            raise ValueError("fit: two metrics have one name. Pass a dict of names and functions.")
    for name, metric in metrics.items():
        if name in ("loss", "val_loss"):
            raise ValueError(f"fit: the name {name!r} is taken. Pass metrics as a dict with another name.")
        if not (callable(metric) or metric in _METRICS):
            raise ValueError(f"fit: a metric is a function or one of {', '.join(_METRICS)}, not {metric!r}.")
    return {name: metric if callable(metric) else _METRICS[metric] for name, metric in metrics.items()}


def _batches(rows: int, size: int | None, needs_two: bool = False) -> list[slice]:
    starts = list(range(0, rows, size or rows))
    if needs_two and rows - starts[-1] == 1 and len(starts) > 1:  # one row has no variance
        starts.pop()
    return [slice(*edges) for edges in itertools.pairwise([*starts, rows])]


def _sweep(
    worker: Worker,
    step: Callable[[Dataset, Any], tuple[Any, Any]],
    data: Dataset,
    order: Any,
    batches: list[slice],
    measures: dict[str, Measure],
    tick: Callable[[], object] | None = None,
) -> dict[str, float]:
    """Take each batch through `step`. The loss is the batches' mean, weighted by their rows."""
    total, predictions = 0.0, []
    for batch in batches:
        value, prediction = step(data, order[batch])
        total += value.item() * (batch.stop - batch.start)
        if measures:
            predictions.append(prediction)
        if tick is not None:
            tick()
    values = {"loss": total / len(data)}
    if measures:
        values |= worker.measured(measures, predictions, data.arrays[-1][order])
    return values


class _EarlyStopping:
    """Remembers the best epoch's weights, and says when to give up on a better one."""

    def __init__(self, model: Module, optimizer: Optimizer, patience: int, min_delta: float) -> None:
        self.model, self.optimizer = model, optimizer
        self.patience = check_count("fit", "patience", patience)
        self.min_delta = check_number("fit", "min_delta", min_delta)
        self.best = self.to_beat = math.inf
        self.best_epoch: int | None = None
        self.weights: list[tuple[Tensor, Tensor]] = []
        self.waited = 0

    def stalled(self, epoch: int, loss: float) -> bool:
        if loss < self.best:
            trained = [tensor for group in self.optimizer.param_groups for tensor in group["params"]]
            self.weights = [(t, t.detach()) for t in {*self.model.named_tensors().values(), *trained}]
            self.best, self.best_epoch = loss, epoch
        self.waited += 1
        if loss < self.to_beat:
            self.to_beat, self.waited = loss - self.min_delta, 0
        return self.waited >= self.patience

    def restore(self) -> int | None:
        ad.state.commit(self.weights)
        return self.best_epoch


@contextlib.contextmanager
def _in_training(model: Module) -> Iterator[None]:
    """Training mode, and then each layer's own again. Parts that alone were set to `eval()` stay so."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        if not model.training:
            model.train()
        yield
    finally:
        for module, mode in modes:
            module.training = mode


def _bar(steps: int, shown: bool) -> Any:
    with warnings.catch_warnings(action="ignore"):  # tqdm announces that it found a notebook, or no widgets
        from tqdm.autonotebook import tqdm
    return tqdm(total=steps, unit="step", disable=not shown)
