"""Item assignment and in-place operators. Each makes a new array and rebinds the Tensor to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.graph import Leaf, shrink
from autodiff.core.mode import current_mode, using
from autodiff.core.origin import Scope
from autodiff.core.primitive import Kind, Primitive
from autodiff.core.tensor import Tensor
from autodiff.core.views import base_of, is_c_contiguous, rebind
from autodiff.ops.conversion import astype, detach, select
from autodiff.ops.indexing import Key, gather, index_with_arrays, parse, sliced
from autodiff.ops.registry import is_numeric, operand
from autodiff.ops.shape import broadcast_to, outline, reshape


def _put(x: Any, value: Any, key: Any) -> Any:
    out = np.array(x)
    out[key] = value
    return out


def _last_writes(g: Any, out: Any, x: Any, values: Any, index: Any) -> Any:
    turn = np.arange(index.size)
    last = scatter(np.zeros(x.shape, np.intp), turn, index)
    return np.where(gather(last, index) == turn, gather(g, index), 0)


# x with x[key] = value, for a basic key and a value of exactly that shape.
put: Primitive = Primitive(
    "put",
    _put,
    lambda g, out, x, value, key: put(g, np.broadcast_to(g.dtype.type(0), value.shape), key=key),
    lambda g, out, x, value, key: sliced(g, key=key).copy(),
    kind=Kind.ROUTING,
    saves=False,
)
# x with x[index] = values, all three with one axis. Where an index repeats, the last write wins.
scatter: Primitive = Primitive(
    "scatter",
    lambda x, values, index: _put(x, values, index),
    lambda g, out, x, values, index: scatter(g, np.zeros(values.shape, g.dtype), index),
    _last_writes,
    None,
    kind=Kind.ROUTING,
)


def _conform(value: Any, shape: tuple[int, ...]) -> Any:
    extra = max(value.ndim - len(shape), 0)
    fits = all(n in (1, m) for n, m in zip(value.shape[::-1], shape[::-1] + (1,) * extra))
    if not fits:
        raise ValueError(f"assignment: a value of shape {value.shape} does not fit a place of shape {shape}.")
    return broadcast_to(reshape(value, value.shape[extra:]), shape)


def _scatter_at(x: Any, positions: Any, value: Any) -> Any:
    values = reshape(_conform(value, positions.shape), -1)
    return reshape(scatter(reshape(x, -1), values, reshape(positions, -1)), x.shape)


def updated(x: Any, key: Any, value: Any) -> Any:
    """A copy of `x` after `x[key] = value`."""
    value = operand(value)
    if isinstance(value, Tensor) and value.requires_grad and x.dtype.kind not in "fc":
        raise TypeError(f"assignment: a Tensor of {x.dtype} cannot keep a gradient. Give it a float dtype.")
    value = astype(value, x.dtype)
    entries: Key
    entries, basic = parse(key)
    if basic:
        place = outline(x)[entries].shape
        if value.ndim and not place and ... not in entries:
            raise ValueError(f"assignment: a value of shape {value.shape} does not fit in one element.")
        return put(x, _conform(value, place), key=entries)
    mask = entries[0]
    if len(entries) == 1 and mask.dtype == bool and mask.shape == x.shape and value.ndim == 0:
        return select(mask, value, x)
    return _scatter_at(x, index_with_arrays(np.arange(x.size).reshape(x.shape), entries), value)


def write(target: Tensor, change: Callable[[Tensor, Any], Tensor], value: Any) -> None:
    """Make `target` hold `change(target, value)`, and its base and its views agree."""
    chain = [target]
    while (base := base_of(chain[-1])) is not None:
        chain.append(base.tensor)
    root, tracking = chain[-1], current_mode().grad
    if root._read_only:
        raise ValueError(f"assignment: {root._read_only}.")
    if type(root._node) is Leaf and tracking:
        raise RuntimeError(
            "assignment: a variable cannot be changed in place while gradients are tracked. Do it under "
            "`with ad.no_grad():`, use v.assign(new_value), or work on v.copy()."
        )
    if not tracking and isinstance(value, Tensor):
        value = detach(value)
    # Under no_grad, the elements that are not written keep the gradient that they had.
    with using(grad=tracking or not root.is_leaf), Scope("assignment", "function"):
        new = change(target, value)
        for view in chain[:-1]:
            new = _write_back(view, new)
        if (
            not (is_c_contiguous(root) and is_c_contiguous(new))
            and getattr(new._node, "primitive", 0) is not put
        ):
            new = put(root, new, key=(...,))  # the layout stays, and with it which reshapes are views
        if new._node is not None and new._node.primitive is put:
            new._node.out = shrink(new._node.out)  # no rule needs it, and a loop would keep every version
        rebind(root, new)


def _write_back(view: Tensor, new: Tensor) -> Tensor:
    base = base_of(view)
    assert base is not None
    whole = base.tensor
    positions = base.view_of(np.arange(whole.size).reshape(whole.shape))
    if view.dtype != whole.dtype or not positions.flags.writeable:
        raise ValueError("assignment: this view is read-only. Write to its base, or to a copy().")
    return _scatter_at(whole, positions, new)


def setitem(self: Tensor, key: Any, value: Any) -> None:
    """`t[key] = value`, for every index that NumPy accepts."""
    write(self, lambda x, value: updated(x, key, value), operand(value))


def in_place(operator: Callable[[Tensor, Any], Tensor]) -> Callable[[Tensor, Any], Tensor]:
    """`+=` from `+`."""

    def change(x: Tensor, value: Any) -> Tensor:
        new = operator(x, value)
        if new.shape != x.shape or not np.can_cast(new.dtype, x.dtype, "same_kind"):
            raise ValueError(
                f"in-place operator: a result of {new.dtype} and shape {new.shape} does not fit in a Tensor "
                f"of {x.dtype} and shape {x.shape}. Write `t = t + value`."
            )
        return astype(new, x.dtype)

    def method(self: Tensor, value: Any) -> Tensor:
        # A scalar result is immutable, like NumPy's, and so is a gradient that was handed out.
        scalar = self._data.ndim == 0 and type(self._node) is not Leaf and self._base is None
        if self._read_only or scalar or not is_numeric(value):
            return operator(self, value)
        write(self, change, value)
        return self

    return method
