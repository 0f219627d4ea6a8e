"""The backward pass: one pure sweep from outputs to targets, and `Tensor.backward` on top of it."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal

import numpy as np

from autodiff.core.graph import SMALL, Leaf, Node, ancestry, release
from autodiff.core.mode import current_mode, using
from autodiff.core.origin import Scope, operation_name, user_line
from autodiff.core.tensor import Tensor, load, store, wrap


class GradientWarning(RuntimeWarning):
    """A gradient is NaN or infinite."""


class Piece:
    """A cotangent that is zero outside a part of its array.

    Pieces wait until all have arrived and are then put together by one call of `total(pieces, like)`,
    which keeps a loop over `x[i]` linear.
    """

    __slots__ = ("like", "place", "total", "value")

    def __init__(self, total: Callable[[list[Piece], Any], Any], value: Any, place: Any, like: Any) -> None:
        self.total = total
        self.value = value
        self.place = place
        self.like = like


def add_pieces(pieces: list[Piece], cotangent: Any = None) -> Any:
    """The dense sum of `pieces`, and of `cotangent` if there is one."""
    for total in dict.fromkeys(piece.total for piece in pieces):
        dense = total([piece for piece in pieces if piece.total is total], pieces[0].like)
        cotangent = dense if cotangent is None else cotangent + dense
    return cotangent


def fit(cotangent: Any, like: Any) -> Any:
    """Undo broadcasting and promotion: give a cotangent the shape and dtype of its value."""
    shape = like.shape
    if cotangent.shape != shape:
        extra = cotangent.ndim - len(shape)
        if extra > 0:
            cotangent = np.add.reduce(cotangent, tuple(range(extra)))
        if cotangent.shape != shape:
            axes = tuple(i for i in range(-cotangent.ndim, 0) if shape[i] == 1 != cotangent.shape[i])
            if axes:
                cotangent = np.add.reduce(cotangent, axes, keepdims=True)
            if cotangent.shape != shape:
                cotangent = np.broadcast_to(cotangent, shape)
    if cotangent.dtype != like.dtype:
        if cotangent.dtype.kind == "c" and like.dtype.kind != "c":
            cotangent = cotangent.real
        cotangent = cotangent.astype(like.dtype)
    return cotangent


def as_tensors(node: Node) -> tuple[Any, tuple[Any, ...]]:
    """A node's result and arguments, as Tensors that take up their places in the graph again."""

    def lift(value: Any, parent: Node | None) -> Any:
        return wrap(value, parent) if isinstance(value, np.ndarray | np.generic) else value

    return lift(node.out, node), tuple(map(lift, node.args, node.parents))


def sweep(
    nodes: Sequence[Node], seeds: dict[Node, Any], targets: Collection[Node], lifted: bool, keep: float = -1
) -> dict[Node, Any]:
    """Send `seeds` back through `nodes`, which are oldest first, and return what reaches `targets`.

    `lifted` runs the rules on Tensors, so that the sweep can itself be differentiated or recorded.
    Intermediate gradients of up to `keep` elements stay on their nodes, for pictures.
    """
    cotangents: dict[Node | None, Any] = dict.fromkeys(nodes)
    cotangents.update(seeds)  # type: ignore[arg-type]
    pieces: dict[Node | None, list[Piece]] = {}
    found = {}
    double = np.float64
    for node in reversed(nodes):
        g = cotangents.pop(node, None)
        if pieces and node in pieces:
            g = add_pieces(pieces.pop(node), g)
        if g is None:
            continue
        if node in targets:
            found[node] = g
            if not any(parent in cotangents for parent in node.parents):
                continue
        if not node.parents:
            continue
        if node.spent:
            raise _spent_error(node)
        if keep > 0 and g.size <= keep:
            node.grad = g._data if lifted and isinstance(g, Tensor) else g
        out, args = as_tensors(node) if lifted else (node.out, node.args)
        primitive, params = node.primitive, node.params
        if lifted:
            scope = Scope(primitive.name, "backward", node).__enter__()
        try:
            joint = primitive.joint and primitive.joint(g, out, *args, **params)
            for i, parent in enumerate(node.parents):
                if parent not in cotangents:
                    continue
                c = joint[i] if joint else primitive.rules[i](g, out, *args, **params)  # type: ignore[misc]
                if type(c) is not double or type(args[i]) is not double:
                    if c is None:
                        continue
                    if type(c) is Piece:
                        pieces.setdefault(parent, []).append(c)
                        continue
                    c = fit(c, args[i])
                earlier = cotangents[parent]
                cotangents[parent] = c if earlier is None else earlier + c
        finally:
            if lifted:
                scope.__exit__()
    return found


def _spent_error(node: Node) -> RuntimeError:
    return RuntimeError(
        f"backward: an earlier backward pass freed this graph ({operation_name(node)} at {user_line(node)}). "
        "Compute the value again, pass retain_graph=True to the first pass, or detach() what is carried over."
    )


def leading_to(nodes: Sequence[Node], targets: Collection[Node]) -> list[Node]:
    """Those of `nodes`, oldest first, through which a gradient can reach a target."""
    wanted = set(targets)
    for node in nodes:
        if not wanted.isdisjoint(node.parents):
            wanted.add(node)
    return [node for node in nodes if node in wanted]


def gradients(
    nodes: Sequence[Node],
    seeds: dict[Node, Any],
    targets: Collection[Node],
    *,
    differentiable: bool = False,
    non_finite: Literal["warn", "raise", "ignore"] = "warn",
    keep: float = -1,
) -> dict[Node, Any]:
    """The gradient of each target that the seeds reach.

    They are Tensors if `differentiable` or during a recording, and otherwise arrays.
    """
    lifted = differentiable or current_mode().tracer is not None
    with using(grad=differentiable), np.errstate(all="ignore"):
        seeds = {node: _conjugate(seed) for node, seed in seeds.items()}
        found = sweep(nodes, seeds, targets, lifted, keep)
        if lifted:
            found = {node: g if isinstance(g, Tensor) else Tensor(g) for node, g in found.items()}
        if non_finite != "ignore" and not all(map(is_finite, found.values())):
            if non_finite == "raise":
                raise FloatingPointError("A gradient is not finite.")
            warnings.warn("A gradient is not finite.", GradientWarning, stacklevel=3)
        return {node: _conjugate(g) for node, g in found.items()}


def _conjugate(value: Any) -> Any:
    return np.conjugate(value) if value.dtype.kind == "c" else value


def is_finite(value: Any) -> bool:
    """Whether every element is finite. On a Tensor this is a branch, which a recording notes."""
    if type(value) is np.float64:
        return math.isfinite(value)
    if type(value) is np.ndarray and value.flags.c_contiguous and math.isfinite(abs(np.vdot(value, value))):
        return True
    return bool(np.isfinite(value).all())


def seed_of(loss: Tensor, caller: str, gradient: Any = None) -> dict[Node, Any]:
    """The cotangent that starts a backward pass from `loss`."""
    if loss._node is None:
        raise RuntimeError(
            f"{caller}: this Tensor tracks no gradient. Make its inputs with ad.variable(data), and compute "
            "it outside ad.no_grad()."
        )
    if gradient is not None:
        seed = loss._conform(gradient, caller)
        return {loss._node: seed if current_mode().tracer is not None else seed._data}
    if loss.size != 1 or loss.dtype.kind != "f":
        raise ValueError(
            f"{caller}: needs one real number, not shape {loss.shape} and dtype {loss.dtype}. "
            "Reduce it with sum() or mean(), or call backward(gradient)."
        )
    return {loss._node: np.ones(loss.shape, loss.dtype) if loss.ndim else loss.dtype.type(1)}


def backward(self: Tensor, gradient: Any = None, retain_graph: bool = False) -> None:
    """Add the gradient of this Tensor to `.grad` of every variable that it depends on.

    `gradient` weights the elements of a Tensor that has more than one. The graph's large arrays are
    freed, unless `retain_graph` keeps them for another pass.
    """
    seeds = seed_of(self, "backward", gradient)
    nodes = ancestry(seeds)
    leaves = {node for node in nodes if type(node) is Leaf}
    writes: list[tuple[object, str, Any]] = []
    for leaf, g in gradients(nodes, seeds, leaves, keep=math.inf if retain_graph else SMALL).items():
        earlier = load(leaf, "pending")
        if earlier is not None:
            g = earlier + g
        writes += (leaf, "grad", g), (leaf, "pending", g)
    store(writes)
    if not retain_graph:
        release(nodes)
