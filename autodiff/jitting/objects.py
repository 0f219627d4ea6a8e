"""The part of the walk in `reach` that goes through classes, instances, containers and Tensors."""

from __future__ import annotations

import argparse
import collections
import dataclasses
import enum
import keyword
import sys
import types
from functools import partial
from typing import TYPE_CHECKING, Any

from autodiff.core.tensor import Tensor
from autodiff.jitting.copies import HEAP_TYPE
from autodiff.jitting.guards import ABSENT, ATOMS, Place, put
from autodiff.jitting.trust import Author, author, author_of_module, is_nns, is_pandas

if TYPE_CHECKING:
    from autodiff.jitting.reach import Reach

_IMMUTABLE_TYPE = 1 << 8
_FEW = 16  # a container of up to this many items has a guard for each
_CONTAINERS = (collections.OrderedDict, list, tuple, dict, set, frozenset, collections.deque)
_PLAIN_BASES = {
    object, int, float, str, types.SimpleNamespace, collections.defaultdict, collections.Counter,
    *argparse.Namespace.__mro__, *_CONTAINERS,
}  # fmt: skip
_STATELESS = ("abc", "typing", "collections.abc", "contextlib")  # modules whose base classes only add methods
_SPARSE = ("scipy.sparse._csr", "scipy.sparse._csc", "scipy.sparse._coo")


def visit_class(reach: Reach, kind: type, place: Place) -> None:
    """Guard the members that the code names or that ran, and that no subclass has come to override them."""
    if not _is_python_class(kind):
        if not issubclass(kind, BaseException):
            reach.trust(kind.__module__, kind.__name__, place)
        return
    guards, names = reach.guards, reach.names
    found: set[str] = set()
    passed: list[str] = []
    for base in kind.__mro__:
        if not _is_python_class(base):
            if not (_is_plain(base) or issubclass(kind, enum.Enum | BaseException)):
                reach.refuse(place, f"is built on {base.__module__}.{base.__name__}, which cannot be guarded")
            continue
        ours, members = author_of_module(base.__module__) is Author.OURS, guards.name(vars(base))
        for name, value in list(vars(base).items()):
            if not (name in names.attributes or _matters(reach, name, value)) or name == "__dict__":
                continue
            here = Place(f"{base.__name__}.{name}", names.users.get(name, place.line))
            if not ours or name == "forward" or _is_users(value):
                reach.hold(f"{members}[{name!r}]", value, here, partial(setattr, base, name, value))
            for earlier in passed if name not in found else ():
                guards.add(f"{name!r} in {earlier}", here)
            found.add(name)
        if not ours:
            passed.append(members)
            if reach.path.guessing:
                guards.add(f"len({members}) != {len(vars(base))}", Place(base.__name__, place.line))
            for name in sorted((names.written | names.sought) - set(vars(base))):
                guards.add(f"{name!r} in {members}", Place(f"{base.__name__}.{name}", place.line))
    if _is_python_class(type(kind)):
        reach.visit(type(kind), place)


def _matters(reach: Reach, name: str, value: Any) -> bool:
    """Whether a class's member could be used without being named."""
    if type(value) is types.FunctionType:
        return reach.path.guessing or id(value.__code__) in reach.path.user or name in reach.names.sought
    if name.startswith("__"):  # a special method that is not written in Python leaves no trace when it runs
        is_method = (callable(value) and not isinstance(value, type)) or _is_users(value)
        return is_method and name != "__subclasshook__"
    return reach.names.reflective and not name.startswith("_abc")


def visit_tensor(reach: Reach, tensor: Tensor, place: Place) -> None:
    """Its value and gradient are cells, which a recording finds for itself."""
    name, names = reach.guards.name(tensor), reach.names
    reach.guards.pin(f"{name}._node", tensor._node, place / ".requires_grad")
    if tensor._logit is not None:
        reach.hold(f"{name}._logit", tensor._logit, place, partial(setattr, tensor, "_logit", tensor._logit))
    if reach.path.guessing:
        own = f"sum(not hasattr({reach.guards.name(Tensor)}, key) for key in vars({name}))"
        reach.guards.pin(own, sum(not hasattr(Tensor, key) for key in vars(tensor)), place / "'s attributes")
    if "name" in names.users or reach.path.guessing:
        reach.guards.pin(f"{name}._name", tensor._name, place / ".name")
    if type(tensor) is not Tensor:
        reach.visit(type(tensor), place)
    for key in sorted({*vars(tensor), *names.written, *names.sought}):
        if not hasattr(Tensor, key) and (names.reflective or key in names.users):
            _entry(reach, tensor, key, place, False)


def visit_instance(reach: Reach, value: Any, place: Place, private: bool) -> None:
    kind = type(value)
    if isinstance(value, enum.Enum):
        reach.visit(value._value_, place)
        for name in sorted(vars(value).keys() & reach.names.users.keys()):
            _entry(reach, value, name, place, False)
        for base in filter(_is_python_class, kind.__mro__):
            reach.visit(tuple(filter(_is_users, vars(base).values())), place)
        return
    if kind.__module__ in _SPARSE:  # its attributes are its arrays, and its methods are pure
        reach.visit(vars(value), place)
        return
    bases = [base for base in kind.__mro__ if not _is_plain(base)]
    known = all(_is_python_class(base) and not is_pandas(base.__module__) for base in bases)
    if not known or kind.__module__ in _STATELESS:
        name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
        reach.refuse(place, f"is of type {name}, which cannot be guarded")
        return
    if isinstance(value, _CONTAINERS):
        _container(reach, value, place, private)
    if _is_python_class(kind):
        name = reach.guards.name(value)
        if author_of_module(kind.__module__) is not Author.OURS:
            reach.guards.pin(f"type({name})", kind, place / "'s class")
        reach.visit(kind, place)
        for key, slot in (item for base in kind.__mro__ for item in vars(base).items()):
            if type(slot) is types.MemberDescriptorType and (
                reach.names.reflective or key in reach.names.attributes
            ):
                member = getattr(value, key, ABSENT)
                source = f"getattr({name}, {key!r}, {reach.guards.name(ABSENT)})"
                reach.hold(source, member, place / f".{key}", partial(slot.__set__, value, member))
    if kind.__dictoffset__:
        visit_attributes(reach, value, place, private)


def visit_attributes(reach: Reach, owner: Any, place: Place, private: bool) -> None:
    """Guard the entries of `owner.__dict__` that the code could read, or look for in vain."""
    attributes, kind, names = vars(owner), type(owner), reach.names
    listed = names.lists_members and is_nns(kind)
    everything = names.reflective or (names.computes_names and is_nns(kind))
    everything |= hasattr(kind, "__getattr__") and _is_users(kind.__getattr__)
    if everything or listed:
        keys = reach.guards.name(tuple(attributes))
        restore = partial(_refill, attributes, dict(attributes))
        reach.guards.add(
            f"tuple({reach.guards.name(owner)}.__dict__) != {keys}", place / "'s attributes", restore
        )
    for name, value in list(attributes.items()):
        wanted = name in names.attributes or (everything and not name.startswith("__"))
        if wanted or (listed and _may_hold_members(value)):
            _entry(reach, owner, name, place, private)
        elif listed:  # only its kind is looked at
            source = f"type({reach.guards.name(attributes)}[{name!r}])"
            reach.guards.pin(source, type(value), place / f".{name}")
    if not (everything or listed):
        for name in sorted(names.attributes - attributes.keys()):
            if name in names.written or _shadows(reach, kind, name):
                _entry(reach, owner, name, place, private)


def _may_hold_members(value: Any) -> bool:
    holders = Tensor | list | tuple | dict | collections.deque | types.SimpleNamespace
    return isinstance(value, holders) or dataclasses.is_dataclass(type(value)) or is_nns(value.__class__)


def _entry(reach: Reach, owner: Any, name: str, place: Place, private: bool) -> None:
    attributes, kind = vars(owner), type(owner)
    value, place = attributes.get(name, ABSENT), place / f".{name}"
    place = place._replace(line=reach.names.users.get(name, place.line))
    restore = partial(put, attributes, name, value)
    source = f"{reach.guards.name(owner)}.{name}"
    if value is ABSENT:
        reach.guards.add(f"{name!r} in {reach.guards.name(attributes)}", place, restore)
        return
    hooked = type(_member(kind, "__getattribute__")) is not types.WrapperDescriptorType
    if hooked or _hides(kind, name) or not name.isidentifier() or keyword.iskeyword(name):
        source = f"{reach.guards.name(owner)}.__dict__[{name!r}]"
    private &= name in reach.names.users or type(value) not in ATOMS  # nn's settings are constants
    reach.hold(source, value, place, restore, (owner, name) if private else None)


def _container(reach: Reach, items: Any, place: Place, private: bool) -> None:
    guards, name = reach.guards, reach.guards.name(items)
    base: Any = next(kind for kind in _CONTAINERS if isinstance(items, kind))
    members = tuple(base.__iter__(items))
    pairs = dict(base.items(items) if isinstance(items, dict) else enumerate(members))
    restore = partial(_refill, items, pairs if isinstance(items, dict) else members)
    if (
        type(items) in (list, tuple, dict)
        and len(pairs) <= _FEW
        and all(type(k) in (int, str) for k in pairs)
    ):
        if base is not tuple:
            shape = (
                f"len({name}) != {len(items)}" if base is list else f"tuple({name}) != {guards.name(members)}"
            )
            guards.add(shape, place, restore)
        for key, value in pairs.items():
            link = (items, key) if private and not (base is tuple and type(value) in ATOMS) else None
            reach.hold(
                f"{name}[{key!r}]", value, place / f"[{key!r}]", None if base is tuple else restore, link
            )
        return
    if base not in (tuple, frozenset):
        guards.add(f"not same_items({name}, {guards.name(members)})", place, restore)
    if isinstance(items, dict):
        values = guards.name(tuple(pairs.values()))
        guards.add(f"not same_items({guards.name(base.values)}({name}), {values})", place, restore)
        reach.visit(members, place / "'s keys")
    if isinstance(items, collections.defaultdict):
        reach.visit(items.default_factory, place)
    for key, value in pairs.items():
        if type(value) not in ATOMS:
            reach.visit(value, place / (f"[{key!r}]" if type(key) in ATOMS else "[...]"))


def _refill(container: Any, items: Any) -> None:
    container.clear()
    (container.update if isinstance(container, dict | set) else container.extend)(items)


def _is_python_class(kind: type) -> bool:
    """Whether a `class` statement of the user's or ours made it, so that its state is in attributes."""
    if not kind.__flags__ & HEAP_TYPE or kind.__flags__ & _IMMUTABLE_TYPE:
        return False
    if author_of_module(kind.__module__) is not Author.FOREIGN:
        return True
    # `exec` and `make_dataclass` give the user's classes a foreign module's name.
    return kind.__module__ in ("builtins", "types", "abc") and not hasattr(
        sys.modules[kind.__module__], kind.__name__
    )


def _is_plain(base: type) -> bool:
    return base in _PLAIN_BASES or base.__module__ in _STATELESS


def _is_users(value: Any) -> bool:
    function: Any = value.fget if type(value) is property else value
    function = function.__func__ if type(function) in (staticmethod, classmethod) else function
    if type(function) is not types.FunctionType:
        return False
    return author(function.__code__, function.__globals__.get("__name__")) is Author.USER


def _member(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), ABSENT)


def _hides(kind: type, name: str) -> bool:
    """Whether the class has a property or the like, which comes before an instance's own attribute."""
    return hasattr(type(_member(kind, name)), "__set__")


def _shadows(reach: Reach, kind: type, name: str) -> bool:
    """Whether an instance's attribute of this name, if it got one, would come before its class's."""
    member = _member(kind, name)
    if type(member) is types.FunctionType and name not in reach.names.users:  # only nn's code names it
        ran = id(member.__code__) in reach.path.ours or id(member.__code__) in reach.path.user
        return name[0] != "_" and (ran or hasattr(member, "__wrapped__"))
    return not name.startswith("__") and member is not ABSENT and not _hides(kind, name)
