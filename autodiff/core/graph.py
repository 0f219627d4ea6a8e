"""The graph, as plain data. Nodes point only to their parents, so there are no cycles."""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Iterable
from operator import attrgetter
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from autodiff.core.origin import Scope
    from autodiff.core.primitive import Primitive
    from autodiff.core.tensor import Tensor

SMALL = 128  # arrays of up to this many elements outlive backward(), for pictures
CONSTANT_NAMES: dict[int, str] = {}  # by the id of the array, which is all that a node keeps of a constant
next_order = itertools.count().__next__
_ORDER = attrgetter("order")


class Node:
    """One application of a primitive: the values that went in and came out, and where they came from."""

    __slots__ = (
        "args", "blamed", "code", "grad", "name", "offset", "order", "out", "params", "parents", "primitive",
        "scope", "spent",
    )  # fmt: skip

    primitive: Primitive
    args: tuple[Any, ...]  # arrays, Python numbers, or Blanks
    params: dict[str, Any]
    parents: tuple[Node | None, ...]  # one per argument; None where it tracks nothing
    out: Any  # an array, or a Blank
    order: int  # rises with time, so a node comes after its parents
    spent: bool  # a backward pass has let go of its values
    scope: Scope | None
    code: CodeType
    offset: int
    grad: Any  # unset until a backward pass leaves one
    name: str | None  # unset unless the user gave one
    blamed: bool  # unset unless a backward pass found that a NaN or infinity began here


class Leaf(Node):
    """A variable's place in the graph. Its value is in the `args` of the nodes that used it."""

    __slots__ = ("fault", "pending", "tensor")

    def __init__(self, tensor: Tensor, name: str | None) -> None:
        self.tensor = weakref.ref(tensor)
        self.name = name
        self.parents = ()
        self.order = next_order()
        self.spent = False
        self.grad = None  # what `.grad` shows
        self.pending: Any = None  # the same until it is applied, then None: the next backward() adds to this
        self.fault: str | None = None  # why `pending` is not finite, if it is not


class Blank:
    """The shape and dtype of an array that was not kept, and its name if it is a named constant.

    `unchecked` marks a result that may have held a NaN, and can be computed again to find out.
    """

    __slots__ = ("dtype", "name", "shape", "unchecked")

    def __init__(self, like: Any, unchecked: bool = False) -> None:
        self.unchecked = unchecked
        self.shape: tuple[int, ...] = like.shape
        self.dtype: np.dtype[Any] = like.dtype
        self.name = CONSTANT_NAMES.get(id(like))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def ancestry(outputs: Iterable[Node], since: int = 0) -> list[Node]:
    """`outputs` and all that they depend on, oldest first, not looking behind nodes older than `since`."""
    nodes = [*(seen := {*outputs})]
    for node in nodes:
        if node.order >= since:
            for parent in node.parents:
                if parent is not None and parent not in seen:
                    seen.add(parent)
                    nodes.append(parent)
    nodes.sort(key=_ORDER)
    return nodes


def is_live(node: Node | None) -> bool:
    """Whether a gradient could still flow from `node` to a variable or to a transform's argument."""
    stack, seen = [node], {None, node}
    while stack:
        node = stack.pop()
        if node is not None and not node.spent:
            if not any(node.parents):
                return True
            stack.extend(parent for parent in node.parents if parent not in seen)
            seen.update(node.parents)
    return False


def shrink(value: Any) -> Any:
    """What is worth keeping of a value once no rule will need it."""
    if type(value) is not np.ndarray:
        return value
    if value.size > SMALL:
        return Blank(value)
    if value.base is None or id(value) in CONSTANT_NAMES:
        return value
    return value.copy()  # a view would keep its base alive


def release(nodes: Iterable[Node]) -> None:
    """Let go of large saved arrays. The structure stays, to be drawn."""
    ndarray = np.ndarray
    for node in nodes:
        if type(node) is Node:
            node.spent = True
            if type(node.out) is ndarray:
                node.out = shrink(node.out)
            for arg in node.args:
                if type(arg) is ndarray:
                    node.args = tuple(map(shrink, node.args))
                    break
