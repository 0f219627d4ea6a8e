"""What the plain sweep and the careful one share: how a cotangent is shaped, added up and tested."""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy import float32, float64, ndarray

from autodiff.core.graph import Node
from autodiff.core.mode import current_mode
from autodiff.core.origin import Scope, operation_name, user_line
from autodiff.core.sums import ROW, compact, short_vdot, sum_keeping, sum_leading, vdot
from autodiff.core.tensor import Tensor, wrap

_ARRAYS = (np.ndarray, np.generic)


class Piece:
    """A cotangent that is zero outside a part of its array.

    Pieces wait until all have arrived and are then put together by one call of `total(pieces, like)`,
    which keeps a loop over `x[i]` linear.
    """

    __slots__ = ("like", "place", "total", "value")

    def __init__(self, total: Callable[[list[Piece], Any], Any], value: Any, place: Any, like: Any) -> None:
        self.total = total
        self.value = value
        self.place = place
        self.like = like


def add(total: Any, term: Any, fresh: Any) -> Any:
    """`total + term`. `fresh` says that if `term` has memory of its own, nothing else holds it."""
    if fresh and type(term) is ndarray is type(total) and term.base is None and term.ndim:
        term += total  # for a large array, new memory costs more than the addition
        return term
    return total + term


def add_pieces(pieces: list[Piece], cotangent: Any = None) -> Any:
    """The dense sum of `pieces`, and of `cotangent` if there is one."""
    kinds: dict[Any, list[Piece]] = {}
    for piece in pieces:
        kinds.setdefault(piece.total, []).append(piece)
    for total, alike in kinds.items():
        dense = total(alike, pieces[0].like)
        cotangent = dense if cotangent is None else add(cotangent, dense, True)
    return cotangent


def fit(cotangent: Any, like: Any) -> Any:
    """Undo broadcasting and promotion: give a cotangent the shape and dtype of its value."""
    shape = like.shape
    if (extra := cotangent.ndim - len(shape)) > 0:
        cotangent = sum_leading(cotangent, extra)
    if cotangent.shape != shape:
        own, missing = cotangent.shape, len(shape) - cotangent.ndim
        if axes := tuple([i for i, n in enumerate(own) if shape[missing + i] == 1 != n]):
            cotangent = sum_keeping(cotangent, axes)
        if cotangent.shape != shape:
            cotangent = np.broadcast_to(cotangent, shape)
    if cotangent.dtype != like.dtype:
        if cotangent.dtype.kind == "c" and like.dtype.kind != "c":
            cotangent = cotangent.real
        cotangent = cotangent.astype(like.dtype)
    return cotangent


def once_each(rule: Callable[..., Any], g: Any, *values: Any, **params: Any) -> Any:
    """An elementwise rule for a cotangent that is a broadcast, as a sum's is: it skips the copies."""
    c = rule(compact(g), *values, **params)
    return c if c is None or c.shape == g.shape else np.broadcast_to(c, g.shape)


def lift(value: Any, node: Node | None = None) -> Any:
    """An array that the graph kept, as a Tensor. Numbers and Blanks stay as they are."""
    return wrap(value, node) if isinstance(value, _ARRAYS) else value


def as_tensors(node: Node) -> tuple[Any, tuple[Any, ...]]:
    """A node's result and arguments, as Tensors that take up their places in the graph again."""
    return lift(node.out, node), tuple(map(lift, node.args, node.parents))


class RuleScope(Scope):
    """The scope of one node's rules. It has the user's line from `whole`, the scope of the whole sweep."""

    __slots__ = ()

    def __init__(self, node: Node, whole: Scope) -> None:
        self.name, self.kind, self.subject, self.closed = node.primitive.name, "backward", node, True
        self.parent, self.code, self.offset = whole.parent, whole.code, whole.offset


def spent_error(node: Node) -> RuntimeError:
    """The error for a second pass through a node."""
    return RuntimeError(
        f"backward: an earlier backward pass freed this graph ({operation_name(node)} at {user_line(node)}). "
        "Compute the value again, pass retain_graph=True to the first pass, or detach() what is carried over."
    )


def is_finite(array: Any) -> bool:
    """Whether every element is finite."""
    # The sum of squares takes one pass and no temporary, but it may overflow.
    if array.flags.c_contiguous and cmath.isfinite(vdot(array, array)):
        return True
    return bool(np.isfinite(array).all())


def all_finite(values: Iterable[Any]) -> bool:
    """Whether these arrays or Tensors are finite throughout. A recording comes to rely on a yes."""
    tracer, tensors = current_mode().tracer, []
    for value in values:
        kind = type(value)
        if kind is ndarray and value.size <= ROW and cmath.isfinite(short_vdot(value, value)):
            continue
        if kind is float64 or kind is float32:
            if not math.isfinite(value):
                return False
        elif not isinstance(value, Tensor):
            if not is_finite(value):
                return False
        elif tracer is not None:
            tensors.append(value)
        elif not is_finite(value._data):
            return False
    return tracer is None or tracer.finite(tensors)
