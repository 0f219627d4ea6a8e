"""The backward pass: one pure sweep from outputs to targets, and `Tensor.backward` on top of it."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy import float64, ndarray

from autodiff.core.blame import GradientWarning as GradientWarning
from autodiff.core.blame import blame, report
from autodiff.core.careful import CarefulSweep
from autodiff.core.cotangent import (
    Piece,
    RuleScope,
    add,
    add_pieces,
    all_finite,
    as_tensors,
    fit,
    once_each,
    spent_error,
)
from autodiff.core.graph import SMALL, Leaf, Node, ancestry, release
from autodiff.core.mode import current_mode, set_grad
from autodiff.core.origin import SCOPE, Scope
from autodiff.core.primitive import Kind, passed_on
from autodiff.core.sums import ROW, vdot
from autodiff.core.tensor import Tensor, load, store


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
    found, whole = {}, Scope("backward") if lifted else None
    try:
        for node in reversed(nodes):
            g = cotangents.pop(node)
            if pieces and node in pieces:
                g = add_pieces(pieces.pop(node), g)
            if g is None:
                continue
            parents = node.parents
            if node in targets:
                found[node] = g
                if not parents or cotangents.keys().isdisjoint(parents):
                    continue
            elif not parents:
                continue
            if node.spent:
                raise spent_error(node)
            rules: Any = node.primitive.rules
            size = 1 if type(g) is float64 else g.size
            if size <= keep:
                node.grad = g._data if lifted and isinstance(g, Tensor) else g
            elif size > ROW and _repeats(node, g):
                rules = [rule if rule is passed_on else partial(once_each, rule) for rule in rules]
            out, args, params = node.out, node.args, node.params
            if whole:
                SCOPE.set(RuleScope(node, whole))
                out, args = as_tensors(node)
            joint: Any = None if rules else node.primitive.joint(g, out, *args, **params)  # type: ignore[misc]
            i = -1
            for parent in parents:
                i += 1
                if parent not in cotangents:
                    continue
                arg = args[i]
                if not rules:
                    c = joint[i]
                elif (rule := rules[i]) is passed_on:
                    c = g
                elif params or len(args) > 2:
                    c = rule(g, out, *args, **params)
                elif len(args) == 1:  # unpacking would double the cost of these calls
                    c = rule(g, out, arg)
                elif type(arg) is float64 and type(g) is ndarray and _is_scaling(node, g, args[1 - i]):
                    c = vdot(g, args[1 - i])
                else:
                    c = rule(g, out, args[0], args[1])
                if type(c) is not float64 or type(arg) is not float64:
                    if c is None:
                        continue
                    if type(c) is Piece:
                        pieces.setdefault(parent, []).append(c)
                        continue
                    if c.shape != arg.shape or c.dtype is not arg.dtype:
                        c = fit(c, arg)
                earlier = cotangents[parent]
                if earlier is not None:
                    c = earlier + c if type(c) is float64 else add(earlier, c, rules and c is not g)
                cotangents[parent] = c
    finally:
        if whole:
            SCOPE.set(whole.parent)
    return found


def _repeats(node: Node, g: Any) -> bool:
    """Whether the node's rules would do the same work for many elements of `g`."""
    return type(g) is ndarray and 0 in g.strides and node.primitive.kind is Kind.ELEMENTWISE


def _is_scaling(node: Node, g: Any, other: Any) -> bool:
    """Whether a number multiplied this real array, so that its gradient is one dot product."""
    return node.primitive.name == "multiply" and g.dtype.char == "d" and g.ndim > 0 and g.shape == other.shape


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
    found, fault = copy_context().run(
        _explained, nodes, seeds, targets, differentiable, non_finite != "ignore", keep
    )
    if fault is not None:
        report(fault, non_finite == "raise")
    return found


@np.errstate(all="ignore")
def _explained(
    nodes: Sequence[Node],
    seeds: dict[Node, Any],
    targets: Collection[Node],
    differentiable: bool,
    explain: bool,
    keep: float,
) -> tuple[dict[Node, Any], str | None]:
    """The gradients, and why they are not finite if they are not.

    Callers run it in a copy of their context, so its mode stays its own, even on Ctrl-C.
    """
    tracer, fault = set_grad(differentiable).tracer, None
    lifted = differentiable or tracer is not None
    seeds = _conjugates(seeds)
    # A discarded value can leave a gradient finite and still poison its derivative, so a sweep that
    # will be differentiated is careful from the start.
    if differentiable or not all_finite((found := sweep(nodes, seeds, targets, lifted, keep)).values()):
        found = CarefulSweep(lifted, keep).gradients(nodes, seeds, targets)
        if explain and not all_finite(found.values()):
            if tracer is not None:
                tracer.discard("a gradient is not finite")
            fault = str(blame(nodes, seeds, targets))
    if lifted:
        found = {node: g if isinstance(g, Tensor) else Tensor(g) for node, g in found.items()}
    return _conjugates(found), fault


def _conjugates(values: dict[Node, Any]) -> dict[Node, Any]:
    for value in values.values():
        if type(value) is not float64 and value.dtype.kind == "c":
            return {node: np.conjugate(g) if g.dtype.kind == "c" else g for node, g in values.items()}
    return values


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
    value = loss._data
    if value.size != 1 or value.dtype.kind != "f":
        raise ValueError(
            f"{caller}: needs one real number, not shape {loss.shape} and dtype {loss.dtype}. "
            "Reduce it with sum() or mean(), or call backward(gradient)."
        )
    return {loss._node: np.ones(value.shape, value.dtype) if value.ndim else value.dtype.type(1)}


def backward(self: Tensor, gradient: Any = None, retain_graph: bool = False) -> None:
    """Add the gradient of this Tensor to `.grad` of every variable that it depends on.

    `gradient` weights the elements of a Tensor that has more than one. The graph's large arrays are
    freed, unless `retain_graph` keeps them for another pass.
    """
    seeds = seed_of(self, "backward", gradient)
    nodes = ancestry(seeds)
    leaves = {node for node in nodes if type(node) is Leaf}
    found, fault = copy_context().run(
        _explained, nodes, seeds, leaves, False, True, math.inf if retain_graph else SMALL
    )
    if fault is not None:
        report(fault, False)
    recording = current_mode().tracer is not None
    leaf: Any
    for leaf, g in found.items():
        earlier = load(leaf, "pending") if recording else leaf.pending
        if earlier is not None:
            found[leaf] = earlier + g
        if earlier is None or fault is not None:
            leaf.fault = fault
    store([(leaf, field, g) for field in ("grad", "pending") for leaf, g in found.items()])
    if not retain_graph:
        release(nodes)


def require_finite(found: dict[Tensor, Any]) -> None:
    """Raise a FloatingPointError, with the explanation that `backward()` gave, unless all are finite."""
    with np.errstate(all="ignore"):
        if all_finite(found.values()):
            return
    tracer = current_mode().tracer
    if tracer is not None:
        tracer.discard("a gradient is not finite")
    faults = (variable._node.fault for variable in found if type(variable._node) is Leaf)
    unexplained = "A gradient is not finite, though backward() left it finite: it was set or added to since."
    raise FloatingPointError(next(filter(None, faults), unexplained))
