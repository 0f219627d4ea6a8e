"""A program, ready to run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.program.ir import Program
from autodiff.program.prune import prune
from autodiff.program.replay import replay


@dataclass(frozen=True)
class StepSummary:
    """One step of an executable, for `explain()` and for pictures."""

    kind: str  # "loop", "matmul", "scatter", "check" or "numpy"
    shape: tuple[int, ...]
    operations: tuple[str, ...]
    after: tuple[int, ...]  # the steps whose results it reads


@dataclass(frozen=True)
class Executable:
    """`run(*inputs)` returns a tuple of arrays that nothing else holds, one for each output.

    Inputs are ndarrays of any layout, NumPy scalars or Python floats, and are not written to. It returns
    None, having changed nothing, if an input has another shape or dtype, an `expect` fails, an operation
    raises an error, or another thread is running it. A plain call then gives the answer or the error.
    """

    run: Callable[..., tuple[Any, ...] | None]
    steps: tuple[StepSummary, ...]
    native: bool


def build(program: Program) -> Executable:
    """Compile a program."""
    program = prune(program)

    def run(*inputs: Any) -> tuple[Any, ...] | None:
        arrays = [np.asarray(value) for value in inputs]
        if any((a.shape, a.dtype) != (var.shape, var.dtype) for a, var in zip(arrays, program.inputs)):
            return None
        try:
            with np.errstate(all="ignore"):
                return tuple(map(np.array, replay(program, arrays)))
        except Exception:
            return None

    producer = {op.out: i for i, op in enumerate(program.ops)}
    steps = tuple(
        StepSummary(
            "numpy",
            op.out.shape,
            (op.primitive.name,),
            tuple(producer[v] for v in op.inputs if v in producer),
        )
        for op in program.ops
    )
    return Executable(run, steps, native=False)
