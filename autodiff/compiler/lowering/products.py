"""Lowering matrix products: thin ones to loops that fuse, most to a tiled kernel, and huge ones to BLAS."""

from __future__ import annotations

import math

from autodiff.compiler.expression import Formula, strides_of
from autodiff.compiler.lowering.arithmetic import UNROLLED, Rule, combine, reduce
from autodiff.compiler.native.matmul_kernel import MatmulKernel, Tiling
from autodiff.compiler.tasks import Routine, Tasks
from autodiff.program.ir import Op

_TINY = 256  # multiplications in one matrix product
# Past this many multiplications, or bytes in the right operand, BLAS's packing for the cache pays.
_HUGE, _HUGE_B = 2**27, 2**22
_DEEP = 512  # a sum several times this long is cut into parts, for accuracy, the cache and the threads


def _is_cut(m: int, n: int, k: int) -> bool:
    return k >= 2 * _DEEP and m * n <= 256 * _DEEP


def _as_loop(tasks: Tasks, a: Formula, b: Formula, batch: tuple[int, ...]) -> Formula:
    (m, k), n = a.shape[-2:], b.shape[-1]
    shape = (*batch, m, k, n)
    left = tasks.broadcast(a.slice([..., None]), shape)
    right = tasks.broadcast(b.slice([..., None, slice(None), slice(None)]), shape)
    terms = Formula(combine("multiply", left.expr, right.expr), shape)
    return reduce(tasks, "add", terms, (len(batch) + 1,)).slice([..., 0, slice(None)])


def _as_kernel(tasks: Tasks, a: Formula, b: Formula, batch: tuple[int, ...]) -> Formula:
    (m, k), n = a.shape[-2:], b.shape[-1]
    a, b = tasks.store(a), b if b.has_dense_rows else tasks.dense(b)
    a, b = a.broadcast((*batch, m, k)), b.broadcast((*batch, k, n))
    if not _is_cut(m, n, k):
        result = tasks.empty((*batch, m, n), a.expr.dtype)
        tiling = Tiling.of(m, n, a.expr.dtype, tasks.target)
        tiles = math.prod((*batch, *tiling.grid(m, n)))
        kernel = MatmulKernel(a.expr.dtype, result.shape, strides_of([a, b, result]), k, tiling, tiles)
        work = tiles * (k + 4) * tiling.rows * math.ceil(tiling.columns / tiling.lanes)
        tasks.done.append(Routine(kernel, (a, b, result), work))
        return result
    parts, every = k // _DEEP, slice(None)
    head, tail = slice(parts * _DEEP), slice(parts * _DEEP, k)
    left = tasks.reshape(a.swapped().slice([..., head, every]), (*batch, parts, _DEEP, m))
    right = tasks.reshape(b.slice([..., head, every]), (*batch, parts, _DEEP, n))
    partial = _as_kernel(tasks, left.swapped(), right, (*batch, parts))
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
            return _thin(tasks, b.swapped(), a.swapped(), batch).swapped()
        return _thin(tasks, a, b, batch)
    b_bytes = (_DEEP if _is_cut(m, n, k) else k) * n * dtype.itemsize
    if (m * n * k > _HUGE and min(m, n, k) > 128) or (m >= 16 and b_bytes > _HUGE_B):
        return None
    if not b.has_dense_rows and b.expr.is_stored and a.swapped().has_dense_rows and m < k:
        return _as_kernel(tasks, b.swapped(), a.swapped(), batch).swapped()  # less to transpose this way
    return _as_kernel(tasks, a, b, batch)


def _thin(tasks: Tasks, a: Formula, b: Formula, batch: tuple[int, ...]) -> Formula:
    """A product of a few rows with a matrix."""
    fits_cache = b.size * b.expr.dtype.itemsize <= 2**20 or b.shape[-1] <= 64
    if b.expr.cost > 1:
        b = tasks.store(b)
    return (_as_kernel if b.has_dense_rows and fits_cache else _as_loop)(tasks, a, b, batch)


RULES: dict[str, Rule] = {"matmul": _matmul}
