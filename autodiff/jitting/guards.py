"""Guards: Python expressions that are true once something that a program relies on has changed."""

from __future__ import annotations

import operator
import struct
import zlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.origin import Line

VALUES = frozenset({int, float, complex, str, bytes, range})  # equal ones are as good as the same
ATOMS = VALUES | {bool, type(None), type(...), type(NotImplemented), object}  # these lead to nothing else
MAX_COMPARED = 2**26  # bytes; of a larger array a snapshot keeps a checksum, and no program relies on that
ABSENT: Any = object()


def put(holder: dict[Any, Any], key: Any, value: Any) -> None:
    """Set an item, or with ABSENT remove it."""
    if value is ABSENT:
        holder.pop(key, None)
    else:
        holder[key] = value


class Place(NamedTuple):
    """Where a value was found, in the user's words."""

    label: str
    line: Line | None

    def __truediv__(self, step: str) -> Place:
        return Place(self.label + step, self.line)

    def quoted(self) -> str:
        """`x`, `x`'s type, or a phrase as it is."""
        code, mark, rest = self.label.partition("'s ")
        return self.label if code.startswith(("the ", "which ", "argument ")) else f"`{code}`{mark}{rest}"


class Guard(NamedTuple):
    fails: str
    place: Place
    restore: Callable[[], object] | None  # puts the old value back


def same_value(a: Any, b: Any) -> bool:
    """Whether two immutable values are interchangeable: 1 and 1.0 are not, nor 0.0 and -0.0."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is tuple:
        return len(a) == len(b) and all(map(same_value, a, b))
    if type(a) is float:
        return struct.pack("d", a) == struct.pack("d", b)
    if isinstance(a, complex | np.number | np.bool_):
        return np.array(a).tobytes() == np.array(b).tobytes()
    if type(a) is frozenset:  # `model.weight -= step` renews the module's set of keys
        return a == b and all(type(item) is str for item in a)
    if type(a) is slice:
        return same_value((a.start, a.stop, a.step), (b.start, b.stop, b.step))
    return type(a) in VALUES and a == b


def same_items(items: Any, before: tuple[Any, ...]) -> bool:
    """Whether a container holds what it held, in the same order."""
    return len(items) == len(before) and (
        all(map(operator.is_, items, before)) or all(map(same_value, items, before))
    )


class Guards:
    """A list of guards, with the namespace that they and the rest of a generated function are written in."""

    def __init__(self) -> None:
        self.items: dict[str, Guard] = {}
        self.namespace: dict[str, Any] = {"same_value": same_value, "same_items": same_items}
        self._names: dict[int, str] = {}

    def name(self, value: Any) -> str:
        """An expression for this very object."""
        if value is None or value is True or value is False:
            return repr(value)
        name = self._names.setdefault(id(value), f"c{len(self._names)}")
        self.namespace[name] = value
        return name

    def add(self, fails: str, place: Place, restore: Callable[[], object] | None = None) -> None:
        self.items.setdefault(fails, Guard(fails, place, restore))

    def pin(self, source: str, value: Any, place: Place, restore: Callable[[], object] | None = None) -> None:
        """Guard that the expression `source` keeps giving `value`."""
        name = self.name(value)
        fails = f"{source} is not {name}"
        if type(value) in VALUES or type(value) in (tuple, slice, frozenset) or isinstance(value, np.generic):
            fails += f" and not same_value({source}, {name})"
        self.add(fails, place, restore)

    def contents(self, array: Any, place: Place) -> None:
        """Guard the values of an array."""
        name = self.name(array)
        self.add(f"{name}.shape != {array.shape} or {name}.dtype != {self.name(array.dtype)}", place)
        if array.nbytes <= 1024 or not array.flags.forc:
            self.add(f"{name}.tobytes() != {self.name(array.tobytes())}", place)
            return
        memory = np.asarray(array).ravel("K").view(np.uint8).data
        if array.nbytes > MAX_COMPARED:
            self.add(f"{self.name(zlib.crc32)}({self.name(memory)}) != {zlib.crc32(memory)}", place)
        else:  # a memcmp, with no copy
            self.add(f"not {self.name(bytes(memory))}.startswith({self.name(memory)})", place)

    def failing(self, variables: dict[str, Any] | None = None) -> Iterable[Guard]:
        """The guards that do not hold now."""
        for guard in self.items.values():
            try:
                failed = eval(guard.fails, self.namespace, {} if variables is None else variables)
            except Exception:  # such as a global that was deleted
                failed = True
            if failed:
                yield guard
