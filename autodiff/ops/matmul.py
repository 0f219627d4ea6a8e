"""The matrix product."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor
from autodiff.ops.reduction import summed
from autodiff.ops.registry import OPERATIONS, implements, operand
from autodiff.ops.shape import reshape

_WORTH_BLAS = 4096  # elements; for shorter vectors, two operations cost less than four
_WORTH_MATMUL = 1 << 18  # multiplications; `dot` starts sooner, but clears its result first


def _product(a: Any, b: Any) -> Any:
    """`matrix_product`, by the quickest of NumPy's ways."""
    if type(a) is np.ndarray is type(b) and a.ndim == 2 == b.ndim:
        inner, columns = b.shape
        # `dot` takes a lone element for a factor, and skips the work if that is 0: beside a NaN, wrongly.
        if a.size * columns <= _WORTH_MATMUL and (inner > 1 or (columns > 1 and a.size > 1)):
            return a.dot(b)
    elif isinstance(a, Tensor) or isinstance(b, Tensor):
        return matrix_product(a, b)
    if a.shape[-1] == 1 == b.shape[-2]:  # np.matmul is slow at this
        outer = a * b
        outer += outer.dtype.type(0)  # a product starts from +0, and so is never -0
        return outer
    return np.matmul(a, b)


# Both arguments have two axes or more.
matrix_product: Primitive = Primitive(
    "matmul",
    _product,
    lambda g, out, a, b: _product(g, b.mT),
    lambda g, out, a, b: _product(a.mT, g),
    kind=Kind.MULTILINEAR,
    core=(2, 2),
)


@implements(np.matmul, np.linalg.matmul)
def matmul(x1: Any, x2: Any) -> Any:
    """The matrix product `x1 @ x2`."""
    if hasattr(x1, "tocsr") or hasattr(x2, "tocsr"):
        return OPERATIONS["sparse_matmul"](x1, x2)
    a, b = operand(x1), operand(x2)
    if not (a.ndim and b.ndim and a.shape[-1] == b.shape[-min(b.ndim, 2)]):
        raise ValueError(f"matmul: cannot multiply shapes {a.shape} and {b.shape}.")
    inner = a.shape[-1]
    if a.ndim == 1 == b.ndim and inner < _WORTH_BLAS and a.dtype.char in "fd":
        return summed(a * b, axis=(0,), keepdims=False)
    if b.ndim <= 2:  # one product of all the rows, so that b's gradient is one product too
        rows = reshape(a, (math.prod(a.shape[:-1]), inner))
        product = matrix_product(rows, b if b.ndim == 2 else reshape(b, (inner, 1)))
        return reshape(product, a.shape[:-1] + b.shape[1:])
    if a.ndim == 1:
        return reshape(matrix_product(reshape(a, (1, inner)), b), b.shape[:-2] + b.shape[-1:])
    return matrix_product(a, b)
