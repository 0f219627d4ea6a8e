"""Where an operation came from: the public function, the layer and the user's line."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from types import CodeType, FrameType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from autodiff.core.graph import Node

_ROOT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
_LIBRARY = tuple(os.path.join(_ROOT, package, "") for package in ("autodiff", "nn"))


def is_library(code: CodeType) -> bool:
    """Whether this code is ours and not the user's."""
    return code.co_filename.startswith(_LIBRARY)


class Scope:
    """One call of a layer, of a function made of several primitives, or of a node's rules.

    Used as a context manager; the nodes made meanwhile point to it. `subject` is the layer, or the
    node being differentiated. Only a layer is open: the others hide the calls made inside them.
    """

    __slots__ = ("closed", "code", "kind", "name", "offset", "parent", "subject")

    def __init__(
        self,
        name: str,
        kind: Literal["layer", "function", "backward"] = "layer",
        subject: Any = None,
        depth: int = 1,
    ) -> None:
        frame = sys._getframe(depth)
        while frame.f_code.co_filename.startswith(_LIBRARY) and frame.f_back is not None:
            frame = frame.f_back
        self.name = name
        self.kind = kind
        self.subject = subject
        self.parent: Scope | None = current_scope()
        self.closed: bool = kind != "layer" or (self.parent is not None and self.parent.closed)
        self.code = frame.f_code
        self.offset = frame.f_lasti

    def __enter__(self) -> Scope:
        SCOPE.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        SCOPE.set(self.parent)


SCOPE: ContextVar[Scope | None] = ContextVar("autodiff.scope", default=None)
current_scope = SCOPE.get


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def scopes(node: Node) -> Iterator[Scope]:
    """The scopes around a node, innermost first."""
    scope = node.scope
    while scope is not None:
        yield scope
        scope = scope.parent


def operation_name(node: Node) -> str:
    """The operation as the user wrote it: `mean`, not the division inside it."""
    functions = [scope.name for scope in scopes(node) if scope.kind == "function"]
    return functions[-1] if functions else node.primitive.name


def user_place(node: Node) -> Node | Scope | None:
    """The node, or the innermost scope around it, that was made by the user's own code."""
    places: list[Node | Scope] = [node, *scopes(node)]
    return next((place for place in places if not is_library(place.code)), None)


def user_line(node: Node) -> Line | None:
    """The user's line that made a node. Nodes keep only a bytecode offset, which is cheaper."""
    place = user_place(node)
    if place is not None:
        for start, stop, number in place.code.co_lines():
            if start <= place.offset < stop and number is not None:
                return Line(place.code.co_filename, number)
    return None


def user_frame() -> FrameType:
    """The innermost frame that is running the user's code."""
    frame = sys._getframe(1)
    while is_library(frame.f_code) and frame.f_back is not None:
        frame = frame.f_back
    return frame


def calling_line() -> Line:
    """The user's line that is running now."""
    frame = user_frame()
    return Line(frame.f_code.co_filename, frame.f_lineno)
