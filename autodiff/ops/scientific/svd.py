"""The singular value decomposition.

Each row of a packed result holds a left vector, its value and a right vector. With `full`, the longer
side's spare vectors follow, padded with zeros.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.conversion import conj, detach
from autodiff.ops.registry import implements
from autodiff.ops.scientific.ambiguity import along, gaps, guarded, shared, surely_distinct, with_phase
from autodiff.ops.scientific.eigen import eigh, eigvalsh
from autodiff.ops.scientific.matrices import SVDResult, adjoint, diagonal_matrix, matrices, ratio


def _svd(a: Any, full: bool) -> Any:
    u, s, vh = np.linalg.svd(a, full)
    m, n = a.shape[-2:]
    packed = np.zeros((*a.shape[:-2], max(m, n) if full else min(m, n), m + 1 + n), a.dtype)
    packed[..., : u.shape[-1], :m] = u.mT
    packed[..., : s.shape[-1], m] = s
    packed[..., : vh.shape[-2], m + 1 :] = vh
    return packed


def _split(packed: Any, m: int) -> tuple[Any, Any, Any]:
    """The vectors of the longer side in rows, the values, and the vectors of the shorter side."""
    left, s, right = packed[..., :m], packed[..., m], packed[..., m + 1 :]
    s = s.real if s.dtype.kind == "c" else s
    return (left, s, right) if m >= right.shape[-1] else (right, s, left)


def _unpack(packed: Any, m: int) -> tuple[Any, Any, Any]:
    """The same without padding, and with no derivative for vectors that the matrix does not fix."""
    long, s, short = _split(packed, m)
    rows, k = long.shape[-2], short.shape[-1]
    if rows == k and surely_distinct(s):
        return long, s, short
    # Beside a value of 0, a long vector is free to turn towards the spare ones, or in the complex plane.
    long = guarded(long, s, zero=long.shape[-1] > rows or packed.dtype.kind == "c")
    if rows > k:
        s, short = s[..., :k], short[..., :k, :]
    return long, s, guarded(short, s)


def thin_svd(a: Any) -> tuple[Any, Any, Any]:
    """Left vectors in rows, values and right vectors in rows, so that `a = left.mT @ diag(s) @ right`."""
    m, n = a.shape[-2:]
    long, s, short = _unpack(singular_triples(a, full=False), m)
    return (long, s, short) if m >= n else (short, s, long)


def _svd_rule(g: Any, out: Any, a: Any, full: bool) -> Any:
    """Written for a tall matrix, `u.mT @ diag(s) @ v`. A wide one is its transpose."""
    m, n = a.shape[-2:]
    k = min(m, n)
    (u, s, v), (g_u, g_s, g_v) = _unpack(out, m), _split(g, m)
    if full:  # a single spare vector of a real matrix moves so as to stay orthogonal to the rest
        spare, g_spare, u = u[..., k:, :], g_u[..., k:, :], u[..., :k, :]
        if abs(m - n) > 1 or a.dtype.kind == "c":  # here g_spare is 0 or NaN, whatever they are
            spare = detach(spare)
        g_u, g_s, g_v = g_u[..., :k, :] - (u @ g_spare.mT) @ spare, g_s[..., :k], g_v[..., :k, :]
    if a.dtype.kind == "c":  # a pair turns in opposite directions, until the short vector starts real
        g_v = with_phase(g_v, v, np.arange(k) == 0, (along(g_v, v) - along(g_u, u)).imag)
    left, right, gap = u @ g_u.mT, g_v @ v.mT, gaps(s)
    turn_left, turn_right = left - adjoint(left), adjoint(right) - right
    inner = ratio(turn_left + turn_right, gap) + ratio(turn_left - turn_right, s[..., None] + s[..., None, :])
    inner = 0.5 * inner + diagonal_matrix(shared(g_s, gap))
    if m == n:
        return adjoint(u) @ inner @ conj(v)
    outside = ratio(g_u.mT, s[..., None, :])
    total = (adjoint(u) @ (inner - ratio(left, s[..., None, :])) + outside) @ conj(v)
    return total if m > n else total.mT


def _svdvals_rule(g: Any, out: Any, a: Any) -> Any:
    left, s, right = thin_svd(a)
    return conj(left.mT @ (shared(g, gaps(s))[..., None] * right))


singular_triples = Primitive("svd", _svd, _svd_rule, kind=Kind.OPAQUE, saves=False, core=(2,))
singular_values = Primitive("svdvals", np.linalg.svdvals, _svdvals_rule, kind=Kind.OPAQUE, core=(2,))


def _from_eigenvalues(a: Any, compute_uv: bool) -> Any:
    if not compute_uv:
        return np.sort(abs(eigvalsh(a)))[..., ::-1]
    values, u = eigh(a)
    order = np.argsort(abs(values))[..., ::-1]
    values, u = np.take_along_axis(values, order, -1), np.take_along_axis(u, order[..., None, :], -1)
    signs = 1 - 2 * np.signbit(values).astype(values.dtype)
    return SVDResult(u, values * signs, adjoint(u * signs[..., None, :]))


@implements(np.linalg.svd)
def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    a = matrices(a, "svd", square=hermitian)
    if hermitian:
        return _from_eigenvalues(a, compute_uv)
    if not compute_uv:
        return singular_values(a)
    m, n = a.shape[-2:]
    long, s, short = _unpack(singular_triples(a, full=bool(full_matrices) and m != n), m)
    return SVDResult(long.mT, s, short) if m >= n else SVDResult(short.mT, s, long)


@implements(np.linalg.svdvals)
def svdvals(x: Any) -> Any:
    return singular_values(matrices(x, "svdvals"))
