"""Pictures of graphs.

`scene` finds what to draw, `reading` turns its nodes into a `picture`, `loops` and `folding` make that small,
`dot` and `text` write it, and `render` runs Graphviz.
"""

from autodiff.drawing.api import draw
from autodiff.drawing.drawing import Drawing

__all__ = ["Drawing", "draw"]
