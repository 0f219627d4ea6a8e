"""Products of vectors and tensors. Each comes down to `matmul` or to a broadcast multiplication."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from autodiff.ops.conversion import common, conj
from autodiff.ops.einsum import contract
from autodiff.ops.joining import at_least
from autodiff.ops.matmul import matmul, matrix_product
from autodiff.ops.registry import implements, operand
from autodiff.ops.shape import moveaxis, permute, ravel, reshape, stack


@implements(np.tensordot, np.linalg.tensordot)
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = operand(a), operand(b)
    left, right = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    left, right = normalize_axis_tuple(left, a.ndim), normalize_axis_tuple(right, b.ndim)
    inner = [a.shape[i] for i in left]
    if inner != [b.shape[i] for i in right]:
        raise ValueError(f"tensordot: axes {left} of {a.shape} do not match axes {right} of {b.shape}.")
    a = permute(a, [*(i for i in range(a.ndim) if i not in left), *left])
    b = permute(b, [*right, *(i for i in range(b.ndim) if i not in right)])
    rows, columns, length = a.shape[: a.ndim - len(inner)], b.shape[len(inner) :], math.prod(inner)
    product = matrix_product(reshape(a, (math.prod(rows), length)), reshape(b, (length, math.prod(columns))))
    return reshape(product, rows + columns)


@implements(np.dot)
def dot(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    if not (a.ndim and b.ndim):
        return a * b
    return matmul(a, b) if b.ndim <= 2 else tensordot(a, b, (-1, -2))


@implements(np.inner)
def inner(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    return tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vdot)
def vdot(a: Any, b: Any) -> Any:
    return matmul(conj(ravel(operand(a))), ravel(operand(b)))


@implements(np.outer)
def outer(a: Any, b: Any) -> Any:
    a, b = operand(a), operand(b)
    return matrix_product(reshape(a, (a.size, 1)), reshape(b, (1, b.size)))


@implements(np.linalg.outer)
def vector_outer(x1: Any, x2: Any) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError(f"linalg.outer: needs two vectors, not shapes {np.shape(x1)} and {np.shape(x2)}.")
    return outer(x1, x2)


@implements(np.vecdot, np.linalg.vecdot)
def vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    a, b = moveaxis(operand(x1), axis, -1), moveaxis(operand(x2), axis, -1)
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"vecdot: the vectors have lengths {a.shape[-1]} and {b.shape[-1]}.")
    return contract("...i,...i->...", conj(a), b)


def matvec(x1: Any, x2: Any) -> Any:
    return matmul(_matrices(x1, "matvec"), operand(x2)[..., None])[..., 0]


def vecmat(x1: Any, x2: Any) -> Any:
    return matmul(conj(operand(x1))[..., None, :], _matrices(x2, "vecmat"))[..., 0, :]


def _matrices(x: Any, caller: str) -> Any:
    if np.ndim(x) < 2:
        raise ValueError(f"{caller}: a matrix has two axes or more, not shape {np.shape(x)}.")
    return x


if hasattr(np, "matvec"):  # from NumPy 2.2
    implements(np.matvec)(matvec)
    implements(np.vecmat)(vecmat)


@implements(np.kron)
def kron(a: Any, b: Any) -> Any:
    ndim = max(np.ndim(a), np.ndim(b))
    a, b = at_least(a, ndim), at_least(b, ndim)
    blocks = reshape(a, [k for n in a.shape for k in (n, 1)]) * reshape(
        b, [k for n in b.shape for k in (1, n)]
    )
    return reshape(blocks, [m * n for m, n in zip(a.shape, b.shape)])


@implements(np.cross)
def cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = common(a, b)
    u, v = list(moveaxis(a, axisa, 0)), list(moveaxis(b, axisb, 0))
    if not len(u) == len(v) == 3:
        np.cross(np.zeros(len(u)), np.zeros(len(v)))  # NumPy's version decides whether 2 elements will do
    if len(u) == len(v) == 2:
        return u[0] * v[1] - u[1] * v[0]
    u, v = [*u, 0], [*v, 0]
    return stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@implements(np.linalg.cross)
def cross_in_space(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    if np.shape(x1)[axis] != 3 or np.shape(x2)[axis] != 3:
        raise ValueError(
            f"linalg.cross: needs vectors of 3 elements, not shapes {np.shape(x1)} and {np.shape(x2)}."
        )
    return cross(x1, x2, axis=axis)


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[Any]) -> Any:
    chain = [operand(array) for array in arrays]
    if len(chain) == 2:
        return dot(*chain)
    if len(chain) < 2 or any(matrix.ndim != 2 for matrix in chain[1:-1]):
        raise ValueError(f"linalg.multi_dot: cannot multiply shapes {[array.shape for array in chain]}.")
    first, last = chain[0], chain[-1]
    sizes = [math.prod(first.shape[:-1]), *(array.shape[0] for array in chain[1:]), math.prod(last.shape[1:])]

    @functools.cache
    def cheapest(i: int, j: int) -> tuple[int, int]:
        """The cost of chain[i:j], and where to cut it."""
        cuts = range(i + 1, j)
        costs = [(cheapest(i, k)[0] + cheapest(k, j)[0] + sizes[i] * sizes[k] * sizes[j], k) for k in cuts]
        return min(costs, default=(0, 0))

    return _product(chain, cheapest, 0, len(chain))


def _product(chain: list[Any], cheapest: Any, i: int, j: int) -> Any:
    cut = cheapest(i, j)[1]
    return matmul(_product(chain, cheapest, i, cut), _product(chain, cheapest, cut, j)) if cut else chain[i]
