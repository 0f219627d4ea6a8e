"""What the files on linear algebra share. All of it runs on arrays and on Tensors alike."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.ops.conversion import astype, conj, inexact

# NumPy exports no names for the types of its results, so they are read off results.
_EMPTY = np.empty((0, 0))
EigResult: Any = type(np.linalg.eig(_EMPTY))
EighResult: Any = type(np.linalg.eigh(_EMPTY))
QRResult: Any = type(np.linalg.qr(_EMPTY))
SlogdetResult: Any = type(np.linalg.slogdet(_EMPTY))
SVDResult: Any = type(np.linalg.svd(_EMPTY))


def matrices(a: Any, caller: str, square: bool = False) -> Any:
    """An argument as a stack of matrices. Checked here, since under vmap NumPy would see one axis more."""
    a = inexact(a)
    shape = a.shape
    if len(shape) < 2 or (square and shape[-1] != shape[-2]):
        wanted = "a square matrix" if square else "a matrix"
        raise np.linalg.LinAlgError(f"linalg.{caller}: needs {wanted} or a stack of them, not shape {shape}.")
    return a


def widened(a: Any) -> Any:
    """In double precision, in which NumPy factorises every matrix."""
    return astype(a, np.promote_types(a.dtype, np.float64))


def adjoint(a: Any) -> Any:
    """The conjugate transpose."""
    return conj(a).mT


def lower_half(a: Any) -> Any:
    """The lower triangle, with the diagonal halved."""
    n = a.shape[-1]
    weights = np.tri(n, dtype=np.finfo(a.dtype).dtype)
    weights.flat[:: n + 1] = 0.5
    return a * weights


def hermitian_from_lower(a: Any) -> Any:
    """The matrix that LAPACK sees when it reads only the lower triangle of `a`."""
    half = lower_half(a)
    return half + adjoint(half)


def onto_lower(g: Any) -> Any:
    """The cotangent of such a matrix, sent back to the triangle that was read."""
    return lower_half(g + adjoint(g))


def diagonal_matrix(d: Any) -> Any:
    """A stack of vectors as diagonal matrices."""
    return d[..., None] * np.eye(d.shape[-1], dtype=d.dtype)


def ratio(x: Any, y: Any) -> Any:
    """x / y, and 0 where y is 0, with derivatives of 0 there."""
    return x / np.where(y == 0, np.inf, y)
