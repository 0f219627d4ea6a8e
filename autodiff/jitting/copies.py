"""Shallow copies of functions and objects with stand-ins inside, which leave the originals untouched."""

from __future__ import annotations

import dataclasses
from collections import OrderedDict, defaultdict
from functools import partial
from types import CellType, FunctionType, MethodType, SimpleNamespace
from typing import Any

import numpy as np

from autodiff.core.tensor import Tensor
from autodiff.jitting.guards import ATOMS, same_items

HEAP_TYPE = 1 << 9  # the flag of a class that was made at run time
MAX_PARTS = 1000  # of one list, tuple or dict that is an argument or a result


def is_record(value: Any) -> bool:
    """Whether this is a dataclass or a namespace of data, and so a container, not an object."""
    kind = type(value)
    if not ((kind is SimpleNamespace or dataclasses.is_dataclass(kind)) and Copies.can_copy(value)):
        return False
    kinds = set(map(type, vars(value).values())) - ATOMS
    return bool(kinds) and all(issubclass(kind, np.ndarray | np.generic | Tensor) for kind in kinds)


def parts(value: Any) -> dict[Any, Any] | None:
    """The members of a container that is taken apart when it is an argument or a result."""
    if type(value) in (list, tuple) or (isinstance(value, tuple) and hasattr(value, "_fields")):
        return dict(enumerate(value)) if len(value) <= MAX_PARTS else None
    if type(value) in (dict, OrderedDict):
        return dict(value) if len(value) <= MAX_PARTS and all(type(k) in (str, int) for k in value) else None
    return dict(vars(value)) if is_record(value) else None


def rebuild(kind: type, members: dict[Any, Any]) -> Any:
    """The inverse of `parts`."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, members.values())
    if kind in (list, dict, OrderedDict):
        return kind(members.values() if kind is list else members)
    record = SimpleNamespace() if kind is SimpleNamespace else object.__new__(kind)
    vars(record).update(members)
    return record


def contents(holder: Any) -> tuple[Any, ...]:
    """What a holder holds, for telling later whether it was changed."""
    if type(holder) is CellType:
        return (holder.cell_contents,)
    if isinstance(holder, list | tuple):
        return tuple(holder)
    items = holder if isinstance(holder, dict) else getattr(holder, "__dict__", {})
    return tuple(part for item in items.items() if item[0] != "__warningregistry__" for part in item)


class Copies:
    """Learns who holds what, and then copies just the holders that lead to a replacement."""

    def __init__(self) -> None:
        self.shared: set[int] = set()  # also reached in a way that a copy would miss
        self.made: list[tuple[Any, tuple[Any, ...]]] = []
        self._links: dict[int, dict[Any, Any]] = defaultdict(dict)
        self._replacements: dict[int, dict[Any, Any]] = defaultdict(dict)
        self._holders: dict[int, set[int]] = defaultdict(set)
        self._copies: dict[int, Any] = {}
        self._wanted: set[int] | None = None

    @staticmethod
    def can_copy(value: Any) -> bool:
        kind = type(value)
        if kind in (FunctionType, MethodType, partial, dict, list, tuple, SimpleNamespace):
            return True
        if issubclass(kind, Tensor) or not kind.__dictoffset__ or hasattr(kind, "__del__"):
            return False
        return all(
            base.__flags__ & HEAP_TYPE and not vars(base).get("__slots__") for base in kind.__mro__[:-1]
        ) and (kind.__new__ is object.__new__)

    def link(self, holder: Any, key: Any, value: Any) -> None:
        self._links[id(holder)][key] = value
        self._holders[id(value)].add(id(holder))

    def replace(self, holder: Any, key: Any, value: Any) -> None:
        self._replacements[id(holder)][key] = value

    def note(self, copy: Any) -> Any:
        """Keep an eye on this copy."""
        self.made.append((copy, contents(copy)))
        return copy

    def were_changed(self) -> bool:
        return not all(same_items(contents(copy), before) for copy, before in self.made)

    def of(self, value: Any) -> Any:
        """What the rehearsal gets in place of `value`."""
        if self._wanted is None:
            self._wanted, pending = set(), list(self._replacements)
            while pending:
                if (key := pending.pop()) not in self._wanted and key not in self.shared:
                    self._wanted.add(key)
                    pending += self._holders[key]
        if id(value) not in self._wanted:
            return value
        if id(value) not in self._copies:
            self._copy(value)
        return self._copies[id(value)]

    def _members(self, holder: Any) -> dict[Any, Any]:
        linked = {key: self.of(value) for key, value in self._links[id(holder)].items()}
        return linked | self._replacements[id(holder)]

    def _copy(self, value: Any) -> None:
        kind, key = type(value), id(value)
        if kind in (FunctionType, MethodType, partial, tuple):  # a cycle comes back through something mutable
            members = self._members(value)
            self._copies.setdefault(key, _immutable_copy(value, members))
            return
        if kind is CellType:
            copy = self._copies[key] = CellType()
            copy.cell_contents = self._members(value)[None]
        else:
            own = dict(enumerate(value)) if kind is list else value if kind is dict else vars(value)
            copy = self._copies[key] = rebuild(kind, own)
            target = copy if kind in (list, dict) else vars(copy)
            for name, member in self._members(value).items():
                target[name] = member
        self.note(copy)


def _immutable_copy(value: Any, members: dict[Any, Any]) -> Any:
    if type(value) is tuple:
        return tuple(members.get(i, member) for i, member in enumerate(value))
    if type(value) is MethodType:
        return MethodType(members["__func__"], members["__self__"])
    if type(value) is partial:
        return partial(members["func"], *members["args"], **members["keywords"])
    cells = value.__closure__ and tuple(members.get(id(cell), cell) for cell in value.__closure__)
    copy = FunctionType(
        value.__code__, members.get("__globals__", value.__globals__), None, value.__defaults__, cells
    )
    copy.__kwdefaults__, copy.__dict__ = value.__kwdefaults__, value.__dict__
    return copy
