"""Max and average pooling."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np

import autodiff as ad
from autodiff import Tensor
from nn.inputs import as_float
from nn.module import Module
from nn.windows import Sizes, channels_first, channels_last, padded, per_axis, reach, shifted


class _Pool(Module):
    rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: int | Sizes,
        stride: int | Sizes | None = None,
        padding: int | Sizes = 0,
        dilation: int | Sizes = 1,
        *,
        ceil_mode: bool = False,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.kernel_size = per_axis(self, "kernel_size", kernel_size)
        self.stride = per_axis(self, "stride", kernel_size if stride is None else stride)
        self.padding = per_axis(self, "padding", padding, 0)
        self.dilation = per_axis(self, "dilation", dilation)
        self.ceil_mode = ceil_mode
        if any(2 * p > k for p, k in zip(self.padding, self.kernel_size)):
            raise ValueError(f"{type(self).__name__}: padding must be at most half of kernel_size.")

    def _overhang(self, space: Sizes) -> list[int]:
        """How far beyond the padding `ceil_mode`'s last window goes. It must start inside the input."""
        overhang = []
        for n, p, step, span in zip(space, self.padding, self.stride, reach(self.kernel_size, self.dilation)):
            extra = (span - n - 2 * p) % step
            overhang.append(extra if self.ceil_mode and p + extra < span else 0)
        return overhang

    def _padded(self, x: Any, fill: float) -> Any:
        padding = [(p, p + extra) for p, extra in zip(self.padding, self._overhang(x.shape[1:-1]))]
        return padded(x, padding, constant_values=fill)

    def _windows(self, x: Any) -> tuple[Any, Sizes]:
        """Every window's elements, and the axes that they lie along."""
        space, kernel = x.shape[1:-1], self.kernel_size
        if self.stride != kernel or max(self.dilation) > 1 or any(n % k for n, k in zip(space, kernel)):
            return np.stack(shifted(self, x)), (0,)
        tiles = [length for n, k in zip(space, kernel) for length in (n // k, k)]  # they tile it: no copy
        return x.reshape(len(x), *tiles, x.shape[-1]), tuple(range(2, len(tiles) + 1, 2))


class _MaxPool(_Pool):
    def forward(self, x: Any) -> Tensor:
        return max_pool(as_float(x), self)


@ad.operation
def max_pool(x: Tensor, layer: _MaxPool) -> Tensor:
    """The layer's work, as one operation in pictures."""
    windows, axes = layer._windows(layer._padded(channels_last(layer, x), -math.inf))
    return channels_first(windows.max(axes), x)


class MaxPool1d(_MaxPool):
    """The largest value in each window of `(batch, channels, length)`. Ties share the gradient."""

    rank = 1


class MaxPool2d(_MaxPool):
    """The largest value in each window of `(batch, channels, height, width)`. Ties share the gradient."""

    rank = 2


class _AvgPool(_Pool):
    def __init__(
        self,
        kernel_size: int | Sizes,
        stride: int | Sizes | None = None,
        padding: int | Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        name: str | None = None,
    ) -> None:
        super().__init__(kernel_size, stride, padding, ceil_mode=ceil_mode, name=name)
        self.count_include_pad = count_include_pad

    def forward(self, x: Any) -> Tensor:
        return average_pool(as_float(x), self)


@ad.operation
def average_pool(x: Tensor, layer: _AvgPool) -> Tensor:
    """The layer's work, as one operation in pictures."""
    image = channels_last(layer, x)
    windows, axes = layer._windows(layer._padded(image, 0))
    if layer.count_include_pad and not layer.ceil_mode:
        return channels_first(windows.mean(axes), x)
    space = image.shape[1:-1]
    counted = np.ones((1, *space, 1), x.dtype)
    counted = padded(counted, [(p, p) for p in layer.padding], constant_values=int(layer.count_include_pad))
    counted = padded(counted, [(0, extra) for extra in layer._overhang(space)])
    return channels_first(windows.sum(axes) / layer._windows(counted)[0].sum(axes), x)


class AvgPool1d(_AvgPool):
    """The mean of each window of `(batch, channels, length)`."""

    rank = 1


class AvgPool2d(_AvgPool):
    """The mean of each window of `(batch, channels, height, width)`."""

    rank = 2


class _AdaptiveAvgPool(Module):
    rank: ClassVar[int]

    def __init__(self, output_size: int | Sizes, name: str | None = None) -> None:
        super().__init__(name)
        self.output_size = per_axis(self, "output_size", output_size)

    def forward(self, x: Any) -> Tensor:
        return adaptive_average_pool(as_float(x), self)


@ad.operation
def adaptive_average_pool(x: Tensor, layer: _AdaptiveAvgPool) -> Tensor:
    """The layer's work, as one operation in pictures."""
    y = channels_last(layer, x)
    for axis, count in enumerate(layer.output_size, 1):
        n = y.shape[axis]
        parts = [slice(i * n // count, -(-(i + 1) * n // count)) for i in range(count)]
        y = ad.stack([y[(slice(None),) * axis + (part,)].mean(axis) for part in parts], axis)
    return channels_first(y, x)


class AdaptiveAvgPool1d(_AdaptiveAvgPool):
    """Averages `(batch, channels, length)` down to `output_size`, whatever its length."""

    rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPool):
    """Averages `(batch, channels, height, width)` down to `output_size`; 1 is global average pooling."""

    rank = 2
