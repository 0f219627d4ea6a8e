"""Turning a program's outputs into what the plain call returns.

The real call says what type each result has, and checks the rehearsal's values.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.graph import Blank, Leaf, Node, is_live
from autodiff.core.mode import using
from autodiff.core.primitive import NO_PARAMS, Kind, Primitive, make_node
from autodiff.core.tensor import Tensor
from autodiff.jitting.copies import parts, rebuild
from autodiff.jitting.errors import Doubt, Refusal
from autodiff.jitting.guards import ATOMS, same_value
from autodiff.jitting.inputs import Inputs, is_array, is_view_of_sigmoid
from autodiff.ops.registry import OPERATIONS
from autodiff.program.ir import Var

_compiled = Primitive("jit", lambda x: x, lambda g, out, x: g, kind=Kind.OPAQUE, register=False)


def agree(real: Any, rehearsed: Any) -> bool:
    """Whether two arrays differ by no more than a different order of rounding could explain."""
    if real is None or rehearsed is None or real is rehearsed:
        return real is rehearsed
    real, rehearsed = np.asarray(real), np.asarray(rehearsed)
    if (real.shape, real.dtype) != (rehearsed.shape, rehearsed.dtype):
        return False
    if (real == rehearsed).all() or real.dtype.kind not in "fc":
        return bool((real == rehearsed).all())
    with np.errstate(all="ignore"):
        tolerance = (1 + np.abs(real[np.isfinite(real)]).max(initial=0)) * np.finfo(real.dtype).eps ** (1 / 3)
        return bool(np.allclose(real, rehearsed, 0, tolerance, equal_nan=True))


def disagreement() -> Refusal:
    return Doubt("it gives another result when its arrays and numbers are Tensors")


class Results:
    """Writes the statements that build the result from the outputs `o0`, `o1`, ..."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.rehearsal, self.name = inputs, inputs.rehearsal, inputs.guards.name
        self.statements: list[str] = []
        self.outputs: list[Var] = []
        self.live: dict[str, Var] = {}  # the Tensors that track a gradient, by name
        self._shared: dict[Var, int] = {}
        self._kept: list[Tensor] = []  # so that no id in `_built` is used again
        self._built: dict[int, str] = {}

    def output(self, var: Var, shared: bool = True) -> str:
        """The name of this value. Tensors never write to their arrays, so they can share one."""
        if not (shared and var in self._shared):
            self.outputs.append(var)
        return f"o{self._shared.setdefault(var, len(self.outputs) - 1) if shared else len(self.outputs) - 1}"

    def build(self, real: Any, rehearsed: Any) -> str:
        """An expression for `real`."""
        reach = self.inputs.reach
        if id(real) in self.inputs.variables and self.inputs.stand_ins.get(id(real)) is rehearsed:
            return self.inputs.variables[id(real)][0]
        if id(real) in reach.objects and reach.copies.of(real) is rehearsed:
            return self.name(real)
        if id(real) not in self._built:
            expression = self._new(real, rehearsed)
            if not expression.isidentifier():
                self.statements.append(f"r{len(self.statements)} = {expression}")
                expression = f"r{len(self.statements) - 1}"
            if _is_constant(real):  # two such results may be one object by chance
                return expression
            self._built[id(real)] = expression
        return self._built[id(real)]

    def _new(self, real: Any, rehearsed: Any) -> str:
        if isinstance(rehearsed, Tensor) or type(rehearsed) is np.ndarray:
            return self._array(real, rehearsed)
        if _is_constant(real):
            if not (same_value(real, rehearsed) or (isinstance(real, np.dtype) and real == rehearsed)):
                raise disagreement()
            return self.name(real)
        members, others = parts(real), parts(rehearsed)
        if members is None:
            raise Refusal(f"it returns a {type(real).__name__}. Return arrays, in tuples, lists or dicts")
        if others is None or type(real) is not type(rehearsed) or list(members) != list(others):
            raise disagreement()
        built = {key: self.build(member, others[key]) for key, member in members.items()}
        if type(real) in (list, tuple):
            display = "".join(f"{member}, " for member in built.values())
            return f"[{display}]" if type(real) is list else f"({display})"
        display = "{" + ", ".join(f"{key!r}: {member}" for key, member in built.items()) + "}"
        return display if type(real) is dict else f"{self.name(rebuild)}({self.name(type(real))}, {display})"

    def _array(self, real: Any, rehearsed: Any) -> str:
        if not (type(real) in (Tensor, float, int, bool, complex) or is_array(real)):
            raise Refusal(f"it returns a {type(real).__name__}. Return arrays, in tuples, lists or dicts")
        if type(rehearsed) is np.ndarray and not is_array(rehearsed):
            raise Refusal(f"it returns an array of {rehearsed.dtype}")
        value = self.rehearsal.own(rehearsed)
        expected = np.asarray(real._data if type(real) is Tensor else real)
        alike = (expected.shape, expected.dtype) == (value.shape, value.dtype)
        if not (agree(expected, value._data) if self.rehearsal.comparable else alike):
            raise disagreement()
        var = self.rehearsal.var(value)
        if type(real) is Tensor:
            return self._tensor(real, rehearsed, var)
        if type(real) is not np.ndarray:
            return (
                f"{self.output(var)}[()]"
                if is_array(real)
                else f"{self.name(type(real))}({self.output(var)})"
            )
        return self.output(var, False) if var.shape else f"{self.name(np.asarray)}({self.output(var, False)})"

    def _tensor(self, real: Tensor, rehearsed: Tensor, var: Var) -> str:
        if type(real._node) is Leaf:
            raise Refusal("it returns a new variable. Return its value, and make the variable outside")
        if not isinstance(rehearsed, Tensor) or real.requires_grad != rehearsed.requires_grad:
            raise disagreement()
        name, live = f"r{len(self.statements)}", is_live(real._node)
        self.statements += [
            f"{name} = {self.name(object.__new__)}({self.name(Tensor)})",
            f"{name}._data = {self.output(var)}",
            f"{name}._node = {self.name(_spent(real) if real.requires_grad and not live else None)}",
        ]
        if live:
            self.live[name] = var
        if is_view_of_sigmoid(real):  # the result has no base, so it holds its own share of the logit
            with using(tracer=self.rehearsal):
                rehearsed_logit = OPERATIONS["logit"](rehearsed)
            self._kept.append(OPERATIONS["logit"](real))
            logit = self.build(self._kept[-1], rehearsed_logit)
            self.statements.append(f"{name}._logit = {logit}")
        for key, value in vars(real).items():
            if value is not None and key not in ("_base", "_views", "_written"):
                member = self.build(value, vars(rehearsed).get(key))
                self.statements.append(f"{name}.{key} = {member}")
        return name


def _spent(tensor: Tensor) -> Node:
    """The node of a result whose graph a backward pass has used up."""
    blank = Blank(tensor._data)
    node = make_node(_compiled, (blank,), NO_PARAMS, (None,), blank, 1)
    node.spent = True
    return node


def _is_constant(value: Any) -> bool:
    return (type(value) in ATOMS and type(value) is not object) or isinstance(value, np.generic | np.dtype)
