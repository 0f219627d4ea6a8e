"""NumPy's functions that write into an array, as item assignments."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.tensor import Tensor
from autodiff.ops.assignment import updated, write
from autodiff.ops.conversion import astype, select
from autodiff.ops.registry import Unsupported, direct, known, operand, weak_operand
from autodiff.ops.selecting import as_indices, index_along
from autodiff.ops.shape import broadcast_to, ravel, reshape, with_axis
from autodiff.ops.tiling import resize


def writable(target: Any, caller: str) -> Tensor:
    """The array that a function was asked to write into, which must be a Tensor."""
    if not isinstance(target, Tensor):
        raise Unsupported(
            f"{caller}: writing into an ndarray, as `array += t` or np.full_like(array, t) does, would drop "
            "the gradient. Write `array = array + t`, or start from ad.zeros(shape)"
        )
    return target


def put_flat(target: Tensor, key: Any, values: Any) -> None:
    """`target.flat[key] = values`, which repeats the values as needed."""
    index = np.arange(*key.indices(target.size)) if isinstance(key, slice) else operand(key)
    index = np.flatnonzero(index) if index.dtype == bool else index

    def change(x: Tensor, values: Any) -> Tensor:
        return reshape(updated(ravel(x), index, resize(values, index.shape)), x.shape)

    if (values := operand(values)).size:
        write(target, change, values)


@direct(np.copyto)
def copyto(dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    dst, src = writable(dst, "copyto"), weak_operand(src)
    dtype = getattr(src, "dtype", None) or np.result_type(dst.dtype, src)
    if not np.can_cast(dtype, dst.dtype, casting):
        raise TypeError(f"copyto: cannot write {dtype} values into {dst.dtype} with casting={casting!r}.")
    if where is True:
        dst[...] = src
    else:
        write(
            dst,
            lambda x, value: select(broadcast_to(where, x.shape), updated(x, ..., value), x),
            operand(src),
        )


@direct(np.put)
def put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    put_flat(writable(a, "put"), ravel(as_indices(ind, a.size, mode, "put")), v)


@direct(np.putmask)
def putmask(a: Any, mask: Any, values: Any) -> None:
    mask = astype(reshape(mask, a.shape), bool)
    copyto(writable(a, "putmask"), resize(operand(values), a.shape), "unsafe", mask)


@direct(np.place)
def place(arr: Any, mask: Any, vals: Any) -> None:
    put_flat(writable(arr, "place"), np.flatnonzero(known(reshape(mask, arr.shape) != 0)), vals)


@direct(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    def change(x: Tensor, values: Any) -> Tensor:
        rows, i = with_axis(x, axis)
        return reshape(
            updated(rows, index_along(rows, operand(indices), i, "put_along_axis"), values), x.shape
        )

    write(writable(arr, "put_along_axis"), change, operand(values))


@direct(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise ValueError(f"fill_diagonal: needs a matrix or axes of one length, not shape {a.shape}.")
    n = a.shape[1]
    put_flat(a, slice(0, None if wrap else n**a.ndim, sum(n**i for i in range(a.ndim))), val)


class Flat:
    """`t.flat`: reads and writes the elements by their number in C order."""

    def __init__(self, tensor: Tensor) -> None:
        self.base = tensor

    def __len__(self) -> int:
        return self.base.size

    def __iter__(self) -> Any:
        return iter(self.base.flatten())

    def __getitem__(self, key: Any) -> Tensor:
        return self.base.flatten()[key]

    def __setitem__(self, key: Any, values: Any) -> None:
        put_flat(self.base, slice(None) if key is ... else key, values)
