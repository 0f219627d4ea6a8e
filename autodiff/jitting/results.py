"""Turning a program's outputs into what the plain call returns.

The real call says what type each result has, and checks the rehearsal's values.
"""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from autodiff.core.graph import Blank, Leaf, Node, is_live
from autodiff.core.mode import using
from autodiff.core.primitive import NO_PARAMS, Kind, Primitive, make_node
from autodiff.core.tensor import Tensor
from autodiff.core.views import origin_of
from autodiff.jitting.agreement import agree, disagreement
from autodiff.jitting.aliases import leaves, lineage, unknown_view, view_again
from autodiff.jitting.copies import parts, rebuild
from autodiff.jitting.errors import Refusal
from autodiff.jitting.guards import ATOMS, same_value
from autodiff.jitting.inputs import Inputs, is_view_of_sigmoid
from autodiff.jitting.standins import Borrowed, is_array
from autodiff.ops.registry import OPERATIONS
from autodiff.program.ir import Var

_compiled = Primitive("jit", lambda x: x, lambda g, out, x: g, kind=Kind.OPAQUE, register=False)


class Results:
    """Writes the statements that build the result from the outputs `o0`, `o1`, ..."""

    def __init__(self, inputs: Inputs, real: Any, rehearsed: Any) -> None:
        self.inputs, self.rehearsal, self.name = inputs, inputs.rehearsal, inputs.guards.name
        self.tensors: list[str] = []  # the statements that make Tensors
        self.statements: list[str] = []  # those that come once the Tensors have nodes, and state is stored
        self.outputs: list[Var] = []
        self.live: dict[str, Var] = {}  # the Tensors that track a gradient, by name
        self._shared: dict[Var, int] = {}
        self._kept: list[Tensor] = []  # so that no id in `_built` is used again
        self._built: dict[int, str] = {}
        returned = {id(leaf): leaf for leaf in leaves(real)}.values()
        self._arrays = [leaf for leaf in returned if type(leaf) is np.ndarray]
        self._owners = Counter(id(lineage(leaf)[0]) for leaf in returned if isinstance(leaf, Tensor))
        self._overlapping: dict[int, str] = {}  # by the id of an array: the output that it is a view of
        self._roots: dict[Var, str] = {}
        self.expression = self.build(real, rehearsed)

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
                expression = self._let(expression)
            if _is_constant(real):  # two such results may be one object by chance
                return expression
            self._built[id(real)] = expression
        return self._built[id(real)]

    def _let(self, expression: str) -> str:
        self.statements.append(f"r{len(self.statements)} = {expression}")
        return f"r{len(self.statements) - 1}"

    def _new(self, real: Any, rehearsed: Any) -> str:
        if (isinstance(rehearsed, Tensor) or type(rehearsed) is np.ndarray) and (
            type(real) in (Tensor, float, int, bool, complex) or is_array(real)
        ):
            return self._array(real, rehearsed)
        if _is_constant(real):
            if not (same_value(real, rehearsed) or (isinstance(real, np.dtype) and real == rehearsed)):
                raise disagreement()
            return self.name(real)
        members, others = parts(real), parts(rehearsed)
        if members is None:
            kind = f"an array of {real.dtype}" if type(real) is np.ndarray else f"a `{type(real).__name__}`"
            raise Refusal(f"it returns {kind}. Return arrays of numbers, in tuples, lists or dicts")
        if others is None or type(real) is not type(rehearsed) or list(members) != list(others):
            raise disagreement()
        built = {key: self.build(member, others[key]) for key, member in members.items()}
        if type(real) in (list, tuple):
            return _display(type(real), list(built.values()))
        display = "{" + ", ".join(f"{key!r}: {member}" for key, member in built.items()) + "}"
        return display if type(real) is dict else f"{self.name(rebuild)}({self.name(type(real))}, {display})"

    def _array(self, real: Any, rehearsed: Any) -> str:
        value = self.rehearsal.own(rehearsed)
        expected = np.asarray(real._data if type(real) is Tensor else real)
        alike = (expected.shape, expected.dtype) == (value.shape, value.dtype)
        if not (agree(expected, value._data, self.rehearsal) if self.rehearsal.comparable else alike):
            raise disagreement()
        var = self.rehearsal.var(value)
        if type(real) is Tensor:
            return self._tensor(real, rehearsed, var)
        if type(real) is np.ndarray:
            return self._ndarray(real, rehearsed, var)
        output = self.output(var)
        return f"{output}[()]" if is_array(real) else f"{self.name(type(real))}({output})"

    def _ndarray(self, real: Any, rehearsed: Any, var: Var) -> str:
        root, steps = lineage(rehearsed)
        outside = [array for array, _ in self.inputs.reach.arrays.values()]
        outside += [value for _, value, _ in self.inputs.variables.values() if type(value) is np.ndarray]
        others = [other for other in self._arrays if other is not real and np.shares_memory(real, other)]
        if isinstance(root, Borrowed):
            view = self.inputs.sources[self.rehearsal.var(root)][0]
        elif any(np.shares_memory(real, array) for array in outside):
            raise unknown_view()
        elif others:
            if (whole := self.rehearsal.var(root)) not in self._roots:
                self._roots[whole] = self.output(whole, False)
            view = self._overlapping[id(real)] = self._roots[whole]
            if any(self._overlapping.get(id(other), view) != view for other in others):
                raise unknown_view()
        else:
            view = self.output(var, False)
            return view if var.shape else f"{self.name(np.asarray)}({view})"
        for step in steps:
            view = f"{self.name(step.take)}({view}, *{self._setting(step.args)})"
        return view

    def _setting(self, value: Any) -> str:
        """An expression for a view's index or other setting, in which an int may be an input."""
        if isinstance(value, Tensor):
            if value.ndim or value.dtype.kind not in "iu":
                raise unknown_view()
            return f"int({self.output(self.rehearsal.var(value))})"
        if type(value) is slice:
            return f"slice{self._setting((value.start, value.stop, value.step))}"
        if type(value) in (list, tuple):
            return _display(type(value), list(map(self._setting, value)))
        if type(value) is dict:
            return f"dict({self._setting(list(value.items()))})"
        return self.name(value)

    def _tensor(self, real: Tensor, rehearsed: Tensor, var: Var) -> str:
        if type(real._node) is Leaf:
            raise Refusal("it returns a new variable. Return its value, and make the variable outside")
        if not isinstance(rehearsed, Tensor) or real.requires_grad != rehearsed.requires_grad:
            raise disagreement()
        live, base, root = is_live(real._node), origin_of(real), id(lineage(real)[0])
        spent = self.name(_spent(real) if real.requires_grad and not live else None)
        outside = root in self.inputs.variables or root in self.inputs.reach.objects
        if base is not None and self._owners[root] + outside > 1:
            if (step := origin_of(rehearsed)) is None:
                raise unknown_view()
            whole, settings = self.build(base.tensor, step.tensor), self._setting(step.args)
            name = self._let(f"{self.name(view_again)}({whole}, {live}, {self.name(step.take)}, {settings})")
            self.statements += [] if live else [f"{name}._node = {spent}"]
        else:
            name = f"t{len(self.tensors)}"
            new = f"{self.name(object.__new__)}({self.name(Tensor)})"
            self.tensors.append(f"{name} = {new}; {name}._data = {self.output(var)}; {name}._node = {spent}")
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


def _display(kind: type, members: list[str]) -> str:
    items = "".join(f"{member}, " for member in members)
    return f"[{items}]" if kind is list else f"({items})"


def _spent(tensor: Tensor) -> Node:
    """The node of a result whose graph a backward pass has used up."""
    blank = Blank(tensor._data)
    node = make_node(_compiled, (blank,), NO_PARAMS, (None,), blank, 1)
    node.spent = True
    return node


def _is_constant(value: Any) -> bool:
    return (type(value) in ATOMS and type(value) is not object) or isinstance(value, np.generic | np.dtype)
