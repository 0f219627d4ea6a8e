"""Removing operations whose results nothing uses."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from autodiff.program.ir import Op, Program

# Besides ufuncs, the primitives that succeed or fail by their arguments' shapes alone.
_INFALLIBLE = {
    "identity", "detach", "astype", "where", "real", "imag", "reshape", "transpose", "broadcast_to", "slice",
    "concatenate", "assemble", "put", "matmul", "sum", "prod", "max", "min", "any", "all", "argmax", "argmin",
    "cumsum", "cumprod", "argsort", "relu", "sigmoid", "softplus", "softmax", "log_softmax", "logsumexp",
    "counters", "advance", "cummax", "cummin", "recurrence", "convolve", "round", "exponent", "sinc",
    "norm", "p_norm", "shares",
}  # fmt: skip


def _may_raise(op: Op) -> bool:
    primitive = op.primitive
    if not primitive.is_registered:
        return True
    if isinstance(primitive.forward, np.ufunc):
        return primitive.name == "power" and op.out.dtype.kind == "i"
    return primitive.name not in _INFALLIBLE


def prune(program: Program) -> Program:
    """The program without dead code. What can raise an error stays, as it does in a plain call."""
    needed, kept = set(program.outputs), []
    for op in reversed(program.ops):
        if op.out in needed or _may_raise(op):
            needed.update(op.inputs)
            kept.append(op)
    constants = {var: value for var, value in program.constants.items() if var in needed}
    return replace(program, ops=kept[::-1], constants=constants)
