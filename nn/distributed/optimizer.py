"""`nn.Distributed`: any optimizer, with its gradients averaged over the ranks."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor
from autodiff.state import read, take_gradients
from nn.distributed.packing import Packing, gradient_half, packed
from nn.distributed.replica import Replica
from nn.inputs import as_tensor
from nn.module import Module
from nn.optim import Optimizer


class Distributed:
    """Wraps an optimizer so that all ranks make the same update, from their own shares of a batch.

    Every rank starts from rank 0's state. A share's loss is the mean over its `rows`, and its gradient is
    weighted by them. `model` brings in buffers and frozen weights, and lets one rank save for all.
    Other attributes, such as `lr`, are the wrapped optimizer's.
    """

    _replica: Replica

    def __init__(self, optimizer: Optimizer, model: Module | None = None) -> None:
        if not isinstance(optimizer, Optimizer) or not isinstance(model, Module | None):
            raise TypeError(
                "Distributed: the arguments are an optimizer and, if there is one, the nn.Module."
            )
        if optimizer.params is None and model is None:
            raise ValueError(
                "Distributed: the ranks must know what to train. Pass the model, or give params."
            )
        vars(self)["_replica"] = Replica("Distributed", optimizer, model, jit=True)

    def jit(self, loss: Callable[..., Tensor], strict: bool = False) -> Callable[..., Tensor]:
        """A step that is compiled on both sides of its allreduce: `step(x, y)` minimizes `loss(x, y)`.

        It returns the whole batch's loss. `rows` is the length of its first argument, unless given.
        """
        replica = self._replica

        def compute(*share: Any) -> tuple[Tensor, None]:
            return loss(*share), None

        half = ad.jit(gradient_half, strict=strict)

        def step(*share: Any, rows: float | None = None) -> Tensor:
            if rows is None and share and np.ndim(share[0]):
                rows = len(share[0])
            return Tensor(replica.step(lambda *own: half(compute, replica.optimizer, *own, *share), rows)[0])

        vars(step)["explain"] = lambda: f"{half.explain()}\n{replica.update.explain()}"
        return step

    def minimize(self, loss: Tensor | Callable[[], Tensor], rows: float | None = None) -> Tensor:
        """One update that lowers the whole batch's loss, which it returns. With no rows, `loss` is unused."""
        work = functools.partial(
            gradient_half, lambda: (loss() if callable(loss) else loss, None), self._replica.optimizer
        )
        return Tensor(self._replica.step(work, rows, forward_has_run=not callable(loss))[0])

    def step(self, *, rows: float | None = None) -> None:
        """Apply the mean of the gradients that `backward()` left. `.grad` stays the rank's own."""
        self._apply(lambda packing: take_gradients(packing.trained), rows)

    def apply_gradients(self, gradients: Mapping[Tensor, Any], rows: float | None = None) -> None:
        """Apply the mean of the ranks' `gradients`."""

        def checked(packing: Packing) -> dict[Tensor, Any]:
            found = {p: read(as_tensor(gradient, p.dtype)) for p, gradient in gradients.items()}
            if any(gradient.shape != p.shape for p, gradient in found.items()):
                raise ValueError("apply_gradients: each gradient must have the shape of its parameter.")
            return found

        self._apply(checked, rows)

    def _apply(self, find: Callable[[Packing], Mapping[Tensor, Any]], rows: float | None) -> None:
        def work(packing: Packing, weight: Any) -> tuple[Any, Any, None]:
            return packed(packing, find(packing), weight), np.float64(0), None

        self._replica.step(work, rows, forward_has_run=True)

    def synchronise(self) -> None:
        """Give every rank the weights, buffers, optimizer state and random stream of rank 0."""
        self._replica.synchronise()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._replica.optimizer, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._replica.optimizer, name, value)

    def __repr__(self) -> str:
        return f"Distributed({self._replica.optimizer!r})"


def unwrapped(optimizer: Any) -> Any:
    """The optimizer inside a `Distributed`. Anything else is returned as it is."""
    return optimizer._replica.optimizer if isinstance(optimizer, Distributed) else optimizer
