"""Sums over the ranks, and their derivatives.

Each rank keeps the graph of its own term to itself. Outside, the sum is one node, the same on every rank, so
all their backward passes make the same calls. Its derivative is again a sum over the ranks, and so on.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.backward import gradients, leading_to
from autodiff.core.graph import Leaf, Node, ancestry, is_live, next_order
from autodiff.core.mode import current_mode, using
from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor, as_array, variable, wrap
from autodiff.distributed.collectives import allreduce, checksum, require_plain, require_same, together
from autodiff.ops.conversion import conj
from autodiff.tree import flatten, unflatten

_NAME = "sharded_sum"
_ADVICE = (
    "Every rank must return the same shapes and dtypes, pass the same values where a gradient is wanted, and "
    "use the sum in the same way."
)
Source = tuple[Tensor, list[Any]]  # a value that all ranks share, and the nodes by which a term reaches it


def total(values: Any) -> Any:
    """The sum over the ranks of numbers or arrays, alone or in lists and dicts, with no gradient."""
    with together("total"):
        leaves, structure = flatten(values)
        if any(isinstance(leaf, Tensor) and is_live(leaf._node) for leaf in leaves) and current_mode().grad:
            raise TypeError(
                "total: would drop a gradient. Use sharded_sum to keep it, or detach() the value."
            )
        arrays = list(map(as_array, leaves))
    require_same("total", {"the result": (str(structure), _kinds(arrays))}, "Pass equal shapes and dtypes.")
    sums = _added(arrays, "total")
    return unflatten(structure, [wrap(s) if isinstance(x, Tensor) else s for x, s in zip(leaves, sums)])


def sharded_sum(f: Callable[..., Any]) -> Callable[..., Any]:
    """The sum over the ranks of `f`, which each rank computes on its own shard of the data.

    It differentiates to any order. The arguments that are differentiated must be equal on all ranks, and
    each rank gets their whole gradient. Other arguments, and what `f` captures, may be the rank's own.
    """
    if not callable(f):
        raise TypeError(f"{_NAME}: takes a function, as in {_NAME}(f)(x), not a {type(f).__name__}.")

    @functools.wraps(f, updated=())
    def summed(*args: Any, **kwargs: Any) -> Any:
        require_plain(_NAME)
        leaves, structure = flatten((args, kwargs))
        shared = list(dict.fromkeys(filter(_is_tracking, leaves)))
        with together(_NAME):
            since = next_order()
            copies = {tensor: variable(tensor._data, tensor.name) for tensor in shared}
            sources = [
                (tensor, [copy._node, *[tensor._node] * (type(tensor._node) is Leaf)])
                for tensor, copy in copies.items()
            ]
            own = [copies.get(leaf, leaf) if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            own_args, own_kwargs = unflatten(structure, own)
            results, result_structure = flatten(f(*own_args, **own_kwargs))
            terms = [term if isinstance(term, Tensor) else Tensor(term) for term in results]
            _refuse_strangers(terms, sources, since)
        facts = {
            "the result": (str(result_structure), _kinds(terms)),
            "the differentiated arguments": checksum(tensor._data for tensor in shared),
        }
        require_same(_NAME, facts, _ADVICE)
        sums = _added([term._data for term in terms], _NAME)
        if shared:
            rule = _rule(terms, sources)
            joined = Primitive(_NAME, lambda *_: _flat(sums), joint=rule, kind=Kind.OPAQUE, register=False)
            parts = _parts(joined(*shared), sums)
            sums = [part if s.dtype.kind in "fc" else wrap(s) for part, s in zip(parts, sums)]
        elif any(isinstance(value, Tensor) for value in leaves + results):
            sums = list(map(wrap, sums))
        return unflatten(result_structure, sums)

    return summed


def _is_tracking(value: Any) -> bool:
    return isinstance(value, Tensor) and current_mode().grad and is_live(value._node)


def _refuse_strangers(terms: list[Tensor], sources: list[Source], since: int) -> None:
    """Of a captured variable, nothing says whether it is the rank's own or which of the others' it is."""
    known = {node for _, nodes in sources for node in nodes}
    for node in ancestry([term._node for term in terms if term._node and current_mode().grad], since):
        if node.order < since and node not in known and is_live(node):
            raise TypeError(
                f"{_NAME}: the function captures a Tensor that tracks a gradient. Pass it as an argument "
                "(for a model, pass model.parameters()), or detach() it."
            )


def _rule(terms: list[Tensor], sources: list[Source]) -> Callable[..., Any]:
    """The rule of a node whose arguments are the shared values and then the cotangents of earlier orders."""
    count = len(sources)

    def forward(*args: Any) -> Any:
        with using(tracer=None, grad=True):
            require_same(_NAME, {"the gradient of the sum": checksum(args[count:])}, _ADVICE)
            with together(_NAME):
                found = _derivative(terms, sources, args[count:])
            return _flat(_added([each._data for each in found], _NAME))

    def rule(g: Any, out: Any, *args: Any) -> list[Any]:
        derivative = Primitive(_NAME, forward, joint=rule, kind=Kind.OPAQUE, register=False)
        return list(map(conj, _parts(derivative(*args, conj(g)), args)))

    return rule


def _derivative(terms: list[Tensor], sources: list[Source], cotangents: Sequence[Any]) -> list[Tensor]:
    """This rank's gradient along the first cotangent, the gradient of that along the second, and so on."""
    for order, cotangent in enumerate(cotangents, 1):
        more = order < len(cotangents)
        seed = variable(cotangent) if more else cotangent
        seeds: dict[Node, Any] = {}
        for term, part in zip(terms, _parts(seed, terms)):
            if (node := term._node) is not None:
                seeds[node] = seeds[node] + part if node in seeds else part
        targets = {node for _, nodes in sources for node in nodes}
        found = gradients(leading_to(ancestry(seeds), targets), seeds, targets, differentiable=more)
        terms = [
            sum((found[node] for node in nodes if node in found), Tensor(np.zeros(value.shape, value.dtype)))
            for value, nodes in sources
        ]
        if more:
            sources = [*sources, (seed, [seed._node])]
    return terms


def _added(arrays: Sequence[Any], caller: str) -> list[Any]:
    """Each array's sum over the ranks. Integers are added in 64 bits, since floats would round them."""
    sums = list(arrays)
    for kinds, least in ("fc", np.float32), ("biu", np.int8):
        if chosen := [i for i, array in enumerate(arrays) if array.dtype.kind in kinds]:
            group = [arrays[i] if kinds == "fc" else arrays[i].astype(np.int64) for i in chosen]
            buffer = _flat([*group, np.zeros(1, least)])
            allreduce(buffer, caller)
            for i, part in zip(chosen, _parts(buffer, group)):
                sums[i] = (part.astype(np.uint64) if arrays[i].dtype == np.uint64 else part)[()]
    return sums


def _kinds(arrays: Sequence[Any]) -> list[tuple[Any, str]]:
    return [(array.shape, array.dtype.name) for array in arrays]


def _flat(arrays: Sequence[Any]) -> Any:
    return np.concatenate([array.reshape(-1) for array in arrays])


def _parts(flat: Any, likes: Sequence[Any]) -> list[Any]:
    """The inverse of `_flat`, for an array or a Tensor."""
    edges = itertools.pairwise(itertools.accumulate((math.prod(like.shape) for like in likes), initial=0))
    parts = [flat[start:stop].reshape(like.shape) for (start, stop), like in zip(edges, likes)]
    return [
        (part.real if flat.dtype.kind == "c" != like.dtype.kind else part).astype(like.dtype)
        for part, like in zip(parts, likes)
    ]
