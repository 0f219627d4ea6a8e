"""`np.fft`. Each transform is linear, so its rule is its transpose, which is another transform."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from autodiff.core.primitive import Kind, Primitive, Rule
from autodiff.ops.conversion import conj
from autodiff.ops.indexing import assemble
from autodiff.ops.registry import implements

# The scaling under which a transform's inverse carries the factor that the transform does.
_MIRRORED = {None: "forward", "backward": "forward", "forward": "backward", "ortho": "ortho"}


def _resized(g: Any, x: Any, axis: int) -> Any:
    """Undo the padding or the trimming of `x`."""
    if g.shape == x.shape:
        return g
    key = (*[slice(None)] * axis, slice(min(g.shape[axis], x.shape[axis])))
    return g[key] if g.shape[axis] > x.shape[axis] else assemble(g, keys=(key,), shape=x.shape)


def _weighted(half: Any, n: int, axis: int, weight: float) -> Any:
    """Half of a real signal's spectrum, weighted at the frequencies that stand for their mirror too."""
    weights = np.ones(n // 2 + 1, np.finfo(half.dtype).dtype)
    weights[1 : (n + 1) // 2] = weight
    return np.conjugate(half) * weights.reshape(-1, *[1] * (half.ndim - axis - 1))


def _rfft_rule(g: Any, out: Any, x: Any, n: int, axis: int, norm: str) -> Any:
    return _resized(_irfft(_weighted(g, n, axis, 0.5), n=n, axis=axis, norm=_MIRRORED[norm]), x, axis)


def _irfft_rule(g: Any, out: Any, x: Any, n: int, axis: int, norm: str) -> Any:
    return _resized(_weighted(_rfft(g, n=n, axis=axis, norm=_MIRRORED[norm]), n, axis, 2), x, axis)


def _transform(function: Any, rule: Rule) -> Primitive:
    return Primitive(function.__name__, function, rule, kind=Kind.REDUCTION, saves=False)


_fft: Primitive = _transform(np.fft.fft, lambda g, out, x, **how: _resized(_fft(g, **how), x, how["axis"]))
_ifft: Primitive = _transform(np.fft.ifft, lambda g, out, x, **how: _resized(_ifft(g, **how), x, how["axis"]))
_rfft = _transform(np.fft.rfft, _rfft_rule)
_irfft = _transform(np.fft.irfft, _irfft_rule)


def _along(transform: Primitive, a: Any, n: int | None, axis: int, norm: str | None) -> Any:
    axis = normalize_axis_index(axis, a.ndim)
    if n is None:
        n = 2 * (a.shape[axis] - 1) if transform is _irfft else a.shape[axis]
    return transform(a, n=operator.index(n), axis=axis, norm=norm)


def _over(first: Primitive, a: Any, s: Any, axes: Any, norm: str | None) -> Any:
    """`first` along the last of `axes`, and the complex transform of its direction along the others."""
    if axes is None:
        axes = range(a.ndim) if s is None else range(-len(s), 0)
    if s is not None and len(s) != len(axes):
        raise ValueError(f"fft.{first.name}n: s has {len(s)} lengths for {len(axes)} axes.")
    lengths = [None] * len(axes) if s is None else [a.shape[i] if n == -1 else n for n, i in zip(s, axes)]
    other = _fft if first in (_fft, _rfft) else _ifft
    transforms = [other] * (len(axes) - 1) + [first]
    steps = list(zip(transforms, lengths, axes))
    for transform, n, axis in steps if first is _irfft else steps[::-1]:
        a = _along(transform, a, n, axis, norm)
    return a


def _declare(transform: Primitive) -> None:
    def one(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
        return _along(transform, a, n, axis, norm)

    def two(a: Any, s: Any = None, axes: Any = (-2, -1), norm: str | None = None) -> Any:
        return _over(transform, a, s, axes, norm)

    def many(a: Any, s: Any = None, axes: Any = None, norm: str | None = None) -> Any:
        return _over(transform, a, s, axes, norm)

    functions: dict[str, Callable[..., Any]] = {"": one, "2": two, "n": many}
    for suffix, function in functions.items():
        implements(getattr(np.fft, transform.name + suffix))(function)


for _each in _fft, _ifft, _rfft, _irfft:
    _declare(_each)


@implements(np.fft.hfft)
def hfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    return _along(_irfft, conj(a), n, axis, _MIRRORED.get(norm, norm))


@implements(np.fft.ihfft)
def ihfft(a: Any, n: int | None = None, axis: int = -1, norm: str | None = None) -> Any:
    return conj(_along(_rfft, a, n, axis, _MIRRORED.get(norm, norm)))


def _shifted(x: Any, axes: int | Sequence[int] | None, sign: int) -> Any:
    chosen = tuple(range(x.ndim) if axes is None else np.atleast_1d(axes).tolist())
    return np.roll(x, [sign * (x.shape[axis] // 2) for axis in chosen], chosen)


@implements(np.fft.fftshift)
def fftshift(x: Any, axes: int | Sequence[int] | None = None) -> Any:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Any, axes: int | Sequence[int] | None = None) -> Any:
    return _shifted(x, axes, -1)
