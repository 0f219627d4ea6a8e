"""What an optimizer or a stateful layer needs: gradients, and updates that are fast, atomic and compiled.

Keep every number that changes between steps in a Tensor. `read` it, compute with plain NumPy calls, and
`commit` the results. Outside a recording that is arithmetic on bare arrays; under `jit` it is compiled.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from autodiff.core.backward import gradients, leading_to, require_finite, seed_of
from autodiff.core.cotangent import all_finite
from autodiff.core.graph import SMALL, Leaf, Node, ancestry, release
from autodiff.core.mode import current_mode
from autodiff.core.tensor import Tensor, load, set_all, store
from autodiff.ops.activation import before_sigmoid

__all__ = ["all_finite", "before_sigmoid", "commit", "loss_gradients", "read", "take_gradients"]


def read(tensor: Tensor) -> Any:
    """The value, with no gradient: an array that must not be written to, or a Tensor in a recording."""
    return tensor._data if current_mode().tracer is None else tensor.detach()


def commit(updates: Iterable[tuple[Tensor, Any]]) -> None:
    """Assign to several leaves at once, so that an exception or Ctrl-C leaves all old or all new.

    The values are not copied: each must be a fresh result, of its leaf's shape and dtype.
    """
    writes, bare = [], current_mode().tracer is None
    for tensor, value in updates:
        old = tensor._data
        if type(value) is not type(old) or value.shape != old.shape or value.dtype is not old.dtype:
            if value.shape != old.shape or value.dtype != old.dtype:
                value = tensor._conform(value, "commit")
            bare = bare and not isinstance(value, Tensor)
        writes += tensor._assignment(value)
    (set_all if bare else store)(writes)


def loss_gradients(
    loss: Tensor, variables: Iterable[Tensor] | None = None, free: bool = True
) -> dict[Tensor, Any]:
    """The gradient of `loss` for each of `variables` that it depends on, or for all that it depends on.

    They are of the kind that `read` gives, and `.grad` is left alone. One that is not finite raises a
    FloatingPointError. `free` lets go of the graph, as `backward()` does.
    """
    seeds = seed_of(loss, "minimize")
    nodes = every = ancestry(seeds)
    leaves: dict[Any, Any] = {}
    for variable in _variables_among(nodes) if variables is None else variables:
        if type(variable._node) is Leaf:
            leaves[variable._node] = variable
    for node in nodes:
        if not node.parents and node not in leaves:
            nodes = leading_to(nodes, leaves)
            break
    found = gradients(nodes, seeds, leaves, non_finite="raise", keep=SMALL if free else -1)
    if free:
        release(every)
    by_variable = {}
    for leaf, variable in leaves.items():
        if leaf in found:
            by_variable[variable] = found[leaf]
    return by_variable


def _variables_among(nodes: Iterable[Node]) -> list[Tensor]:
    return [variable for node in nodes if type(node) is Leaf and (variable := node.tensor()) is not None]


def take_gradients(variables: Iterable[Tensor]) -> dict[Tensor, Any]:
    """The gradients that `backward()` left and nothing has applied yet, which now count as applied.

    One that is not finite raises a FloatingPointError, and they count as applied all the same.
    """
    found = {}
    for variable in variables:
        if type(variable._node) is Leaf and (pending := load(variable._node, "pending")) is not None:
            found[variable] = read(pending)
    store([(variable._node, "pending", None) for variable in found])
    require_finite(found)
    return found
