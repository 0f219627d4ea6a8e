"""Determinants. `det` is a polynomial, so it has every derivative at singular matrices too."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np

from autodiff.core.cotangent import is_finite
from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.conversion import conj, detach
from autodiff.ops.registry import implements
from autodiff.ops.scientific.matrices import SlogdetResult, matrices, widened
from autodiff.ops.scientific.solving import inverse_or_nan

_TINY = {code: np.finfo(code).tiny for code in "fdFD"}


def _per_matrix(numbers: Any) -> Any:
    """A number for each matrix of a stack, shaped to multiply it."""
    return numbers[..., None, None] if numbers.ndim else numbers


def _products_without(s: Any, count: int) -> Any:
    """At [..., i, j, ...], the product of the rest of `s`; 0 where two of the `count` indices agree."""
    n, zero = s.shape[-1], s == 0
    indices = np.ix_(*[range(n)] * count)

    def rest(terms: Any) -> Any:
        total = terms.sum(-1).reshape(s.shape[:-1] + (1,) * count)
        return total - sum(terms[..., i] for i in indices)

    wanted = rest(zero.astype(int)) == 0
    for i, j in itertools.combinations(indices, 2):
        wanted &= i != j
    mantissas, exponents = np.frexp(np.where(zero, 1, s))  # apart, so that only the result can overflow
    logs = rest(np.log2(mantissas))
    return np.where(wanted, np.ldexp(np.exp2(logs % 1), rest(exponents) + (logs // 1).astype(int)), 0)


def _cofactors_by_svd(a: Any, directions: tuple[Any, ...]) -> Any:
    """Leibniz's formula, in the bases in which `a` is diagonal. It never divides by a singular value."""
    finite = np.isfinite(a).all((-2, -1), keepdims=True)
    u, s, vh = np.linalg.svd(widened(np.where(finite, a, 0)))
    u, vh = conj(u), conj(vh)
    turned = [u.mT @ direction @ vh.mT for direction in directions]
    rows = list(range(len(directions) + 1))
    products, total = _products_without(s, len(rows)), 0
    for columns in itertools.permutations(rows):
        operands: list[Any] = [products, [..., *rows]]
        for i, direction in enumerate(turned, 1):
            operands += direction, [..., i, columns[i]]
        if columns[0]:
            term = np.einsum(*operands, [..., 0, columns[0]])
        else:
            term = np.einsum(*operands, [..., 0])[..., None] * np.eye(a.shape[-1])
        total = total + term * (-1) ** sum(i > j for i, j in itertools.combinations(columns, 2))
    phase = conj(np.sign(np.linalg.det(u) * np.linalg.det(vh)))[..., None, None]
    return np.where(finite, phase * (u @ total @ vh), np.nan).astype(np.result_type(a, *directions))


def _cofactors(det: Any, a: Any, *directions: Any) -> Any:
    if not directions and not np.count_nonzero(abs(det) < _TINY[a.dtype.char]):
        quick = inverse_or_nan.forward(a).mT * _per_matrix(det)
        if is_finite(quick.mT):
            return quick
    return _cofactors_by_svd(a, directions)


def _cofactors_rule(g: Any, out: Any, det: Any, a: Any, *directions: Any) -> list[Any]:
    """The derivatives of `det` are symmetric in their directions, so `g` is just one more."""
    count = len(directions)
    swapped = [cofactors(count)(det, a, g, *directions[:i], *directions[i + 1 :]) for i in range(count)]
    return [None, cofactors(count + 1)(det, a, g, *directions), *swapped]


@functools.cache
def cofactors(order: int) -> Primitive:
    """The matrix of cofactors, differentiated along `order` directions. `det` only saves it work."""
    core = (0, *[2] * (order + 1))
    return Primitive(
        "cofactors", _cofactors, joint=_cofactors_rule, kind=Kind.OPAQUE, core=core, register=not order
    )


_first_cofactors = cofactors(0)


def _slogdet(a: Any) -> Any:
    packed = np.empty((*a.shape[:-2], 2), a.dtype)
    packed[..., 0], packed[..., 1] = np.linalg.slogdet(a)
    return packed


def _slogdet_rule(g: Any, out: Any, a: Any) -> Any:
    weight = g[..., 1]
    if a.dtype.kind == "c":
        weight = weight.real + 1j * (g[..., 0] * out[..., 0]).imag
    return _per_matrix(weight) * inverse_or_nan(a).mT


determinant = Primitive(
    "det",
    np.linalg.det,
    lambda g, out, a: _per_matrix(g) * _first_cofactors(out, a),
    kind=Kind.OPAQUE,
    core=(2,),
)
sign_and_log = Primitive("slogdet", _slogdet, _slogdet_rule, kind=Kind.OPAQUE, core=(2,))


@implements(np.linalg.det)
def det(a: Any) -> Any:
    return determinant(matrices(a, "det", square=True))


@implements(np.linalg.slogdet)
def slogdet(a: Any) -> Any:
    packed = sign_and_log(matrices(a, "slogdet", square=True))
    if packed.dtype.kind == "c":
        return SlogdetResult(packed[..., 0], packed[..., 1].real)
    return SlogdetResult(detach(packed[..., 0]), packed[..., 1])
