"""Turning a program's outputs into what the plain call returns and leaves behind.

The real call says what type each result has, and checks the rehearsal's values.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.graph import Leaf
from autodiff.core.tensor import Tensor
from autodiff.jitting.errors import Refusal
from autodiff.jitting.guards import VALUES, same_value
from autodiff.jitting.inputs import Inputs, children, is_array
from autodiff.program.ir import Var


def agree(real: Any, rehearsed: Any) -> bool:
    """Whether two arrays differ by no more than a different order of rounding could explain."""
    if real is None or rehearsed is None:
        return real is rehearsed
    real, rehearsed = np.asarray(real), np.asarray(rehearsed)
    if (real.shape, real.dtype) != (rehearsed.shape, rehearsed.dtype):
        return False
    if np.array_equal(real, rehearsed, equal_nan=True):
        return True
    if real.dtype.kind not in "fc":
        return False
    with np.errstate(all="ignore"):
        scale = 1 + np.abs(real[np.isfinite(real)]).max(initial=0)
        return bool(
            np.allclose(real, rehearsed, 0, scale * np.finfo(real.dtype).eps ** (1 / 3), equal_nan=True)
        )


def disagreement() -> Refusal:
    return Refusal("it gives another result when its arrays and numbers are Tensors", passing=True)


class Results:
    """Writes the statements that build the result from the outputs `o0`, `o1`, ..."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.rehearsal, self.name = inputs, inputs.rehearsal, inputs.guards.name
        self.statements: list[str] = []
        self.outputs: list[Var] = []
        self.tracked: dict[str, Var] = {}  # the results that track a gradient, by the name of their Tensor
        self._shared: dict[Var, str] = {}
        self._built: dict[int, str] = {}
        self._given = {id(given): inputs.variables[key][0] for key, given in inputs.given.items()}

    def output(self, var: Var, shared: bool = True) -> str:
        """The name of this value. Tensors never write to their arrays, so they can share one."""
        if shared and var in self._shared:
            return self._shared[var]
        self.outputs.append(var)
        name = f"o{len(self.outputs) - 1}"
        return self._shared.setdefault(var, name) if shared else name

    def build(self, real: Any, rehearsed: Any) -> str:
        """An expression for `real`."""
        if id(rehearsed) in self._given:
            return self._given[id(rehearsed)]
        if real is rehearsed and (id(real) in self.inputs.reach.objects or not _is_mutable(real)):
            return self.name(real)
        if id(rehearsed) not in self._built:
            expression = self._new(real, rehearsed)
            if not expression.isidentifier():
                self.statements.append(f"r{len(self.statements)} = {expression}")
                expression = f"r{len(self.statements) - 1}"
            self._built[id(rehearsed)] = expression
        return self._built[id(rehearsed)]

    def _new(self, real: Any, rehearsed: Any) -> str:
        if isinstance(rehearsed, Tensor) or (is_array(rehearsed) and _is_mutable(rehearsed)):
            return self._array(real, rehearsed)
        if real is rehearsed or (not _is_mutable(real) and same_value(real, rehearsed)):
            return self.name(real)
        parts, others = children(real), children(rehearsed)
        if (
            parts is None
            and type(real) is type(rehearsed)
            and not is_array(real)
            and type(real) not in VALUES
        ):
            raise Refusal(f"it returns a {type(real).__name__}. Return arrays, in tuples, lists or dicts")
        if parts is None or others is None or type(real) is not type(rehearsed):
            raise disagreement()
        if [key for key, _ in parts] != [key for key, _ in others]:
            raise disagreement()
        members = [self.build(part, other) for (_, part), (_, other) in zip(parts, others)]
        if isinstance(real, dict):
            display = "{" + ", ".join(f"{key!r}: {member}" for key, member in zip(real, members)) + "}"
            return display if type(real) is dict else f"{self.name(type(real))}({display})"
        display = "".join(f"{member}, " for member in members)
        if type(real) in (list, tuple):
            return f"[{display}]" if type(real) is list else f"({display})"
        return f"tuple.__new__({self.name(type(real))}, ({display}))"

    def _array(self, real: Any, rehearsed: Any) -> str:
        value = self.rehearsal.own(rehearsed)
        if not (type(real) in (Tensor, float, int, bool, complex) or is_array(real)):
            raise disagreement()
        expected = real._data if type(real) is Tensor else real
        if not agree(np.array(real, value.dtype) if type(real) in VALUES else expected, value._data):
            raise disagreement()
        var = self.rehearsal.var(value)
        if type(real) is Tensor:
            return self._tensor(real, rehearsed, var)
        if type(real) is np.ndarray:
            return (
                f"{self.name(np.asarray)}({self.output(var, False)})"
                if not var.shape
                else self.output(var, False)
            )
        return f"{self.output(var)}[()]" if is_array(real) else f"{type(real).__name__}({self.output(var)})"

    def _tensor(self, real: Tensor, rehearsed: Tensor, var: Var) -> str:
        if type(real._node) is Leaf:
            raise Refusal("it returns a new variable. Return its value, and make the variable outside")
        if real.requires_grad != rehearsed.requires_grad:
            raise disagreement()
        name = f"r{len(self.statements)}"
        self.statements += [
            f"{name} = {self.name(object.__new__)}({self.name(Tensor)})",
            f"{name}._data = {self.output(var)}",
            f"{name}._node = None",
        ]
        if real.requires_grad:
            self.tracked[name] = var
        for key, value in vars(real).items():
            if value is not None and key not in ("_base", "_views", "_written"):
                member = self.build(value, vars(rehearsed).get(key))
                self.statements.append(f"{name}.{key} = {member}")
        return name


def _is_mutable(value: Any) -> bool:
    return not (
        value is None or type(value) in VALUES or isinstance(value, bool | np.generic | np.dtype | type)
    )
