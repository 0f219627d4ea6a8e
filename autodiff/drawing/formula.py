"""An operation, spelled as the user wrote it."""

from __future__ import annotations

import ast
import functools
import linecache
from types import CodeType
from typing import Any

from autodiff.core.graph import Node
from autodiff.core.origin import operation_name, user_place
from autodiff.drawing.names import instructions
from autodiff.drawing.values import number

_OPERATORS = {
    "add": ("+", ast.Add), "subtract": ("-", ast.Sub), "multiply": ("*", ast.Mult), "divide": ("/", ast.Div),
    "power": ("**", ast.Pow), "remainder": ("%", ast.Mod), "matmul": ("@", ast.MatMult),
}  # fmt: skip
_UNNAMED = "…"
_LONGEST_OPERAND = 16  # characters


def operand_texts(node: Node) -> tuple[str | None, ...]:
    """The two sides of the operator that made a node, as they stand in the source: `a` and `x**3`."""
    place, name = user_place(node), operation_name(node)
    if place is None or name not in _OPERATORS or getattr(place, "kind", "function") != "function":
        return ()
    return _sides(place.code, place.offset, _OPERATORS[name][1])


@functools.lru_cache(maxsize=1024)
def _sides(code: CodeType, offset: int, operator: type) -> tuple[str | None, ...]:
    first, last, start, stop = instructions(code)[offset][0]
    if first is None or first != last:
        return ()
    try:
        text = linecache.getline(code.co_filename, first).encode()[start:stop].decode()
        tree = ast.parse(text, mode="eval").body
    except (SyntaxError, ValueError):  # `x += y`, or a source that is missing or was edited since
        return ()
    if type(tree) is not ast.BinOp or type(tree.op) is not operator:
        return ()
    sides = (ast.get_source_segment(text, side) for side in (tree.left, tree.right))
    return tuple(side if side and len(side) <= _LONGEST_OPERAND else None for side in sides)


def formula(node: Node, operands: list[Any]) -> str:
    """`a * b`, `… ** 2`, `x[0]` or `mean`. Each operand is a name, a number, or None if it has no name."""
    name = operation_name(node)
    texts = [_UNNAMED if x is None else x if isinstance(x, str) else number(x) for x in operands]
    if name == node.primitive.name == "slice":
        return f"{texts[0]}[{', '.join(map(_index, node.params['key']))}]"
    if name in _OPERATORS and len(texts) == 2 and operands != [None, None]:
        return f" {_OPERATORS[name][0]} ".join(
            f"({text})" if _is_looser(text, name) else text for text in texts
        )
    if len(texts) <= 3 and any(x is not None and not isinstance(x, str) for x in operands):
        return f"{name}({', '.join(texts)})"
    return name


def _is_looser(text: str, operation: str) -> bool:
    """Whether an operand needs brackets. `x**2` binds tightly enough, and is the commonest."""
    bare = text if operation == "power" else text.replace("**", "").removeprefix("-").replace("e-", "")
    return any(symbol in bare.replace("e+", "") for symbol in "+-*/%@")


def _index(entry: Any) -> str:
    if type(entry) is not slice:
        return "..." if entry is ... else str(entry)
    bounds = ("" if bound is None else str(bound) for bound in (entry.start, entry.stop, entry.step))
    return ":".join(bounds).removesuffix(":" if entry.step is None else "")
