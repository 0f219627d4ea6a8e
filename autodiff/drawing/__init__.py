"""Pictures of graphs."""

from pathlib import Path

import graphviz

from autodiff.core.graph import Leaf, ancestry
from autodiff.core.origin import operation_name
from autodiff.core.tensor import Tensor
from autodiff.drawing.render import render


class Drawing:
    """A picture of a graph."""

    def __init__(self, source: str) -> None:
        self.source = source

    def save(self, path: str | Path) -> None:
        """Write an .svg, .png, .pdf or .dot file."""
        format = Path(path).suffix[1:]
        Path(path).write_bytes(self.source.encode() if format == "dot" else render(self.source, format))


def draw(tensor: Tensor) -> Drawing:
    """A picture of how `tensor` was computed."""
    graph = graphviz.Digraph(graph_attr={"rankdir": "LR"})
    for node in ancestry([tensor._node] if tensor._node else []):
        label = (node.name or "variable") if type(node) is Leaf else operation_name(node)
        graph.node(str(node.order), graphviz.escape(label))
        graph.edges((str(parent.order), str(node.order)) for parent in node.parents if parent)
    return Drawing(graph.source)
