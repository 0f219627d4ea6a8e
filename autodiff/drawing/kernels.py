"""A jitted function's compiled programs, as pictures of their steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.compiler.executable import Executable, StepSummary, build
from autodiff.core.tensor import Tensor
from autodiff.drawing.picture import Box, Group, Picture, plural
from autodiff.drawing.rehearsal import Rehearsal
from autodiff.tree import flatten, map_leaves

_TITLES = {"loop": "fused loop"}
_MOST_KINDS = 9  # of operation, listed in one box


def _compile_for(function: Callable[..., Any], inputs: Sequence[Any]) -> Executable:
    """What the compiler makes of one call, which is then undone."""
    args = map_leaves(lambda leaf: Tensor(leaf) if isinstance(leaf, np.ndarray) else leaf, inputs)
    rehearsal = Rehearsal()
    results = [leaf for leaf in flatten(rehearsal.run(function, args))[0] if isinstance(leaf, Tensor)]
    written = [cell.output for cell in rehearsal.cells.values() if cell.output is not None]
    rehearsal.program.outputs = [*map(rehearsal.var, results), *written]
    return build(rehearsal.program)


def kernel_picture(jitted: Any, inputs: Sequence[Any]) -> Picture:
    """One frame for each program, with a box for each step and an arrow for each array between steps."""
    name = getattr(jitted, "__name__", "function")
    executables = [_compile_for(jitted, inputs)] if inputs else jitted.executables
    if not executables:
        raise ValueError(
            f"draw: {name} has compiled nothing yet. Call it a few times first, or give example inputs, as "
            f"in ad.draw({name}, x). If it cannot be compiled, {name}.explain() says why."
        )
    steps: list[Box] = []
    for executable in executables:
        operations = plural(sum(len(step.operations) for step in executable.steps), "operation")
        how = "" if executable.native else ", run by NumPy"
        frame = Group("program", name, f"{operations} in {plural(len(executable.steps), 'step')}{how}")
        boxes: list[Box] = []
        for step in executable.steps:
            boxes.append(_box(step))
            boxes[-1].inputs = [boxes[i] for i in step.after]
        for box in boxes or (boxes := [Box("operation", "nothing to compute")]):
            box.groups = (frame,)
        steps += boxes
    return Picture(steps)


def _box(step: StepSummary) -> Box:
    is_native = step.kind in ("loop", "matmul")
    title = _TITLES.get(step.kind, step.kind) if is_native else ", ".join(step.operations)
    words = [name if count == 1 else f"{name} ×{count}" for name, count in Counter(step.operations).items()]
    if len(words) > _MOST_KINDS:
        words[_MOST_KINDS - 1 :] = [f"{len(words) - _MOST_KINDS + 1} more"]
    words += ["if nearly singular"] * (step.kind == "standby")
    details = [", ".join(words[i : i + 3]) for i in range(0, len(words), 3) if words != [title]]
    return Box(
        "kernel" if is_native else "operation",
        title,
        operation=title,
        details=[*details, f"{'' if is_native else 'NumPy call, '}shape {step.shape}"],
        site=(step.kind, step.shape, step.operations),
    )
