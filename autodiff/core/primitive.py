"""Primitives: the operations that know their own derivative. Everything else is composed of them."""

from __future__ import annotations

import enum
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from autodiff.core.graph import Blank, Node, next_order
from autodiff.core.mode import current_mode
from autodiff.core.origin import current_scope, user_frame
from autodiff.core.saving import LARGE, trim
from autodiff.core.tensor import Tensor, as_array

Rule = Callable[..., Any]
NO_PARAMS: dict[str, Any] = {}
PRIMITIVES: dict[str, Primitive] = {}
_WORTH_DROPPING = 4096  # elements; below this a value is kept even if no rule needs it


class Kind(enum.Enum):
    """How results depend on arguments. Batching, fusion and the careful sweep go by this."""

    ELEMENTWISE = enum.auto()  # broadcasts; each result depends on its own elements
    SELECT = enum.auto()  # elementwise, and discards some of them: where, maximum, relu
    ROUTING = enum.auto()  # moves, copies, picks or adds elements: indexing, reshape, sum, max
    REDUCTION = enum.auto()  # each result depends on a whole slice along the `axis` setting
    MULTILINEAR = enum.auto()  # linear in each argument: matmul
    OPAQUE = enum.auto()  # anything else


class Primitive:
    """A NumPy function with its derivative. Arrays go by position, settings by keyword.

    `rules` has one entry per argument, `rule(g, out, *args, **settings)`, or None where no gradient
    flows; an operation with no derivative has none. One that takes any number of arguments gives
    `joint` instead, which returns a list. Rules use plain NumPy calls, so they run on arrays and on Tensors
    alike, and branch on values only for a short cut that no tracer sees. The sweep undoes broadcasting and
    promotion for them. For complex values a rule multiplies by the derivative with no conjugate; the sweep
    conjugates at both ends.

    `saves=False` promises that the rules read only the shapes and dtypes of the arguments. `core` gives,
    for an operation on stacks of vectors or matrices, how many trailing axes of each argument it works on.
    """

    __slots__ = ("core", "differentiable", "forward", "joint", "kind", "name", "rules", "saves")

    def __init__(
        self,
        name: str,
        forward: Callable[..., Any],
        *rules: Rule | None,
        kind: Kind,
        joint: Rule | None = None,
        saves: bool = True,
        core: tuple[int, ...] | None = None,
        register: bool = True,
    ) -> None:
        self.name = name
        self.forward = forward
        self.rules = rules
        self.joint = joint
        self.kind = kind
        self.saves = saves
        self.core = core
        self.differentiable = joint is not None or any(rules)
        if register:
            PRIMITIVES[name] = self

    def __call__(self, *args: Any, **params: Any) -> Any:
        """A Tensor if any argument is one, and otherwise a plain array."""
        for arg in args:
            if isinstance(arg, Tensor):
                return apply(self, args, params or NO_PARAMS)
        return self.forward(*args, **params)

    def tracked(self, parents: Sequence[Node | None], out: Any) -> tuple[Node | None, ...] | None:
        """The arguments' nodes, without those that have no rule; or None if the result tracks nothing."""
        if not self.differentiable or out.dtype.kind not in "fc":
            return None
        if None not in self.rules:
            return tuple(parents)
        kept = tuple([parent if rule else None for parent, rule in zip(parents, self.rules)])
        return kept if any(kept) else None

    @property
    def is_registered(self) -> bool:
        """Whether its name can be trusted: a user's primitive may have any name."""
        return PRIMITIVES.get(self.name) is self

    def __repr__(self) -> str:
        return f"<primitive {self.name}>"


def passed_on(g: Any, out: Any, *args: Any, **params: Any) -> Any:
    """The rule of an argument whose slope is 1. The sweep spares itself the call."""
    return g


def apply(
    primitive: Primitive, args: Sequence[Any], params: dict[str, Any], depth: int = 2, traced: bool = True
) -> Tensor:
    """Run a primitive on Tensors, arrays and numbers, adding a node if a gradient is being tracked.

    The line that asked for it is `depth` frames up: by default, in the caller's caller.
    """
    mode = current_mode()
    if mode.tracer is not None and traced:
        return mode.tracer.apply(primitive, args, params)
    values: Any
    parents: Any
    if len(args) == 1 and type(x := args[0]) is Tensor:  # the commonest case needs no loop
        values, parents, borrowed = (x._data,), (x._node,), False
        tracking = x._node is not None
    else:
        values, parents, tracking, borrowed = [], [], False, False
        for arg in args:
            if isinstance(arg, Tensor):
                values.append(arg._data)
                parents.append(arg._node)
                if arg._node is not None:
                    tracking = True
            else:
                if type(arg) not in NUMBERS:
                    arg, borrowed = as_array(arg), True
                values.append(arg)
                parents.append(None)
    try:
        out = primitive.forward(*values, **params) if params else primitive.forward(*values)
    except ValueError as error:
        raise shape_error(primitive, values, error) from None
    result = _new(Tensor)
    result._data = out
    result._node = None
    if tracking and mode.grad and (parents := primitive.tracked(parents, out)):
        if borrowed:
            for i, arg in enumerate(args):
                if not isinstance(arg, Tensor):
                    values[i] = own_copy(primitive, values[i])
        if not primitive.saves:
            for value in values:
                if type(value) is ndarray and value.size > _WORTH_DROPPING:
                    values = map(_dropped, values)
                    break
        result._node = make_node(primitive, tuple(values), params, parents, out, depth + 1 if traced else 0)
    return result


def _dropped(value: Any) -> Any:
    return Blank(value) if type(value) is ndarray and value.size > _WORTH_DROPPING else value


def own_copy(primitive: Primitive, value: Any) -> Any:
    """What a node keeps of plain data, which the caller may overwrite before the backward pass."""
    if type(value) is not ndarray:
        return value
    return value.copy("K") if primitive.saves or value.size <= _WORTH_DROPPING else Blank(value)


def make_node(
    primitive: Primitive,
    args: tuple[Any, ...],
    params: dict[str, Any],
    parents: tuple[Node | None, ...],
    out: Any,
    depth: int = 0,
) -> Node:
    """A new node, which remembers the line running `depth` frames up, or else the user's line."""
    node = Node()
    node.primitive = primitive
    node.args = args
    node.params = params
    node.parents = parents
    node.out = out
    node.order = next_order()
    node.spent = False
    node.scope = current_scope()
    frame = _getframe(depth) if depth else user_frame()
    node.code = frame.f_code
    node.offset = frame.f_lasti
    if type(out) is ndarray and out.nbytes >= LARGE:
        trim(node)
    return node


def shape_error(primitive: Primitive, values: Sequence[Any], error: ValueError) -> ValueError:
    """NumPy's complaint, with the operation and the shapes that it was given."""
    if type(error) is not ValueError:  # such as LinAlgError, which callers catch by type
        return error
    scope = current_scope()
    name = scope.name if scope is not None and scope.kind == "function" else primitive.name
    layer = f" in layer {scope.name}" if scope is not None and scope.kind == "layer" else ""
    shapes = " and ".join(str(np.shape(value)) for value in values[:8])
    return ValueError(f"{name}{layer}: cannot work on shape{'s' * (len(values) > 1)} {shapes}: {error}")


NUMBERS = frozenset({float, int, bool, complex})  # these take the dtype of the array that they meet
_new = object.__new__
_getframe = sys._getframe
