"""Lowering running sums, products and extremes."""

from __future__ import annotations

import math

from autodiff.compiler.expression import Formula, strides_of
from autodiff.compiler.lowering.arithmetic import Rule
from autodiff.compiler.native.scan_kernel import ScanKernel
from autodiff.compiler.tasks import Routine, Tasks
from autodiff.program.ir import Op


def _scan(combine: str) -> Rule:
    def rule(tasks: Tasks, op: Op, x: Formula) -> Formula:
        dtype, axis = op.out.dtype, op.params["axis"]
        x, result = tasks.store(x.astype(dtype)), tasks.empty(x.shape, dtype)
        others: list[int | None] = [a for a, n in enumerate(x.shape) if a != axis and n > 1] or [None]
        arrays = tuple(array.pick([*others[:-1], axis, others[-1]]) for array in (x, result))
        shape, lanes = arrays[0].shape, 1
        if all(array.expr.strides[-1] == 1 for array in arrays):
            lanes = min(tasks.target.lanes(dtype), 1 << shape[-1].bit_length() - 1)
        columns = math.prod(shape[:-2]) * math.ceil(shape[-1] / lanes)
        kernel = ScanKernel(dtype, combine, shape, strides_of(arrays), lanes, columns)
        tasks.done.append(Routine(kernel, arrays, 6 * columns * shape[-2]))
        return result

    return rule


RULES: dict[str, Rule] = {
    "cumsum": _scan("add"),
    "cumprod": _scan("multiply"),
    "cummax": _scan("maximum"),
    "cummin": _scan("minimum"),
}
