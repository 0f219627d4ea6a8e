"""Running a function again and again from the same state, in float64, and leaving no trace of it."""

from __future__ import annotations

import random
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from autodiff.core.mode import current_mode, using
from autodiff.core.origin import calling_line, current_scope, is_library
from autodiff.core.primitive import Kind, Primitive, apply
from autodiff.core.tensor import Tensor, wrap
from autodiff.ops.conversion import detach
from autodiff.random import stream


def widen(array: Any) -> Any:
    """Floats as float64 and complex numbers as complex128. Anything else stays as it is."""
    kind = array.dtype.kind
    return array.astype(float if kind == "f" else complex, copy=False) if kind in "fc" else array


class Journal:
    """A tracer that runs operations in float64, and notes how to undo each write to lasting state."""

    def __init__(self) -> None:
        self.cuts: dict[str, None] = {}  # where the user's code left a gradient behind, in order
        self._undo: dict[tuple[int, str], Callable[[], None]] = {}
        self._fresh: set[int] = set()  # Tensors made meanwhile have no earlier state to go back to

    def apply(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        args = list(args)
        for i, arg in enumerate(args):
            if isinstance(arg, Tensor):
                if (data := widen(arg._data)) is not arg._data:
                    args[i] = wrap(data, arg._node)
                if primitive is detach:
                    self.escape(arg, "detach()")
                elif primitive.differentiable and not current_mode().grad:
                    self.escape(arg, "no_grad()")
                elif primitive.kind is Kind.OPAQUE and primitive.rules[i : i + 1] == (None,):
                    self.escape(arg, f"argument {i} of {primitive.name}, which has no rule,")
        result = apply(primitive, args, params, traced=False)
        self._fresh.add(id(result))
        return result

    def own(self, value: Any) -> Tensor:
        return value if isinstance(value, Tensor) else Tensor(value)

    def constant(self, tensor: Tensor) -> None:
        self._fresh.add(id(tensor))

    def branch(self, tensor: Tensor) -> None:
        """Branches need no note: every evaluation takes its own."""

    def escape(self, tensor: Tensor, how: str) -> None:
        if tensor._node is not None and how != "printing" and _called_by_user():
            self.cuts[f"{how} at {calling_line()}"] = None

    def load(self, owner: object, field: str) -> Tensor | None:
        value = getattr(owner, field)
        return None if value is None else wrap(value)

    def store(self, owner: object, field: str, value: Tensor | None) -> Any:
        if id(owner) not in self._fresh and (id(owner), field) not in self._undo:
            self._undo[id(owner), field] = _snapshot(owner, field)
        return None if value is None else value._data

    def finite(self, tensors: Sequence[Tensor]) -> bool:
        return all(np.isfinite(tensor._data).all() for tensor in tensors)

    def discard(self, reason: str) -> None:
        """Nothing is kept for a replay, so there is nothing to discard."""

    def undo(self) -> None:
        """Put back all that was written."""
        for restore in reversed(self._undo.values()):
            restore()


def _snapshot(owner: object, field: str) -> Callable[[], None]:
    saved = {field: getattr(owner, field)}
    if isinstance(owner, Tensor):  # a write into a Tensor also changes its node and its views
        saved["_node"] = owner._node
        attributes = dict(vars(owner))

    def restore() -> None:
        for name, value in saved.items():
            setattr(owner, name, value)
        if isinstance(owner, Tensor):
            owner.__dict__ = dict(attributes)

    return restore


def _called_by_user() -> bool:
    """Whether the running operation is the user's own, and not part of a layer or a library function."""
    scope = current_scope()
    if scope is not None and scope.closed and scope.name != "detach":
        return False
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_globals.get("__name__", "").startswith("autodiff."):
        frame = frame.f_back
    return not is_library(frame.f_code)


@contextmanager
def holding(values: Iterable[tuple[Tensor, Any]], known: Journal | None = None) -> Iterator[Journal]:
    """Give some leaves other values for the length of a block, and then undo all that it wrote.

    If an earlier run's journal says what that will be, the block runs with no tracer, as users' code does.
    """
    journal = known or Journal()
    try:
        journal.store(stream, "_data", None)  # a primitive's forward may draw where no tracer sees it
        for tensor, value in values:
            tensor._data = journal.store(tensor, "_data", wrap(value))
        with using(grad=True, wide=True, tracer=None if known else journal), np.errstate(all="ignore"):
            yield journal
    finally:
        journal.undo()


class GlobalGenerators:
    """The state of `np.random` and of Python's `random`, as it is now."""

    def __init__(self) -> None:
        self._numpy, self._python = np.random.get_state(legacy=False), random.getstate()

    def restore(self) -> None:
        np.random.set_state(self._numpy)
        random.setstate(self._python)
