"""Finding the operation where a NaN or an infinity in a gradient began, and saying so once."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Callable, Collection, Sequence
from contextvars import ContextVar, copy_context
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.careful import CarefulSweep, Mask, Unfolded
from autodiff.core.cotangent import Piece, all_finite, lift
from autodiff.core.graph import Blank, Leaf, Node
from autodiff.core.mode import P, R, current_mode, using
from autodiff.core.origin import is_library, operation_name, scopes, user_line
from autodiff.core.primitive import Kind
from autodiff.core.saving import restore_non_finite
from autodiff.core.tensor import Tensor


class GradientWarning(RuntimeWarning):
    """A gradient is NaN or infinite."""


class Fault(NamedTuple):
    """Where a gradient stopped being finite."""

    node: Node | None  # None if it was given that way
    cause: str  # what the operation did, as the rest of a sentence

    def __str__(self) -> str:
        if self.node is None:
            return f"A gradient is not finite: {self.cause}."
        line = user_line(self.node)
        place = operation_name(self.node) + (f" at {line}" if line else "")
        return f"A gradient is not finite: {place} {self.cause}."


_GIVEN = "the cotangent or tangent that it started from holds NaN or infinity"
_SLOPE = "has an infinite or undefined derivative there. Avoid that input, or discard it with np.where"
_VALUE = (
    "gave NaN or infinity from finite inputs. Keep them in its range, or discard the result with np.where"
)
_INPUT = "was given NaN or infinity in {}. Replace those values, or discard the result with np.where"
_SUM = "has a gradient that overflowed as it was added up. Scale the loss down"
_TIP = (
    "has no second derivative where it is 0. For its square, write the sum of squares; to leave those "
    "elements out, use np.where"
)
# By primitive: the ones whose only job is to mark a place with no derivative.
_MARKED = {
    "tip_slope": _TIP,
    "tip_curvature": _TIP,
    "undefined_where": (
        "gave vectors that the matrix does not fix: those of a repeated eigenvalue or singular value, or "
        "spare ones. They have no derivative, even in a loss that is the same for every choice of them, such "
        "as a matrix function, and a second derivative reads them all. Use solve, cholesky or matrix_power, "
        "or part the values with a small uneven diagonal"
    ),
}


def _is_bad(value: Any, mask: Mask = None) -> bool:
    """Whether a reached element is not finite."""
    if type(value) is Blank:
        return False
    value = (
        value
        if isinstance(value, Tensor)
        else lift(np.asarray(value))
        if current_mode().tracer
        else np.asarray(value)
    )
    return not all_finite([value if mask is None else np.where(mask, value, 0)])


class _Search(CarefulSweep):
    """The careful sweep, noting for each node the first rule on the way to it that gave a bad number."""

    def __init__(self) -> None:
        super().__init__(lifted=current_mode().tracer is not None)
        self.faults: dict[Node | None, Fault] = {}
        self.masks: dict[Node, Mask] = {}
        self.insides: dict[Node | None, Unfolded] = {}

    def unfold(self, node: Node) -> Unfolded:
        self.insides[node] = super().unfold(node)
        return self.insides[node]

    def arrived(self, node: Node, g: Any, mask: Mask) -> None:
        self.masks[node] = mask
        if node not in self.faults and not isinstance(g, dict) and _is_bad(g):
            self.faults[node] = (
                Fault(node, _SUM) if node.parents else Fault(None, "its terms overflow when added")
            )

    def sent(self, sender: Node, c: Any, receiver: Node | None) -> None:
        if receiver not in self.faults and _is_bad(c.value if type(c) is Piece else c):
            self.faults[receiver] = self.faults.get(sender, Fault(sender, _SLOPE))

    def _bad_argument(self, node: Node) -> int | None:
        aligned = node.primitive.kind in (Kind.ELEMENTWISE, Kind.SELECT)
        bad = []
        for i, (arg, parent) in enumerate(zip(node.args, node.parents)):
            value = parent.out if type(arg) is Blank and type(parent) is Node else arg
            mask = self.masks.get(node) if aligned else self.masks.get(parent)  # type: ignore[arg-type]
            # A discarded choice of np.where is reached through this node's mask, but not through its own.
            if _is_bad(value, mask) and _is_bad(value, self.masks.get(parent)):  # type: ignore[arg-type]
                bad.append(i)
        return next((i for i in bad if type(node.parents[i]) is Node), next(iter(bad), None))

    def source(self, fault: Fault) -> Fault:
        """A rule that was handed a bad value is not to blame: follow that back through the forward pass."""
        node = fault.node
        if node is not None and fault.cause == _SLOPE and _is_bad(node.out, self.masks.get(node)):
            fault = Fault(node, _VALUE)
        while node is not None and (i := self._bad_argument(node)) is not None:
            parent = node.parents[i]
            while parent is not None and parent.parents and parent.primitive.name == "identity":
                parent = parent.parents[0]
            if parent is None or not parent.parents:
                name = getattr(parent, "name", None)
                what = (
                    "a constant"
                    if parent is None
                    else "a variable"
                    if type(parent) is Leaf
                    else "an argument"
                )
                return Fault(node, _INPUT.format(what + (f" named {name!r}" if name else "")))
            if parent.parents[0] in self.insides:
                parent = self.insides[parent.parents[0]].outputs[parent.params["index"]]
            node, fault = parent, Fault(parent, _VALUE)
        return fault


def blame(nodes: Sequence[Node], seeds: dict[Node, Any], targets: Collection[Node]) -> Fault | None:
    """Where the NaN or infinity in these gradients began, or None if they have none. Marks the node."""
    search = _Search()
    restore_non_finite(nodes)
    with using(grad=False), np.errstate(all="ignore"):
        search.faults = {node: Fault(None, _GIVEN) for node, seed in seeds.items() if _is_bad(seed)}
        spoiled = [node for node, g in search.gradients(nodes, seeds, targets).items() if _is_bad(g)]
        if not spoiled:
            return None
        node, cause = search.source(search.faults[spoiled[0]])
    if node is not None and node.parents and cause in (_SLOPE, _VALUE):
        cause = _MARKED.get(node.primitive.name, cause)
    # In a higher derivative, the culprit may be part of a rule. The user wrote the operation that owns it.
    while node is not None and (rule := next((s for s in scopes(node) if s.kind == "backward"), None)):
        node, cause = rule.subject, _SLOPE if cause in (_VALUE, _SUM) else cause
    if node is not None:
        node.blamed = True
    return Fault(node, cause)


_WARNED: ContextVar[list[bool] | None] = ContextVar("autodiff.warned", default=None)


def contained(transform: Callable[P, R]) -> Callable[P, R]:
    """Let a transform warn of one bad gradient, however many sweeps it makes.

    It runs in a copy of the context, so not even Ctrl-C can leave its mode or its tracer behind.
    """

    @functools.wraps(transform)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        context = copy_context()
        if _WARNED.get() is None:
            context.run(_WARNED.set, [False])
        return context.run(transform, *args, **kwargs)

    return run


def report(fault: str, as_error: bool) -> None:
    """Raise the explanation, or warn of it from the user's line."""
    if as_error:
        raise FloatingPointError(fault)
    warned = _WARNED.get() or [False]
    if not warned[0]:
        warned[0] = True
        frame, level = sys._getframe(), 1
        while is_library(frame.f_code) and frame.f_back is not None:
            frame, level = frame.f_back, level + 1
        warnings.warn(fault, GradientWarning, stacklevel=level)
