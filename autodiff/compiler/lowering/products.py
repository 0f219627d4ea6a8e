"""Lowering matrix products: thin ones to loops that fuse, most to a tiled kernel, and huge ones to BLAS."""

from __future__ import annotations

import math

from autodiff.compiler.expression import Formula, strides_of
from autodiff.compiler.lowering.arithmetic import UNROLLED, Rule, combine, reduce
from autodiff.compiler.native.matmul_kernel import MatmulKernel, Tiling
from autodiff.compiler.native.solve_kernel import SolveKernel
from autodiff.compiler.tasks import Routine, Tasks
from autodiff.program.ir import Op

_TINY = 256  # multiplications in one matrix product
# Past this many multiplications, or bytes in the right operand, BLAS's packing for the cache pays.
_HUGE, _HUGE_B = 2**27, 2**22
_DEEP = 512  # a sum several times this long is cut into parts, for accuracy, the cache and the threads


def _swapped(x: Formula) -> Formula:
    rank = len(x.shape)
    return x.pick([*range(rank - 2), rank - 1, rank - 2])


def _has_dense_rows(x: Formula) -> bool:
    return x.expr.is_stored and x.expr.strides[-1] == 1


def _as_loop(tasks: Tasks, a: Formula, b: Formula, batch: tuple[int, ...]) -> Formula:
    (m, k), n = a.shape[-2:], b.shape[-1]
    shape = (*batch, m, k, n)
    left = tasks.broadcast(a.slice([..., None]), shape)
    right = tasks.broadcast(b.slice([..., None, slice(None), slice(None)]), shape)
    terms = Formula(combine("multiply", left.expr, right.expr), shape)
    return reduce(tasks, "add", terms, (len(batch) + 1,)).slice([..., 0, slice(None)])


def _as_kernel(tasks: Tasks, a: Formula, b: Formula, batch: tuple[int, ...]) -> Formula:
    (m, k), n = a.shape[-2:], b.shape[-1]
    a, b = tasks.store(a), b if _has_dense_rows(b) else tasks.dense(b)
    a, b = a.broadcast((*batch, m, k)), b.broadcast((*batch, k, n))
    if k < 2 * _DEEP or m * n > 256 * _DEEP:
        result = tasks.empty((*batch, m, n), a.expr.dtype)
        tiling = Tiling.of(m, n, a.expr.dtype, tasks.target)
        tiles = math.prod((*batch, *tiling.grid(m, n)))
        kernel = MatmulKernel(a.expr.dtype, result.shape, strides_of([a, b, result]), k, tiling, tiles)
        work = tiles * (k + 4) * tiling.rows * math.ceil(tiling.columns / tiling.lanes)
        tasks.done.append(Routine(kernel, (a, b, result), work))
        return result
    parts, every = k // _DEEP, slice(None)
    head, tail = slice(parts * _DEEP), slice(parts * _DEEP, k)
    left = tasks.reshape(_swapped(a).slice([..., head, every]), (*batch, parts, _DEEP, m))
    right = tasks.reshape(b.slice([..., head, every]), (*batch, parts, _DEEP, n))
    partial = _as_kernel(tasks, _swapped(left), right, (*batch, parts))
    total = reduce(tasks, "add", partial, (len(batch),)).slice([..., 0, every, every])
    if k % _DEEP == 0:
        return total
    rest = _as_kernel(tasks, a.slice([..., tail]), b.slice([..., tail, every]), batch)
    return Formula(combine("add", total.expr, rest.expr), total.shape)


def _matmul(tasks: Tasks, op: Op, a: Formula, b: Formula) -> Formula | None:
    dtype, batch = op.out.dtype, op.out.shape[:-2]
    a, b = a.astype(dtype), b.astype(dtype)
    (m, k), n = a.shape[-2:], b.shape[-1]
    if k <= UNROLLED or m * n * k <= _TINY or dtype.kind != "f":
        return _as_loop(tasks, a, b, batch)
    if min(m, n) <= UNROLLED:  # bound by memory, so the large operand is read as it lies
        if m > n:
            return _swapped(_thin(tasks, _swapped(b), _swapped(a), batch))
        return _thin(tasks, a, b, batch)
    if (math.prod((m, n, k)) > _HUGE and min(m, n, k) > 128) or (
        m >= 16 and k * n * dtype.itemsize > _HUGE_B
    ):
        return None
    if not _has_dense_rows(b) and b.expr.is_stored and _has_dense_rows(_swapped(a)) and m < k:
        return _swapped(_as_kernel(tasks, _swapped(b), _swapped(a), batch))  # less to transpose this way
    return _as_kernel(tasks, a, b, batch)


def _thin(tasks: Tasks, a: Formula, b: Formula, batch: tuple[int, ...]) -> Formula:
    """A product of a few rows with a matrix."""
    fits_cache = b.size * b.expr.dtype.itemsize <= 2**20 or b.shape[-1] <= 64
    if b.expr.cost > 1:
        b = tasks.store(b)
    return (_as_kernel if _has_dense_rows(b) and fits_cache else _as_loop)(tasks, a, b, batch)


def _solve_triangular(tasks: Tasks, op: Op, a: Formula, b: Formula) -> Formula | None:
    dtype, (*batch, m, n) = op.out.dtype, op.out.shape
    if m > 2 * _DEEP:
        return None
    a = tasks.store(a.astype(dtype)).broadcast((*batch, m, m))
    b, x = tasks.dense(b.astype(dtype)), tasks.empty(op.out.shape, dtype)
    way = slice(None, None, 1 if op.params["lower"] else -1)  # an upper triangle is a lower one, backwards
    rows = [..., way, slice(None)]
    arrays = a.slice([..., way, way]), b.broadcast(x.shape).slice(rows), x.slice(rows)
    tiling = Tiling.of(min(m, 4), n, dtype, tasks.target)
    panels = math.prod((*batch, tiling.grid(m, n)[1]))
    kernel = SolveKernel(dtype, x.shape, strides_of(arrays), tiling, panels)
    tasks.done.append(Routine(kernel, arrays, 2 * panels * m * m))
    return x


RULES: dict[str, Rule] = {"matmul": _matmul, "solve_triangular": _solve_triangular}
