"""Repeating, rolling and padding."""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.core.tensor import Tensor
from autodiff.ops.conversion import astype
from autodiff.ops.indexing import along, assemble, gather
from autodiff.ops.joining import at_least
from autodiff.ops.registry import Unsupported, implements, known
from autodiff.ops.selecting import take
from autodiff.ops.shape import (
    as_shape,
    broadcast_to,
    concatenated,
    copy,
    flip,
    ravel,
    reshape,
    with_axis,
    with_length,
)


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a, axis = with_axis(a, axis)
    n = a.shape[axis]
    if type(repeats) is not int:
        return take(a, np.repeat(np.arange(n), known(repeats)), axis)
    copies = broadcast_to(
        reshape(a, with_length(a.shape, axis, n, 1)), with_length(a.shape, axis, n, repeats)
    )
    return copy(reshape(copies, with_length(a.shape, axis, n * repeats)), "C")


@implements(np.tile)
def tile(A: Any, reps: Any) -> Any:
    reps = as_shape(reps)
    a = at_least(A, len(reps))
    pairs = list(zip((1,) * (a.ndim - len(reps)) + reps, a.shape))
    copies = broadcast_to(reshape(a, [k for n in a.shape for k in (1, n)]), list(itertools.chain(*pairs)))
    return copy(reshape(copies, [count * n for count, n in pairs]), "C")


@implements(np.resize)
def resize(a: Any, new_shape: Any) -> Any:
    if not a.size:
        return np.zeros_like(a, shape=new_shape)
    return gather(ravel(a), np.resize(np.arange(a.size), new_shape))


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    if axis is None:
        return roll(a, shift, 0) if a.ndim == 1 else reshape(roll(ravel(a), shift, 0), a.shape)
    if type(axis) is not int or (type(shift) is not int and np.ndim(shift)):
        shifts, axes = np.broadcast_arrays(known(shift), axis)
        for places, i in zip(shifts.ravel().tolist(), axes.ravel().tolist()):
            a = roll(a, places, i)
        return a
    axis = normalize_axis_index(axis, a.ndim)
    if isinstance(shift, Tensor):  # which may differ from call to call
        return take(a, np.arange(a.shape[axis]) - shift, axis, mode="wrap")
    cut = int(-shift % max(a.shape[axis], 1))
    return concatenated(along(a, axis, cut), along(a, axis, None, cut), axis=axis) if cut else a


@implements(np.lib.stride_tricks.sliding_window_view, view=True)
def sliding_window_view(x: Any, window_shape: Any, axis: Any = None) -> Any:
    windows = np.lib.stride_tricks.sliding_window_view
    if type(x) is np.ndarray:
        return windows(x, window_shape, axis)
    return gather(ravel(x), windows(np.arange(x.size).reshape(x.shape), window_shape, axis))


_STATISTICS: dict[str, Any] = {"maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median}
_OPTIONS = {
    "constant": "constant_values", "empty": "", "edge": "", "wrap": "", "linear_ramp": "end_values",
    "reflect": "reflect_type", "symmetric": "reflect_type", **dict.fromkeys(_STATISTICS, "stat_length"),
}  # fmt: skip


@implements(np.pad)
def pad(array: Any, pad_width: Any, mode: Any = "constant", **options: Any) -> Any:
    if mode not in _OPTIONS or options.keys() - {_OPTIONS[mode]}:
        raise Unsupported(f"pad: mode={mode!r} with {list(options) or 'no options'} is not supported")
    option: Any = options.get(_OPTIONS[mode])
    if isinstance(pad_width, dict):
        given = {axis % array.ndim: np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [given.get(axis, (0, 0)) for axis in range(array.ndim)]
    widths = np.full((array.ndim, 2), known(pad_width))
    if widths.dtype.kind not in "iu" or widths.min(initial=0) < 0:
        raise ValueError(f"pad: the widths must be integers and not negative, but are {pad_width}.")
    if mode in ("constant", "empty") and (option is None or (type(option) in (int, float) and option == 0)):
        key = tuple([slice(before, before + n) for (before, _), n in zip(widths.tolist(), array.shape)])
        return assemble(array, keys=(key,), shape=tuple((widths.sum(1) + array.shape).tolist()))
    if paired := not isinstance(option, str | None):
        option = broadcast_to(option, widths.shape)
    for axis, width in enumerate(widths.tolist()):
        if any(width):
            array = _pad_axis(array, axis, width, mode, option[axis] if paired else option)
    return array


def _pad_axis(a: Any, axis: int, width: list[int], mode: Any, option: Any) -> Any:
    if mode != "constant" and not a.shape[axis]:
        raise ValueError(f"pad: mode={mode!r} cannot extend an empty axis.")
    if mode in ("edge", "wrap", "reflect", "symmetric") and option != "odd":
        return take(a, np.pad(np.arange(a.shape[axis]), width, mode), axis)
    margins = []
    for side, length in enumerate(width):
        inward = flip(a, axis) if side else a  # so that both margins are made as if they came first
        margin = _margin(inward, axis, length, mode, option[side] if np.ndim(option) else option)
        if a.dtype.kind in "iu" and mode != "constant":
            margin = np.floor(margin) if mode == "linear_ramp" else np.round(margin)
        margin = broadcast_to(astype(margin, a.dtype), with_length(a.shape, axis, length))
        margins.append(flip(margin, axis) if side else margin)
    return concatenated(margins[0], a, margins[1], axis=axis)


def _margin(a: Any, axis: int, length: int, mode: str, option: Any) -> Any:
    """What goes before the start of an axis."""
    if mode == "constant":
        return option
    if mode in _STATISTICS:
        return _STATISTICS[mode](
            along(a, axis, None, None if option is None else int(option)), axis, keepdims=True
        )
    edge = along(a, axis, 0, 1)
    if mode == "linear_ramp":
        return np.linspace(0 if option is None else option, edge.squeeze(axis), length, False, axis=axis)
    skip = mode == "reflect"
    if length + skip > a.shape[axis]:
        raise Unsupported("pad: reflect_type='odd' is supported for margins no wider than the array")
    return 2 * edge - flip(along(a, axis, int(skip), length + skip), axis)
