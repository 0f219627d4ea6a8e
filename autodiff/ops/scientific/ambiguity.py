"""What a spectral decomposition leaves open: the vectors of a repeated value, and each vector's phase."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor
from autodiff.ops.registry import surely_none
from autodiff.ops.scientific.matrices import ratio

_ROUNDING = 16  # in units of the last place of the largest value: how far LAPACK splits a repeated one


def gaps(values: Any) -> Any:
    """At [..., i, j], value j less value i."""
    return values[..., None, :] - values[..., None]


def _repeated(values: Any, zero: bool) -> Any:
    size = abs(values)
    noise = np.maximum.reduce(size, -1, keepdims=True, initial=0) * (_ROUNDING * np.finfo(size.dtype).eps)
    found = np.add.reduce(abs(gaps(values)) <= noise[..., None], -1) > 1
    return (found | (size <= noise) if zero else found)[..., None]


# A column: which values equal another, or with `zero` also 0, to within rounding.
repeated = Primitive("repeated", _repeated, kind=Kind.OPAQUE, core=(1,))
# The identity, with a slope of NaN where the mask holds. Only the careful sweep can tell an element that
# the loss never read from one whose cotangent happens to be 0, so it decides whether the NaN counts.
undefined_where = Primitive(
    "undefined_where",
    lambda x, mask: x if x.shape[:-2] == mask.shape[:-2] else np.broadcast_arrays(x, mask)[0],
    lambda g, out, x, mask: g * np.where(mask, g.dtype.type(np.nan), 1),
    None,
    kind=Kind.ELEMENTWISE,
)


def guarded(vectors: Any, values: Any, zero: bool = False) -> Any:
    """Vectors in rows, of which those of a repeated value have no derivative."""
    if not isinstance(vectors, Tensor):
        return vectors
    mask = repeated(values, zero=zero)
    return vectors if surely_none(mask) else undefined_where(vectors, mask)


def surely_distinct(values: Any) -> bool:
    """Whether these values, and 0, are known to differ, so that their vectors need no guard."""
    return not isinstance(values, Tensor) or surely_none(repeated(values, zero=True))


def shared(g: Any, gap: Any) -> Any:
    """Equal values share their cotangents, so that the gradient does not depend on the choice of vectors."""
    if not isinstance(gap, Tensor) and np.count_nonzero(gap) == gap.size - math.prod(gap.shape[:-1]):
        return g
    equal = (gap == 0).astype(g.dtype)
    return np.add.reduce(equal * g[..., None, :], -1) / np.add.reduce(equal, -1)


def with_phase(g: Any, vectors: Any, pivot: Any, turn: Any) -> Any:
    """The cotangent of complex vectors in rows, each of which LAPACK turns to make its `pivot` real.

    `turn` is how fast the loss falls as a vector turns. Near a pivot of 0 the phase jumps and dividing by
    the pivot would only magnify rounding, so there the phase is held still.
    """
    anchor = np.add.reduce(vectors.real * pivot, -1, keepdims=True)
    anchor = np.where(abs(anchor) > np.finfo(anchor.dtype).eps ** 0.5, anchor, 0)
    return g - 1j * (ratio(turn, anchor) * pivot)


def along(g: Any, vectors: Any) -> Any:
    """Each row's cotangent for a complex factor on it: the real part stretches, the imaginary turns."""
    return np.add.reduce(g * vectors, -1, keepdims=True)
