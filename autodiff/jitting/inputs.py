"""What may differ from call to call under one program: the arguments, and some captured variables."""

from __future__ import annotations

import collections
from collections.abc import Callable
from types import CellType, FunctionType
from typing import Any

import numpy as np

from autodiff.core.graph import Leaf, Node
from autodiff.core.tensor import Tensor
from autodiff.jitting.guards import Guards, Place
from autodiff.jitting.reach import Reach
from autodiff.jitting.recording import Rehearsal
from autodiff.jitting.standins import INT_LIMIT, Array, Number
from autodiff.jitting.watch import Path
from autodiff.program.ir import Var


def is_array(value: Any) -> bool:
    """Whether this is a plain NumPy array or scalar of numbers."""
    return (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype.kind in "biufc"


def children(value: Any) -> list[tuple[Any, Any]] | None:
    """The keys and members of a container that is taken apart when it is an argument or a result."""
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return list(enumerate(value))
    if type(value) in (dict, collections.OrderedDict) and all(type(key) in (str, int) for key in value):
        return list(value.items())
    return None


def argument_places(function: Any, args: tuple[Any, ...]) -> list[Place]:
    """What to call each positional argument."""
    code = getattr(function, "__code__", None)
    names = code.co_varnames[: code.co_argcount] if code else ()
    return [Place(names[i] if i < len(names) else f"argument {i}", None) for i in range(len(args))]


class Inputs:
    """Guards one call's arguments and reach, and makes the stand-ins for its rehearsal.

    `traces(label, value, captured)` decides which numbers and captured values become inputs of the program.
    """

    def __init__(self, path: Path, rehearsal: Rehearsal, traces: Callable[[str, Any, bool], bool]) -> None:
        self.guards, self.rehearsal, self.traces = Guards(), rehearsal, traces
        self.reach = Reach(path, self.guards, self._lift)
        self.sources: dict[Var, tuple[str, Place]] = {}  # how the call path gets each input that is no cell
        self.variables: dict[int, tuple[str, Any, Place]] = {}  # the arguments and their parts, by id
        self.given: dict[int, Any] = {}  # what the rehearsal gets in place of each of those
        self.constants: dict[str, Any] = {}  # the numbers that are guarded by value, by label
        self._lifted: dict[str, Any] = {}
        self._count = 0

    def take(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, Any, Any]:
        """The function and the arguments to rehearse with."""
        self.guards.add(f"len(args) != {len(args)}", Place("the number of arguments", None))
        keywords = f"tuple(kwargs) != {tuple(kwargs)!r}" if kwargs else "kwargs"
        self.guards.add(keywords, Place("the keyword arguments", None))
        places = argument_places(function, args)
        args = tuple(self._argument(f"args[{i}]", value, places[i]) for i, value in enumerate(args))
        kwargs = {
            key: self._argument(f"kwargs[{key!r}]", value, Place(key, None)) for key, value in kwargs.items()
        }
        self.reach.visit(function, Place(getattr(function, "__name__", "the function"), None), copied=True)
        self.reach.finish()
        self._aliasing()
        return self._copy(function) if self._lifted else function, args, kwargs

    def _bind(self, source: str, value: Any, place: Place) -> str:
        name, self._count = f"a{self._count}", self._count + 1
        self.guards.add(f"type({name} := {source}) is not {self.guards.name(type(value))}", place / "'s type")
        return name

    def _argument(self, source: str, value: Any, place: Place) -> Any:
        if id(value) in self.variables:
            self.guards.add(f"{source} is not {self.variables[id(value)][0]}", place / "'s identity")
            return self.given[id(value)]
        if type(value) in (int, float) and self.traces(place.label, value, False):
            return self._number(self._bind(source, value, place), value, place)
        parts = children(value)
        if not (is_array(value) or parts is not None or self._is_anonymous(value)):
            self.guards.pin(source, value, place)
            self.reach.visit(value, place)
            return value
        name, given = self._bind(source, value, place), value
        if isinstance(value, np.generic):
            return self._input(Tensor, name, value, place)
        self.variables[id(value)] = name, value, place
        self.given[id(value)] = value
        if parts is not None:
            shape = (
                f"tuple({name}) != {tuple(value)!r}"
                if isinstance(value, dict)
                else f"len({name}) != {len(value)}"
            )
            self.guards.add(shape, place / "'s length")
            members = [self._argument(f"{name}[{key!r}]", part, place / f"[{key!r}]") for key, part in parts]
            if isinstance(value, dict):
                given = type(value)(zip(value, members))
            else:
                given = tuple.__new__(type(value), members) if isinstance(value, tuple) else members
                if type(value) not in (list, tuple):
                    self.reach.visit(type(value), place)
        elif isinstance(value, Tensor):
            self._tensor(name, value, place)
        else:
            given = self._input(Array, name, value, place)
        self.given[id(value)] = given
        return given

    def _is_anonymous(self, value: Any) -> bool:
        """Whether this is a Tensor for which another of its shape and kind would do as well."""
        if type(value) is not Tensor or self.reach.takes_identity:
            return False
        return all(hasattr(Tensor, key) for key in vars(value)) and not (
            self.reach.written & self.reach.user_names - {"grad"}
        )

    def _input(self, kind: type[Tensor], source: str, value: Any, place: Place) -> Tensor:
        tensor, var = self.rehearsal.stand_in(kind, value)
        self.sources[var] = source, place
        return tensor

    def _number(self, name: str, value: Any, place: Place) -> Any:
        if type(value) is float:
            return self._input(Number, name, np.float64(value), place)
        self.guards.add(f"not -{INT_LIMIT} < {name} < {INT_LIMIT}", place)
        return self._input(Number, f"{self.guards.name(np.int64)}({name})", np.int64(value), place)

    def _tensor(self, name: str, tensor: Tensor, place: Place) -> None:
        self.rehearsal.var(tensor)  # even if only its shape is read, that must be checked
        kind = self.guards.name(type(tensor._node))
        tracks = (
            f"type({name}._node) is not {kind}" if type(tensor._node) in (Leaf, Node) else f"{name}._node"
        )
        self.guards.add(tracks, place / ".requires_grad")
        if tensor._logit is None:
            self.guards.add(f"{name}._logit is not None", place / "'s origin")
        else:
            self._argument(f"{name}._logit", tensor._logit, place / "'s logit")
        if "name" in self.reach.user_names:
            self.guards.pin(f"{name}._name", tensor._name, place / ".name")
        if self.reach.reflective:
            for key in sorted(self.reach.texts - set(dir(Tensor))):
                self.guards.add(f"{key!r} in {name}.__dict__", place / f".{key}")

    def _lift(self, source: str, value: Any, place: Place) -> bool:
        if source not in self._lifted:
            wanted = type(value) in (int, float, Tensor) or is_array(value)
            if not (wanted and self.traces(place.label, value, True)):
                return False
            self._lifted[source] = self._argument(source, value, place)
        return True

    def _aliasing(self) -> None:
        """Objects that were one must stay one, and those that were two must stay two, where that can matter."""
        reach, distinct = self.reach, []
        for key, (name, value, place) in self.variables.items():
            if not (isinstance(value, Tensor) or reach.compares_identity or reach.takes_identity):
                continue
            if key in reach.objects:
                self.guards.pin(name, value, place / "'s identity")
            else:
                distinct.append(name)
                others = frozenset(k for k, other in reach.objects.items() if type(other) is type(value))
                if others:
                    self.guards.add(f"id({name}) in {self.guards.name(others)}", place / "'s identity")
        if len(distinct) > 1:
            many = f"len({{{', '.join(f'id({name})' for name in distinct)}}}) != {len(distinct)}"
            self.guards.add(
                " is ".join(distinct) if len(distinct) == 2 else many, Place("which arguments are one", None)
            )
        self.guards.name(reach.objects)  # an id means nothing once its object has gone

    def _copy(self, root: FunctionType) -> FunctionType:
        """The function, and those that it calls by name, with stand-ins in their globals and closures."""
        holders: dict[int, Any] = {
            id(holder): dict(holder) if type(holder) is dict else CellType()
            for holder, _, _ in self.reach.links
        }
        copies = {}
        for key, function in self.reach.copied.items():
            cells = function.__closure__ and tuple(
                holders.get(id(cell), cell) for cell in function.__closure__
            )
            scope = holders.get(id(function.__globals__), function.__globals__)
            copy = copies[key] = FunctionType(
                function.__code__, scope, function.__name__, function.__defaults__, cells
            )
            copy.__kwdefaults__, copy.__dict__ = function.__kwdefaults__, function.__dict__
        for holder, name, target in self.reach.links:
            value = self._lifted[target] if type(target) is str else copies[id(target)]
            if type(holder) is dict:
                holders[id(holder)][name] = value
            else:
                holders[id(holder)].cell_contents = value
        return copies[id(root)]
