"""Batch and layer normalisation."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

import autodiff as ad
from autodiff import Tensor
from autodiff.state import commit, read
from nn.init import parameter
from nn.inputs import as_tensor, check_count, check_number, shape_error
from nn.module import Module


class _Normalisation(Module):
    def __init__(
        self, shape: tuple[int, ...], eps: float, weight: bool, bias: bool, name: str | None, dtype: DTypeLike
    ) -> None:
        super().__init__(name)
        self.eps = check_number(type(self).__name__, "eps", eps)
        self.weight = parameter(np.ones(shape), "weight", dtype) if weight else None
        self.bias = parameter(np.zeros(shape), "bias", dtype) if weight and bias else None
        self._dtype = np.dtype(dtype)

    def _input(self, x: Any) -> Tensor:
        return as_tensor(x, self._dtype if self.weight is None else self.weight.dtype)


def _moments(x: Tensor, axes: tuple[int, ...]) -> tuple[Tensor, Tensor, Tensor]:
    """The mean, x less the mean, and the variance. Two passes, since E[x²] - E[x]² cancels."""
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return mean, centred, centred.square().mean(axes, keepdims=True)


class BatchNorm(_Normalisation):
    """Normalises each channel of `(batch, channels, ...)`, then scales and shifts it.

    Training uses the batch's statistics, and evaluation their running means, which move by `momentum` of
    the way with each batch (None: the plain mean of all). A batch that is not finite leaves them alone.
    """

    _ranks: ClassVar[range] = range(2, 65)
    _layout: ClassVar[str] = "(batch, {}, ...)"

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        name: str | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        caller = type(self).__name__
        self.num_features = check_count(caller, "num_features", num_features)
        super().__init__((num_features,), eps, affine, affine, name, dtype)
        self.momentum = None if momentum is None else check_number(caller, "momentum", momentum, most=1)
        self.track_running_stats = track_running_stats
        if track_running_stats:
            self.running_mean = Tensor(np.zeros(num_features, dtype))
            self.running_var = Tensor(np.ones(num_features, dtype))
            self.num_batches_tracked = Tensor(np.int64(0))

    def forward(self, x: Any) -> Tensor:
        x = self._input(x)
        if x.ndim not in self._ranks or x.shape[1] != self.num_features:
            raise shape_error(self, self._layout.format(self.num_features), x.shape)
        return batch_norm(x, self)

    def _track(self, mean: Any, variance: Any) -> None:
        tracked = read(self.num_batches_tracked)
        sound = np.isfinite(variance).all()
        updates = [(self.num_batches_tracked, tracked + sound)]
        for running, batch in (self.running_mean, mean), (self.running_var, variance):
            old = read(running)
            share = (1 / (tracked + 1)).astype(old.dtype) if self.momentum is None else self.momentum
            updates.append((running, np.where(sound, old * (1 - share) + batch.reshape(-1) * share, old)))
        commit(updates)


@ad.operation
def batch_norm(x: Tensor, layer: BatchNorm) -> Tensor:
    """The layer's work, as one operation in pictures."""
    x = x.transpose(0, *range(2, x.ndim), 1)  # channels last, as a convolution has left them in memory
    if layer.training or not layer.track_running_stats:
        count = x.size // x.shape[-1]
        if count < 2:
            raise ValueError(
                f"{type(layer).__name__}: a batch needs two values or more for each channel. To predict, "
                "call model.predict(x) or model.eval() first."
            )
        mean, centred, variance = _moments(x, tuple(range(x.ndim - 1)))
        if layer.track_running_stats:
            layer._track(read(mean), read(variance) * (count / (count - 1)))
    else:
        centred, variance = x - layer.running_mean, layer.running_var
    scale = (1 if layer.weight is None else layer.weight) / ad.sqrt(variance + layer.eps)
    y = centred * scale if layer.bias is None else centred * scale + layer.bias
    return y.transpose(0, x.ndim - 1, *range(1, x.ndim - 1))


class BatchNorm1d(BatchNorm):
    """BatchNorm for `(batch, channels)` or `(batch, channels, length)`."""

    _ranks = range(2, 4)
    _layout = "(batch, {0}) or (batch, {0}, length)"


class BatchNorm2d(BatchNorm):
    """BatchNorm for `(batch, channels, height, width)`."""

    _ranks = range(4, 5)
    _layout = "(batch, {}, height, width)"


class LayerNorm(_Normalisation):
    """Normalises over the last axes, which have `normalized_shape`, then scales and shifts each element."""

    def __init__(
        self,
        normalized_shape: int | tuple[int, ...],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        name: str | None = None,
        dtype: DTypeLike = np.float32,
    ) -> None:
        lengths = np.ravel(normalized_shape).tolist()
        self.normalized_shape = tuple(check_count("LayerNorm", "normalized_shape", n) for n in lengths)
        super().__init__(self.normalized_shape, eps, elementwise_affine, bias, name, dtype)

    def forward(self, x: Any) -> Tensor:
        x, shape = self._input(x), self.normalized_shape
        if x.shape[-len(shape) :] != shape:
            raise shape_error(self, f"(..., {', '.join(map(str, shape))})", x.shape)
        return layer_norm(x, self)


@ad.operation
def layer_norm(x: Tensor, layer: LayerNorm) -> Tensor:
    """The layer's work, as one operation in pictures."""
    _, centred, variance = _moments(x, tuple(range(x.ndim - len(layer.normalized_shape), x.ndim)))
    y = centred * (1 / ad.sqrt(variance + layer.eps))
    if layer.weight is not None:
        y = y * layer.weight
    return y if layer.bias is None else y + layer.bias
