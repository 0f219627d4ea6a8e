"""`checkpoint`: trading a second forward pass for the memory of the first."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autodiff.core.graph import Leaf, Node, next_order
from autodiff.core.mode import current_mode, using
from autodiff.core.origin import Scope
from autodiff.core.primitive import Primitive
from autodiff.core.tensor import Tensor, wrap
from autodiff.program.deferred import Deferred
from autodiff.program.ir import Var
from autodiff.program.record import Recorder
from autodiff.transforms.boundary import Function, transformed
from autodiff.tree import flatten, unflatten


class _Segment(Recorder):
    """A recording that will be replayed on the very same values, so nothing that it does can go stale."""

    def __init__(self) -> None:
        super().__init__()
        self.since = next_order()
        self.origins: dict[Var, Scope] = {}
        self.parents: dict[Var | None, Node] = {}  # of the values that came in tracking a gradient

    def own(self, value: Any) -> Tensor:
        tensor = super().own(value)
        node = tensor._node
        if node is not None and (node.order < self.since or type(node) is Leaf):
            self.parents[self.lookup(tensor._data)] = node
        return tensor

    def apply(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        result = super().apply(primitive, args, params)
        self.origins[self.program.ops[-1].out] = Scope(primitive.name, "function")
        return result

    def branch(self, tensor: Tensor) -> None:
        pass

    def escape(self, tensor: Tensor, how: str) -> None:
        pass

    def fold(self, results: list[Tensor]) -> list[Tensor]:
        """`results`, with one node in place of the graph that made them."""
        program = self.program
        program.outputs = list(map(self.var, results))
        if not self.parents.keys() <= set(program.inputs):  # it made a variable, or assigned and used one
            return results
        values = {cell.input: cell.before for cell in self.cells.values()} | program.constants
        program.inputs += program.constants  # as arguments of the node, backward() lets go of them
        program.constants = {}
        inputs = [wrap(values[var], self.parents.get(var)) for var in program.inputs]
        return Deferred("checkpoint", program, self.origins).attach(inputs, [t._data for t in results])


def checkpoint(f: Function) -> Function:
    """`f`, keeping only its inputs for the backward pass, which runs its operations again.

    The Python code runs once. Variables that it closes over get their gradients, random draws repeat, and
    running statistics are updated once.
    """

    @transformed("checkpoint", f)
    def folded(*args: Any, **kwargs: Any) -> Any:
        mode = current_mode()
        if mode.tracer is not None or not mode.grad:
            return f(*args, **kwargs)
        segment = _Segment()
        with using(tracer=segment):
            result = f(*args, **kwargs)
        leaves, structure = flatten(result)
        tracked = [leaf for leaf in leaves if isinstance(leaf, Tensor) and not leaf.is_leaf]
        tracked += [tensor._logit for tensor in tracked if tensor._logit is not None]
        new = dict(zip(map(id, tracked), segment.fold(tracked)))
        for tensor in tracked:
            # A loss on saturated probabilities needs what the sigmoid was given.
            if tensor._logit is not None:
                new[id(tensor)]._logit = new.get(id(tensor._logit))
        return unflatten(structure, [new.get(id(leaf), leaf) for leaf in leaves])

    return folded
