"""Convolutions: every window becomes a row of a matrix, and one product does the arithmetic."""

from __future__ import annotations

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike

import autodiff as ad
from autodiff import Tensor
from nn.init import Initialiser, drawn, parameter, uniform
from nn.inputs import as_tensor, check_count
from nn.module import Module
from nn.windows import Sizes, channels_first, channels_last, padded, per_axis, reach, shifted

_PADDING_MODES = {"zeros": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


class _Filters(Module):
    """The settings and parameters that a convolution and its transpose share."""

    rank: ClassVar[int]

    def __init__(
        self, channels: Sizes, kernel_size: Any, stride: Any, dilation: Any, groups: int, name: str | None
    ) -> None:
        super().__init__(name)
        caller = type(self).__name__
        self.in_channels = check_count(caller, "in_channels", channels[0])
        self.out_channels = check_count(caller, "out_channels", channels[1])
        self.kernel_size = per_axis(self, "kernel_size", kernel_size)
        self.stride = per_axis(self, "stride", stride)
        self.dilation = per_axis(self, "dilation", dilation)
        self.groups = check_count(caller, "groups", groups)
        if self.in_channels % groups or self.out_channels % groups:
            raise ValueError(f"{caller}: groups={groups} must divide both numbers of channels, {channels}.")

    def _create(
        self, rows: int, columns: int, bias: bool, dtype: DTypeLike, init: Initialiser | None
    ) -> None:
        shape = (rows, columns // self.groups, *self.kernel_size)
        bound = 1 / math.sqrt(math.prod(shape[1:]))
        weight = uniform(shape, bound) if init is None else drawn(init, shape, type(self).__name__)
        self.weight = parameter(weight, "weight", dtype)
        self.bias = parameter(uniform((self.out_channels,), bound), "bias", dtype) if bias else None

    def _filters(self) -> Tensor:
        """The weight as `(groups, kernel elements * columns, rows)`, with each group's share of the rows."""
        rows, columns = self.weight.shape[:2]
        filters = self.weight.reshape(self.groups, rows // self.groups, columns, -1)
        return filters.transpose(0, 3, 2, 1).reshape(self.groups, -1, rows // self.groups)

    def _patches(self, x: Any) -> tuple[Tensor, Sizes]:
        """The windows as `(groups, windows, kernel elements * channels of a group)`, and their grid."""
        parts, groups = shifted(self, x), self.groups
        grid, width = parts[0].shape[:-1], x.shape[-1] // groups
        patches = ad.concatenate(parts, -1)
        if groups > 1:
            patches = patches.reshape(math.prod(grid), len(parts), groups, width).transpose(2, 0, 1, 3)
        return patches.reshape(groups, math.prod(grid), len(parts) * width), grid

    def _finish(self, y: Tensor, x: Tensor) -> Tensor:
        return channels_first(y if self.bias is None else y + self.bias, x)


def _by_group(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b` for stacks of matrices. A stack of one is a plain product, which is faster."""
    if len(a) > 1:
        return a @ b
    return (a.reshape(a.shape[1:]) @ b.reshape(b.shape[1:])).reshape(1, a.shape[1], b.shape[2])


class _Convolution(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sizes,
        stride: int | Sizes = 1,
        padding: int | Sizes | str = 0,
        dilation: int | Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        name: str | None = None,
        dtype: DTypeLike = np.float32,
        init: Initialiser | None = None,
    ) -> None:
        super().__init__((in_channels, out_channels), kernel_size, stride, dilation, groups, name)
        caller = type(self).__name__
        if padding == "same" and max(self.stride) > 1:
            raise ValueError(f"{caller}: padding='same' needs a stride of 1. Give the padding as a number.")
        if padding_mode not in _PADDING_MODES:
            raise ValueError(f"{caller}: padding_mode must be one of {', '.join(_PADDING_MODES)}.")
        self.padding: Any = padding
        if padding != "same":
            self.padding = per_axis(self, "padding", 0 if padding == "valid" else padding, 0)
        self.padding_mode = padding_mode
        self._create(out_channels, in_channels, bias, dtype, init)

    def forward(self, x: Any) -> Tensor:
        return convolution(as_tensor(x, self.weight.dtype), self)


@ad.operation
def convolution(x: Tensor, layer: _Convolution) -> Tensor:
    """The layer's work, as one operation in pictures."""
    if layer.padding == "same":
        padding = [((span - 1) // 2, span // 2) for span in reach(layer.kernel_size, layer.dilation)]
    else:
        padding = [(p, p) for p in layer.padding]
    image = padded(channels_last(layer, x, layer.in_channels), padding, _PADDING_MODES[layer.padding_mode])
    if layer.in_channels == layer.out_channels == layer.groups > 1:  # a filter to a channel: no matrices
        taps = layer.weight.reshape(layer.groups, -1).T
        terms = [part * tap for part, tap in zip(shifted(layer, image), taps)]
        return layer._finish(sum(terms[1:], terms[0]), x)
    patches, grid = layer._patches(image)
    y = _by_group(patches, layer._filters())
    return layer._finish((y.transpose(1, 0, 2) if len(y) > 1 else y).reshape(*grid, layer.out_channels), x)


class Conv1d(_Convolution):
    """Convolution of `(batch, channels, length)`. `weight` is `(out, in / groups, kernel_size)`.

    `padding` may be "same" or "valid". `init` is a function of the weight's shape, as in `nn.init`.
    """

    rank = 1


class Conv2d(_Convolution):
    """Convolution of `(batch, channels, height, width)`. `weight` is `(out, in / groups, *kernel_size)`.

    `padding` may be "same" or "valid". `init` is a function of the weight's shape, as in `nn.init`.
    """

    rank = 2


class _TransposedConvolution(_Filters):
    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int | Sizes,
        stride: int | Sizes = 1,
        padding: int | Sizes = 0,
        output_padding: int | Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: int | Sizes = 1,
        name: str | None = None,
        dtype: DTypeLike = np.float32,
        init: Initialiser | None = None,
    ) -> None:
        super().__init__((in_channels, out_channels), kernel_size, stride, dilation, groups, name)
        self.padding = per_axis(self, "padding", padding, 0)
        self.output_padding = per_axis(self, "output_padding", output_padding, 0)
        if any(n >= max(s, d) for n, s, d in zip(self.output_padding, self.stride, self.dilation)):
            raise ValueError(f"{type(self).__name__}: output_padding must be less than stride or dilation.")
        self._create(in_channels, out_channels, bias, dtype, init)

    def forward(self, x: Any) -> Tensor:
        return transposed_convolution(as_tensor(x, self.weight.dtype), self)


@ad.operation
def transposed_convolution(x: Tensor, layer: _TransposedConvolution) -> Tensor:
    """The layer's work, as one operation in pictures."""
    image, groups = channels_last(layer, x, layer.in_channels), layer.groups
    rows = image.reshape(math.prod(image.shape[:-1]), groups, layer.in_channels // groups)
    patches = _by_group(rows.transpose(1, 0, 2), layer._filters().mT)
    spans = reach(layer.kernel_size, layer.dilation)
    space = [(n - 1) * step + span for n, step, span in zip(image.shape[1:-1], layer.stride, spans)]
    # Adding overlapping patches up is the transpose of cutting them out, which is what a pullback is.
    blank = ad.zeros((len(image), *space, layer.out_channels), patches.dtype)
    (y,) = ad.vjp(lambda canvas: layer._patches(canvas)[0], blank)[1](patches)
    y = padded(y, [(0, max(extra - p, 0)) for p, extra in zip(layer.padding, layer.output_padding)])
    crop = [slice(p, n - p + extra) for n, p, extra in zip(space, layer.padding, layer.output_padding)]
    if any(part.stop <= part.start for part in crop):
        raise ValueError(f"{type(layer).__name__}: the padding leaves nothing of an output of size {space}.")
    return layer._finish(y[(slice(None), *crop)], x)


class ConvTranspose1d(_TransposedConvolution):
    """The transpose of Conv1d, which enlarges by `stride`. `weight` is `(in, out / groups, kernel_size)`."""

    rank = 1


class ConvTranspose2d(_TransposedConvolution):
    """The transpose of Conv2d, which enlarges by `stride`. `weight` is `(in, out / groups, *kernel_size)`."""

    rank = 2
