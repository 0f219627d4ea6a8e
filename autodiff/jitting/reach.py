"""Everything that the code which ran could have read or written, found by following the names that it used.

Each place on the way gets a guard. What can be neither guarded nor trusted is noted as opaque.
"""

from __future__ import annotations

import collections
import functools
import operator
import sys
import types
from collections.abc import Callable
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from autodiff.core.primitive import Primitive
from autodiff.core.tensor import Tensor, _Data
from autodiff.jitting import objects
from autodiff.jitting.copies import Copies
from autodiff.jitting.errors import Refusal
from autodiff.jitting.guards import ABSENT, ATOMS, Guards, Place, put
from autodiff.jitting.path import Names, Path, Use, nested
from autodiff.jitting.substitutes import substitute
from autodiff.jitting.tables import is_table
from autodiff.jitting.trust import BACK_DOORS, Author, author, author_of_module, is_pure, is_pure_module

MAX_GUARDS = 20_000
MAX_GUESSED = 5_000
IMPURE = "has effects, or depends on more than its arguments"
_INERT = (
    np.number, np.bool_, np.str_, np.dtype, np.finfo, np.iinfo, type(np.s_), type(np.r_), type(np.c_),
    type(np.mgrid), type(np.ogrid), operator.itemgetter, types.CodeType, types.UnionType, types.GenericAlias,
    types.MemberDescriptorType, types.GetSetDescriptorType, type(vars(Place)["label"]), type(sys.float_info),
)  # fmt: skip
_C_METHODS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"), types.MethodWrapperType: ("__self__",),
    staticmethod: ("__func__",), classmethod: ("__func__",), property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",), functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"), slice: ("start", "stop", "step"),
    np.vectorize: ("pyfunc",),
}  # fmt: skip

Lift = Callable[[str, Any, Place], Any]
Link = tuple[Any, Any]  # a holder, and the key under which it holds something


class Reach:
    """Walks from the values given to `visit`.

    An object is `private` while every step to it could be copied for a rehearsal. There `lift` may claim a
    value as an input of the program, by returning its stand-in.
    """

    def __init__(self, path: Path, guards: Guards, lift: Lift | None = None) -> None:
        self.path, self.guards, self.lift = path, guards, lift
        self.names = Names(path)
        self.objects: dict[int, Any] = {}
        self.tensors: dict[int, tuple[Tensor, Place]] = {}
        self.arrays: dict[int, tuple[Any, Place]] = {}
        self.tables: list[Place] = []
        self.codes: set[int] = set()
        self.copies = Copies()
        self.complete = True
        self.opaque = [
            Refusal(f"it uses `.{name}`, which cannot be guarded", self.names.users[name])
            for name in sorted(BACK_DOORS & self.names.users.keys())
        ]
        self._seen: set[tuple[int, bool]] = set()
        self._queue: collections.deque[tuple[Any, Place, bool]] = collections.deque()

    def visit(self, value: Any, place: Place, private: bool = False) -> None:
        private = private and self.lift is not None and Copies.can_copy(value)
        if type(value) not in ATOMS and (id(value), private) not in self._seen:
            self._seen.add((id(value), private))
            self.objects[id(value)] = value
            self._queue.append((value, place, private))
            if not private:
                self.copies.shared.add(id(value))

    def finish(self) -> None:
        """Follow all that is still to be followed."""
        limit = MAX_GUESSED if self.path.guessing else MAX_GUARDS
        while self._queue:
            value, place, private = self._queue.popleft()
            if len(self.guards.items) + len(self.objects) > limit:
                self.refuse(place, f"leads to more than {MAX_GUARDS:,} things to guard")
                self.complete = False
                return
            self._inspect(value, place, private)

    def refuse(self, place: Place, why: str) -> None:
        self.opaque.append(Refusal(f"{place.quoted()} {why}", place.line))

    def trust(self, module: str | None, name: str, place: Place) -> None:
        if not is_pure(module, name):
            self.refuse(place, IMPURE)
        elif not (self.names.expects(name) or (module or "").startswith("numpy")):
            self.refuse(place, f"is `{name}`, which cannot be followed under another name")

    def hold(
        self,
        source: str,
        value: Any,
        place: Place,
        restore: Callable[[], object] | None,
        link: Link | None = None,
        steps: tuple[Any, ...] = (),
    ) -> None:
        """Guard that `source` keeps giving `value`, and go into it. It is private if it has a `link`."""
        if link is not None and self.lift is not None:
            if (stand_in := self.lift(source, value, place)) is not None:
                self.copies.replace(*link, stand_in)
                return
            self.copies.link(*link, value)
        if restore is not None:  # or else it cannot change
            self.guards.pin(source, value, place, restore)
        self._follow(value, steps, place, link is not None and self.lift is not None)

    def _follow(self, value: Any, steps: tuple[Any, ...], place: Place, private: bool) -> None:
        """Visit `value`, or only the part of it that the code went straight on to."""
        if steps and isinstance(value, ModuleType) and type(steps[0]) is str and steps[0] != "__dict__":
            self._member(value, steps[0], steps[1:], place)
        elif steps and type(value) is dict and type(steps[0]) is tuple and steps[0][0] in value:
            (key,) = steps[0]
            source = f"{self.guards.name(value)}[{self.guards.name(key)}]"
            restore, link = partial(put, value, key, value[key]), (value, key) if private else None
            self.hold(source, value[key], place / f"[{key!r}]", restore, link, steps[1:])
        else:
            self.visit(value, place, private)

    def _inspect(self, value: Any, place: Place, private: bool) -> None:
        kind = type(value)
        if issubclass(kind, _INERT) or kind.__module__ == "typing":
            return
        if kind is FunctionType:
            self._function(value, place, private)
        elif kind in _PARTS:
            for part in _PARTS[kind]:
                source = f"{self.guards.name(value)}.{part}"
                self.hold(source, getattr(value, part), place, None, (value, part) if private else None)
        elif issubclass(kind, type):
            objects.visit_class(self, value, place)
        elif issubclass(kind, ModuleType):
            for name in sorted(self.names.sought | (self.names.users.keys() & vars(value).keys())):
                self._member(value, name, (), place)
        elif kind in (np.ndarray, _Data):
            if value.dtype.hasobject:
                self.refuse(place, "is an array of Python objects, which cannot be guarded")
                return
            self.arrays[id(value)] = value, place
        elif is_table(value):  # only pandas' own code changes one, and the watch sees that
            self.tables.append(place)
        elif kind.__name__ == "Jitted" and kind.__module__ == "autodiff.jitting.function":
            self.visit(value.__wrapped__, place)
        elif kind is Primitive:
            if not value.is_registered:
                self.visit((value.forward, value.joint, *value.rules), place)
        elif kind is np.ufunc:
            if value.__name__.endswith("(vectorized)"):
                self.refuse(place, "calls a function that cannot be seen")
        elif kind is types.BuiltinFunctionType and not isinstance(value.__self__, ModuleType | None):
            self.visit(value.__self__, place)
        elif kind in _C_METHODS:
            self.visit(value.__objclass__, place)
        elif kind is types.BuiltinFunctionType or kind is type(np.sum):
            self.trust(value.__module__, value.__name__, place)
        elif issubclass(kind, Tensor):
            self.tensors[id(value)] = value, place
            objects.visit_tensor(self, value, place)
        else:
            objects.visit_instance(self, value, place, private)

    def _function(self, function: FunctionType, place: Place, private: bool) -> None:
        code, module = function.__code__, function.__globals__.get("__name__")
        who = author(code, module)
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        if who is Author.FOREIGN:
            self.trust(module, code.co_name, place)
        if module == "autodiff.jitting.function" and code.co_name == "jitted":
            self.visit(vars(function)["__wrapped__"], place)
        elif who is not Author.USER:  # see through grad(f) or a decorator; their own variables never change
            for cell in cells.values():
                if private:
                    self.copies.link(function, id(cell), cell)
                    self.copies.link(cell, None, _contents(cell))
                self.visit(_contents(cell), place, private)
        if who is Author.USER or self.names.users.keys() & vars(function).keys():
            objects.visit_attributes(self, function, place, False)
        if who is not Author.USER:
            return
        name = self.guards.name(function)
        if self.path.guessing and "-packages" not in code.co_filename:
            self.path.assume(code)
        ran = [each for each in nested(code) if id(each) in self.path.user]
        if not ran:
            return
        self.codes.update(map(id, ran))
        self.guards.pin(f"{name}.__code__", code, place)
        for field in ("__defaults__", "__kwdefaults__"):
            if defaults := getattr(function, field):
                restore = partial(setattr, function, field, defaults)
                self.hold(f"{name}.{field}", defaults, place / "'s defaults", restore)
        for use in (use for each in ran for use in self.path.uses(each)):
            self._use(function, cells, use, private)

    def _use(self, function: FunctionType, cells: dict[str, Any], use: Use, private: bool) -> None:
        place, scope = Place(use.name, use.line), function.__globals__
        if use.kind == "cell" and use.name in cells:
            cell = cells[use.name]
            if private:
                self.copies.link(function, id(cell), cell)
            if (value := _contents(cell)) is ABSENT:
                self.refuse(place, "has no value")
            source = f"{self.guards.name(cell)}.cell_contents"
            restore = partial(setattr, cell, "cell_contents", value)
            self.hold(source, value, place, restore, (cell, None) if private else None, use.steps)
        elif use.kind == "global":
            if private:
                self.copies.link(function, "__globals__", scope)
            self._global(scope, use.name, use.steps, place, private)
            value = scope.get(use.name, function.__builtins__.get(use.name))  # type: ignore[attr-defined]
            if use.name not in scope:
                self.visit(value, place)
            if private and (other := substitute(value, use.steps)) is not None:
                self.copies.replace(scope, use.name, other)
        elif use.kind == "import":
            if use.name not in sys.modules:
                self.refuse(place, "is imported by a relative name inside the function")
            self.visit(sys.modules.get(use.name), place)
            self.visit(sys.modules.get(use.name.partition(".")[0]), place)

    def _global(
        self, scope: dict[str, Any], name: str, steps: tuple[Any, ...], place: Place, private: bool
    ) -> None:
        value = scope.get(name, ABSENT)
        restore = partial(put, scope, name, value)
        if value is ABSENT:
            self.guards.add(f"{name!r} in {self.guards.name(scope)}", place, restore)
        else:
            link = (scope, name) if private else None
            self.hold(f"{self.guards.name(scope)}[{name!r}]", value, place, restore, link, steps)

    def _member(self, module: ModuleType, name: str, steps: tuple[Any, ...], place: Place) -> None:
        value, place = vars(module).get(name, ABSENT), place / f".{name}"
        who = author_of_module(module.__name__)
        if who is Author.OURS or is_pure_module(module.__name__):
            if value is ABSENT:  # or loaded on first use
                return
        elif who is Author.FOREIGN and not (type(value) in ATOMS or isinstance(value, (ModuleType, *_INERT))):
            self.refuse(place, IMPURE)
        self._global(vars(module), name, steps, place, False)


def _contents(cell: types.CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return ABSENT
