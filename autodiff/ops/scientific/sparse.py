"""The product of a SciPy sparse matrix, which is a constant, and a Tensor."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.registry import implements, operand
from autodiff.ops.shape import reshape


def _product(x: Any, data: Any, indices: Any, indptr: Any, shape: tuple[int, int], by_rows: bool) -> Any:
    from scipy.sparse import csc_array, csr_array

    matrix = (csr_array if by_rows else csc_array)((data.ravel(), indices.ravel(), indptr.ravel()), shape)
    if x.ndim == 2:
        return matrix @ x
    columns = np.moveaxis(x, -2, 0)
    out = matrix @ columns.reshape(shape[1], math.prod(columns.shape[1:]))
    return np.moveaxis(out.reshape(shape[0], *columns.shape[1:]), 0, -2)


def _product_rule(g: Any, out: Any, x: Any, *parts: Any, shape: tuple[int, int], by_rows: bool) -> Any:
    return product(g, *parts, shape=shape[::-1], by_rows=not by_rows)


# The matrix goes in as its three arrays, which are then copied and recorded like any others.
product: Primitive = Primitive(
    "sparse_matmul", _product, _product_rule, None, None, None, kind=Kind.OPAQUE, core=(2, 1, 1, 1)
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
