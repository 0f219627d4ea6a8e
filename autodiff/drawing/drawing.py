"""What `draw` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from autodiff.drawing.render import render

_FORMATS = (".svg", ".png", ".pdf", ".dot")


@dataclass(frozen=True, repr=False)
class Drawing:
    """A picture. It shows itself in a notebook, and prints as text. It holds no part of the graph."""

    source: str
    """The picture in Graphviz's DOT language."""
    text: str
    """The picture as `print` shows it."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write an SVG, PNG, PDF or DOT file, as the suffix of `path` says."""
        suffix = Path(path).suffix.lower()
        if suffix not in _FORMATS:
            raise ValueError(f"save: {os.fspath(path)!r} must end in one of {', '.join(_FORMATS)}.")
        Path(path).write_bytes(self.source.encode() if suffix == ".dot" else render(self.source, suffix[1:]))

    def __repr__(self) -> str:
        return self.text

    def _repr_svg_(self) -> str:
        return render(self.source, "svg").decode()
