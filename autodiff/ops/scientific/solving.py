"""Linear systems, inverses and powers of square matrices."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor
from autodiff.ops.registry import implements, operand
from autodiff.ops.scientific.matrices import matrices
from autodiff.ops.shape import broadcast_to, reshape, transpose

_BLOCK = 48  # a triangular system larger than this is halved, which leaves most of the work to matmul


def _solve(a: Any, b: Any) -> Any:
    if b.ndim == 2 or math.prod(a.shape[:-2]) != 1 or a.ndim > b.ndim or not b.size:
        return np.linalg.solve(a, b)
    columns = np.moveaxis(b, -2, 0)  # one matrix, as in a Jacobian: factorise it once
    x = np.linalg.solve(a.reshape(a.shape[-2:]), columns.reshape(len(columns), -1))
    return np.moveaxis(x.reshape(columns.shape), 0, -2)


def _solve_rule(g: Any, x: Any, a: Any, b: Any) -> list[Any]:
    y = solved(a.mT, g)
    return [-y * x.mT if x.shape[-1] == 1 else -y @ x.mT, y]


def _or_nan(function: Any, a: Any, *rest: Any) -> Any:
    """`function` of a stack of matrices, with NaN for the singular ones."""
    try:
        return function(a, *rest)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(a).sign == 0)[..., None, None]
        regular = np.where(singular, np.eye(a.shape[-1], dtype=a.dtype), a)
        return np.where(singular, np.nan, function(regular, *rest))


def _inverse_rule(g: Any, out: Any, a: Any) -> Any:
    return -(out.mT @ g @ out.mT)


def _solve_triangular(a: Any, b: Any, lower: bool) -> Any:
    """By substitution, which is what LU comes to on an upper triangle. An inverse would lose digits."""
    n = a.shape[-1]
    if n <= _BLOCK:
        if lower:
            return _solve_triangular(a[..., ::-1, ::-1], b[..., ::-1, :], False)[..., ::-1, :].copy()
        return _or_nan(_solve, a, b)
    halves = slice(n // 2), slice(n // 2, n)
    first, second = halves if lower else halves[::-1]
    x = _solve_triangular(a[..., first, first], b[..., first, :], lower)
    y = _solve_triangular(a[..., second, second], b[..., second, :] - a[..., second, first] @ x, lower)
    return np.concatenate((x, y) if lower else (y, x), -2)


def _triangular_rule(g: Any, x: Any, a: Any, b: Any, lower: bool) -> list[Any]:
    y = solved_triangular(a.mT, g, lower=not lower)
    return [-y @ x.mT, y]


solved: Primitive = Primitive("solve", _solve, joint=_solve_rule, kind=Kind.OPAQUE, core=(2, 2))
inverse = Primitive("inv", np.linalg.inv, _inverse_rule, kind=Kind.OPAQUE, saves=False, core=(2,))
# These two are for rules, where a singular matrix must spoil its own gradient and not stop the sweep.
inverse_or_nan = Primitive(
    "inv_or_nan", lambda a: _or_nan(np.linalg.inv, a), _inverse_rule, kind=Kind.OPAQUE, saves=False, core=(2,)
)
solved_triangular: Primitive = Primitive(  # the other triangle of `a` holds zeros
    "solve_triangular", _solve_triangular, joint=_triangular_rule, kind=Kind.OPAQUE, core=(2, 2)
)


@implements(np.linalg.solve)
def solve(a: Any, b: Any) -> Any:
    a, b = matrices(a, "solve", square=True), operand(b)
    if not b.ndim or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(f"linalg.solve: shape {b.shape} is no right-hand side for shape {a.shape}.")
    if b.ndim > 1:
        return solved(a, b)
    return reshape(solved(a, reshape(b, (*b.shape, 1))), a.shape[:-1])


@implements(np.linalg.inv)
def inv(a: Any) -> Any:
    return inverse(matrices(a, "inv", square=True))


@implements(np.linalg.tensorinv)
def tensorinv(a: Any, ind: int = 2) -> Any:
    if ind <= 0:
        raise ValueError(f"linalg.tensorinv: ind must be positive, not {ind}.")
    before, after = a.shape[:ind], a.shape[ind:]
    return reshape(inv(reshape(a, (math.prod(before), math.prod(after)))), after + before)


@implements(np.linalg.tensorsolve)
def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Any:
    a, b = operand(a), operand(b)
    if axes is not None:
        a = transpose(a, [*(i for i in range(a.ndim) if i not in axes), *axes])
    shape = a.shape[b.ndim :]
    square = reshape(a, (math.prod(a.shape[: b.ndim]), math.prod(shape)))
    return reshape(solve(square, reshape(b, b.size)), shape)


@implements(np.linalg.matrix_power)
def matrix_power(a: Any, n: int) -> Any:
    floats, n = matrices(a, "matrix_power", square=True), operator.index(n)
    if n == 0:
        return Tensor(broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape))
    square = inverse(floats) if n < 0 else a
    result = square
    for bit in bin(abs(n))[3:]:
        result = result @ result @ square if bit == "1" else result @ result
    return result
