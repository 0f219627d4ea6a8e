"""Turning a long sum of matrix products into one product of stacked matrices.

A weight that a loop uses at every turn has such a sum for its gradient. Term by term, each product is
thin, and writes a whole matrix that is read back once. The gradient of a bias beside it is a sum of the same
matrices' rows, and is taken from the same stack.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from autodiff.core.primitive import PRIMITIVES
from autodiff.program.ir import Op, Program, Var

_LONG = 4  # terms


def _is(op: Op, name: str) -> bool:
    return op.primitive is PRIMITIVES[name]


def _is_term(op: Op) -> bool:
    """Whether it is a product of two matrices, or the sum of a matrix's rows."""
    if not (_is(op, "matmul") or (_is(op, "sum") and op.params["axis"] == (0,))):
        return False
    return all(len(var.shape) == 2 and 0 not in var.shape and var.dtype == op.out.dtype for var in op.inputs)


def _long_sums(program: Program) -> dict[Var, list[Op]]:
    """The terms of each value that is a long sum of one kind of them, which nothing else uses."""
    uses = Counter([*program.outputs, *(var for op in program.ops for var in op.inputs)])
    terms: dict[Var, list[Op]] = {}
    for op in program.ops:
        if _is(op, "add") and all(
            type(arg) is Var
            and arg in terms
            and uses[arg] == 1
            and (arg.shape, arg.dtype) == (op.out.shape, op.out.dtype)
            and terms[arg][0].primitive is terms[op.args[0]][0].primitive
            for arg in op.args
        ):
            terms[op.out] = terms.pop(op.args[0])
            terms[op.out] += terms.pop(op.args[1])
        elif _is_term(op):
            terms[op.out] = [op]
    return {var: found for var, found in terms.items() if len(found) >= _LONG}


def _pays(terms: list[Op], joined: Collection[tuple[Var, ...]]) -> bool:
    """Whether copying the arguments that are not `joined` already costs less than the terms' traffic."""
    copied = [column for column in zip(*(term.args for term in terms)) if column not in joined]
    size = sum(math.prod(var.shape) for column in copied for var in column)
    return size <= 2 * len(terms) * math.prod(terms[0].out.shape)


def stack_products(program: Program) -> Program:
    """The program with those sums replaced. The old terms stay behind as dead code."""
    sums, ops = _long_sums(program), list[Op]()
    wanted = {tuple(term.args[-1] for term in terms) for terms in sums.values() if _pays(terms, ())}
    joined: dict[tuple[Var, ...], Var] = {}

    def emit(name: str, args: Any, shape: tuple[int, ...], **params: Any) -> Var:
        ops.append(Op(PRIMITIVES[name], tuple(args), params, Var(shape, args[0].dtype)))
        return ops[-1].out

    def join(parts: tuple[Var, ...]) -> Var:
        if parts not in joined:
            shape = sum(part.shape[0] for part in parts), parts[0].shape[1]
            joined[parts] = emit("concatenate", parts, shape, axis=0)
        return joined[parts]

    def turned(matrix: Var) -> Var:
        return emit("transpose", [matrix], matrix.shape[::-1], axes=(1, 0))

    for op in program.ops:
        if op.out not in sums or not _pays(sums[op.out], wanted):
            ops.append(op)
            continue
        first, (*lefts, rights) = sums[op.out][0], zip(*(term.args for term in sums[op.out]))
        # The left factors are transposes of activations, so they are joined the way that those lie.
        args = [turned(join(tuple(map(turned, column)))) for column in lefts]
        ops.append(Op(first.primitive, (*args, join(rights)), first.params, op.out))
    return replace(program, ops=ops)
