"""From a Program to tasks. An operation becomes a formula, and is stored only where that pays."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.compiler.expression import Buffer, Formula, constant, leaves, stored
from autodiff.compiler.lowering import arithmetic, products, routing, scans, systems
from autodiff.compiler.native.builder import TYPES
from autodiff.compiler.native.machine import Target
from autodiff.compiler.tasks import Call, Task, Tasks
from autodiff.core.primitive import PRIMITIVES
from autodiff.program.ir import Op, Program, Var, expect

# Each takes the tasks so far, the operation and its arguments, and gives None to leave it to NumPy.
_RULES = arithmetic.RULES | routing.RULES | products.RULES | scans.RULES | systems.RULES
_MOST_COST, _MOST_LEAVES = 150, 16  # of one formula; these also bound the depth of recursion over it
_RECOMPUTED = 12  # the most arithmetic to repeat in order not to store a value with several uses


def lower(program: Program, target: Target) -> list[Task]:
    """The program's tasks. The buffers of its inputs, then its outputs, have the slots from 1 up."""
    tasks = Tasks(target)
    values = {var: _constant(array) for var, array in program.constants.items()}
    for slot, var in enumerate(program.inputs, 1):
        values[var] = stored(Buffer(_size(var), var.dtype, slot), var.shape)
    outputs, uses = set(program.outputs), dict.fromkeys(program.outputs, 1)
    for op in program.ops:
        for var in set(op.inputs):
            uses[var] = uses.get(var, 0) + 1
    for op in program.ops:
        args = [tasks.latest(values[arg]) if type(arg) is Var else arg for arg in op.args]
        value = _native(tasks, op, args) or _call(tasks, op, args)
        if op.out in outputs and op.out.dtype in TYPES and value.size:
            value = tasks.dense(value)  # at once, so that its other uses share that loop
        values[op.out] = tasks.store(value) if _worth_storing(value, uses.get(op.out, 0)) else value
    for slot, var in enumerate(program.outputs, len(program.inputs) + 1):
        if _size(var):
            _own_buffer(tasks, values[var], var).slot = slot
    return tasks.done


def _size(var: Var) -> int:
    return int(np.prod(var.shape))


def _constant(array: Any) -> Formula:
    if array.dtype in TYPES and array.size:
        bits = array.view(f"u{array.itemsize}")
        if array.size == 1 or (bits == bits.flat[0]).all():
            return Formula(constant(array.flat[0], array.dtype), array.shape)
    return stored(Buffer(array.size, array.dtype, constant=array), array.shape)


def _native(tasks: Tasks, op: Op, args: list[Any]) -> Formula | None:
    primitive = op.primitive
    if not primitive.is_registered and primitive is not expect:
        return None  # a user's own, whatever its name
    for var in (op.out, *op.inputs):
        if var.dtype not in TYPES or 0 in var.shape:
            return None
    return _RULES.get(primitive.name, arithmetic.ufunc)(tasks, op, *args)


def _call(tasks: Tasks, op: Op, args: list[Any]) -> Formula:
    result = tasks.empty(op.out.shape, op.out.dtype)
    args = [tasks.store(arg) if type(arg) is Formula else arg for arg in args]
    tasks.done.append(Call(op, args, result.expr.source))
    return result


def _worth_storing(value: Formula, uses: int) -> bool:
    expr = value.expr
    if expr.cost > _MOST_COST or len(expr.leaves) > _MOST_LEAVES:
        return True
    if uses < 2 or not expr.cost:
        return False
    size = value.size
    full = [leaf for leaf in leaves(expr) if leaf.op == "load" and leaf.source.size >= size]
    return expr.cost * (uses - 1) > _RECOMPUTED or len(full) > 2


def _own_buffer(tasks: Tasks, value: Formula, var: Var) -> Buffer:
    """A buffer that holds just this output."""
    native = var.dtype in TYPES
    place = tasks.dense(value) if native else value
    buffer = place.expr.source
    if buffer.size == place.size and not buffer.slot and buffer.constant is None:
        return buffer
    if native:
        return tasks.copy(place).expr.source
    return _call(tasks, Op(PRIMITIVES["identity"], (var,), {}, var), [place]).expr.source
