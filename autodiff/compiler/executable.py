"""A program, ready to run: as native code where that is possible, and otherwise on NumPy."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.compiler.summary import StepSummary
from autodiff.program.ir import Op, Program, conform
from autodiff.program.prune import prune
from autodiff.program.replay import replay
from autodiff.program.simplify import simplify


@dataclass(frozen=True)
class Executable:
    """`run(*inputs)` returns a tuple of arrays that nothing else uses, one for each output.

    Inputs are ndarrays of any layout, NumPy scalars or Python floats, and are not written to. It returns
    None, having changed nothing, if an input has another shape or dtype, an `expect` fails or an operation
    raises an error. A plain call then gives the answer or the error. Threads may run it at the same time.
    """

    run: Callable[..., tuple[Any, ...] | None]
    steps: tuple[StepSummary, ...]
    native: bool


def build(program: Program) -> Executable:
    """Compile a program."""
    if importlib.util.find_spec("llvmlite") is not None:
        from autodiff.compiler.native.entry import layout_is_known
        from autodiff.compiler.pipeline import compile_natively

        if layout_is_known():
            return Executable(*compile_natively(simplify(program)), native=True)
    return _on_numpy(prune(program))


def _forward(op: Op, args: Sequence[Any]) -> Any:
    return op.primitive.forward(*args, **op.params)


def _on_numpy(program: Program) -> Executable:
    def run(*inputs: Any) -> tuple[Any, ...] | None:
        arrays = conform(inputs, program.inputs)
        if arrays is None:
            return None
        try:
            with np.errstate(all="ignore"):
                return tuple(map(np.array, replay(program, arrays, _forward)))
        except Exception:
            return None

    numbers = {op.out: i for i, op in enumerate(program.ops)}
    steps = []
    for op in program.ops:
        after = tuple(numbers[var] for var in op.inputs if var in numbers)
        steps.append(StepSummary("numpy", op.out.shape, (op.primitive.name,), after))
    return Executable(run, tuple(steps), native=False)
