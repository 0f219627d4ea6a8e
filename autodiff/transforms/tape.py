"""One call of a function, kept as a graph through which derivatives are sent either way."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, Literal

import numpy as np

from autodiff.core.backward import gradients, leading_to
from autodiff.core.graph import Node, ancestry, is_live, next_order
from autodiff.core.mode import current_mode, using
from autodiff.core.primitive import NO_PARAMS, make_node
from autodiff.core.tensor import Tensor
from autodiff.ops.registry import identity
from autodiff.transforms.boundary import as_tensor

_node_of = attrgetter("_node")


def _argument(value: Any, caller: str) -> Tensor:
    """A Tensor with a node of its own, so that no other derivative can be confused with this one."""
    tensor = as_tensor(value, caller, "the arguments to differentiate")
    if tensor._data.dtype.kind not in "fc":
        tensor = tensor.astype(np.float64)
    if tensor is value:
        tensor = identity(tensor)
    if tensor._node is None:
        tensor._node = make_node(identity, (), NO_PARAMS, (), tensor._data, 1)
    return tensor


class Tape:
    """Calls `function` on a list of Tensors that stand for `values`. It returns a list of Tensors."""

    __slots__ = ("foreign", "inputs", "nodes", "outputs")

    def __init__(
        self, function: Callable[[list[Tensor]], list[Tensor]], values: Sequence[Any], caller: str
    ) -> None:
        since = next_order()
        arguments = [_argument(value, caller) for value in values]
        self.inputs: list[Any] = list(map(_node_of, arguments))
        try:
            if current_mode().grad:
                self.outputs = function(arguments)
            else:
                with using(grad=True):
                    self.outputs = function(arguments)
        finally:
            for node in self.inputs:
                node.spent = not node.parents  # what leaks out of the function is no longer tracking it
        self.nodes = nodes = ancestry(filter(None, map(_node_of, self.outputs)), since)
        targets = set(self.inputs)
        # Where the graph goes on to variables, or to the arguments of other transforms.
        self.foreign = [n for n in nodes if (n.order < since or not n.parents) and n not in targets]
        if self.foreign:
            self.nodes = leading_to(nodes, targets)

    @property
    def live(self) -> bool:
        """Whether anything else is taking a derivative through this call."""
        return any(map(is_live, self.foreign))

    def pull(
        self, cotangents: dict[int, Any], tracked: bool, non_finite: Literal["warn", "ignore"] = "warn"
    ) -> list[Any]:
        """The cotangent of each input, given those of some outputs. `tracked` ones are Tensors."""
        lifted = tracked or current_mode().tracer is not None
        seeds: dict[Node, Any] = {}
        for i, seed in cotangents.items():
            if (node := self.outputs[i]._node) is not None:
                if not lifted and isinstance(seed, Tensor):
                    seed = seed._data
                seeds[node] = seeds[node] + seed if node in seeds else seed
        found = gradients(self.nodes, seeds, set(self.inputs), differentiable=tracked, non_finite=non_finite)
        return [found[n] if n in found else np.zeros(n.out.shape, n.out.dtype) for n in self.inputs]

    def transposed(self, chosen: Sequence[int]) -> Tape:
        """The tape of `pull` from the chosen outputs. As that is linear, its own `pull` is forward mode."""

        def pull(seeds: list[Tensor]) -> list[Tensor]:
            found = self.pull(dict(zip(chosen, seeds)), True, "ignore")
            return [g if isinstance(g, Tensor) else Tensor(g) for g in found]

        return Tape(pull, [np.ones(self.outputs[i].shape, self.outputs[i].dtype) for i in chosen], "jvp")
