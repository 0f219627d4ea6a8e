"""Whole Jacobians and Hessians: one product with each unit vector, many at a time."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.origin import Scope
from autodiff.core.tensor import Tensor
from autodiff.custom import OpaqueRuleError
from autodiff.ops.conversion import astype
from autodiff.ops.shape import broadcast_to, concatenate, moveaxis, reshape
from autodiff.transforms.batcher import Batcher
from autodiff.transforms.boundary import Function, hand_over, transformed
from autodiff.transforms.call import Argnums, Call
from autodiff.transforms.tape import Tape
from autodiff.tree import unflatten

_ELEMENTS = 1 << 20  # in the largest batched value. This bounds the memory, and is kind to the cache.
Blocks = dict[tuple[int, int], Any]


def _rows(tape: Tape, chosen: Sequence[int], tracked: bool) -> Blocks:
    """For each chosen output and each input, the gradients of the output's elements, along a first axis."""
    likes = [tape.outputs[i] for i in chosen]
    edges = list(itertools.accumulate((like.size for like in likes), initial=0))
    spans, total = list(itertools.pairwise(edges)), edges[-1]

    def pull(seeds: Sequence[Any]) -> list[Tensor]:
        found = tape.pull(dict(zip(chosen, seeds)), tracked)
        return [g if isinstance(g, Tensor) else Tensor(g) for g in found]

    def chunk(start: int, count: int) -> list[Any]:
        units = [
            np.eye(count, like.size, start - first, like.dtype).reshape(count, *like.shape)
            for like, (first, _) in zip(likes, spans)
        ]
        if count == 1:
            return [reshape(g, (1, *g.shape)) for g in pull([unit[0] for unit in units])]
        results = Batcher(count).run(pull, list(map(Tensor, units)))
        return [g if batched else broadcast_to(g, (count, *g.shape)) for g, batched in results]

    largest = max([total, 1, *(node.out.size for node in tape.nodes)])
    step = max(_ELEMENTS // largest, 1)
    chunks = [chunk(start, min(step, total - start)) for start in range(0, max(total, 1), step)]
    with Scope("jacobian", "function"):
        joined = [parts[0] if len(parts) == 1 else concatenate(parts) for parts in zip(*chunks)]
        return {
            (i, j): rows if len(chosen) == 1 else rows[slice(*span)]
            for i, span in zip(chosen, spans)
            for j, rows in enumerate(joined)
        }


def _columns(tape: Tape, chosen: Sequence[int], tracked: bool) -> Blocks:
    """The same elements by forward mode, with those of the input along a last axis."""
    rows = _rows(tape.transposed(chosen), range(len(tape.inputs)), tracked)
    with Scope("jacobian", "function"):
        return {(chosen[k], j): moveaxis(block, 0, -1) for (j, k), block in rows.items()}


def _blocks(tape: Tape, tracked: bool) -> Blocks:
    """Real outputs take the cheaper direction. Complex ones go forward, and complex inputs backward."""
    inputs = [node.out for node in tape.inputs]
    reached = [i for i, out in enumerate(tape.outputs) if out.requires_grad and inputs]
    real = [i for i in reached if tape.outputs[i].dtype.kind != "c"]
    rest = [i for i in reached if i not in real]
    blocks = _columns(tape, rest, tracked) if rest else {}
    narrow = sum(x.size for x in inputs) < sum(tape.outputs[i].size for i in real)
    if narrow and all(x.dtype.kind != "c" for x in inputs):
        try:
            return blocks | _columns(tape, real, tracked)
        except OpaqueRuleError:  # a user's rule that can only run backward
            pass
    return blocks | _rows(tape, real, tracked) if real else blocks


def _jacobian(
    caller: str, f: Function, args: tuple[Any, ...], kwargs: dict[str, Any], argnums: Argnums
) -> Any:
    call = Call(caller, f, args, kwargs, argnums)
    blocks = _blocks(call.tape, call.tracked)
    outputs, inputs = call.tape.outputs, [node.out for node in call.tape.inputs]
    results = []
    with Scope("jacobian", "function"):
        for (i, out), (j, x) in itertools.product(enumerate(outputs), enumerate(inputs)):
            shape, dtype = (
                out.shape + x.shape,
                np.result_type(x.dtype, out.dtype if out.requires_grad else bool),
            )
            results.append(
                astype(reshape(blocks[i, j], shape), dtype) if (i, j) in blocks else np.zeros(shape, dtype)
            )
    leaves = iter(hand_over(results, call.tensors, call.tracked, fresh=True))
    return unflatten(call.out_structure, [unflatten(call.in_structure, leaves) for _ in outputs])


def jacobian(f: Function, argnums: Argnums = 0) -> Function:
    """The derivative of each element of `f`'s result by each element of the arguments in `argnums`.

    Its shape is `out.shape + x.shape`. With containers, each leaf of the result holds one for each leaf of
    the arguments. `f` is called once, and the derivatives go forward or backward, whichever is cheaper.

    >>> jacobian(lambda x: x**2)(np.array([1.0, 3.0]))
    array([[2., 0.],
           [0., 6.]])
    """

    @transformed("jacobian", f)
    def matrix(*args: Any, **kwargs: Any) -> Any:
        return _jacobian("jacobian", f, args, kwargs, argnums)

    return matrix


def hessian(f: Function, argnums: Argnums = 0) -> Function:
    """The second derivatives of `f`: the Jacobian of its Jacobian, of shape `out.shape + 2 * x.shape`."""

    def first(*args: Any, **kwargs: Any) -> Any:
        return _jacobian("hessian", f, args, kwargs, argnums)

    @transformed("hessian", f)
    def matrix(*args: Any, **kwargs: Any) -> Any:
        return _jacobian("hessian", first, args, kwargs, argnums)

    return matrix
