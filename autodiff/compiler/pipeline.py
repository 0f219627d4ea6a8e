"""The passes from a simplified program to native code, in order."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from autodiff.compiler.chunks import split_steps
from autodiff.compiler.expression import Buffer, forget_expressions
from autodiff.compiler.fusion import fuse
from autodiff.compiler.link import link
from autodiff.compiler.lowering import lower
from autodiff.compiler.native.loop_kernel import LoopKernel
from autodiff.compiler.native.machine import Target, host
from autodiff.compiler.steps import Step, make_steps
from autodiff.compiler.summary import StepSummary
from autodiff.compiler.tasks import Call
from autodiff.program.ir import Program

_lock = threading.RLock()  # over the table of expressions and LLVM's code generator
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)
_PLUMBING = {"const", "scalar", "index", "load", "set", "astype"}
_REDUCTIONS = {"add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min"}


def plan(program: Program, target: Target) -> list[Step]:
    """The steps that run a program on this processor."""
    with _lock:
        try:
            return list(split_steps(make_steps(fuse(lower(program, target)), target), target))
        finally:
            forget_expressions()


def compile_natively(
    program: Program, target: Target | None = None
) -> tuple[Callable[..., Any], tuple[StepSummary, ...]]:
    with _lock:
        steps = plan(program, target or host())
        return link(program, steps, target or host()), tuple(_summaries(steps))


def _summaries(steps: Sequence[Step]) -> Iterator[StepSummary]:
    writers: dict[Buffer, int] = {}
    for number, step in enumerate(steps):
        after = tuple(sorted({writers[buffer] for buffer in step.reads if buffer in writers}))
        writers |= dict.fromkeys(step.writes, number)
        action = step.action
        if isinstance(action, LoopKernel):
            names = [
                _REDUCTIONS.get(line.combine, line.op) for line in action.body if line.op not in _PLUMBING
            ]
            yield StepSummary("loop", action.shape, tuple(names) or ("copy",), after)
        elif isinstance(action, Call):
            kind = "numpy" if action.only_if is None else "standby"
            yield StepSummary(kind, action.op.out.shape, (action.op.primitive.name,), after)
        else:
            name = type(action).__name__.removesuffix("Kernel").lower()
            yield StepSummary("matmul" if name == "matmul" else "loop", action.shape, (name,), after)
