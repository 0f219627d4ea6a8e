"""`np.einsum`, as diagonals, sums, transposes and one matrix product for each pair of operands."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.mode import current_mode
from autodiff.ops.arithmetic import multiply
from autodiff.ops.conversion import astype, common
from autodiff.ops.matmul import matrix_product
from autodiff.ops.reduction import summed
from autodiff.ops.registry import direct, operand, operation
from autodiff.ops.selecting import diagonal
from autodiff.ops.shape import reshaped, transposed

LETTERS = string.ascii_uppercase + string.ascii_lowercase
Shapes = tuple[tuple[int, ...], ...]


def _labels(subscripts: str, shapes: Shapes) -> tuple[list[str], str, dict[str, int]]:
    """A label for each axis of the operands and of the result, and the length that each stands for."""
    try:  # NumPy checks the subscripts, on arrays too small to cost anything
        np.einsum(subscripts, *(np.zeros([min(n, 1) for n in shape]) for shape in shapes))
    except ValueError as error:
        raise ValueError(f"einsum: {subscripts!r} does not fit shapes {list(shapes)}: {error}") from None
    given, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = given.split(",")
    spans = [len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes)]
    dots = "".join([letter for letter in LETTERS if letter not in given][: max(spans)])
    terms = [term.replace("...", dots[len(dots) - span :]) for term, span in zip(terms, spans)]
    if not arrow:
        result = "..." + "".join(letter for letter in LETTERS if given.count(letter) == 1)
    result, lengths = result.replace("...", dots), dict.fromkeys("".join(terms), 1)
    for term, shape in zip(terms, shapes):
        for label, n in zip(term, shape):
            if (n != 1 and lengths[label] not in (1, n)) or n != shape[term.index(label)]:
                raise ValueError(f"einsum: {label!r} in {subscripts!r} has two lengths in {list(shapes)}.")
            lengths[label] = lengths[label] if n == 1 else n
    return terms, result, lengths


class _Value(NamedTuple):
    """An operand or a partial result, while the steps are being planned."""

    slot: int
    term: str  # a label for each axis


class _Plan:
    """The steps for some subscripts and shapes. Working them out costs more than running small ones."""

    def __init__(self, subscripts: str, shapes: Shapes, recording: bool) -> None:
        # From this length, a stack of dot products beats a product and a sum, unless jit fuses those.
        self.long = math.inf if recording else 64
        terms, result, self.lengths = _labels(subscripts, shapes)
        self.shapes = list(shapes)  # of the operands, and then of each step's result
        self.steps: list[tuple[Any, tuple[int, ...], dict[str, Any]]] = []
        waiting = []
        for slot, term in enumerate(terms):  # an axis that broadcasts is as good as absent
            term = "".join(label for label, n in zip(term, shapes[slot]) if n == self.lengths[label])
            waiting.append(_Value(self._reshape(slot, self._shape(term)), term))
        for step in self._path([value.term for value in waiting], result):
            group = [waiting.pop(i) for i in sorted(step, reverse=True)]
            while len(group) > 1:
                a, b = group.pop(), group.pop()
                group.append(self._pair(a, b, result + "".join(value.term for value in waiting + group)))
            waiting += group
        self.result = self._arrange(self._alone(waiting[0], result), result)

    def _path(self, terms: list[str], result: str) -> list[tuple[int, ...]]:
        if len(terms) < 3:
            return [(0, 1)] * (len(terms) - 1)
        probes = [np.broadcast_to(0.0, [max(n, 1) for n in self._shape(term)]) for term in terms]
        search = "optimal" if len(terms) < 6 else "greedy", 2**62  # with no limit on memory, all are pairs
        return np.einsum_path(f"{','.join(terms)}->{result}", *probes, optimize=search)[0][1:]

    def _shape(self, term: Sequence[str]) -> tuple[int, ...]:
        return tuple(self.lengths[label] for label in term)

    def _add(self, function: Any, slots: tuple[int, ...], gives: tuple[int, ...], **settings: Any) -> int:
        self.steps.append((function, slots, settings))
        self.shapes.append(gives)
        return len(self.shapes) - 1

    def _reshape(self, slot: int, shape: tuple[int, ...]) -> int:
        return slot if self.shapes[slot] == shape else self._add(reshaped, (slot,), shape, shape=shape)

    def _arrange(self, x: _Value, groups: Sequence[Sequence[str]]) -> int:
        """One axis for each group of labels. It is 1 long where `x` has none of them."""
        present = [[label for label in group if label in x.term] for group in groups]
        order, slot = "".join(map("".join, present)), x.slot
        if order != x.term:
            slot = self._add(transposed, (slot,), self._shape(order), axes=tuple(map(x.term.index, order)))
        return self._reshape(slot, tuple(math.prod(self._shape(group)) for group in present))

    def _alone(self, x: _Value, needed: str) -> _Value:
        """Take the diagonals of repeated labels, and sum over those that nothing else needs."""
        slot, term = x
        for label in x.term:
            while term.count(label) > 1:
                i, j = term.index(label), term.rindex(label)
                term = term[:i] + term[i + 1 : j] + term[j + 1 :] + label
                slot = self._add(diagonal, (slot,), self._shape(term), axis1=i, axis2=j)
        kept = "".join(label for label in term if label in needed)
        if unused := tuple(i for i, label in enumerate(term) if label not in needed):
            slot = self._add(summed, (slot,), self._shape(kept), axis=unused, keepdims=False)
        return _Value(slot, kept)

    def _pair(self, a: _Value, b: _Value, needed: str) -> _Value:
        a, b = self._alone(a, needed + b.term), self._alone(b, needed + a.term)
        batch = [label for label in a.term if label in b.term and label in needed]
        inner = [label for label in a.term if label not in needed]
        rows = [label for label in a.term if label not in b.term]
        columns = [label for label in b.term if label not in a.term]
        term = "".join(batch + rows + columns)
        if not inner or (not rows and not columns and math.prod(self._shape(inner)) < self.long):
            both = term + "".join(inner)
            slot = self._add(multiply, (self._arrange(a, both), self._arrange(b, both)), self._shape(both))
            return self._alone(_Value(slot, both), term)
        slots = self._arrange(a, [*batch, rows, inner]), self._arrange(b, [*batch, inner, columns])
        slot = self._add(matrix_product, slots, self.shapes[slots[0]][:-1] + self.shapes[slots[1]][-1:])
        return _Value(self._reshape(slot, self._shape(term)), term)


_plan = functools.lru_cache(1024)(_Plan)


def contract(subscripts: str, *operands: Any) -> Any:
    """What `np.einsum` gives."""
    values = common(*operands)
    plan = _plan(subscripts, tuple([array.shape for array in values]), current_mode().tracer is not None)
    dtype = values[0].dtype
    for function, slots, settings in plan.steps:
        values.append(function(*[values[slot] for slot in slots], **settings))
        for slot in slots:  # each is used once
            values[slot] = None
    result = values[plan.result]
    return result if result.dtype == dtype else astype(result, dtype)  # a sum widens small integers


def _rearranged(x: Any, subscripts: str) -> Any:
    return np.einsum(subscripts, x) if type(x) is np.ndarray else contract(subscripts, x)


def _spelled(labels: Sequence[Any]) -> str:
    return "".join("..." if label is ... else LETTERS[label] for label in labels)


_of_one = operation(_rearranged, "einsum", view=True)
_of_several = operation(contract, "einsum")


@direct(np.einsum)
def einsum(*operands: Any, optimize: Any = False, dtype: Any = None) -> Any:
    """The order of the pairs is always optimised, whatever `optimize` says."""
    if isinstance(operands[0], str):
        subscripts, *arrays = operands
    else:
        subscripts, arrays = ",".join(map(_spelled, operands[1::2])), list(operands[:-1:2])
        if len(operands) % 2:
            subscripts += "->" + _spelled(operands[-1])
    if dtype is not None:
        arrays = [astype(operand(array), dtype) for array in arrays]
    return _of_one(arrays[0], subscripts) if len(arrays) == 1 else _of_several(subscripts, *arrays)
