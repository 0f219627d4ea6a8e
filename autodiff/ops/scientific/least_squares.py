"""Rank, the pseudo-inverse and least squares. Derivatives hold the rank still, as the cutoff does."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.conversion import astype, conj, detach
from autodiff.ops.registry import implements, operand
from autodiff.ops.scientific.ambiguity import gaps
from autodiff.ops.scientific.matrices import adjoint, hermitian_from_lower, matrices, ratio, widened
from autodiff.ops.scientific.svd import singular_values, svd, thin_svd

_UNSET: Any = object()


def _above(s: Any, rtol: Any) -> Any:
    """Which singular values, largest first, clear the cutoff."""
    return s > (rtol[..., None] if np.ndim(rtol) else rtol) * s[..., :1]


def _pinv(a: Any, rtol: Any) -> Any:
    u, s, vh = np.linalg.svd(a, full_matrices=False)
    return adjoint(vh) @ (ratio(1, s * _above(s, rtol))[..., None] * adjoint(u))


def _constant_rank_rule(g: Any, p: Any, a: Any, rtol: Any) -> Any:
    """Golub and Pereyra's formula. It needs no singular vectors, so repeated values do not trouble it."""
    if a.shape[-2] < a.shape[-1]:  # keeps every square product as small as the shorter side
        return _constant_rank_rule(g.mT, p.mT, a.mT, rtol).mT
    g, p_h = conj(g), adjoint(p)
    columns, rows = adjoint(g) @ (p @ p_h), p @ adjoint(g)
    return conj(columns - a @ (p @ columns) + p_h @ (rows - rows @ (p @ a) - g @ p_h))


def _truncated_rule(g: Any, p: Any, a: Any, rtol: Any) -> Any:
    """Divided differences of the reciprocals, for when the values that were cut off are not 0."""
    left, s, right = thin_svd(a)
    kept = _above(s, rtol)
    f = ratio(1, s * kept)
    f_i, f_j = f[..., None], f[..., None, :]
    minus = np.where(kept[..., None] & kept[..., None, :], -f_i * f_j, ratio(gaps(f), gaps(s)))
    plus = ratio(f_i + f_j, s[..., None] + s[..., None, :])
    g_right, g_left = g.mT @ adjoint(right), conj(left) @ g.mT
    h = conj(left) @ g_right
    inner = 0.5 * ((h + adjoint(h)) * minus + (h - adjoint(h)) * plus) - h * (f_i * f_i + f_j * f_j)
    return conj((left.mT @ inner + g_right * (f_j * f_j)) @ right + left.mT @ (f_i * f_i * g_left))


pseudo_inverse = Primitive("pinv", _pinv, _constant_rank_rule, None, kind=Kind.OPAQUE, core=(2, 0))
truncated_inverse = Primitive("truncated_pinv", _pinv, _truncated_rule, None, kind=Kind.OPAQUE, core=(2, 0))


def _rounding(a: Any) -> float:
    """Singular values below this share of the largest are rounding error."""
    return max(a.shape[-2:]) * float(np.finfo(a.dtype).eps)


def _invert(a: Any, rtol: Any) -> Any:
    if isinstance(rtol, int | float | np.floating) and rtol <= 10 * _rounding(a):
        return pseudo_inverse(a, float(rtol))
    return truncated_inverse(a, operand(rtol))


@implements(np.linalg.pinv)
def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    a = matrices(a, "pinv", square=hermitian)
    if rcond is None:
        rcond = 1e-15 if rtol is _UNSET else _rounding(a) if rtol is None else rtol
    elif rtol is not _UNSET:
        raise ValueError("linalg.pinv: give rcond or rtol, not both.")
    return _invert(hermitian_from_lower(a) if hermitian else a, rcond)


@implements(np.linalg.lstsq)
def lstsq(a: Any, b: Any, rcond: float | None = None) -> Any:
    a, b = operand(a), operand(b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise np.linalg.LinAlgError(
            f"linalg.lstsq: needs a matrix and a right-hand side of as many rows, not shapes {a.shape} and "
            f"{b.shape}. For stacks, use np.linalg.pinv(a) @ b."
        )
    dtype = np.result_type(*(x.dtype if x.dtype.kind in "fc" else np.float64 for x in (a, b)))
    a, real = widened(a), np.finfo(dtype).dtype
    cutoff = _rounding(a) if rcond is None else rcond if 0 < rcond < 1 else 2.0**-53  # as LAPACK reads it
    x, s = _invert(a, cutoff) @ b, singular_values(a)
    rank = astype(np.sum(_above(s, cutoff)), np.int32)
    if a.shape[0] > a.shape[1] and rank == a.shape[1]:  # a branch, which a recording notes
        misfit = b - a @ x
        residuals = np.sum((misfit * conj(misfit)).real, 0, keepdims=b.ndim == 1)
    else:
        residuals = s[:0]
    return astype(x, dtype), astype(residuals, real), rank, astype(s, real)


@implements(np.linalg.matrix_rank)
def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    if tol is not None and rtol is not None:
        raise ValueError("linalg.matrix_rank: give tol or rtol, not both.")
    a = detach(operand(A))
    if a.ndim < 2:
        return astype(np.any(a != 0), np.intp)
    a = matrices(a, "matrix_rank")
    s = svd(a, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.sum(s > operand(tol)[..., None], -1)
    return np.sum(_above(s, _rounding(a) if rtol is None else operand(rtol)), -1)
