"""Running a program again, on arrays or on Tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autodiff.core.mode import current_mode, using
from autodiff.program.ir import Op, Program, Var


def evaluate(op: Op, args: Sequence[Any]) -> Any:
    """Apply one operation. What tracked no gradient in the recording tracks none now."""
    if op.tracked or not current_mode().grad:
        return op.primitive(*args, **op.params)
    with using(grad=False):
        return op.primitive(*args, **op.params)


def replay(
    program: Program, inputs: Sequence[Any], step: Callable[[Op, Sequence[Any]], Any] = evaluate
) -> list[Any]:
    """The program's outputs for these inputs, letting go of each value after its last use."""
    values = program.constants | dict(zip(program.inputs, inputs, strict=True))
    last_use = {var: op for op in program.ops for var in op.inputs}
    for var in program.outputs:
        last_use.pop(var, None)
    for op in program.ops:
        values[op.out] = step(op, [values[arg] if type(arg) is Var else arg for arg in op.args])
        for var in op.inputs:
            if last_use.get(var) is op:
                values.pop(var, None)
    return [values[var] for var in program.outputs]
