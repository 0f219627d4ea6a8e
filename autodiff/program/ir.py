"""Programs: straight lists of primitive applications, with every shape and dtype known."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive


@dataclass(eq=False, slots=True)
class Var:
    """One array in a program."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]


@dataclass(eq=False, slots=True)
class Op:
    primitive: Primitive
    args: tuple[Any, ...]  # Vars and Python numbers
    params: dict[str, Any]
    out: Var
    tracked: bool = False  # whether the result tracked a gradient when it was recorded

    @property
    def inputs(self) -> list[Var]:
        return [arg for arg in self.args if type(arg) is Var]


@dataclass(eq=False)
class Program:
    inputs: list[Var] = field(default_factory=list)
    constants: dict[Var, Any] = field(default_factory=dict)
    ops: list[Op] = field(default_factory=list)
    outputs: list[Var] = field(default_factory=list)


class Diverged(Exception):
    """These inputs would have taken another path through the Python code than the recorded one."""


def _expect(holds: Any, reason: str) -> Any:
    if not holds.all():
        raise Diverged(reason)
    return np.True_


# Stops the program unless every element of its boolean argument is true.
expect = Primitive("expect", _expect, kind=Kind.OPAQUE, register=False)


def conform(values: Sequence[Any], wanted: Sequence[Any]) -> list[Any] | None:
    """The values as arrays, or None unless they have the wanted shapes and dtypes."""
    arrays = [np.asarray(value) for value in values]
    matching = [(array.shape, array.dtype) for array in arrays] == [(var.shape, var.dtype) for var in wanted]
    return arrays if matching else None
