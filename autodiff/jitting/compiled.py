"""One compiled program, and the straight-line Python function that guards it, runs it and commits."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy._core.umath import _extobj_contextvar as _errstate  # np.geterr() takes as long as a small step

from autodiff.compiler.executable import Executable, build
from autodiff.core.graph import Leaf, Node
from autodiff.core.mode import current_mode
from autodiff.core.tensor import Tensor, wrap
from autodiff.core.views import base_of
from autodiff.jitting.errors import Refusal
from autodiff.jitting.guards import Guards, Place
from autodiff.jitting.inputs import Inputs
from autodiff.jitting.recording import OUTER_GRAPH
from autodiff.jitting.results import Results
from autodiff.jitting.tracked import CompiledGradient, connected, is_users, tracked_part
from autodiff.program.ir import Var, expect
from autodiff.program.record import Cell

MISS: Any = object()
CHECK_FAILED = "a check failed"
_FILE = os.path.join(os.path.dirname(__file__), "<call>")  # so that messages take it for our code


@dataclass(eq=False)
class Compiled:
    """`call(args, kwargs)` gives the function's result, or MISS having changed nothing."""

    call: Callable[[tuple[Any, ...], dict[str, Any]], Any]
    executable: Executable
    guards: Guards
    sources: list[tuple[str, Place, Var]]  # an expression for each input
    compared: list[tuple[str, int]]  # the captured arrays that each call compares, with their bytes
    checks: list[str]
    reason: str = ""  # why it was compiled
    used: int = 0  # when it last became the latest program

    def why_not(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[int, str]:
        """How nearly it took a call that it missed, and what stopped it."""
        variables = {"args": args, "kwargs": kwargs}
        if failing := list(self.guards.failing(variables)):
            return -len(failing), f"{failing[0].place.quoted()} changed"
        for source, place, var in self.sources:
            value = np.asarray(eval(source, self.guards.namespace, variables))
            if (value.shape, value.dtype) != (var.shape, var.dtype):
                return 0, f"{place.quoted()} is {value.dtype}{list(value.shape)}"
        return 1, f"{CHECK_FAILED}: {', or '.join(self.checks[:3]) or 'that no operation raises an error'}"


def assemble(name: str, inputs: Inputs, results: Results) -> Compiled:
    """Compile a rehearsal's program, and write its call path."""
    guards, program = inputs.guards, inputs.rehearsal.program
    sources, commits = dict(inputs.sources), _commits(inputs, results)
    attach = [
        line for live in connected(program, results.live) for line in _attach(name, inputs, results, live)
    ]
    for cell in inputs.rehearsal.cells.values():
        owner, place = _owner(cell, inputs)
        if cell.input is not None:
            sources[cell.input] = f"{owner}.{cell.field}", place
        if cell.was_read and cell.field != "_data":
            guards.add(f"{owner}.{cell.field} is {'not None' if cell.before is None else 'None'}", place)
    _guard_mode(guards)
    program.outputs = results.outputs
    executable = build(program)
    ordered = [(*sources[var], var) for var in program.inputs]
    lines = [
        "try:",
        *(f"    if {fails}: return MISS" for fails in guards.items),
        "except Exception: return MISS",  # such as a global that was deleted
        f"outputs = run({', '.join(source for source, _, _ in ordered)})",
        "if outputs is None: return MISS",
        f"[{', '.join(f'o{i}' for i in range(len(results.outputs)))}] = outputs",
        *results.tensors,
        *attach,
        *commits,  # Python handles a signal only at a call or a backward jump, so Ctrl-C cannot split these
        *results.statements,
        f"return {results.expression}",
    ]
    guards.namespace |= {"MISS": MISS, "run": executable.run}
    exec(compile("\n    ".join(["def call(args, kwargs):", *lines]), _FILE, "exec"), guards.namespace)
    checks = dict.fromkeys(op.params["reason"] for op in program.ops if op.primitive is expect)
    compared = [(place.label, array.nbytes) for array, place in inputs.reach.arrays.values()]
    return Compiled(guards.namespace.pop("call"), executable, guards, ordered, compared, list(checks))


def numpy_raises() -> bool:
    """Whether NumPy is set to act on floating-point errors, beyond a warning."""
    return not {"raise", "call", "log"}.isdisjoint(np.geterr().values())


def _guard_mode(guards: Guards) -> None:
    """Each guard asks first whether the setting is the very same object, which is the quickest test."""
    mode, errstate = f"{guards.name(current_mode)}()", f"{guards.name(_errstate.get)}()"
    differs = f"m.tracer is not None or m.wide or m.grad != {current_mode().grad}"
    guards.add(f"(m := {mode}) is not {guards.name(current_mode())} and ({differs})", Place("no_grad", None))
    raises = f"{errstate} is not {guards.name(_errstate.get())} and {guards.name(numpy_raises)}()"
    guards.add(raises, Place("np.errstate", None))


def _attach(name: str, inputs: Inputs, results: Results, live: dict[str, Var]) -> list[str]:
    """The statements that give these results, which track a gradient, their nodes."""
    rehearsal, guards = inputs.rehearsal, inputs.guards
    part = tracked_part(rehearsal.program, list(live.values()))
    if any(is_users(op.primitive) and id(op.primitive) not in inputs.reach.objects for op in part.ops):
        raise Refusal("its result's gradient goes through a primitive that it defines. Define it outside")
    cells = {cell.input: cell for cell in rehearsal.cells.values() if cell.field == "_data"}
    tensors, samples = [], []
    for var in part.inputs:
        cell = cells.get(var) or rehearsal.assigned.get(var)
        owner = cell and _owner(cell, inputs)[0]
        value = f"{owner}._data" if var in cells else results.output(var)
        tensors.append(
            owner if var in cells else f"{guards.name(wrap)}({value}, {owner and owner + '._node'})"
        )
        samples.append(cell.owner if cell else wrap(None))
    gradient = CompiledGradient(name, part, rehearsal.origins)
    if not all(result.requires_grad for result in gradient.attach(samples, [None] * len(part.outputs))):
        raise Refusal("its result tracks the gradient of a variable that it made. Return result.detach()")
    outputs = ", ".join(map(results.output, part.outputs))
    return [
        f"tracked = {guards.name(gradient.attach)}([{', '.join(map(str, tensors))}], [{outputs}])",
        *(f"{tensor}._node = tracked[{i}]._node" for i, tensor in enumerate(live)),
    ]


def _commits(inputs: Inputs, results: Results) -> list[str]:
    """The stores that end a call."""
    cells, commits = inputs.rehearsal.cells.values(), []
    tracked_input = any(isinstance(cell.owner, Tensor) and type(cell.owner._node) is Node for cell in cells)
    for cell in cells:
        if not cell.was_written:
            continue
        owner, place = _owner(cell, inputs)
        if tracked_input and type(cell.owner) is Leaf:
            raise Refusal(OUTER_GRAPH)
        commits.append(f"{owner}.{cell.field} = {cell.output and results.output(cell.output)}")
        if cell.field == "_data" and cell.owner._written:  # by `-=` or the like; `assign` leaves views alone
            _guard_unshared(cell.owner, owner, place, inputs)
    return commits


def _owner(cell: Cell, inputs: Inputs) -> tuple[str, Place]:
    """An expression for the cell's owner, and its name."""
    tensor = cell.owner.tensor() if type(cell.owner) is Leaf else cell.owner
    step = "" if tensor is cell.owner else ".grad"
    if id(tensor) in inputs.variables:
        name, _, place = inputs.variables[id(tensor)]
        return name + "._node" * bool(step), place / step
    unseen = Place(getattr(tensor, "name", None) or "a Tensor", None)
    return inputs.guards.name(cell.owner), inputs.reach.tensors.get(id(tensor), (None, unseen))[1] / step


def _is_shared(tensor: Tensor) -> bool:
    """Whether a write to `tensor` has to reach other Tensors: its base, or its living views."""
    views = [view for ref in (tensor._views or {}).values() if (view := ref()) is not None]
    if any(map(base_of, [tensor, *views])):
        return True
    tensor._views = None  # as the write is about to do
    return False


def _guard_unshared(tensor: Tensor, name: str, place: Place, inputs: Inputs) -> None:
    if _is_shared(tensor):
        raise Refusal(f"it writes into `{place.label}`, whose memory another Tensor shares", place.line)
    linked = f"{name}._views is not None"
    if id(tensor) in inputs.variables:
        inputs.guards.add(f"{name}._read_only", place)
        linked += f" or {name}._base is not None"
    inputs.guards.add(f"({linked}) and {inputs.guards.name(_is_shared)}({name})", place / "'s views")
