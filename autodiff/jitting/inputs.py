"""What may differ from call to call under one program: the arguments, and some captured values."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import MethodType
from typing import Any

import numpy as np

from autodiff.core.graph import Node, is_live
from autodiff.core.tensor import Tensor
from autodiff.core.views import origin_of
from autodiff.jitting.copies import is_record, parts, rebuild
from autodiff.jitting.guards import MAX_COMPARED, Guards, Place
from autodiff.jitting.path import Path
from autodiff.jitting.reach import Reach
from autodiff.jitting.recording import Rehearsal
from autodiff.jitting.standins import INT_LIMIT, Borrowed, Number, Plain, is_array
from autodiff.jitting.tables import Table, is_table
from autodiff.program.ir import Var

Policy = Callable[[str, Any], bool]  # by label and value: is this number or captured array to be an input?


def is_view_of_sigmoid(tensor: Tensor) -> bool:
    """Whether `logit` finds its answer on a base of this Tensor."""
    base = origin_of(tensor)
    return base is not None and (base.tensor._logit is not None or is_view_of_sigmoid(base.tensor))


def given(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[tuple[str, Any, Place]]:
    """Each argument, between an expression for it and its name."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = code.co_varnames[type(function) is MethodType : code.co_argcount] if code else ()
    labels = [*names, *(f"argument {i}" for i in range(len(names), len(args)))]
    return [(f"args[{i}]", value, Place(labels[i], None)) for i, value in enumerate(args)] + [
        (f"kwargs[{key!r}]", value, Place(key, None)) for key, value in kwargs.items()
    ]


def place_of(function: Any) -> Place:
    return Place("self" if type(function) is MethodType else getattr(function, "__name__", "self"), None)


class Inputs:
    """Guards one call's arguments and reach, and makes the stand-ins for its rehearsal.

    With no `policy`, only the arrays and Tensors among the arguments are inputs, and nothing is copied.
    """

    def __init__(self, path: Path, rehearsal: Rehearsal, policy: Policy | None) -> None:
        self.guards, self.rehearsal, self.policy = Guards(), rehearsal, policy
        self.reach = Reach(path, self.guards, policy and self._lift)
        self.sources: dict[Var, tuple[str, Place]] = {}  # how the call path gets each input that is no cell
        self.variables: dict[int, tuple[str, Any, Place]] = {}  # the arguments and their parts, by id
        self.stand_ins: dict[int, Any] = {}  # what the rehearsal gets in place of each of those
        self._bound: dict[str, str] = {}
        self._lifted: dict[str, Any] = {}

    def take(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any, Any]:
        """The function and the arguments to rehearse with."""
        self.guards.add(f"len(args) != {len(args)}", Place("the number of arguments", None))
        keywords = f"tuple(kwargs) != {tuple(kwargs)!r}" if kwargs else "kwargs"
        self.guards.add(keywords, Place("the keyword arguments", None))
        makers = [self._argument(*each) for each in given(function, args, kwargs)]
        self.reach.visit(function, place_of(function), private=True)
        self.reach.finish()
        self.reach.lift = None  # a cycle, which would keep the whole rehearsal until the next collection
        self._aliasing()
        for place in self.reach.tables:
            self.reach.refuse(place, "is a pandas object that cannot be guarded. Pass it as an argument")
        for array, place in self.reach.arrays.values():
            if array.nbytes > MAX_COMPARED:
                self.reach.refuse(place, "is too large to compare at each call. Pass it as an argument")
            self.guards.contents(array, place)
        values = [make() for make in makers]
        return (
            self.reach.copies.of(function),
            tuple(values[: len(args)]),
            dict(zip(kwargs, values[len(args) :])),
        )

    def _bind(self, source: str, value: Any, place: Place) -> str:
        name = self._bound.setdefault(source, f"a{len(self._bound)}")
        self.guards.add(f"type({name} := {source}) is not {self.guards.name(type(value))}", place / "'s type")
        return name

    def _argument(self, source: str, value: Any, place: Place) -> Callable[[], Any]:
        """Guard an argument. Its stand-in has to wait until the walk has shown which objects to copy."""
        if id(value) not in self.variables and (members := parts(value)) is not None:
            return self._container(self._bind(source, value, place), value, members, place)
        if type(value) is MethodType:  # a new object each time that it is looked up
            name = self._bind(source, value, place)
            self.guards.pin(f"{name}.__self__", value.__self__, place)
            self.guards.pin(f"{name}.__func__", value.__func__, place)
        elif self._is_input(value, place):
            stand_in = self.input(source, value, place)
            return lambda: self.stand_ins[id(value)] if stand_in is None else stand_in
        else:
            self.guards.pin(source, value, place)
        self.reach.visit(value, place, private=True)
        return lambda: self.reach.copies.of(value)

    def _container(self, name: str, value: Any, members: dict[Any, Any], place: Place) -> Callable[[], Any]:
        if type(value) is not tuple:  # equal tuples are often one object by chance
            self.variables[id(value)] = name, value, place
        record = is_record(value)
        items = f"{name}.__dict__" if record else name
        shape = f"tuple({items}) != {tuple(members)}" if record or isinstance(value, dict) else None
        self.guards.add(shape or f"len({name}) != {len(value)}", place / "'s length")
        self.reach.visit(type(value), place)
        makers = {
            key: self._argument(f"{items}[{key!r}]", member, place / (f".{key}" if record else f"[{key!r}]"))
            for key, member in members.items()
        }

        def make() -> Any:
            copy = rebuild(type(value), {key: each() for key, each in makers.items()})
            self.stand_ins[id(value)] = self.reach.copies.note(copy)
            return copy

        return make

    def _is_input(self, value: Any, place: Place) -> bool:
        if type(value) in (int, float):
            return self.policy is not None and self.policy(place.label, value)
        return id(value) in self.variables or is_array(value) or is_table(value) or self._is_anonymous(value)

    def _is_anonymous(self, value: Any) -> bool:
        """Whether this is a Tensor for which another of its shape and kind would do as well."""
        names = self.reach.names
        if type(value) is not Tensor or names.takes_identity:
            return False
        return all(hasattr(Tensor, key) for key in vars(value)) and "requires_grad" not in names.written

    def _lift(self, source: str, value: Any, place: Place) -> Any:
        assert self.policy is not None
        possible = type(value) in (int, float) or is_array(value) or self._is_anonymous(value)
        if source in self._lifted or is_table(value) or (possible and self.policy(place.label, value)):
            return self.input(source, value, place)
        return None

    def input(self, source: str, value: Any, place: Place) -> Any:
        """Make an input of what the expression `source` gives, and return its stand-in."""
        if source not in self._lifted:
            self._lifted[source] = self._stand_in(source, value, place)
        return self._lifted[source]

    def _stand_in(self, source: str, value: Any, place: Place) -> Any:
        if id(value) in self.variables:
            self.guards.add(f"{source} is not {self.variables[id(value)][0]}", place / "'s identity")
            return self.stand_ins.get(id(value))  # a container's is not made yet
        name = self._bind(source, value, place)
        if isinstance(value, Tensor):
            stand_in = value
            self._tensor(name, value, place)
        elif is_table(value):
            stand_in = Table(self, name, value, place)
        else:
            if type(value) is int:
                self.guards.add(f"not -{INT_LIMIT} < {name} < {INT_LIMIT}", place)
                name = f"{self.guards.name(np.int64)}({name})"
            kind = Borrowed if type(value) is np.ndarray else Plain if is_array(value) else Number
            stand_in, var = self.rehearsal.stand_in(kind, value)
            self.sources[var] = name, place
        if type(stand_in) not in (Plain, Number):
            self.variables[id(value)], self.stand_ins[id(value)] = (name, value, place), stand_in
        return stand_in

    def _tensor(self, name: str, tensor: Tensor, place: Place) -> None:
        guards, names = self.guards, self.reach.names
        self.rehearsal.var(tensor)  # even if only its shape is read, that must be checked
        if tensor._node is None:
            guards.pin(f"{name}._node", None, place / ".requires_grad")
        else:
            guards.pin(f"type({name}._node)", type(tensor._node), place / ".requires_grad")
        if type(tensor._node) is Node:
            guards.pin(f"{guards.name(is_live)}({name}._node)", is_live(tensor._node), place / "'s graph")
        if tensor._logit is None:
            guards.pin(f"{name}._logit", None, place / "'s origin")
            if not is_view_of_sigmoid(tensor):  # or else the rehearsal is refused if it looks behind the view
                guards.add(f"{name}._base and {guards.name(is_view_of_sigmoid)}({name})", place / "'s origin")
        else:
            self.input(f"{name}._logit", tensor._logit, place / "'s logit")
        if "name" in names.users:
            guards.pin(f"{name}._name", tensor._name, place / ".name")
        for key in sorted(key for key in names.sought if not hasattr(Tensor, key)):
            guards.add(f"{key!r} in {name}.__dict__", place / f".{key}")

    def fix_strides(self) -> None:
        """Guard the layout of each ndarray, for a call that depends on which reshapes are views."""
        for name, value, place in self.variables.values():
            if type(value) is np.ndarray:
                self.guards.add(f"{name}.strides != {value.strides}", place / ".strides")

    def _aliasing(self) -> None:
        """Objects that were one must stay one, and two must stay two, where that can matter."""
        guards, reach, distinct = self.guards, self.reach, []
        guards.name(reach.objects)  # an id means nothing once its object has gone
        for key, (name, value, place) in self.variables.items():
            if not (isinstance(value, Tensor) or reach.names.compares_identity):
                continue
            if key in reach.objects or reach.names.takes_identity:
                guards.add(f"{name} is not {guards.name(value)}", place / "'s identity")
                continue
            distinct.append(name)
            if others := frozenset(k for k, other in reach.objects.items() if type(other) is type(value)):
                guards.add(f"id({name}) in {guards.name(others)}", place / "'s identity")
        if len(distinct) > 1:
            many = f"len({{{', '.join(f'id({name})' for name in distinct)}}}) != {len(distinct)}"
            guards.add(
                " is ".join(distinct) if len(distinct) == 2 else many, Place("which arguments are one", None)
            )
