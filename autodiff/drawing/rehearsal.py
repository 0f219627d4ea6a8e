"""Calling a model or a function on example inputs, and leaving no trace."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autodiff.core.graph import Node
from autodiff.core.mode import using
from autodiff.core.origin import user_frame
from autodiff.core.primitive import Primitive
from autodiff.core.tensor import Tensor
from autodiff.program.record import Recorder


class Rehearsal(Recorder):
    """A recording sees every write to a variable, a gradient, a statistic or the random stream."""

    def __init__(self) -> None:
        super().__init__()
        self.nodes: dict[int, Node | None] = {}  # writing into a Tensor also moves it in the graph

    def run(self, function: Callable[..., Any], args: Sequence[Any]) -> Any:
        """`function(*args)`, with all those writes undone."""
        try:
            with using(grad=True, tracer=self):
                return function(*args)
        finally:
            for cell in self.cells.values():
                if cell.was_written:
                    setattr(cell.owner, cell.field, cell.before)
                    if id(cell.owner) in self.nodes:
                        cell.owner._node = self.nodes[id(cell.owner)]

    def store(self, owner: object, field: str, value: Tensor | None) -> Any:
        if isinstance(owner, Tensor):
            self.nodes.setdefault(id(owner), owner._node)
        return super().store(owner, field, value)

    def apply(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        result = super().apply(primitive, args, params)
        if result._node is not None:  # it noted a line of the recorder's
            frame = user_frame()
            result._node.code, result._node.offset = frame.f_code, frame.f_lasti
        return result

    def escape(self, tensor: Tensor, how: str) -> None:
        """The function may look at values: this recording is never replayed."""
