"""From DOT to SVG, PNG or PDF."""

from __future__ import annotations

import shutil
import subprocess
import sys

# In a process of its own, as `dot` is: Ctrl-C stops a long layout, threads may draw at once, and the
# font library's remarks stay off the user's terminal.
_PYGRAPHVIZ = """
import sys, pygraphviz
graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())
sys.stdout.buffer.write(graph.draw(format=sys.argv[1][2:], prog="dot", args=" ".join(sys.argv[2:])))
"""
_OPTIONS = {"png": ["-Gdpi=144", "-Gsize=50,50"]}  # sharp on a slide, and at most 7,200 pixels a side


def render(source: str, format: str) -> bytes:
    """Lay out a graph with the `dot` program, or where there is none with the Graphviz inside pygraphviz."""
    program = ["dot"] if shutil.which("dot") else [sys.executable, "-P", "-c", _PYGRAPHVIZ]
    command = [*program, f"-T{format}", *_OPTIONS.get(format, ())]
    done = subprocess.run(command, input=source.encode(), capture_output=True, check=False)
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise RuntimeError(
            f"draw: Graphviz could not make the {format.upper()} ({cause or f'status {done.returncode}'}). "
            "It needs the `dot` program (apt install graphviz, brew install graphviz), or pygraphviz 2 "
            "with the system's glib, X11 libraries and a font (apt install libglib2.0-0 libxrender1 libxext6 "
            "fonts-dejavu-core). print(drawing) and .dot files need neither."
        )
    return done.stdout
