"""Lowering linear systems, inverses, determinants and Cholesky factors.

Small matrices are eliminated natively. Where one proves nearly singular, NumPy's function is called after
all, so its errors and its answers for such matrices stay what they are in a plain call.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from autodiff.compiler.expression import Expr, Formula, Shape, constant, counter, load, strides_of
from autodiff.compiler.lowering.arithmetic import Rule, combine, reduce
from autodiff.compiler.native.builder import BOOL, FLOAT64
from autodiff.compiler.native.elimination_kernel import EliminationKernel
from autodiff.compiler.native.matmul_kernel import Tiling
from autodiff.compiler.native.solve_kernel import SolveKernel
from autodiff.compiler.tasks import Call, Routine, Tasks
from autodiff.program.ir import Op

_SMALL, _LARGEST_TRIANGLE = 64, 1024  # rows
_DOUBTFUL = 1e-10  # a pivot's share of the largest element
_ALL = slice(None)


def _substituted(tasks: Tasks, a: Formula, b: Formula, shape: Shape, lower: bool) -> Formula:
    """The x of this shape for which a @ x = b. Only one triangle of `a` is read."""
    dtype, (*batch, m, n) = a.expr.dtype, shape
    a, x = tasks.store(a).broadcast((*batch, m, m)), tasks.empty(shape, dtype)
    b = b if b.has_dense_rows else tasks.dense(b)
    way = slice(None, None, 1 if lower else -1)  # an upper triangle is a lower one, backwards
    rows = [..., way, _ALL]
    arrays = a.slice([..., way, way]), b.broadcast(shape).slice(rows), x.slice(rows)
    tiling = Tiling.of(min(m, 4), n, dtype, tasks.target)
    panels = math.prod((*batch, tiling.grid(m, n)[1]))
    kernel = SolveKernel(dtype, shape, strides_of(arrays), tiling, panels)
    tasks.done.append(Routine(kernel, arrays, 2 * panels * m * m))
    return x


def _solve_triangular(tasks: Tasks, op: Op, a: Formula, b: Formula) -> Formula | None:
    if a.shape[-1] > _LARGEST_TRIANGLE:
        return None
    return _substituted(
        tasks, a.astype(op.out.dtype), b.astype(op.out.dtype), op.out.shape, op.params["lower"]
    )


def _over(test: str, shape: Shape) -> Expr:
    """A comparison of each element's row with its column."""
    return combine(test, counter(shape, len(shape) - 2), counter(shape, len(shape) - 1), dtype=BOOL)


def _holds(tasks: Tasks, test: Expr, shape: Shape) -> Expr:
    return reduce(tasks, "minimum", Formula(test, shape), tuple(range(len(shape)))).pick([]).expr


class _Elimination:
    """Eliminates in `a`, and does the same to `b`. NumPy works in float64 too, whatever it is given."""

    def __init__(self, tasks: Tasks, a: Formula, b: Formula | None = None, pivoting: bool = True) -> None:
        self.tasks, (*batch, n, _) = tasks, a.shape
        used = n + (b.shape[-1] if b else 0)
        lanes = min(tasks.target.lanes(FLOAT64), 1 << (used - 1).bit_length())
        count, width = math.prod(batch), math.ceil(used / lanes) * lanes
        work = tasks.empty((*batch, n, width), FLOAT64)
        work.expr.source.rewritten = True
        self.upper, self.right, spare = (
            work.slice([..., slice(*s)]) for s in ((n,), (n, used), (used, width))
        )
        for value, place in ((a, self.upper), (b, self.right), (Formula(constant(0, FLOAT64), ()), spare)):
            if value is not None:
                tasks.add("set", value.astype(FLOAT64).broadcast(place.shape), place)
        kernel = EliminationKernel((count, n, width), lanes, pivoting, count)
        tasks.done.append(Routine(kernel, (work, work), count * n * n * (2 * width / lanes + 8)))
        *outer, row, column = self.upper.expr.strides
        self.pivots = Formula(load(work.expr.source, 0, (*outer, 0, row + column)), (*batch, 1, n))
        sizes = Formula(combine("absolute", a.astype(FLOAT64).expr), a.shape)
        largest = reduce(tasks, "maximum", sizes, (len(batch), len(batch) + 1))
        least = combine("multiply", largest.broadcast(self.pivots.shape).expr, constant(_DOUBTFUL, FLOAT64))
        pivots = combine("absolute", self.pivots.expr) if pivoting else self.pivots.expr
        self.trusted = _holds(tasks, combine("greater", pivots, least, dtype=BOOL), self.pivots.shape)

    def solution(self) -> Formula:
        return _substituted(self.tasks, self.upper, self.right, self.right.shape, lower=False)

    def sign_and_log(self) -> tuple[Expr, Expr]:
        """Of the determinant, as formulas over the stack."""
        (*batch, _, _), pivots = self.pivots.shape, self.pivots.expr
        terms = {"multiply": combine("sign", pivots), "add": combine("log", combine("absolute", pivots))}
        totals = [
            reduce(self.tasks, name, Formula(term, self.pivots.shape), (len(batch) + 1,))
            for name, term in terms.items()
        ]
        sign, log = (total.slice([..., 0, 0]).expr for total in totals)
        return sign, log


def _guarded(lower: Callable[..., tuple[_Elimination, Formula]]) -> Rule:
    """A rule for small matrices, which leaves a doubtful result to be overwritten by NumPy's."""

    @functools.wraps(lower)
    def rule(tasks: Tasks, op: Op, *given: Formula) -> Formula | None:
        a = given[(op.primitive.core or ()).index(2)]  # the first argument that holds matrices
        shared = len(op.out.shape) > 2 and a.shape[:-2] != op.out.shape[:-2] and len(given) > 1
        if a.shape[-1] > (8 if shared else _SMALL):  # NumPy factorises a shared matrix only once
            return None
        args = [tasks.store(arg) for arg in given]
        elimination, value = lower(tasks, op, *args)
        result = tasks.scratch(value.astype(op.out.dtype))
        finite = _holds(tasks, combine("isfinite", result.expr, dtype=BOOL), result.shape)
        doubt = combine("invert", combine("bitwise_and", elimination.trusted, finite))
        tasks.done.append(Call(op, args, result.expr.source, tasks.store(Formula(doubt, ()))))
        return result

    return rule


@_guarded
def _solve(tasks: Tasks, op: Op, a: Formula, b: Formula) -> tuple[_Elimination, Formula]:
    elimination = _Elimination(tasks, a.broadcast(op.out.shape[:-2] + a.shape[-2:]), b)
    return elimination, elimination.solution()


def _inverse(tasks: Tasks, op: Op, a: Formula) -> tuple[_Elimination, Formula]:
    elimination = _Elimination(tasks, a, Formula(_over("equal", a.shape), a.shape))
    return elimination, elimination.solution()


@_guarded
def _cofactors(tasks: Tasks, op: Op, det: Formula, a: Formula) -> tuple[_Elimination, Formula]:
    elimination, inverse = _inverse(tasks, op, a)
    tiny = constant(np.finfo(det.expr.dtype).tiny, det.expr.dtype)
    normal = _holds(tasks, combine("greater", combine("absolute", det.expr), tiny, dtype=BOOL), det.shape)
    elimination.trusted = combine("bitwise_and", elimination.trusted, normal)
    factor = det.astype(FLOAT64).slice([..., None, None]).broadcast(op.out.shape)
    swapped = inverse.swapped().broadcast(op.out.shape)
    return elimination, Formula(combine("multiply", swapped.expr, factor.expr), op.out.shape)


@_guarded
def _det(tasks: Tasks, op: Op, a: Formula) -> tuple[_Elimination, Formula]:
    """From the logarithm, as NumPy's is, so that only the result can overflow."""
    elimination = _Elimination(tasks, a)
    sign, log = elimination.sign_and_log()
    return elimination, Formula(combine("multiply", sign, combine("exp", log)), op.out.shape)


@_guarded
def _slogdet(tasks: Tasks, op: Op, a: Formula) -> tuple[_Elimination, Formula]:
    elimination, packed = _Elimination(tasks, a), tasks.empty(op.out.shape, FLOAT64)
    for i, part in enumerate(elimination.sign_and_log()):
        tasks.add("set", Formula(part, a.shape[:-2]), packed.slice([..., i]))
    return elimination, packed


@_guarded
def _cholesky(tasks: Tasks, op: Op, a: Formula) -> tuple[_Elimination, Formula]:
    """With no pivoting, elimination leaves the factor's columns as rows, each times its diagonal element."""
    below = _over("greater_equal", a.shape)
    symmetric = Formula(combine("where", below, a.expr, a.swapped().expr), a.shape)
    elimination = _Elimination(tasks, symmetric, pivoting=False)
    roots = Formula(combine("sqrt", elimination.pivots.expr), elimination.pivots.shape)
    factor = combine("divide", elimination.upper.swapped().expr, tasks.broadcast(roots, a.shape).expr)
    return elimination, Formula(combine("where", below, factor, constant(0, FLOAT64)), a.shape)


RULES: dict[str, Rule] = {
    "solve_triangular": _solve_triangular,
    "solve": _solve,
    "inv": _guarded(_inverse),
    "inv_or_nan": _guarded(_inverse),
    "cofactors": _cofactors,
    "det": _det,
    "slogdet": _slogdet,
    "cholesky": _cholesky,
}
