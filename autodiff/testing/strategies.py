"""Hypothesis strategies that give `gradcheck` points at which to try a function."""

from __future__ import annotations

import math
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

try:
    from hypothesis import strategies as st
    from hypothesis.extra import numpy as hnp
except ModuleNotFoundError as error:
    raise ImportError(
        "autodiff.testing: the strategies need Hypothesis. Run pip install hypothesis."
    ) from error

Shape = tuple[int, ...]
Array = NDArray[Any]
_GRID = 2**20  # steps between the bounds


def shapes(min_dims: int = 0, max_dims: int = 3, max_side: int = 4) -> st.SearchStrategy[Shape]:
    """Small shapes, with scalars and axes of length 1 among them."""
    return hnp.array_shapes(min_dims=min_dims, max_dims=max(min_dims, max_dims), max_side=max_side)


def arrays(
    shape: int | Shape | st.SearchStrategy[Shape] | None = None,
    low: float = -3.0,
    high: float = 3.0,
    dtype: DTypeLike = np.float64,
) -> st.SearchStrategy[Array]:
    """Arrays with elements from `low` to `high`; a complex dtype has both parts so.

    Zeros, whole numbers and ties come up often, since rules go wrong there. Sizes such as 1e-300, at which
    right rules overflow, do not. A failure shrinks to a small array of round numbers.
    """
    if not (math.isfinite(low) and math.isfinite(high) and low < high):
        raise ValueError(f"arrays: low is {low} and high is {high}. Give finite bounds, with low < high.")
    dtype = np.dtype(dtype)
    if dtype.kind not in "fc":
        raise TypeError(f"arrays: {dtype} values have no gradient. Use a float or complex dtype.")
    reals = st.integers(0, _GRID).map(lambda n: min(low + (high - low) * (n * 648_055 % _GRID) / _GRID, high))
    if math.ceil(low) <= math.floor(high):
        reals = st.one_of(st.integers(math.ceil(low), math.floor(high)).map(float), reals)
    elements = st.builds(complex, reals, reals) if dtype.kind == "c" else reals
    wide = hnp.arrays(
        np.promote_types(dtype, float),
        shapes() if shape is None else shape,
        elements=elements,
        fill=st.nothing(),
    )
    return wide.map(lambda array: array.astype(dtype))


def broadcastable(count: int = 2, **options: Any) -> st.SearchStrategy[tuple[Array, ...]]:
    """`count` arrays whose shapes broadcast together. The options are those of `arrays`."""
    return _arrays_of(hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=3), options)


def matmul_pairs(**options: Any) -> st.SearchStrategy[tuple[Array, ...]]:
    """Pairs for `a @ b`: vectors, matrices and stacks that broadcast. The options are those of `arrays`."""
    pairs = hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=1, max_side=3)
    return _arrays_of(pairs, options)


def _arrays_of(
    groups: st.SearchStrategy[Any], options: dict[str, Any]
) -> st.SearchStrategy[tuple[Array, ...]]:
    return groups.flatmap(
        lambda group: st.tuples(*(arrays(shape, **options) for shape in group.input_shapes))
    )


def matrices(
    kind: Literal["invertible", "symmetric", "positive definite"] = "invertible", max_side: int = 4
) -> st.SearchStrategy[Array]:
    """Square matrices of one kind. Invertible and positive definite ones are far from singular."""
    makers = {
        "invertible": lambda a: a + np.diag(np.copysign(1 + np.abs(a).sum(1), np.diag(a))),
        "symmetric": lambda a: (a + a.T) / 2,
        "positive definite": lambda a: a @ a.T + np.eye(len(a)),
    }
    if kind not in makers:
        raise ValueError(f"matrices: kind is {kind!r}. Choose from {', '.join(map(repr, makers))}.")
    return arrays(st.integers(1, max_side).map(lambda n: (n, n))).map(makers[kind])
