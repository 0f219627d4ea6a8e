"""One operation on a whole batch. A batched value has the batch along an extra first axis.

Most primitives need no rule of their own: their kind, their `axis` setting or their `core` says how.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor
from autodiff.ops.assignment import put, scatter
from autodiff.ops.indexing import assemble, gather, scatter_add, sliced
from autodiff.ops.matmul import matrix_product
from autodiff.ops.shape import broadcast, broadcast_to, reshape, reshaped, stack, transposed

_ALL = (slice(None),)


@dataclass(slots=True)
class Operand:
    """An argument of the operation."""

    value: Any  # a Tensor, an array or a Python number
    batched: bool
    size: int  # of the batch
    shape: tuple[int, ...]  # of one sample

    def aligned(self, ndim: int) -> Any:
        """The value, ready to broadcast against a batch of samples with `ndim` axes."""
        missing = ndim - len(self.shape)
        if not self.batched or not missing:
            return self.value
        return reshaped(self.value, shape=(self.size, *(1,) * missing, *self.shape))

    def whole(self) -> Any:
        """The value for each sample, even if it is the same for all."""
        return self.value if self.batched else broadcast_to(self.value, (self.size, *self.shape))


def batch(primitive: Primitive, args: Sequence[Operand], params: dict[str, Any]) -> Tensor:
    """What `primitive` gives for each sample. At least one argument is batched."""
    if primitive.kind is Kind.ELEMENTWISE or primitive.kind is Kind.SELECT:
        ndim = max([len(arg.shape) for arg in args])
        return primitive(*[arg.aligned(ndim) for arg in args], **params)
    if primitive in _RULES:
        return _RULES[primitive](*args, **params)
    if primitive.core is not None:
        return _stacked(primitive, args, params)
    if primitive.kind is not Kind.OPAQUE and "axis" in params:
        return primitive(*[arg.whole() for arg in args], **params | {"axis": _shifted(params["axis"])})
    return _looped(primitive, args, params)


def _shifted(axis: Any) -> Any:
    return tuple(map(_shifted, axis)) if type(axis) is tuple else axis + (axis >= 0)


def _stacked(primitive: Primitive, args: Sequence[Operand], params: dict[str, Any]) -> Tensor:
    pairs = list(zip(args, primitive.core or ()))
    stacking = max([len(arg.shape) - core for arg, core in pairs])
    return primitive(*[arg.aligned(stacking + core) for arg, core in pairs], **params)


def _looped(primitive: Primitive, args: Sequence[Operand], params: dict[str, Any]) -> Tensor:
    size = args[0].size
    if not size:  # only the primitive can tell the shape of its result, so it is given zeros
        zeros = [np.zeros(arg.shape, arg.value.dtype) if arg.batched else arg.value for arg in args]
        with np.errstate(all="ignore"):
            out = primitive(*zeros, **params)
        return Tensor(np.zeros((0, *out.shape), out.dtype))
    rows = ([sliced(arg.value, key=(i,)) if arg.batched else arg.value for arg in args] for i in range(size))
    return stack([primitive(*row, **params) for row in rows])


def _matmul(a: Operand, b: Operand) -> Tensor:
    """A matrix that all samples share is used in one large product, which BLAS does best."""
    if not b.batched and len(b.shape) == 2:
        return _all_rows(a.value, b.value)
    if not a.batched and len(a.shape) == 2:
        return _all_rows(b.value.mT, a.value.mT).mT
    return _stacked(matrix_product, (a, b), {})


def _all_rows(a: Tensor, b: Any) -> Tensor:
    rows = reshape(a, (math.prod(a.shape[:-1]), a.shape[-1]))
    return reshape(matrix_product(rows, b), a.shape[:-1] + b.shape[1:])


def _by_sample(indices: Sequence[Operand]) -> Iterable[Any]:
    """An index that picks each sample, and then `indices`, all ready to broadcast together."""
    size, ndim = indices[0].size, max([len(index.shape) for index in indices])
    return np.arange(size).reshape(size, *(1,) * ndim), *[index.aligned(ndim) for index in indices]


def _gather(x: Operand, *indices: Operand) -> Tensor:
    sample, *rest = _by_sample(indices)
    return gather(x.value, sample, *rest) if x.batched else gather(x.value, *rest)


def _scatter_add(values: Operand, *indices: Operand, shape: tuple[int, ...]) -> Tensor:
    return scatter_add(values.whole(), *_by_sample(indices), shape=(values.size, *shape))


def _scatter(x: Operand, values: Operand, index: Operand) -> Tensor:
    (length,) = x.shape
    positions = index.value + np.arange(x.size)[:, None] * length
    flat = [reshape(each, each.size) for each in (x.whole(), values.whole(), positions)]
    return reshape(scatter(*flat), (x.size, length))


def _assemble(*values: Operand, keys: tuple[Any, ...], shape: tuple[int, ...]) -> Tensor:
    wide = tuple([_ALL + key for key in keys])
    return assemble(*[value.whole() for value in values], keys=wide, shape=(values[0].size, *shape))


_RULES: dict[Primitive, Callable[..., Tensor]] = {
    reshaped: lambda x, shape: reshaped(x.value, shape=(x.size, *shape)),
    transposed: lambda x, axes: transposed(x.value, axes=(0, *_shifted(axes))),
    broadcast: lambda x, shape: broadcast(x.aligned(len(shape)), shape=(x.size, *shape)),
    sliced: lambda x, key: sliced(x.value, key=_ALL + key),
    put: lambda x, value, key: put(x.whole(), value.whole(), key=_ALL + key),
    assemble: _assemble,
    gather: _gather,
    scatter_add: _scatter_add,
    scatter: _scatter,
    matrix_product: _matmul,
}
