"""Everything that the code which ran could have read or written, found by following the names that it used.

Each place on the way gets a guard. What can be neither guarded nor trusted is noted as opaque.
"""

from __future__ import annotations

import argparse
import collections
import enum
import functools
import operator
import sys
import types
from collections.abc import Callable, Iterator
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from autodiff.core.primitive import Primitive
from autodiff.core.tensor import Tensor
from autodiff.jitting.errors import Refusal
from autodiff.jitting.guards import VALUES, Guards, Place
from autodiff.jitting.trust import Author, author, author_of_module, is_pure, is_pure_module
from autodiff.jitting.watch import Path, Use

MAX_GUARDS = 20_000
ABSENT: Any = object()
_ATOMS = VALUES | {bool, type(None), type(...), type(NotImplemented), object}
_INERT = (
    np.number, np.bool_, np.str_, np.dtype, np.ufunc, np.finfo, np.iinfo, type(np.s_), CodeType,
    types.UnionType, types.GenericAlias, types.MemberDescriptorType, types.GetSetDescriptorType,
    type(collections.namedtuple("Sample", "field").field), operator.itemgetter, type(np.r_), type(np.c_),  # type: ignore[attr-defined]
    type(np.mgrid), type(np.ogrid),
)  # fmt: skip
_C_FUNCTIONS = (types.MethodDescriptorType, types.WrapperDescriptorType, types.ClassMethodDescriptorType)
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_PLAIN_BASES = {
    object, types.SimpleNamespace, *argparse.Namespace.__mro__, collections.OrderedDict, collections.defaultdict,
    int, float, str, *_CONTAINERS,
}  # fmt: skip
_PARTS: dict[type, tuple[str, ...]] = {
    types.MethodType: ("__func__", "__self__"), types.MethodWrapperType: ("__self__",),
    staticmethod: ("__func__",), classmethod: ("__func__",), property: ("fget", "fset", "fdel"),
    functools.cached_property: ("func",), functools.partial: ("func", "args", "keywords"),
    functools.partialmethod: ("func", "args", "keywords"), slice: ("start", "stop", "step"),
    np.vectorize: ("pyfunc",),
}  # fmt: skip
# Code that names one of these can read any attribute.
_REFLECTIVE = frozenset(
    "getattr hasattr setattr delattr vars dir __dict__ __getattribute__ __setattr__ format format_map attrgetter "
    "methodcaller asdict astuple replace copy deepcopy repr str AttributeError".split()
)


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code` and the code of the functions defined in it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested(constant)


class Reach:
    """Walks from the values given to `visit`. `lift` may claim a variable's value as an input instead."""

    def __init__(
        self, path: Path, guards: Guards, lift: Callable[[str, Any, Place], bool] | None = None
    ) -> None:
        self.path, self.guards, self.lift = path, guards, lift
        self.objects: dict[int, Any] = {}
        self.tensors: dict[int, tuple[Tensor, Place]] = {}
        self.arrays: list[tuple[Any, Place]] = []
        self.codes: set[int] = set()
        self.opaque: list[Refusal] = []
        self.copied: dict[int, FunctionType] = {}  # the functions whose variables were offered to `lift`
        self.links: list[tuple[Any, str, Any]] = []  # their (globals or cell, name, input or such a function)
        self._queue: collections.deque[tuple[Any, Place]] = collections.deque()
        uses = [use for code, _ in path.user.values() for use in path.uses(code)]
        self.user_names = {use.name for use in uses if use.kind == "attribute"}
        self.written = {use.name for use in uses if use.writes}
        self.texts = {use.name for use in uses if use.kind == "text"}
        variables = {use.name for use in uses if use.kind in ("global", "cell")}
        ours = {name for code in path.ours.values() for name in code.co_names}
        self.names = self.user_names | ours
        self.reflective = bool((self.user_names | variables) & _REFLECTIVE or ours & {"vars", "__dict__"})
        if "getattr" in ours or "hasattr" in ours:
            self.names |= {c for code in path.ours.values() for c in code.co_consts if type(c) is str}
        self.compares_identity = any(use.kind == "is" for use in uses)
        self.takes_identity = bool(variables & {"id", "hash"})
        if any(use.writes and use.kind == "global" for use in uses):
            self.lift = None  # a copy of the function would write to its copy of the globals

    def visit(self, value: Any, place: Place, copied: bool = False) -> None:
        if copied and type(value) is FunctionType and self.lift is not None:
            if self.copied.get(id(value)) is None:
                self.copied[id(value)] = value
                self._function(value, place, True)
        elif type(value) not in _ATOMS and id(value) not in self.objects:
            self.objects[id(value)] = value
            self._queue.append((value, place))

    def finish(self) -> None:
        """Follow all that is still to be followed."""
        while self._queue:
            value, place = self._queue.popleft()
            if len(self.guards.items) + len(self.objects) > MAX_GUARDS:
                self._refuse(place, f"leads to more than {MAX_GUARDS:,} things to guard")
                return
            self._inspect(value, place)

    def _refuse(self, place: Place, why: str) -> None:
        self.opaque.append(Refusal(f"`{place.label}` {why}", place.line))

    def _inspect(self, value: Any, place: Place) -> None:
        kind = type(value)
        if isinstance(value, _INERT):
            return
        if kind is FunctionType:
            self._function(value, place, False)
        elif kind in _PARTS:
            for part in _PARTS[kind]:
                self.visit(getattr(value, part), place)
        elif isinstance(value, type):
            self._class(value, place)
        elif isinstance(value, ModuleType):
            for name in sorted(
                (self.names | self.texts if self.reflective else self.user_names) & vars(value).keys()
            ):
                self._member(value, name, (), place, False)
        elif (
            isinstance(value, np.ndarray)
            and kind.__name__ in ("ndarray", "_Data")
            and not value.dtype.hasobject
        ):
            self.arrays.append((value, place))
            self.guards.contents(value, place)
        elif kind is Primitive:
            self.visit((value.forward, value.joint, *value.rules), place)
        elif kind is types.BuiltinFunctionType and not isinstance(value.__self__, ModuleType | type(None)):
            self.visit(value.__self__, place)
        elif kind in _C_FUNCTIONS:
            self.visit(value.__objclass__, place)
        elif kind is types.BuiltinFunctionType or kind is type(np.sum):
            self._trust(value.__module__, value.__name__, place)
        elif isinstance(value, Tensor):
            self.tensors[id(value)] = value, place
            self._tensor(value, place)
        elif kind.__module__ != "typing":
            self._instance(value, place)

    def _trust(self, module: str | None, name: str, place: Place) -> None:
        if not is_pure(module, name):
            self._refuse(place, "has effects, or depends on more than its arguments")

    def _hold(
        self, source: str, value: Any, place: Place, restore: Callable[[], object] | None = None
    ) -> None:
        self.guards.pin(source, value, place, restore)
        self.visit(value, place)

    def _function(self, function: FunctionType, place: Place, copied: bool) -> None:
        code = function.__code__
        who = author(code, function.__globals__.get("__name__"))
        cells = dict(zip(code.co_freevars, function.__closure__ or ()))
        if who is not Author.USER:
            if who is Author.FOREIGN:
                self._trust(function.__globals__.get("__name__"), code.co_name, place)
            self._wrapper(function, cells, place, copied)
            return
        name = self.guards.name(function)
        ran = [each for each in nested(code) if id(each) in self.path.user]
        self.codes.update(map(id, ran))
        if self.user_names & vars(function).keys() or self.user_names & self.written or self.reflective:
            self._attributes(function, place)
        if not ran:
            return
        self.guards.pin(f"{name}.__code__", code, place)
        for defaults in ("__defaults__", "__kwdefaults__"):
            if getattr(function, defaults):
                self._hold(f"{name}.{defaults}", getattr(function, defaults), place / "'s defaults")
        for use in (use for each in ran for use in self.path.uses(each)):
            here = Place(use.name, use.line)
            if use.kind == "cell" and use.name in cells:
                self._variable(cells[use.name], use, here, copied)
            elif use.kind == "global":
                self._variable(function.__globals__, use, here, copied)
                if use.name not in function.__globals__:
                    self.visit(function.__builtins__.get(use.name), here)  # type: ignore[attr-defined]
            elif use.kind == "import":
                if use.name not in sys.modules:
                    self._refuse(here, "is imported by a relative name inside the function")
                self.visit(sys.modules.get(use.name), here)
                self.visit(sys.modules.get(use.name.partition(".")[0]), here)

    def _wrapper(self, function: FunctionType, cells: dict[str, Any], place: Place, copied: bool) -> None:
        """See through `grad(f)` or a foreign decorator. Its own variables never change, and need no guards."""
        if hasattr(function, "executables"):
            self.visit(function.__wrapped__, place)  # type: ignore[attr-defined]
            return
        for name, cell in cells.items():
            value = _contents(cell, name)
            if copied and type(value) is FunctionType:
                self.links.append((cell, name, value))
            self.visit(value, place, copied)

    def _variable(self, holder: Any, use: Use, place: Place, copied: bool) -> None:
        """A global or a closure's cell."""
        value, name = _contents(holder, use.name), self.guards.name(holder)
        if type(holder) is dict:
            source, restore = f"{name}[{use.name!r}]", partial(_put, holder, use.name, value)
            if value is ABSENT:
                self.guards.add(f"{use.name!r} in {name}", place, restore)
                return
        else:
            source, restore = f"{name}.cell_contents", partial(setattr, holder, "cell_contents", value)
        copied = copied and use.name not in self.written
        if copied and self.lift is not None and self.lift(source, value, place):
            self.links.append((holder, use.name, source))
            return
        self.guards.pin(source, value, place, restore)
        if copied and type(value) is FunctionType:
            self.links.append((holder, use.name, value))
        self._follow(value, use.steps, place, copied)

    def _follow(self, value: Any, steps: tuple[Any, ...], place: Place, copied: bool = False) -> None:
        """Visit `value`, or only the part of it that the code went straight on to."""
        if steps and isinstance(value, ModuleType) and type(steps[0]) is str and steps[0] != "__dict__":
            self._member(value, steps[0], steps[1:], place, False)
        elif steps and type(value) is dict and type(steps[0]) is tuple and steps[0][0] in value:
            key = steps[0][0]
            place /= f"[{key!r}]"
            source = f"{self.guards.name(value)}[{self.guards.name(key)}]"
            self.guards.pin(source, value[key], place, partial(_put, value, key, value[key]))
            self._follow(value[key], steps[1:], place)
        else:
            self.visit(value, place, copied)

    def _member(
        self, module: ModuleType, name: str, steps: tuple[Any, ...], place: Place, copied: bool
    ) -> None:
        value, place = vars(module).get(name, ABSENT), place / f".{name}"
        who = author_of_module(module.__name__)
        if who is Author.USER or (who is Author.FOREIGN and not is_pure_module(module.__name__)):
            if who is Author.FOREIGN and not isinstance(value, ModuleType) and type(value) not in _ATOMS:
                self._refuse(place, "has effects, or depends on more than its arguments")
            self._variable(vars(module), Use("global", name, False, steps, place.line), place, copied)  # type: ignore[arg-type]
        else:
            self._follow(value, steps, place)

    def _class(self, kind: type, place: Place) -> None:
        if author_of_module(kind.__module__) is Author.FOREIGN and not _is_python_class(kind):
            if not issubclass(kind, BaseException):
                self._trust(kind.__module__, kind.__name__, place)
            return
        found: set[str] = set()
        passed: list[str] = []
        for base in kind.__mro__:
            who = author_of_module(base.__module__)
            if who is Author.FOREIGN and not _is_python_class(base):
                if not (
                    base in _PLAIN_BASES or issubclass(base, BaseException) or is_pure_module(base.__module__)
                ):
                    self._refuse(
                        place, f"is a {base.__module__}.{base.__qualname__}, which cannot be guarded"
                    )
                continue
            members = self.guards.name(vars(base))
            for name, value in vars(base).items():
                special = name.startswith("__") and name.endswith("__")
                if who is Author.OURS and not _is_users(value):
                    continue
                if special and (name in ("__class_getitem__", "__subclasshook__") or not _is_method(value)):
                    if name not in self.user_names or name in ("__dict__", "__class__"):
                        continue
                elif not (name in self.names or self._ran(value) or (self.reflective and name[0] != "_")):
                    if not special or type(value) is FunctionType:
                        continue
                here = Place(f"{base.__name__}.{name}", place.line)
                self._hold(f"{members}[{name!r}]", value, here, partial(setattr, base, name, value))
                for earlier in passed if name not in found else ():
                    self.guards.add(f"{name!r} in {earlier}", here)
                found.add(name)
            if who is Author.USER:
                passed.append(members)
                if self.reflective or self.written:
                    self.guards.add(f"len({members}) != {len(vars(base))}", Place(base.__name__, place.line))

    def _ran(self, value: Any) -> bool:
        function = getattr(value, "__func__", value) if type(value) in _PARTS else value
        return type(function) is FunctionType and id(function.__code__) in self.path.user

    def _tensor(self, tensor: Tensor, place: Place) -> None:
        name = self.guards.name(tensor)
        self.guards.pin(f"{name}._node", tensor._node, place / ".requires_grad")
        if tensor._logit is not None:
            self._hold(f"{name}._logit", tensor._logit, place)
        if "name" in self.user_names:
            self.guards.pin(f"{name}._name", tensor._name, place / ".name")
        if type(tensor) is not Tensor:
            self.visit(type(tensor), place)
        own = {key for key in vars(tensor) if not hasattr(Tensor, key)}
        for key in sorted(
            own | (self.written & self.user_names) | (self.texts if self.reflective else set())
        ):
            if not hasattr(Tensor, key):
                self._entry(tensor, key, place)

    def _instance(self, value: Any, place: Place) -> None:
        kind = type(value)
        foreign = [base for base in kind.__mro__ if not _is_python_class(base) and base not in _PLAIN_BASES]
        if not isinstance(value, enum.Enum) and any(
            base.__module__ not in ("abc", "typing") for base in foreign
        ):
            self._refuse(place, f"is a {kind.__module__}.{kind.__qualname__}, which cannot be guarded")
            return
        if isinstance(value, _CONTAINERS):
            self._container(value, place)
        if _is_python_class(kind) and not isinstance(value, enum.Enum):
            if author_of_module(kind.__module__) is Author.USER:
                self.guards.pin(f"type({self.guards.name(value)})", kind, place / "'s class")
            self.visit(kind, place)
            for base in kind.__mro__:
                for name, slot in vars(base).items():
                    if type(slot) is types.MemberDescriptorType and (self.reflective or name in self.names):
                        self._slot(value, name, place / f".{name}")
        elif isinstance(value, enum.Enum):
            self.visit(value.value, place)
            for base in filter(_is_python_class, kind.__mro__):
                self.visit(tuple(filter(_is_users, vars(base).values())), place)
        if kind.__dictoffset__ and not isinstance(value, enum.Enum):
            self._attributes(value, place)

    def _slot(self, owner: Any, name: str, place: Place) -> None:
        value = getattr(owner, name, ABSENT)
        source = f"getattr({self.guards.name(owner)}, {name!r}, {self.guards.name(ABSENT)})"
        self._hold(source, value, place, partial(object.__setattr__, owner, name, value))

    def _attributes(self, owner: Any, place: Place) -> None:
        attributes, kind = vars(owner), type(owner)
        if self.reflective or hasattr(kind, "__getattr__"):
            keys = self.guards.name(tuple(attributes))
            restore = partial(_refill, attributes, dict(attributes))
            self.guards.add(
                f"tuple({self.guards.name(owner)}.__dict__) != {keys}", place / "'s attributes", restore
            )
            names = list(attributes)
        else:
            names = sorted(n for n in self.names if n in attributes or n in self.written or _shadows(kind, n))
        for name in names:
            self._entry(owner, name, place)

    def _entry(self, owner: Any, name: str, place: Place) -> None:
        attributes, kind = vars(owner), type(owner)
        value, place = attributes.get(name, ABSENT), place / f".{name}"
        restore = partial(_put, attributes, name, value)
        if value is ABSENT:
            self.guards.add(f"{name!r} in {self.guards.name(attributes)}", place, restore)
        elif (
            name.isidentifier()
            and kind.__getattribute__ is object.__getattribute__
            and not _hides(kind, name)
        ):
            self._hold(f"{self.guards.name(owner)}.{name}", value, place, restore)
        else:
            self._hold(f"{self.guards.name(attributes)}[{name!r}]", value, place, restore)

    def _container(self, items: Any, place: Place) -> None:
        name = self.guards.name(items)
        base = next(kind for kind in (collections.OrderedDict, *_CONTAINERS) if isinstance(items, kind))
        members = tuple(base.__iter__(items))  # type: ignore[attr-defined]
        if isinstance(items, dict):
            pairs = dict(base.items(items))  # type: ignore[attr-defined]
            keys, values = self.guards.name(members), self.guards.name(tuple(pairs.values()))
            fails = f"not (same_items({name}, {keys}) and same_items({self.guards.name(base)}.values({name}), {values}))"
            self.guards.add(fails, place, partial(_refill, items, pairs))
            self.visit(
                getattr(items, "default_factory", None) if type(items) is collections.defaultdict else None,
                place,
            )
            for key, value in pairs.items():
                self.visit(value, place / f"[{key!r}]" if type(key) in _ATOMS else place / "[...]")
        elif base is list and type(items) is list and len(items) <= 12:
            self.guards.add(f"len({name}) != {len(items)}", place, partial(_refill, items, members))
            for i, item in enumerate(items):
                self.guards.pin(f"{name}[{i}]", item, place / f"[{i}]", partial(_refill, items, members))
        elif base not in (tuple, frozenset):
            fails = f"not same_items({name}, {self.guards.name(members)})"
            self.guards.add(fails, place, partial(_refill, items, members))
        for i, item in enumerate(members):
            if type(item) not in _ATOMS:
                self.visit(item, place / f"[{i}]")


def _contents(holder: Any, name: str) -> Any:
    if type(holder) is dict:
        return holder.get(name, ABSENT)
    try:
        return holder.cell_contents
    except ValueError:
        return ABSENT


def _put(holder: dict[Any, Any], key: Any, value: Any) -> None:
    if value is ABSENT:
        holder.pop(key, None)
    else:
        holder[key] = value


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(items)


def _is_python_class(kind: type) -> bool:
    """Whether a `class` statement of the user's or of ours made it, so that its state is in its attributes."""
    made = kind.__flags__ & (1 << 9) and not kind.__flags__ & (1 << 8)  # a heap type, and not immutable
    return bool(made) and (
        author_of_module(kind.__module__) is not Author.FOREIGN or kind.__module__ == "types"
    )


def _is_method(value: Any) -> bool:
    return type(value) in _PARTS or (callable(value) and not isinstance(value, type))


def _is_users(value: Any) -> bool:
    function = value.fget if type(value) is property else getattr(value, "__func__", value)
    return type(function) is FunctionType and author(function.__code__, function.__module__) is Author.USER


def _member(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), ABSENT)


def _hides(kind: type, name: str) -> bool:
    """Whether the class has a property or the like, which comes before an instance's own attribute."""
    return hasattr(type(_member(kind, name)), "__set__")


def _shadows(kind: type, name: str) -> bool:
    """Whether an instance's attribute of this name, if it got one, would come before its class's."""
    return not name.startswith("__") and _member(kind, name) is not ABSENT and not _hides(kind, name)
