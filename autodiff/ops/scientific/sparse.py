"""The product of a SciPy sparse matrix, which is a constant, and a Tensor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff.core.cotangent import is_finite
from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.registry import implements, operand
from autodiff.ops.shape import reshape


def _times(matrix: Any, x: Any, in_rule: bool) -> Any:
    out = matrix @ x
    if in_rule and not is_finite(out):  # a NaN in the matrix does not count where it meets a discarded 0
        bad = ~np.isfinite(matrix.data)
        clean, spoiled = matrix.copy(), matrix.copy()
        clean.data[bad], spoiled.data = 0, bad
        return np.where(spoiled @ (x != 0), out, clean @ x)
    return out


def _product(x: Any, *parts: Any, shape: tuple[int, int], by_rows: bool, in_rule: bool = False) -> Any:
    from scipy.sparse import csc_array, csr_array

    matrix = (csr_array if by_rows else csc_array)(tuple(part.ravel() for part in parts), shape)
    if x.ndim == 2:
        return _times(matrix, x, in_rule)
    columns = np.moveaxis(x, -2, 0)
    out = _times(matrix, columns.reshape(shape[1], math.prod(columns.shape[1:])), in_rule)
    return np.moveaxis(out.reshape(shape[0], *columns.shape[1:]), 0, -2)


def _product_rule(g: Any, out: Any, x: Any, *parts: Any, **how: Any) -> Any:
    return product(g, *parts, shape=how["shape"][::-1], by_rows=not how["by_rows"], in_rule=True)


# The matrix goes in as its three arrays, which are then copied and recorded like any others.
product: Primitive = Primitive(
    "sparse_matmul", _product, _product_rule, None, None, None, kind=Kind.MULTILINEAR, core=(2, 1, 1, 1)
)


@implements()
def sparse_matmul(a: Any, b: Any) -> Any:
    """`a @ b`, where one of the two is a SciPy sparse matrix or array."""
    on_left = hasattr(a, "tocsr")
    matrix, x = (a, operand(b)) if on_left else (b, operand(a))
    vector = x.ndim == 1
    if matrix.ndim != 2 or not x.ndim or matrix.shape[on_left] != x.shape[-1 - (on_left and not vector)]:
        shapes = (matrix.shape, x.shape) if on_left else (x.shape, matrix.shape)
        raise ValueError("matmul: cannot multiply shapes {} and {} with a sparse matrix.".format(*shapes))
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    out = product(
        reshape(x, (x.size, 1)) if vector else x if on_left else x.mT,
        matrix.data,
        matrix.indices,
        matrix.indptr,
        shape=matrix.shape if on_left else matrix.shape[::-1],
        by_rows=(matrix.format == "csr") == on_left,
    )
    return reshape(out, out.size) if vector else out if on_left else out.mT
