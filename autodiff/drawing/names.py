"""The user's own names for things: those in the calling frame, and those that results were assigned to."""

from __future__ import annotations

import dis
import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from types import CodeType, FrameType
from typing import Any

import numpy as np

from autodiff.core.graph import CONSTANT_NAMES, Blank, Node
from autodiff.core.tensor import Tensor
from autodiff.state import read

_LARGEST_CONTAINER = 1000  # a longer one is data, not a set of names
_ASSIGNMENTS = ("STORE_FAST", "STORE_NAME", "STORE_GLOBAL", "STORE_DEREF")


class Names:
    """Finds the names of nodes and constants among (name, object) pairs, of which the earlier win."""

    def __init__(self, candidates: Iterable[tuple[str, Any]], caller: FrameType) -> None:
        self._call = caller.f_code, caller.f_lasti
        self._nodes: dict[Node, str] = {}
        self._arrays: dict[Hashable, list[tuple[str, Any]]] = defaultdict(list)
        for name, thing in candidates:
            # Not isinstance, which would wake lazy proxies among the user's globals.
            if issubclass(type(thing), Tensor):
                if thing._node is not None:
                    self._nodes.setdefault(thing._node, name)
                else:
                    self._arrays[_outline(read(thing))].append((thing.name or name, read(thing)))
            elif type(thing) is np.ndarray and thing.dtype.kind in "biufc":
                self._arrays[_outline(thing)].append((name, thing))

    def of_node(self, node: Node) -> str | None:
        return self._nodes.get(node)

    def assigned(self, code: CodeType, offset: int) -> str | None:
        """The variable that an instruction's result went to. That of `draw` itself gets the picture."""
        return None if (code, offset) == self._call else instructions(code)[offset][1]

    def of_constant(self, value: Any) -> str | None:
        if type(value) is Blank:
            return value.name
        if id(value) in CONSTANT_NAMES:
            return CONSTANT_NAMES[id(value)]
        candidates = self._arrays.get(_outline(value), ())
        for name, array in candidates:
            if array is value:
                return name
        # The graph holds a copy of an ndarray, perhaps cast by a layer, so that is known by its contents.
        equal = {id(array): name for name, array in reversed(candidates) if _is_copy(value, array)}
        return equal.popitem()[1] if len(equal) == 1 else None


@np.errstate(all="ignore")
def _outline(array: Any) -> Hashable:
    """What a copy shares with its original, even as float32, and few other arrays do."""
    return array.shape, np.asarray(array).flat[:4].astype(np.complex64).tobytes()


@np.errstate(all="ignore")
def _is_copy(value: Any, original: Any) -> bool:
    if value.size < 2 or not np.can_cast(original.dtype, value.dtype, "same_kind"):
        return False
    return np.array_equal(original.astype(value.dtype), value, equal_nan=True)


def _is_telling(name: str) -> bool:
    """IPython keeps earlier results in _, _7 and Out, and pytest keeps values in @py_assert1."""
    return name.isidentifier() and not name.startswith("_") and name != "Out"


def variables_in(*namespaces: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """The variables of a frame, and then the items of its lists and dicts, as in `params['w']`."""
    plain = [(k, v) for space in namespaces for k, v in space.items() if _is_telling(k)]
    yield from plain
    for name, thing in plain:
        if type(thing) in (list, tuple, dict) and len(thing) <= _LARGEST_CONTAINER:
            for key, item in thing.items() if type(thing) is dict else enumerate(thing):
                if type(key) in (int, str):
                    yield f"{name}[{key!r}]", item


@functools.lru_cache(maxsize=256)
def instructions(code: CodeType) -> dict[int, tuple[Any, str | None]]:
    """For each bytecode offset, its place in the source and the variable that its result is assigned to.

    This is how a value keeps its name after the function that computed it has returned.
    """
    table: dict[int, tuple[Any, str | None]] = {}
    end, target = len(code.co_code), None
    for instruction in reversed(list(dis.get_instructions(code))):
        if instruction.opname == "PRECALL":  # Python 3.11 may make a call here, and skip the CALL after it
            target = table[end][1]
        for offset in range(instruction.offset, end, 2):  # a frame may point at an instruction's caches
            table[offset] = instruction.positions, target
        end = instruction.offset
        if instruction.opname.startswith(_ASSIGNMENTS):
            stored = instruction.argval
            stored = stored[0] if isinstance(stored, tuple) else stored  # two instructions, fused
            target = stored if _is_telling(stored) else None
        elif instruction.opname != "EXTENDED_ARG":
            target = None
    return table
