"""Removing operations whose results nothing uses."""

from __future__ import annotations

from dataclasses import replace

from autodiff.core.primitive import PRIMITIVES, Kind
from autodiff.program.ir import Op, Program


def _may_raise(op: Op) -> bool:
    """Whether the values, and not just the shapes, decide if the operation succeeds."""
    primitive = op.primitive
    if PRIMITIVES.get(primitive.name) is not primitive or primitive.kind is Kind.OPAQUE:
        return True
    return primitive.name in ("gather", "scatter") or (primitive.name == "power" and op.out.dtype.kind == "i")


def prune(program: Program) -> Program:
    """The program without dead code. What can raise an error stays, as it does in a plain call."""
    needed, kept = set(program.outputs), []
    for op in reversed(program.ops):
        if op.out in needed or _may_raise(op):
            needed.update(op.inputs)
            kept.append(op)
    constants = {var: value for var, value in program.constants.items() if var in needed}
    return replace(program, ops=kept[::-1], constants=constants)
