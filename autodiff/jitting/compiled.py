"""One compiled program, and the straight-line Python function that guards it, runs it and commits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.compiler.executable import Executable, build
from autodiff.core.graph import Leaf, Node
from autodiff.core.mode import current_mode
from autodiff.core.tensor import Tensor
from autodiff.core.views import base_of
from autodiff.jitting.errors import Refusal
from autodiff.jitting.guards import Guards, Place
from autodiff.jitting.inputs import Inputs
from autodiff.jitting.recording import OUTER_GRAPH
from autodiff.jitting.results import Results
from autodiff.jitting.watch import WATCHED
from autodiff.program.ir import Var
from autodiff.program.record import Cell

MISS: Any = object()


@dataclass(eq=False)
class Compiled:
    """`call(args, kwargs)` gives the function's result, or MISS having changed nothing."""

    call: Callable[[tuple[Any, ...], dict[str, Any]], Any]
    executable: Executable
    guards: Guards
    sources: list[tuple[str, Place, Var]]  # an expression for each input
    compared: list[tuple[str, int]]  # the captured arrays that each call compares, with their bytes
    checks: list[str]
    reason: str = "first call"

    def why_not(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, str]:
        """How far a call gets before it misses, and what stops it."""
        variables = {"args": args, "kwargs": kwargs}
        for guard in self.guards.failing(variables):
            return list(self.guards.items).index(guard.fails), f"`{guard.place.label}` changed"
        for source, place, var in self.sources:
            value = np.asarray(eval(source, self.guards.namespace, variables))
            if (value.shape, value.dtype) != (var.shape, var.dtype):
                return 10**6, f"`{place.label}` is now {value.dtype}{list(value.shape)}"
        if not self.checks:
            return 10**7, "another thread was running the program"
        return 10**7, f"a check failed: {' or '.join(self.checks[:3])}"


def is_shared(tensor: Tensor) -> bool:
    """Whether a write to `tensor` has to reach other Tensors: its base, or its living views."""
    views = (ref() for ref in (tensor._views or {}).values())
    if base_of(tensor) or any(view is not None and base_of(view) for view in views):
        return True
    tensor._views = tensor._base = None
    return False


def assemble(inputs: Inputs, results: Results, returned: str) -> Compiled:
    """Compile a rehearsal's program, and write its call path."""
    guards, rehearsal, program = inputs.guards, inputs.rehearsal, inputs.rehearsal.program
    sources, commits = dict(inputs.sources), []
    for cell in rehearsal.cells.values():
        owner, place = _owner(cell, inputs)
        source = f"{owner}.{cell.field}"
        if cell.input is not None:
            sources[cell.input] = source, place
        if cell.was_read and cell.field != "_data":
            guards.add(f"{source} is {'None' if cell.before is not None else 'not None'}", place)
        if cell.was_written:
            commits.append(f"{source} = {results.output(cell.output) if cell.output else None}")
            if cell.field == "_data":
                commits += _guard_write(cell.owner, owner, place, inputs)
    tracked = [cell.owner._node for cell in rehearsal.cells.values() if isinstance(cell.owner, Tensor)]
    if Node in map(type, tracked) and any(
        cell.was_written and type(cell.owner) is Leaf for cell in rehearsal.cells.values()
    ):
        raise Refusal(OUTER_GRAPH)
    if results.tracked:
        raise Refusal("its result tracks a gradient")
    mode = guards.name(current_mode)
    grad = "not " * current_mode().grad
    guards.add(f"(m := {mode}()).tracer is not None or m.wide or {grad}m.grad", Place("no_grad", None))
    program.outputs = results.outputs
    executable = build(program)
    ordered = [(*sources[var], var) for var in program.inputs]
    lines = [
        "def call(args, kwargs):",
        "    try:",
        *(f"        if {fails}: return MISS" for fails in guards.items),
        "    except Exception: return MISS",
        f"    outputs = run({', '.join(source for source, _, _ in ordered)})",
        "    if outputs is None: return MISS",
        f"    [{', '.join(f'o{i}' for i in range(len(results.outputs)))}] = outputs",
        *(f"    {line}" for line in results.statements),
        # Python handles a signal only at a call or a backward jump, so Ctrl-C cannot split these.
        *(f"    {line}" for line in commits),
        f"    return {returned}",
    ]
    guards.namespace |= {"MISS": MISS, "run": executable.run, "WATCHED": WATCHED}
    exec(compile("\n".join(lines), "<jit>", "exec"), guards.namespace)
    checks = dict.fromkeys(op.params["reason"] for op in program.ops if op.primitive.name == "expect")
    compared = [(place.label, array.nbytes) for array, place in inputs.reach.arrays]
    return Compiled(guards.namespace.pop("call"), executable, guards, ordered, compared, list(checks))


def _owner(cell: Cell, inputs: Inputs) -> tuple[str, Place]:
    """An expression for the cell's owner, and its name."""
    tensor = cell.owner.tensor() if type(cell.owner) is Leaf else cell.owner
    step = "" if tensor is cell.owner else ".grad"
    if id(tensor) in inputs.variables:
        name, _, place = inputs.variables[id(tensor)]
        return name + "._node" * bool(step), place / step
    _, place = inputs.reach.tensors.get(
        id(tensor), (None, Place(getattr(tensor, "name", None) or "a Tensor", None))
    )
    return inputs.guards.name(cell.owner), place / step


def _guard_write(tensor: Tensor, name: str, place: Place, inputs: Inputs) -> list[str]:
    """What a write to a Tensor needs beside the store: it is a plain store only if nothing shares it."""
    if tensor._written:  # by `-=` or the like; `assign` leaves views alone
        if is_shared(tensor):
            raise Refusal(f"it writes into `{place.label}`, whose memory another Tensor shares", place.line)
        linked = f"{name}._views is not None"
        if id(tensor) in inputs.variables:
            inputs.guards.add(f"{name}._read_only", place)
            linked += f" or {name}._base is not None"
        inputs.guards.add(f"({linked}) and {inputs.guards.name(is_shared)}({name})", place / "'s views")
    return []
