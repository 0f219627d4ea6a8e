"""A picture as DOT. All text passes through `_cell` or `_tooltip`, which keep it text."""

from __future__ import annotations

import html
import linecache
import math
import os
import textwrap
from collections import defaultdict

import graphviz

from autodiff.drawing.picture import Box, Group, Picture, unique
from autodiff.drawing.theme import Scale, Theme, blend
from autodiff.drawing.values import description, magnitude, number, printable, rows, summary, trouble

_FONT = "Helvetica,Arial,sans-serif"
_STYLES = {"variable": "filled", "constant": "filled,dashed", "folded": "filled"}
_SPACER = '<td colspan="3" height="8"></td>'
_SWATCHES = 24  # in a loop's strip of gradient sizes, and in the legend


class DotWriter:
    """Writes one picture. With `by_gradient`, an edge has the colour of its value's gradient."""

    def __init__(self, picture: Picture, theme: Theme, by_gradient: bool) -> None:
        self.picture, self.theme = picture, theme
        self.ids = {box: f"n{i}" for i, box in enumerate(picture.boxes())}
        self.members: dict[tuple[Group, ...], dict[Box | Group, None]] = defaultdict(dict)
        for box in self.ids:
            chain: list[Box | Group] = [*box.groups, box]
            for level, member in enumerate(chain):
                self.members[box.groups[:level]][member] = None
        self.frames = {path: f"cluster{i}" for i, path in enumerate(self.members)}
        self.sizes = {box: magnitude(box.grad) for box in self.ids if by_gradient}
        in_loops = [size for path in self.members if path for size in path[-1].sizes]
        self.scale = Scale([*self.sizes.values(), *in_loops]) if by_gradient else None

    def source(self, direction: str) -> str:
        theme = self.theme
        graph = graphviz.Digraph("graph")
        graph.attr(rankdir=direction, bgcolor=theme.paper, fontname=_FONT, fontcolor=theme.ink, pad="0.2")
        graph.attr(nodesep="0.26", ranksep="0.32", newrank="true", tooltip=" ")
        graph.attr("node", shape="box", fontname=_FONT, fontcolor=theme.ink, margin="0.09,0.05", height="0.3")
        graph.attr("edge", color=theme.edge, arrowsize="0.7", penwidth="1.2", tooltip=" ")
        graph.attr("edge", fontname=_FONT, fontcolor=theme.faint, fontsize="9")
        self.fill(graph, ())
        for box, head in self.ids.items():
            sources = unique(box.inputs)
            # In a layer, a parameter beside its operation keeps the frames in a straight row.
            in_layer = box.groups and box.groups[-1].kind == "layer"
            beside = [s for s in sources if in_layer and s.is_leaf and s.groups == box.groups][-1:]
            for source, side in zip(sources, _sides(box, sources)):
                graph.edge(
                    self.ids[source],
                    head,
                    side,
                    weight="1" if source.is_leaf else "8",
                    minlen="0" if source in beside else None,
                    **self.edge(source),
                )
            for source in box.carried:
                graph.edge(self.ids[source], head, style="dashed", constraint="false", **self.edge(source))
        if caption := self.caption():
            graph.attr(label=_table([_SPACER, *caption]), labelloc="b", labeljust="l")
        return graph.source

    def fill(self, graph: graphviz.Digraph, path: tuple[Group, ...]) -> None:
        for member in self.members[path]:
            if isinstance(member, Box):
                self.node(graph, member)
                continue
            fill, outline = self.theme.colors[member.kind]
            if any(
                isinstance(inner, Group) or inner.kind == "layer" for inner in self.members[(*path, member)]
            ):
                fill = self.theme.paper  # so that what it holds stands out
            with graph.subgraph(name=self.frames[(*path, member)]) as frame:
                frame.attr(label=self.frame_label(member), labelloc="t", labeljust="l", margin="10")
                frame.attr(style="rounded,filled", fillcolor=fill, color=outline, penwidth="1")
                frame.attr(tooltip=_tooltip([member.title]))
                self.fill(frame, (*path, member))

    def node(self, graph: graphviz.Digraph, box: Box) -> None:
        theme, red = self.theme, self.theme.colors["alarm"][1]
        role = "alarm" if box.alarms else "result" if box.is_result and not box.is_leaf else box.kind
        fill, outline = theme.colors[role]
        is_pile = box.kind == "folded" or (box.is_leaf and box.count > 1)
        lines = [_cell(box.heading, theme.ink, 13, bold=True, span=2)]
        lines += [_cell(text, theme.faint, 10, span=2) for text in (*box.details, description(box)) if text]
        for label, array in rows(box):
            color = red if trouble(array) else theme.gradient if label == "grad" else theme.ink
            lines.append(
                _cell(f"{label}\xa0\xa0", theme.faint, 10, "left") + _cell(summary(array), color, 11, "right")
            )
        lines += [_cell(alarm, red, 11, bold=True, span=2) for alarm in box.alarms]
        graph.node(
            self.ids[box],
            _table(lines),
            shape="box3d" if is_pile else None,
            style=_STYLES.get(box.kind, "filled,rounded"),
            margin="0.16,0.1" if is_pile else None,
            fillcolor=fill,
            color=outline,
            penwidth="2.2" if role in ("alarm", "result") else "1.2",
            tooltip=_tooltip([box.heading, *_source_of(box)]),
        )

    def edge(self, source: Box) -> dict[str, str]:
        size = self.sizes.get(source)
        if self.scale is None or size is None:
            return {}
        width = 1.2 + 3 * self.scale(size) if math.isfinite(size) else 2
        return {"color": self.color(size), "penwidth": f"{width:.1f}", "tooltip": f"gradient size {size:.3g}"}

    def color(self, size: float | None) -> str:
        if self.scale is None or size is None:
            return self.theme.edge
        return (
            blend(self.theme.ramp, self.scale(size)) if math.isfinite(size) else self.theme.colors["alarm"][1]
        )

    def frame_label(self, group: Group) -> str:
        color = self.theme.colors[group.kind][1]
        line = _cell(group.title, color, 16 if group.kind == "loop" else 12, "left", bold=True)
        if group.subtitle:
            line += _cell(f"\xa0{group.subtitle}", self.theme.faint, 10, "left")
        if self.scale is not None and any(size is not None for size in group.sizes):
            count = min(len(group.sizes), _SWATCHES)
            sizes = [group.sizes[i * (len(group.sizes) - 1) // (count - 1)] for i in range(count)]
            first, last = ("" if size is None else number(size, 2) for size in (sizes[0], sizes[-1]))
            line += self.strip(f"\xa0\xa0gradient by step: {first}", list(map(self.color, sizes)), last)
        return _table([line])

    def strip(self, before: str, colors: list[str], after: str) -> str:
        swatches = "".join(f'<td bgcolor="{color}" width="6"></td>' for color in colors)
        bar = f'<td><table border="0" cellspacing="0" cellpadding="0"><tr>{swatches}</tr></table></td>'
        faint = self.theme.faint
        return _cell(f"{before}\xa0", faint, 10, "right") + bar + _cell(f"\xa0{after}", faint, 10, "left")

    def caption(self) -> list[str]:
        notes = (line for note in self.picture.notes for line in textwrap.wrap(note, 90))
        lines = [_cell(line, self.theme.faint, 10, "left", span=3) for line in notes]
        if self.scale is not None:
            colors = [blend(self.theme.ramp, i / (_SWATCHES - 1)) for i in range(_SWATCHES)]
            legend = self.strip(f"gradient size (RMS)  1e{self.scale.low}", colors, f"1e{self.scale.high}")
            lines.insert(0, legend)
        return lines


def _sides(box: Box, sources: list[Box]) -> list[str | None]:
    """Labels for the two edges into an operator, where the order matters and the heading does not give it."""
    if box.title in ("subtract", "divide", "power", "matmul") and len(sources) == 2 and not box.carried:
        return ["left", "right"]
    return [None] * len(sources)


def _escape(text: str) -> str:
    """Graphviz reads entities, and backslash codes such as \\N, in labels and in tooltips."""
    return html.escape(printable(text)).replace("\\", "\\\\")


def _cell(text: str, color: str, size: int, align: str = "center", bold: bool = False, span: int = 1) -> str:
    content = _escape(text) if text.strip(" ") else "&#160;"  # Graphviz rejects an empty element
    content = f"<b>{content}</b>" if bold else content
    font = f'<font color="{color}" point-size="{size}">{content}</font>'
    return f'<td align="{align}" colspan="{span}">{font}</td>'


def _table(lines: list[str]) -> str:
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f'<<table border="0" cellspacing="0" cellpadding="1">{body}</table>>'


def _tooltip(lines: list[str]) -> str:
    """Graphviz reads a tooltip's backslashes twice."""
    return "\\n".join(_escape(line).replace("\\", "\\\\") for line in lines)


def _source_of(box: Box) -> list[str]:
    if box.line is None:
        return []
    file, number = box.line
    return [f"{os.path.basename(file)}:{number}", linecache.getline(file, number).strip()]
