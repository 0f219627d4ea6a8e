"""Results that share memory with an argument, with a variable or with each other.

A program's outputs are fresh arrays, so the call path takes each such view again, as the function took it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autodiff.core.mode import using
from autodiff.core.tensor import Tensor
from autodiff.core.views import Base, link, origin_of
from autodiff.jitting.copies import parts
from autodiff.jitting.errors import Refusal


def leaves(value: Any) -> list[Any]:
    """What a result holds, however it is nested."""
    members = parts(value)
    return [value] if members is None else [leaf for member in members.values() for leaf in leaves(member)]


def lineage(view: Any) -> tuple[Any, list[Base]]:
    """What owns the memory of `view`, and the steps from there to it."""
    steps: list[Base] = []
    while isinstance(view, Tensor) and (base := origin_of(view)) is not None:
        steps.insert(0, base)
        view = base.tensor
    return view, steps


def view_again(base: Tensor, tracks: bool, take: Callable[..., Tensor], args: tuple[Any, ...]) -> Tensor:
    """The Tensor `take(base, *args)`, through which a write reaches `base`."""
    with using(grad=tracks):
        view = Base(base, None, take, args).view_of(base)
    link(view, base, take, *args)
    return view


def unknown_view() -> Refusal:
    return Refusal("its result shares memory with another array. Return a copy")
