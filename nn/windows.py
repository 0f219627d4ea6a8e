"""Sliding windows, on which convolution and pooling are built.

Arrays here are `(batch, *space, channels)`: with channels last, each slice copies long runs of memory.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff import Tensor
from nn.inputs import check_count, shape_error

Sizes = tuple[int, ...]
Padding = Sequence[tuple[int, int]]


def per_axis(layer: Any, name: str, value: Any, least: int = 1) -> Sizes:
    """One number, or one for each of the layer's spatial axes, as a tuple."""
    caller = type(layer).__name__
    values = tuple(value) if isinstance(value, tuple | list) else (value,) * layer.rank
    if len(values) != layer.rank:
        raise ValueError(f"{caller}: {name} must be one number or {layer.rank}, not {value!r}.")
    return tuple(check_count(caller, name, each, least) for each in values)


def channels_last(layer: Any, x: Tensor, channels: int | None = None) -> Tensor:
    """A layer's input, `(batch, channels, *space)` or without the batch, in this module's layout."""
    rank = layer.rank
    if x.ndim - rank not in (1, 2) or channels not in (None, x.shape[-rank - 1]):
        space = "length" if rank == 1 else "height, width"
        raise shape_error(layer, f"(batch, {channels or 'channels'}, {space})", x.shape)
    return (x if x.ndim == rank + 2 else x[None]).transpose(0, *range(2, rank + 2), 1)


def channels_first(y: Tensor, x: Tensor) -> Tensor:
    """The result `y`, in the layout of the layer's input `x`."""
    y = y.transpose(0, y.ndim - 1, *range(1, y.ndim - 1))
    return y if y.ndim == x.ndim else y[0]


def padded(x: Any, padding: Padding, mode: Any = "constant", **options: Any) -> Any:
    """`np.pad` on the spatial axes."""
    return np.pad(x, ((0, 0), *padding, (0, 0)), mode, **options) if any(map(any, padding)) else x


def reach(kernel: Sizes, dilation: Sizes) -> Sizes:
    """How many elements a window spans along each axis."""
    return tuple((k - 1) * d + 1 for k, d in zip(kernel, dilation))


def shifted(layer: Any, x: Any) -> list[Any]:
    """For each element of the layer's kernel, what it sees in every window: `(batch, *windows, channels)`."""
    space, spans = x.shape[1:-1], reach(layer.kernel_size, layer.dilation)
    if any(n < span for n, span in zip(space, spans)):
        raise ValueError(
            f"{type(layer).__name__}: the window, {spans}, is larger than the padded input, {space}. Add "
            "padding, or use a smaller kernel."
        )
    slices = [
        [slice(i * d, i * d + n - span + 1, step) for i in range(k)]
        for n, span, k, step, d in zip(space, spans, layer.kernel_size, layer.stride, layer.dilation)
    ]
    return [x[(slice(None), *key)] for key in itertools.product(*slices)]
