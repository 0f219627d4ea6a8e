"""The careful sweep, in which a value that was thrown away cannot poison a gradient.

A discarded element gets a cotangent of 0, and 0 times an infinite slope is NaN. So beside each cotangent
goes a mask of the elements that the output really reached, and whatever lies outside it is set to 0. A
primitive's kind says how the mask travels. Nothing here branches on a Tensor, so it can all be recorded.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.cotangent import Piece, RuleScope, add_pieces, as_tensors, fit, spent_error
from autodiff.core.graph import Node, is_live
from autodiff.core.mode import current_mode
from autodiff.core.origin import Scope
from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor

Mask = Any  # booleans, as an array or a Tensor; None when every element is reached, which costs nothing
Reached = tuple[Any, Mask]  # a cotangent and its mask
_DISCARD_NOTHING = frozenset({"sum", "reshape", "transpose", "broadcast_to", "concatenate"})


class Unfolded(NamedTuple):
    nodes: Sequence[Node]  # oldest first
    inputs: Sequence[Node | None]
    outputs: Sequence[Node | None]


class Folded(Primitive):
    """Many operations as one node. Its cotangent is a dict with an entry for each result that has one."""

    __slots__ = ()

    def unfold(self, args: Sequence[Any]) -> Unfolded:
        """Build the graph that the node stands for."""
        raise NotImplementedError


def _rules(node: Node, g: Any, out: Any, args: Sequence[Any], which: Sequence[int]) -> list[Any]:
    primitive, params = node.primitive, node.params
    if primitive.joint is None:
        return [primitive.rules[i](g, out, *args, **params) for i in which]  # type: ignore[misc]
    joint = primitive.joint(g, out, *args, **params)
    return [joint[i] for i in which]


def _settled(mask: Mask) -> Mask:
    return None if mask is None or (not isinstance(mask, Tensor) and mask.all()) else mask


def _fitted(mask: Mask, like: Any) -> Mask:
    """An element that was broadcast is reached if any of its copies is."""
    return mask if mask is None else _settled(fit(mask, np.empty(like.shape, bool)))


def _only(mask: Mask, value: Any) -> Any:
    return value if mask is None else np.where(mask, value, 0)


def _values(node: Node) -> tuple[Any, tuple[Any, ...]]:
    """What masks are worked out from: bare arrays, unless a recording has to see the work."""
    return (node.out, node.args) if current_mode().tracer is None else as_tensors(node)


def _routed(node: Node, mask: Mask, which: Sequence[int]) -> list[Any]:
    """An operation that picks or moves elements does the same to the mask: its own rule says where to."""
    out, args = _values(node)
    weights = np.broadcast_to(np.float32(1), out.shape) if mask is None else mask.astype(np.float32)
    return [m if m is None or type(m) is Piece else m != 0 for m in _rules(node, weights, out, args, which)]


def _touched(node: Node, mask: Mask) -> dict[int, Mask]:
    """The elements of each factor of a product that take part in a reached element of it."""
    if node.primitive.name == "matmul":  # whole rows and columns: no need for two more products
        return {0: mask.any(-1, keepdims=True), 1: mask.any(-2, keepdims=True)}
    rules = node.primitive.rules
    factors = [i for i in range(len(node.args)) if not rules or rules[i]]
    args = [np.ones(np.shape(arg)) if i in factors else arg for i, arg in enumerate(_values(node)[1])]
    marked = np.where(mask, np.nan, 0.0)  # unlike a count, a NaN cannot cancel
    return dict(zip(factors, map(np.isnan, _rules(node, marked, node.out, args, factors))))


def _slices(node: Node, mask: Mask, arg: Any, position: int) -> Mask:
    """For an operation that mixes elements: the slices, or the matrices of a stack, that are reached."""
    primitive = node.primitive
    if primitive.core is not None:
        stacking = max(np.ndim(each) - core for each, core in zip(node.args, primitive.core))
        reached = mask.any(tuple(range(stacking, mask.ndim)))
        return reached.reshape(reached.shape + (1,) * primitive.core[position])
    if primitive.kind is not Kind.REDUCTION or "axis" not in node.params:
        return mask.any()
    axis = node.params["axis"]
    return mask.any(axis, keepdims=True) if mask.ndim == arg.ndim else np.expand_dims(mask, axis)


def _step(
    node: Node, g: Any, mask: Mask, which: Sequence[int], lifted: bool, last: bool
) -> Iterator[Reached]:
    """The cotangent and the mask that `node` sends to each of the arguments in `which`.

    `last` says that the sweep ends at those arguments, so that their masks will not be read.
    """
    out, args = as_tensors(node) if lifted else (node.out, node.args)
    kind, clean = node.primitive.kind, True
    if kind is Kind.SELECT or kind is Kind.ROUTING:
        clean = kind is Kind.SELECT or node.primitive.saves  # or else it never multiplies
        whole = mask is None and node.primitive.name in _DISCARD_NOTHING
        masks = _routed(node, mask, which) if clean or not (last or whole) else [None] * len(which)
    elif mask is None or kind is Kind.ELEMENTWISE:
        masks = [mask] * len(which)
    elif kind is Kind.MULTILINEAR:
        touched = {i: _fitted(m, args[i]) for i, m in _touched(node, mask).items()}
        masks = [touched[i] for i in which]
        used = [node.primitive.saves and [i] != which for i in range(len(args))]
        args = tuple([_only(touched.get(i), arg) if used[i] else arg for i, arg in enumerate(args)])
    elif node.primitive.name == "cumprod":  # a result depends on the elements up to it, and on no later one
        axis = node.params["axis"]
        masks = [np.flip(np.cumsum(np.flip(mask, axis), axis), axis) > 0]
        args = (_only(masks[0], args[0]),)
    elif node.primitive.name == "solve":  # each column is a problem of its own
        columns = mask.any(-2, keepdims=True)
        out, masks = _only(columns, out), [columns if i else _slices(node, mask, args[i], i) for i in which]
    else:
        masks = [_slices(node, mask, args[i], i) for i in which]
    for i, c, m in zip(which, _rules(node, g, out, args, which), masks):
        if c is None or type(c) is Piece:
            yield c, m
        else:
            m = _settled(m)
            yield fit(_only(m, c) if clean and c is not g else c, args[i]), _fitted(m, args[i])


class _Arrivals:
    """The sum of the cotangents that have come to a node, and the union of their masks."""

    __slots__ = ("g", "mask", "patches", "pieces", "whole")

    def __init__(self) -> None:
        self.g: Any = None
        self.pieces: list[Piece] = []
        self.mask: Mask = None
        self.patches: list[Piece] = []
        self.whole = False

    def add(self, c: Any, mask: Mask) -> None:
        if type(c) is Piece:
            self.pieces.append(c)
        else:
            self.g = c if self.g is None else self.g + c
        if mask is None:
            self.whole = True
        elif type(mask) is Piece:
            self.patches.append(mask)
        elif not self.whole:
            self.mask = mask if self.mask is None else self.mask | mask

    def total(self, folded: bool) -> Reached:
        g, mask = add_pieces(self.pieces, self.g), self.mask
        if self.whole:
            return g, None
        if folded:
            return g, add_pieces(self.patches)
        if self.patches:
            patched = add_pieces(self.patches) != 0
            mask = patched if mask is None else mask | patched
        return g, _settled(mask)


Waiting = defaultdict[Node | None, _Arrivals]


class CarefulSweep:
    """`lifted` and `keep` are as for the plain sweep."""

    def __init__(self, lifted: bool, keep: float = -1) -> None:
        self.lifted = lifted
        self.keep = keep

    def gradients(
        self, nodes: Sequence[Node], seeds: dict[Node, Any], targets: Collection[Node]
    ) -> dict[Node, Any]:
        """What reaches `targets`. A zero in a seed discards its element, unless the seed is itself varied."""
        members = set(nodes)
        ends: set[Node | None] = {node for node in targets if members.isdisjoint(node.parents)}
        start: Waiting = defaultdict(_Arrivals)
        for node, seed in seeds.items():
            varied = isinstance(seed, Tensor) and is_live(seed._node)
            values = seed._data if isinstance(seed, Tensor) and current_mode().tracer is None else seed
            start[node].add(seed, None if varied else _settled(values != 0))
        return {node: g for node, (g, _) in self._run(nodes, start, targets, ends).items()}

    def _run(
        self,
        nodes: Sequence[Node],
        waiting: Waiting,
        targets: Collection[Node | None],
        ends: set[Node | None],
    ) -> dict[Node, Reached]:
        members, found, whole = set(nodes), {}, Scope("backward")
        for node in reversed(nodes):
            if node not in waiting:
                continue
            folded = bool(node.parents) and isinstance(node.primitive, Folded)
            g, mask = waiting.pop(node).total(folded)
            self.arrived(node, g, mask)
            if node in targets:
                found[node] = g, mask
            if not (which := [i for i, parent in enumerate(node.parents) if parent in members]):
                continue
            if node.spent:
                raise spent_error(node)
            if g.size <= self.keep:
                node.grad = g._data if isinstance(g, Tensor) else g
            with RuleScope(node, whole):
                if folded:
                    steps = self._through(node, g, mask, which)
                else:
                    last = ends.issuperset([node.parents[i] for i in which])
                    steps = [(node, *step) for step in _step(node, g, mask, which, self.lifted, last)]
            for i, (sender, c, m) in zip(which, steps):
                if c is not None:
                    self.sent(sender, c, node.parents[i])
                    waiting[node.parents[i]].add(c, m)
        return found

    def _through(self, node: Node, g: Any, mask: Any, which: Sequence[int]) -> list[tuple[Any, Any, Mask]]:
        """Sweep the inside of a folded node, so that masks pass through it as if it were not folded."""
        inside = self.unfold(node)
        seeds: Waiting = defaultdict(_Arrivals)
        for i, part in g.items():
            self.sent(node, part, inside.outputs[i])
            seeds[inside.outputs[i]].add(part, _settled(mask[i] != 0))
        found = self._run(inside.nodes, seeds, set(inside.inputs), set())
        return [(inside.inputs[i], *found.get(inside.inputs[i], (None, None))) for i in which]  # type: ignore[arg-type]

    def unfold(self, node: Node) -> Unfolded:
        """The inside of a folded node."""
        assert isinstance(node.primitive, Folded)
        return node.primitive.unfold(node.args)

    def arrived(self, node: Node, g: Any, mask: Mask) -> None:
        """Called with the whole cotangent of each node."""

    def sent(self, sender: Node, c: Any, receiver: Node | None) -> None:
        """Called with each share of it."""
