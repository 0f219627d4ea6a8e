"""`np.einsum`, as diagonals, sums, transposes and one matrix product for each pair of operands."""

from __future__ import annotations

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.ops.conversion import astype, common
from autodiff.ops.matmul import matrix_product
from autodiff.ops.reduction import summed
from autodiff.ops.registry import direct, operand, operation
from autodiff.ops.selecting import diagonal
from autodiff.ops.shape import permute, reshape

LETTERS = string.ascii_uppercase + string.ascii_lowercase
Shapes = tuple[tuple[int, ...], ...]


@functools.lru_cache(1024)
def _plan(subscripts: str, shapes: Shapes) -> tuple[list[str], str, dict[str, int], list[tuple[int, ...]]]:
    """A label for each axis of the operands and of the result, their lengths, and the order of the pairs."""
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
    if len(terms) < 3:
        return terms, result, lengths, [(0, 1)] * (len(terms) - 1)
    probes = [np.broadcast_to(0.0, [max(lengths[label], 1) for label in term]) for term in terms]
    search = "optimal" if len(terms) < 6 else "greedy", 2**62
    return (
        terms,
        result,
        lengths,
        np.einsum_path(f"{','.join(terms)}->{result}", *probes, optimize=search)[0][1:],
    )


def _alone(x: Any, term: str, needed: str) -> tuple[Any, str]:
    """Take the diagonals of repeated labels, and sum over those that nothing else needs."""
    for label in term:
        while term.count(label) > 1:
            i, j = term.index(label), term.rindex(label)
            x, term = diagonal(x, 0, i, j), term[:i] + term[i + 1 : j] + term[j + 1 :] + label
    unused = tuple([i for i, label in enumerate(term) if label not in needed])
    if unused:
        x = astype(summed(x, axis=unused, keepdims=False), x.dtype)
    return x, "".join([label for label in term if label in needed])


def _arranged(x: Any, term: str, groups: Sequence[Sequence[str]]) -> Any:
    """`x` with one axis for each group of labels. It is 1 long where `x` has none of them."""
    present = [[term.index(label) for label in group if label in term] for group in groups]
    shape = tuple([math.prod([x.shape[i] for i in axes]) for axes in present])
    return reshape(permute(x, [i for axes in present for i in axes]), shape)


def _pair(a: Any, left: str, b: Any, right: str, needed: str) -> tuple[Any, str]:
    a, left = _alone(a, left, needed + right)
    b, right = _alone(b, right, needed + left)
    batch = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label not in needed]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]
    term = "".join(batch + rows + columns)
    if not inner or (batch and not rows and not columns):  # no matrix product would be larger than 1 by 1
        both = [*term, *inner]
        return _alone(_arranged(a, left, both) * _arranged(b, right, both), "".join(both), term)
    lengths = dict(zip(left + right, a.shape + b.shape))
    product = matrix_product(
        _arranged(a, left, [*batch, rows, inner]), _arranged(b, right, [*batch, inner, columns])
    )
    return reshape(product, tuple([lengths[label] for label in term])), term


def contract(subscripts: str, *operands: Any) -> Any:
    """What `np.einsum` gives."""
    arrays = common(*operands)
    terms, result, lengths, path = _plan(subscripts, tuple([array.shape for array in arrays]))
    waiting = []
    for x, term in zip(arrays, terms):  # an axis that broadcasts is as good as absent
        term = "".join([label for label, n in zip(term, x.shape) if n == lengths[label]])
        waiting.append((reshape(x, tuple([lengths[label] for label in term])), term))
    for step in path:
        group = [waiting.pop(i) for i in sorted(step, reverse=True)]
        while len(group) > 1:
            first, second = group.pop(), group.pop()
            group.append(_pair(*first, *second, result + "".join([term for _, term in waiting + group])))
        waiting += group
    x, term = _alone(*waiting[0], result)
    return permute(x, [term.index(label) for label in result])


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
