"""A pandas Series or DataFrame, which compiles so long as the function only takes arrays out of it.

pandas' own arithmetic aligns labels and skips missing values, so a call that runs any of it stays plain.
"""

from __future__ import annotations

import operator
import sys
import weakref
from typing import TYPE_CHECKING, Any

import numpy as np

from autodiff.core.origin import is_library
from autodiff.core.tensor import Tensor
from autodiff.jitting.errors import Refusal
from autodiff.jitting.guards import Place
from autodiff.jitting.standins import Borrowed, Number, is_array
from autodiff.jitting.trust import is_pandas, users_line

if TYPE_CHECKING:
    from autodiff.jitting.inputs import Inputs

READERS = frozenset({
    "__array__", "__getattr__", "__getitem__", "__len__", "iloc", "ndim", "shape", "size", "to_numpy",
    "values",
})  # fmt: skip


def is_table(value: Any) -> bool:
    """Whether this is a Series or a DataFrame, and no subclass."""
    kind = type(value)
    return kind.__name__ in ("Series", "DataFrame") and is_pandas(kind.__module__)


def uses_pandas() -> Refusal:
    return Refusal("it computes with pandas. Call to_numpy() first, or do that part outside", users_line())


class Table(Borrowed):
    """Stands for one. Each array that is taken from it is an input, which pandas gives anew at each call."""

    __slots__ = ("_inputs", "_original", "_place", "_source")

    def __init__(self, inputs: Inputs, source: str, original: Any, place: Place) -> None:
        self._inputs, self._source, self._original = weakref.proxy(inputs), source, original
        self._place, self._node = place, None

    def _part(self, source: str, value: Any, label: str) -> Any:
        if not (is_array(value) or is_table(value)):
            raise Refusal(f"{(self._place / label).quoted()} is not an array of numbers", users_line())
        return self._inputs.input(source, value, self._place / label)

    def array(self) -> Any:
        """What stands for `np.asarray(table)`."""
        source = f"{self._inputs.guards.name(np.asarray)}({self._source})"
        return self._part(source, np.asarray(self._original), "")

    def to_numpy(self, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(each, Tensor) for each in (*args, *kwargs.values())):
            raise uses_pandas()
        name = self._inputs.guards.name
        source = f"{self._source}.to_numpy(*{name(args)}, **{name(kwargs)})"
        return self._part(source, self._original.to_numpy(*args, **kwargs), ".to_numpy()")

    @property
    def shape(self) -> tuple[int, ...]:
        self._inputs.guards.add(f"{self._source}.shape != {self._original.shape}", self._place / ".shape")
        return self._original.shape

    @property
    def ndim(self) -> int:
        return self._original.ndim

    def __getitem__(self, key: Any) -> Any:
        if is_library(sys._getframe(1).f_code):  # which, in the real call, had made it an array by now
            return self.array()[key]
        key = operator.index(key) if type(key) is Number else key
        if not all(type(label) in (str, int) for label in (key if type(key) is list else [key])):
            raise uses_pandas()
        return self._part(f"{self._source}[{key!r}]", self._original[key], f"[{key!r}]")

    def __getattr__(self, name: str) -> Any:
        if name == "_data":  # not before it is needed, since other columns may hold text
            return self.array()._data
        if is_library(sys._getframe(1).f_code) or name.startswith("__"):
            raise AttributeError(name)
        if name != "values" and (hasattr(type(self._original), name) or not hasattr(self._original, name)):
            raise uses_pandas()
        return self._part(f"getattr({self._source}, {name!r})", getattr(self._original, name), f".{name}")
