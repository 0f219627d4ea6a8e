"""Turning a long sum of matrix products into one product of stacked matrices.

A weight that a loop uses at every turn has such a sum for its gradient. Term by term, each product is
thin, and writes a whole matrix that is read back once.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import Any

from autodiff.core.primitive import PRIMITIVES
from autodiff.program.ir import Op, Program, Var

_LONG = 4  # terms


def _is(op: Op | None, name: str) -> bool:
    return op is not None and op.primitive is PRIMITIVES[name]


def stack_products(program: Program) -> Program:
    """The program with those sums replaced. The old terms stay behind as dead code."""
    uses = Counter([*program.outputs, *(var for op in program.ops for var in op.inputs)])
    terms: dict[Var, list[Op]] = {}  # for each value that is a sum of products, and is used once or is whole
    for op in program.ops:
        if _is(op, "matmul") and len(op.out.shape) == 2 and op.args[0].dtype == op.args[1].dtype:
            (m, k), n = op.args[0].shape, op.out.shape[1]
            if 0 < k * (m + n) <= 2 * m * n:  # copying the factors costs no more than the product's traffic
                terms[op.out] = [op]
        elif _is(op, "add") and all(
            type(arg) is Var
            and arg in terms
            and uses[arg] == 1
            and (arg.shape, arg.dtype) == (op.out.shape, op.out.dtype)
            for arg in op.args
        ):
            terms[op.out] = terms.pop(op.args[0])
            terms[op.out] += terms.pop(op.args[1])
    ops: list[Op] = []

    def emit(name: str, args: Any, shape: tuple[int, ...], **params: Any) -> Var:
        ops.append(Op(PRIMITIVES[name], tuple(args), params, Var(shape, args[0].dtype)))
        return ops[-1].out

    for op in program.ops:
        if len(terms.get(op.out, ())) < _LONG:
            ops.append(op)
            continue
        (m, n), (lefts, rights) = op.out.shape, zip(*(term.args for term in terms[op.out]))
        depth = sum(right.shape[0] for right in rights)
        # The left factors are transposes of activations, so they are joined the way that those lie.
        rows = [emit("transpose", [left], left.shape[::-1], axes=(1, 0)) for left in lefts]
        left = emit("transpose", [emit("concatenate", rows, (depth, m), axis=0)], (m, depth), axes=(1, 0))
        right = emit("concatenate", rights, (depth, n), axis=0)
        ops.append(Op(PRIMITIVES["matmul"], (left, right), {}, op.out))
    return replace(program, ops=ops)
