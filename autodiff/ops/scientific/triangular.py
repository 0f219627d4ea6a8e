"""The factorisations with a triangular factor: Cholesky and QR."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.conversion import astype, conj
from autodiff.ops.registry import Unsupported, implements
from autodiff.ops.scientific.ambiguity import undefined_where
from autodiff.ops.scientific.least_squares import matrix_rank, pseudo_inverse
from autodiff.ops.scientific.matrices import (
    QRResult,
    adjoint,
    hermitian_from_lower,
    lower_half,
    matrices,
    widened,
)
from autodiff.ops.scientific.solving import solved_triangular


def _cholesky_rule(g: Any, out: Any, a: Any) -> Any:
    # Made Hermitian first: the solves would magnify its skew part, which then cancels only roughly.
    half = solved_triangular(out.mT, hermitian_from_lower(out.mT @ g), lower=False)
    return lower_half(solved_triangular(out.mT, adjoint(half), lower=False))


def _qr(a: Any) -> Any:
    q, r = np.linalg.qr(a)
    return np.concatenate((q.mT, r), -1)


def _qr_rule(g: Any, out: Any, a: Any) -> Any:
    m, n = a.shape[-2:]
    q, r, g_q, g_r = out[..., :m], out[..., m:], g[..., :m], g[..., m:]
    if n > m:  # the columns past the square do not shape Q: they are only turned by it
        rest, g_rest, r, g_r = r[..., m:], g_r[..., m:], r[..., :m], g_r[..., :m]
        g_q = g_q + conj(g_rest @ rest.mT @ q)
    inner = hermitian_from_lower(r @ g_r.mT - g_q @ q.mT)
    total = solved_triangular(r, g_q + inner @ conj(q), lower=False).mT
    return np.concatenate((total, adjoint(q) @ g_rest), -1) if n > m else total


lower_factor = Primitive(
    "cholesky", np.linalg.cholesky, _cholesky_rule, kind=Kind.OPAQUE, saves=False, core=(2,)
)
# Each row holds a column of Q and then a row of R.
orthogonalised = Primitive("qr", _qr, _qr_rule, kind=Kind.OPAQUE, saves=False, core=(2,))


@implements(np.linalg.cholesky)
def cholesky(a: Any, *, upper: bool = False) -> Any:
    a = matrices(a, "cholesky", square=True)
    return lower_factor(a.mT).mT if upper else lower_factor(a)


def _spare_columns(q: Any) -> Any:
    """The columns with which LAPACK completes Q. Its reflections, and so these, follow from the first ones.

    It skips the reflection of a column that is finished already, and there the spare columns jump.
    """
    m, k = q.shape[-2:]
    moved = q - np.eye(m, k)
    top = moved[..., :k, :]
    spare = np.eye(m, m - k, -k) + moved @ adjoint(moved[..., k:, :] @ pseudo_inverse(top, 1e-13))
    return undefined_where(spare, (matrix_rank(top, rtol=1e-13) < k)[..., None, None])


@implements(np.linalg.qr)
def qr(a: Any, mode: str = "reduced") -> Any:
    a = matrices(a, "qr")
    if mode == "raw":
        raise Unsupported("linalg.qr: mode='raw' is not supported on Tensors; use 'reduced' or 'complete'")
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"linalg.qr: mode must be 'reduced', 'complete' or 'r', not {mode!r}.")
    m, n = a.shape[-2:]
    if mode == "complete" and m > n:
        q, r = qr(widened(a))
        q = np.concatenate((q, _spare_columns(q)), -1)
        r = np.concatenate((r, np.zeros((*a.shape[:-2], m - n, n))), -2)
        return QRResult(astype(q, a.dtype), astype(r, a.dtype))
    packed = orthogonalised(a)
    return packed[..., m:] if mode == "r" else QRResult(packed[..., :m].mT, packed[..., m:])
