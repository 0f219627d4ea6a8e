"""Eigenvalues and eigenvectors. Each row of a packed result holds a vector and then its value."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.conversion import conj
from autodiff.ops.registry import implements
from autodiff.ops.scientific.ambiguity import along, gaps, guarded, repeated, shared, with_phase
from autodiff.ops.scientific.matrices import (
    EighResult,
    EigResult,
    diagonal_matrix,
    matrices,
    onto_lower,
    ratio,
)
from autodiff.ops.scientific.solving import inverse_or_nan


def _pack(values: Any, vectors: Any) -> Any:
    return np.concatenate((vectors.mT, values[..., None]), -1)


def _unpack(packed: Any, real: bool) -> tuple[Any, Any]:
    values = packed[..., -1]
    if real and values.dtype.kind == "c":
        values = values.real
    return values, guarded(packed[..., :-1], values)


def _in_eigenbasis(g_values: Any, g_rows: Any, values: Any, rows: Any) -> Any:
    gap = gaps(values)
    return ratio(rows @ g_rows.mT, gap) + diagonal_matrix(shared(g_values, gap))


def _onto_triangle(g: Any, upper: bool) -> Any:
    return onto_lower(g.mT).mT if upper else onto_lower(g)


def _eigh_rule(g: Any, out: Any, a: Any, upper: bool) -> Any:
    (values, rows), g_rows, n = _unpack(out, real=True), g[..., :-1], a.shape[-1]
    if a.dtype.kind == "c" and n:
        pivot = np.arange(n) == (n - 1 if upper else 0)  # where the reduction to a real matrix starts
        g_rows = with_phase(g_rows, rows, pivot, along(g_rows, rows).imag)
    inner = _in_eigenbasis(g[..., -1].real, g_rows, values, rows)
    return _onto_triangle(conj(rows).mT @ inner @ rows, upper)


def _eigvalsh_rule(g: Any, out: Any, a: Any, upper: bool) -> Any:
    values, rows = _unpack(hermitian_pairs(a, upper=upper), real=True)
    return _onto_triangle(conj(rows).mT @ (shared(g, gaps(values))[..., None] * rows), upper)


def _eig(a: Any) -> Any:
    return _pack(*np.linalg.eig(a)).astype(np.promote_types(a.dtype, np.complex64), copy=False)


def _eig_rule(g: Any, out: Any, a: Any) -> Any:
    (values, rows), g_rows, n = _unpack(out, real=False), g[..., :-1], a.shape[-1]
    if not n:
        return None
    # Each vector has length 1, and its largest element is real.
    factor, pivot = along(g_rows, rows), np.arange(n) == np.argmax(abs(rows.real), -1, keepdims=True)
    g_rows = with_phase(g_rows - factor.real * conj(rows), rows, pivot, factor.imag)
    dual = inverse_or_nan(rows)
    # A defective matrix has too few eigenvectors, and its eigenvalues have no derivative.
    parallel = abs(dual).max(-2, keepdims=True) > np.finfo(a.dtype).eps ** -0.5
    defective = parallel & repeated(values, zero=False).mT
    dual = dual * np.where(defective, dual.dtype.type(np.nan), 1)
    return dual @ _in_eigenbasis(g[..., -1], g_rows, values, rows) @ rows


hermitian_pairs = Primitive(
    "eigh",
    lambda a, upper: _pack(*np.linalg.eigh(a, "LU"[upper])),  # type: ignore[call-overload]
    _eigh_rule,
    kind=Kind.OPAQUE,
    saves=False,
    core=(2,),
)
hermitian_values = Primitive(
    "eigvalsh",
    lambda a, upper: np.linalg.eigvalsh(a, "LU"[upper]),  # type: ignore[call-overload]
    _eigvalsh_rule,
    kind=Kind.OPAQUE,
    core=(2,),
)
# Always complex, since a primitive's dtype may not depend on values.
general_pairs = Primitive("eig", _eig, _eig_rule, kind=Kind.OPAQUE, saves=False, core=(2,))


def _is_upper(triangle: str, caller: str) -> bool:
    if triangle.upper() not in ("L", "U"):
        raise ValueError(f"linalg.{caller}: UPLO must be 'L' or 'U', not {triangle!r}.")
    return triangle.upper() == "U"


@implements(np.linalg.eigh)
def eigh(a: Any, UPLO: str = "L") -> Any:
    packed = hermitian_pairs(matrices(a, "eigh", square=True), upper=_is_upper(UPLO, "eigh"))
    values, rows = _unpack(packed, real=True)
    return EighResult(values, rows.mT)


@implements(np.linalg.eigvalsh)
def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    return hermitian_values(matrices(a, "eigvalsh", square=True), upper=_is_upper(UPLO, "eigvalsh"))


def _eig_as_numpy(a: Any, caller: str) -> Any:
    """Older NumPys give real results where the eigenvalues are real: a branch, which a recording notes."""
    packed = general_pairs(matrices(a, caller, square=True))
    may_be_real = np.linalg.eigvals(np.ones((1, 1), a.dtype)).dtype.kind != "c"
    return packed.real if may_be_real and np.all(packed[..., -1].imag == 0) else packed


@implements(np.linalg.eig)
def eig(a: Any) -> Any:
    values, rows = _unpack(_eig_as_numpy(a, "eig"), real=False)
    return EigResult(values, rows.mT)


@implements(np.linalg.eigvals)
def eigvals(a: Any) -> Any:
    return _eig_as_numpy(a, "eigvals")[..., -1]
