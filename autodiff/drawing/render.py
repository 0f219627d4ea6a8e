"""From DOT to SVG, PNG or PDF."""

from __future__ import annotations

import shutil

import graphviz


def render(source: str, format: str) -> bytes:
    """Lay out a graph with the `dot` program, or where there is none with the Graphviz inside pygraphviz."""
    if shutil.which("dot"):
        return graphviz.pipe("dot", format, source.encode(), quiet=True)
    try:
        import pygraphviz
    except ImportError as error:
        raise RuntimeError(
            f"draw: there is no `dot` program on PATH, and pygraphviz did not load ({error}). Install "
            "Graphviz (apt install graphviz, brew install graphviz), or what pygraphviz needs of the system: "
            "glib, the X11 libraries and a font (apt install libglib2.0-0 libxrender1 libxext6 "
            "fonts-dejavu-core). print(drawing) and .dot files need neither."
        ) from error
    return pygraphviz.AGraph(string=source).draw(format=format, prog="dot")
