"""Dense, Embedding, Flatten and Dropout."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import DTypeLike

import autodiff as ad
from autodiff import Tensor
from nn.activations import BY_NAME
from nn.init import Initialiser, drawn, glorot_uniform, parameter
from nn.inputs import as_float, as_tensor, check_count, check_number, shape_error
from nn.module import Module


class Dense(Module):
    """`activation(x @ weight + bias)`, on the last axis of x. `weight` has shape `(n_in, n_out)`.

    `activation` is a function or a name, such as "relu". `init` is a function of the weight's shape.
    """

    _transposed_in_torch = ("weight",)

    def __init__(
        self,
        n_in: int,
        n_out: int,
        activation: Callable[[Tensor], Any] | str | None = None,
        bias: bool = True,
        name: str | None = None,
        dtype: DTypeLike = np.float32,
        init: Initialiser = glorot_uniform,
    ) -> None:
        super().__init__(name)
        self.n_in = check_count("Dense", "n_in", n_in)
        self.n_out = check_count("Dense", "n_out", n_out)
        self.activation = _activation(activation)
        self.weight = parameter(drawn(init, (self.n_in, self.n_out), "Dense"), "weight", dtype)
        self.bias = parameter(np.zeros(n_out), "bias", dtype) if bias else None

    def forward(self, x: Any) -> Any:
        weight, bias, activation = self.weight, self.bias, self.activation
        x = as_tensor(x, weight.dtype)
        if x.shape[-1:] != weight.shape[:1]:
            advice = ", such as x[:, None]" * (len(weight) == 1 == x.ndim)
            raise shape_error(self, f"(..., {len(weight)}){advice}", x.shape)
        x = x @ weight if bias is None else x @ weight + bias
        return x if activation is None else activation(x)

    def extra_repr(self) -> str:
        name = getattr(self.activation, "__name__", None)
        return f"{self.n_in}, {self.n_out}" + f", {name}" * bool(name) + ", bias=False" * (self.bias is None)


def _activation(given: Any) -> Callable[[Tensor], Any] | None:
    if given is None or given == "linear":
        return None
    if isinstance(given, type):
        return given()
    if callable(given):
        return given
    if str(given).lower() not in BY_NAME:
        raise ValueError(
            f"Dense: activation must be a function or one of {', '.join(BY_NAME)}, not {given!r}."
        )
    return BY_NAME[given.lower()]


class Embedding(Module):
    """A table of vectors, looked up by number. The row `padding_idx` starts at zero and is not trained."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        padding_idx: int | None = None,
        name: str | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        super().__init__(name)
        self.num_embeddings = check_count("Embedding", "num_embeddings", num_embeddings)
        self.embedding_dim = check_count("Embedding", "embedding_dim", embedding_dim)
        table = ad.random.normal(size=(num_embeddings, embedding_dim)).numpy()
        if padding_idx is not None:
            padding_idx = normalize_axis_index(padding_idx, num_embeddings, "Embedding: padding_idx")
            table[padding_idx] = 0
        self.padding_idx = padding_idx
        self.weight = parameter(table, "weight", dtype)

    def forward(self, indices: Any) -> Tensor:
        indices, rows = as_tensor(indices), len(self.weight)
        if indices.dtype.kind not in "iu":
            raise TypeError(f"Embedding: indices must be integers, not {indices.dtype}. Use x.astype(int).")
        if (outside := (indices < 0) | (indices >= rows)).any():
            raise IndexError(f"Embedding: index {indices[outside][0].item()} is not from 0 to {rows - 1}.")
        vectors = self.weight[indices]
        if self.padding_idx is None:
            return vectors
        return ad.where((indices == self.padding_idx)[..., None], vectors.detach(), vectors)


class Flatten(Module):
    """Merges the axes from `start_dim` to `end_dim`: by default all but the batch's."""

    def __init__(self, start_dim: int = 1, end_dim: int = -1, name: str | None = None) -> None:
        super().__init__(name)
        self.start_dim = start_dim
        self.end_dim = end_dim

    def forward(self, x: Any) -> Tensor:
        x = as_tensor(x)
        start, end = (normalize_axis_index(i, x.ndim, "Flatten") for i in (self.start_dim, self.end_dim))
        if start > end:
            raise ValueError(f"Flatten: start_dim comes after end_dim for an input of shape {x.shape}.")
        return x.reshape((*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :]))


@ad.operation
def dropout(x: Any, p: float = 0.5) -> Tensor:
    """Zeroes each element with probability `p`, and scales the rest so that the mean stays."""
    if not 0 <= p <= 1:
        raise ValueError(f"dropout: p must be a number from 0 to 1, not {p!r}.")
    x = as_float(x)
    kept = ad.random.uniform(size=x.shape, dtype=np.float32) >= p
    return x * (kept.astype(x.dtype) * (1 / (1 - p) if p < 1 else 0.0))


class Dropout(Module):
    """In training, zeroes each element with probability `p` and scales the rest so that the mean stays."""

    def __init__(self, p: float = 0.5, name: str | None = None) -> None:
        super().__init__(name)
        self.p = check_number("Dropout", "p", p, most=1)

    def forward(self, x: Any) -> Tensor:
        return dropout(x, self.p) if self.training and self.p else as_tensor(x)
