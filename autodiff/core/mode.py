"""How operations behave right now. The mode belongs to one thread or asyncio task."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ParamSpec, Protocol, TypeVar

if TYPE_CHECKING:
    from autodiff.core.primitive import Primitive
    from autodiff.core.tensor import Tensor

P = ParamSpec("P")
R = TypeVar("R")


class Tracer(Protocol):
    """What follows every operation while it is set: a recording, as for `jit`, or the batcher of `vmap`.

    Where the core speaks of a recording, it means any tracer.
    """

    def apply(self, primitive: Primitive, args: Sequence[Any], params: dict[str, Any]) -> Tensor:
        """Run one operation, and note it or batch it."""

    def own(self, value: Any) -> Tensor:
        """A Tensor or plain data, as a Tensor whose array the recording knows."""

    def constant(self, tensor: Tensor) -> None:
        """`tensor` was just made from plain data."""

    def branch(self, tensor: Tensor) -> None:
        """Python is about to act on a truth value, an integer or a mask."""

    def escape(self, tensor: Tensor, how: str) -> None:
        """The value is leaving for code that the recording cannot follow."""

    def load(self, owner: object, field: str) -> Tensor | None:
        """Read state that outlives the call: an attribute that holds an array or None."""

    def store(self, owner: object, field: str, value: Tensor | None) -> Any:
        """Note a write to such state, and return what the attribute is to hold."""

    def finite(self, tensors: Sequence[Tensor]) -> bool:
        """Whether every element is finite. The recording relies on a yes, and keeps no trace of a no."""

    def discard(self, reason: str) -> None:
        """This call is warning or raising about its values, which a replay would not do."""


@dataclass(eq=False, slots=True)  # never changed, but freezing it would triple the cost of making one
class Mode:
    grad: bool = True  # operations on tracking Tensors add to the graph
    tracer: Tracer | None = None
    wide: bool = False  # casts to a narrower float give float64, as a gradient check needs


MODE = ContextVar("autodiff.mode", default=Mode())  # noqa: B039 (a Mode never changes)
current_mode = MODE.get


_UNTRACED = {(grad, wide): Mode(grad, None, wide) for grad in (False, True) for wide in (False, True)}
_SAME: Any = object()


def set_grad(grad: bool) -> Mode:
    """Switch tracking for good, in code that runs in a copy of the context. Returns the mode as it was."""
    mode = current_mode()
    if mode.grad != grad:
        MODE.set(_UNTRACED[grad, mode.wide] if mode.tracer is None else Mode(grad, mode.tracer, mode.wide))
    return mode


class using:
    """Change some fields of the mode for the length of a `with` block."""

    __slots__ = ("_grad", "_outer", "_tracer", "_wide")

    def __init__(self, *, grad: bool = _SAME, tracer: Tracer | None = _SAME, wide: bool = _SAME) -> None:
        self._grad = grad
        self._tracer = tracer
        self._wide = wide
        self._outer: list[Mode] = []

    def __enter__(self) -> None:
        outer = current_mode()
        grad = outer.grad if self._grad is _SAME else self._grad
        tracer = outer.tracer if self._tracer is _SAME else self._tracer
        wide = outer.wide if self._wide is _SAME else self._wide
        self._outer.append(outer)
        MODE.set(_UNTRACED[grad, wide] if tracer is None else Mode(grad, tracer, wide))

    def __exit__(self, *exception: object) -> None:
        MODE.set(self._outer.pop())


class no_grad(using):
    """Stop tracking gradients, in a `with` block or in a decorated function."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__(grad=False)

    def __call__(self, function: Callable[P, R]) -> Callable[P, R]:
        @functools.wraps(function)
        def untracked(*args: P.args, **kwargs: P.kwargs) -> R:
            with using(grad=False):
                return function(*args, **kwargs)

        return untracked
