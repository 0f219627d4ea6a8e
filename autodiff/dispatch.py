"""NumPy's protocols, onto the operations: what makes `np.sin(t)` differentiate."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.graph import is_live
from autodiff.core.mode import current_mode
from autodiff.core.primitive import NO_PARAMS, apply
from autodiff.core.tensor import Tensor
from autodiff.ops.assignment import setitem
from autodiff.ops.registry import NUMPY, UFUNC_METHODS, Unsupported, name_of
from autodiff.tree import flatten, unflatten


def array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    function = NUMPY.get(ufunc) if method == "__call__" else UFUNC_METHODS.get((ufunc, method))
    if not kwargs and hasattr(function, "primitive"):
        return apply(function.primitive, inputs, NO_PARAMS)  # type: ignore[union-attr]
    label = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    try:
        if function is None:
            raise Unsupported(f"{label} is not supported on Tensors")
        if "out" in kwargs:
            if not isinstance(kwargs["out"][0], Tensor):
                raise Unsupported(
                    f"{label}: writing into an ndarray, as `array += t` does, would drop the gradient. Write "
                    "`array = array + t`, or start from ad.zeros(shape)"
                )
            (out,) = kwargs.pop("out")
            setitem(out, ..., array_ufunc(self, ufunc, method, *inputs, **kwargs))
            return out
        if hasattr(function, "primitive"):
            raise Unsupported(f"{label}: the keyword {next(iter(kwargs))}= is not supported on Tensors")
        return function(*inputs, **kwargs)
    except Unsupported as error:
        return _without_gradient(getattr(ufunc, method), label, inputs, kwargs, error)


def array_function(self: Tensor, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    try:
        if function not in NUMPY:
            raise Unsupported(f"np.{name_of(function)} is not supported on Tensors")
        return NUMPY[function](*args, **kwargs)
    except Unsupported as error:
        return _without_gradient(function, f"np.{name_of(function)}", args, kwargs, error)


def _without_gradient(function: Any, label: str, args: Any, kwargs: Any, error: Unsupported) -> Any:
    """Leave a call to NumPy itself if no gradient is at stake. It gets read-only arrays."""
    leaves, structure = flatten((args, kwargs))
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    if not tensors or (current_mode().grad and any(is_live(tensor._node) for tensor in tensors)):
        raise error from None
    for i, leaf in enumerate(leaves):
        if isinstance(leaf, Tensor):
            leaves[i] = np.asarray(leaf._reveal(label)).view()
            leaves[i].flags.writeable = False
    args, kwargs = unflatten(structure, leaves)
    return function(*args, **kwargs)


def install() -> None:
    """Make Tensor answer NumPy's protocols."""
    Tensor.__array_ufunc__ = array_ufunc
    Tensor.__array_function__ = array_function
