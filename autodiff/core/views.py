"""NumPy's view semantics, on arrays that are never written to.

A write gives a Tensor a new array. So that a slice and its base still agree, a view remembers how it was
taken. Writing to it writes to its base, and writing to a base takes its living views again. `assign()`
is a rebinding, not a write: views of the old value keep it.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autodiff.core.graph import Leaf
from autodiff.core.mode import current_mode, using
from autodiff.core.origin import Scope
from autodiff.core.tensor import Tensor, store


class Base(NamedTuple):
    tensor: Tensor
    data: Any  # what the base held when the view was taken
    take: Callable[..., Tensor]
    args: tuple[Any, ...]

    def view_of(self, tensor: Any) -> Any:
        """The same view of another Tensor. Of an ndarray, it shares memory just when NumPy's does."""
        with Scope("view", "function"):
            return self.take(tensor, *self.args)


def link(view: Tensor, base: Tensor, take: Callable[..., Tensor], *args: Any) -> None:
    """Note that `view` is `take(base, *args)`."""
    if not base._data.ndim:  # a scalar, like NumPy's, has no views
        return
    view._base = (base, base._data, take, args)
    if base._views is None:
        base._views = {}
    base._views[id(view)] = weakref.ref(view)  # ids are reused, so dead entries do not pile up


def origin_of(view: Tensor) -> Base | None:
    """How `view` was taken, unless its base was assigned since."""
    if view._base is None or view._base[0]._data is not view._base[1]:
        return None
    return Base(*view._base)


def base_of(view: Tensor) -> Base | None:
    """The same, if NumPy would have shared memory too: a reshape may copy."""
    base = origin_of(view)
    if base is None:
        return None
    whole = _memory(base.tensor)
    return base if np.may_share_memory(base.view_of(whole), whole) else None


def _memory(tensor: Tensor) -> Any:
    """The array that NumPy would hold in this Tensor's place, with its strides."""
    chain = []
    while (base := origin_of(tensor)) is not None:
        chain.append(base)
        tensor = base.tensor
    array = tensor._data
    if not array.flags.forc:  # a copy that we had no need to make
        array = array.copy("K")
    for base in reversed(chain):
        array = base.view_of(array)
    return array


def logit_of(p: Any) -> Any:
    """What went into the `sigmoid` that made `p` or its base, or None. For a list, that of each element."""
    if type(p) in (list, tuple):
        logits = list(itertools.takewhile(lambda x: x is not None, map(logit_of, p)))
        return logits if len(logits) == len(p) else None
    if not isinstance(p, Tensor):
        return None
    chain = []
    while p._logit is None and (base := origin_of(p)) is not None:
        chain.append(base)
        p = base.tensor
    logit = p._logit
    for base in reversed(chain if logit is not None else ()):
        logit = base.view_of(logit)
    return logit


def is_c_contiguous(tensor: Any) -> bool:
    """Whether the elements lie row after row, which decides whether a reshape is a view."""
    return (tensor._data if isinstance(tensor, Tensor) else tensor).flags.c_contiguous


def rebind(tensor: Tensor, new: Tensor) -> None:
    """Make `tensor` hold `new`, and bring the views of it up to date."""
    family: list[tuple[Tensor, Any]] = [(tensor, None)]
    for member, _ in family:  # found first, since a write hides who shared memory
        living = [view for ref in (member._views or {}).values() if (view := ref()) is not None]
        family += [(view, base) for view in living if (base := base_of(view)) and base.tensor is member]
    _replace(tensor, new)
    for view, base in family[1:]:
        with using(grad=current_mode().grad or view.requires_grad):
            _replace(view, base.view_of(base.tensor))
        link(view, base.tensor, base.take, *base.args)


def _replace(tensor: Tensor, new: Tensor) -> None:
    if type(tensor._node) is Leaf:
        store(tensor._assignment(new))
    else:
        store([(tensor, "_data", new)])
        tensor._node = new._node
    tensor._base = tensor._views = tensor._logit = None
    tensor._written = True
