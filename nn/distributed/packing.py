"""The one buffer that a step sends, and the two halves of the step that can be compiled."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autodiff import Tensor
from autodiff.state import loss_gradients
from nn.optim import Optimizer

WATCHED = 32  # weights that are compared between the ranks at each step


class Packing:
    """Where each thing lies in the buffer. All that is to be averaged is sent multiplied by the rows."""

    def __init__(self, trained: Sequence[Tensor], buffers: Sequence[Tensor]) -> None:
        self.trained = tuple(trained)
        self.dtype = np.result_type(
            np.float32, *{t.dtype for t in (*trained, *buffers) if t.dtype.kind in "fc"}
        )
        sizes = [*(t.size for t in (*trained, *buffers)), len(trained), len(buffers), 2, 4, 2 * WATCHED, 1]
        self.length = sum(sizes)
        spans = [slice(*edges) for edges in itertools.pairwise(itertools.accumulate(sizes, initial=0))]
        self.gradients, self.buffers = tuple(spans[: len(trained)]), tuple(spans[len(trained) : -6])
        # Which parameters have a gradient; which buffers have changed; the rows and the loss; the random
        # stream; the watched weights; the flag of a failure.
        self.present, self.changed, self.totals, self.stream, self.watched, _ = spans[-6:]


def part(flat: Any, span: slice, like: Tensor) -> Any:
    """A stretch of the buffer, in the shape of `like`, and real if that is."""
    values = flat[span].reshape(like.shape)
    return values.real if values.dtype.kind == "c" != like.dtype.kind else values


def packed(packing: Packing, gradients: Mapping[Tensor, Any], rows: Any) -> Any:
    """A new buffer that holds these gradients."""
    pieces = [
        gradients[p].reshape(-1).astype(packing.dtype, copy=False) * rows
        if p in gradients
        else np.zeros(p.size, packing.dtype)
        for p in packing.trained
    ]
    start = packing.gradients[-1].stop
    rest = np.zeros(packing.length - start, packing.dtype)
    rest[packing.present.start - start : packing.present.stop - start] = [
        p in gradients for p in packing.trained
    ]
    return np.concatenate([*pieces, rest])


def gradient_half(
    compute: Callable[..., tuple[Any, Any]], optimizer: Optimizer, packing: Packing, rows: Any, *share: Any
) -> tuple[Any, Any, Any]:
    """The buffer for a share of a batch, and what `compute` gives for it: the loss, and anything else."""
    value, extra = compute(*share)
    if not isinstance(value, Tensor):
        raise TypeError(f"Distributed: the loss must be a Tensor, not a {type(value).__name__}.")
    # A share may reach no parameter where the whole batch does.
    gradients = loss_gradients(value, optimizer.params) if value.requires_grad else {}
    if gradients.keys() - packing.trained:
        raise ValueError(
            "Distributed: the loss depends on a variable outside the model, which the other ranks could not "
            "find. List it in the optimizer's params."
        )
    return packed(packing, gradients, rows), value.detach(), extra


def update_half(optimizer: Optimizer, packing: Packing, flat: Any, rows: Any, present: bytes) -> None:
    """Apply the mean of the gradients in a summed buffer. A parameter that no rank reached is left alone."""
    listed = zip(packing.trained, packing.gradients, present)
    optimizer.apply_gradients({p: part(flat, span, p) / rows for p, span, reached in listed if reached})
