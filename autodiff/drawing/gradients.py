"""The gradients that a picture shows."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.backward import gradients
from autodiff.core.blame import blame
from autodiff.core.graph import Leaf, Node, ancestry
from autodiff.core.origin import scopes
from autodiff.drawing.values import trouble


def gradients_shown(results: list[Node], of_sum: bool) -> tuple[dict[Node, Any], list[str]]:
    """Each node's gradient, and notes on them: what `backward()` left, or else what it would find.

    A result with several elements has no one gradient; `of_sum` asks for that of their sum.
    """
    nodes = ancestry(results)
    outputs = [node for node in results if node.parents]
    if not outputs or any(node.spent for node in nodes) or any(hasattr(node, "grad") for node in outputs):
        left = {node: getattr(node, "grad", None) for node in nodes}
        # The sweep works on conjugates, and turns back only what it hands to variables.
        return {n: g if g is None or type(n) is Leaf else np.conjugate(g) for n, g in left.items()}, []
    is_loss = len(outputs) == 1 and outputs[0].out.size == 1 and outputs[0].out.dtype.kind == "f"
    if not (is_loss or of_sum):
        return {}, []
    if not of_sum and _is_gradient(outputs[0]):
        return {}, []
    seeds: dict[Node, Any] = {node: np.ones(node.out.shape, node.out.dtype)[()] for node in outputs}
    # A checkpoint's hub has an empty value, and in place of a gradient those of all its results.
    targets = {node for node in nodes if not node.parents or node.out.size}
    try:
        found = gradients(nodes, seeds, targets, non_finite="ignore")
        leaves = {node for node in found if not node.parents}
        if any(trouble(found[leaf]) for leaf in leaves):
            blame(nodes, seeds, leaves)  # which marks the node: the picture is the warning
    except Exception as error:  # a picture is most wanted when a rule is broken
        return {}, [f"No gradients: {type(error).__name__}: {error}"]
    return found, [] if is_loss else ["Gradients are those of the sum of the result."]


def _is_gradient(node: Node) -> bool:
    """Whether a backward rule made this value, or a term of it. Gradients of that would only confuse."""
    while node.parents and node.parents[0] and node.primitive.name == "identity":
        node = node.parents[0]
    terms = node.parents if node.parents and node.primitive.name == "add" else ()
    return any(
        scope.kind == "backward" for term in (node, *terms) if term and term.parents for scope in scopes(term)
    )
