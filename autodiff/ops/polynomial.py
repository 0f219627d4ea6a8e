"""Polynomials, as coefficients from the highest power down."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.ops.calculus import convolve
from autodiff.ops.conversion import astype, inexact
from autodiff.ops.joining import at_least
from autodiff.ops.registry import Unsupported, implements, operand
from autodiff.ops.shape import broadcast_to, concatenate, stack


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    p, x = operand(p), operand(x)
    if len(p) < 2:
        return np.zeros(x.shape, x.dtype) + np.sum(p, 0, p.dtype)
    value = p[0]
    for i in range(1, len(p)):
        value = value * x + p[i]
    return value


def _aligned(*polynomials: Any) -> list[Any]:
    vectors = [at_least(p, 1) for p in polynomials]
    longest = max(map(len, vectors))
    return [np.pad(p, (longest - len(p), 0)) for p in vectors]


@implements(np.polyadd)
def polyadd(a1: Any, a2: Any) -> Any:
    return np.add(*_aligned(a1, a2))


@implements(np.polysub)
def polysub(a1: Any, a2: Any) -> Any:
    return np.subtract(*_aligned(a1, a2))


@implements(np.polymul)
def polymul(a1: Any, a2: Any) -> Any:
    """Leading coefficients that happen to be zero are kept, since they have a gradient."""
    return convolve(a1, a2)


def _times(m: int, caller: str) -> range:
    if m < 0:
        raise ValueError(f"{caller}: the order cannot be negative, but is {m}.")
    return range(m)


@implements(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    for _ in _times(m, "polyder"):
        p = p[:-1] * np.arange(len(p) - 1, 0, -1)
    return p


@implements(np.polyint)
def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    constants = at_least(0.0 if k is None else k, 1)
    constants = broadcast_to(constants, m) if len(constants) == 1 else constants
    for i in _times(m, "polyint"):
        p = concatenate([p / np.arange(len(p), 0, -1), constants[i][None]])
    return p


@implements(np.poly)
def poly(seq_of_zeros: Any) -> Any:
    roots = at_least(inexact(seq_of_zeros), 1)
    if roots.ndim != 1:
        raise Unsupported("poly: give the roots. For a matrix, those are np.linalg.eigvals(matrix)")
    p, zero = np.ones(1, roots.dtype), np.zeros(1, roots.dtype)
    for root in roots:
        p = concatenate([p, zero]) - root * concatenate([zero, p])
    return p


@implements(np.vander)
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    if x.ndim != 1:
        raise ValueError(f"vander: needs a vector, not shape {x.shape}.")
    x = astype(x, np.promote_types(x.dtype, int))
    count = len(x) if N is None else N
    powers = [np.ones_like(x)]
    for _ in _times(count, "vander")[1:]:
        powers.append(powers[-1] * x)
    return stack(powers if increasing else powers[::-1], 1)[:, :count]


@implements(np.polyfit)
def polyfit(x: Any, y: Any, deg: int, rcond: float | None = None, *, w: Any = None) -> Any:
    x, y = inexact(x), inexact(y)
    design = vander(x, int(deg) + 1)
    if w is not None:
        w = operand(w)
        design, y = design * w[:, None], y * (w if y.ndim == 1 else w[:, None])
    scale = np.linalg.norm(design, axis=0)  # columns of one size make the problem better conditioned
    cutoff = len(x) * float(np.finfo(x.dtype).eps) if rcond is None else rcond
    return (np.linalg.lstsq(design / scale, y, cutoff)[0].T / scale).T
