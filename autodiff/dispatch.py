"""NumPy's protocols, onto the operations: what makes `np.sin(t)` differentiate."""

from __future__ import annotations

import functools
import inspect
import sys
from importlib import import_module
from typing import Any

import numpy as np

from autodiff.core.graph import is_live
from autodiff.core.mode import current_mode
from autodiff.core.primitive import NO_PARAMS, NUMBERS, apply
from autodiff.core.tensor import Tensor
from autodiff.operators import REFLECTED
from autodiff.ops.conversion import astype, select
from autodiff.ops.creation import tensor
from autodiff.ops.registry import NUMPY, OPERATIONS, Function, Unsupported, name_of, operand, weak_operand
from autodiff.ops.writing import copyto, writable
from autodiff.tree import flatten, map_leaves, unflatten

_SEQUENCES = frozenset({list, tuple})
_MOOT = frozenset({"device", "subok"})  # there is one device, and a result is always a Tensor


def array_ufunc(self: Tensor, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    function = NUMPY.get(ufunc) or _from_scipy(ufunc)
    if not kwargs and method == "__call__":
        if type(inputs[0]) is np.ndarray and ufunc in REFLECTED:
            return REFLECTED[ufunc](self, inputs[0], depth=3)
        if primitive := getattr(function, "primitive", None):
            if len(inputs) > 1 and not _SEQUENCES.isdisjoint(map(type, inputs)):
                inputs = tuple(map(weak_operand, inputs))
            return apply(primitive, inputs, NO_PARAMS)
    label = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    try:
        if function is None:
            raise Unsupported(f"{label} is not supported on Tensors")
        options = dict(kwargs)
        outs = [out if out is None else writable(out, label) for out in options.pop("out", ())]
        if method != "__call__":
            where, result = True, OPERATIONS[f"ufunc.{method}"](ufunc, *inputs, **options)
        else:
            where = options.pop("where", True)
            result = _call(ufunc, function, inputs, where, options)
        return _store(result, outs, where)
    except Unsupported as error:
        return _without_gradient(getattr(ufunc, method), label, inputs, kwargs, error)


def _from_scipy(ufunc: np.ufunc) -> Function | None:
    """SciPy's ufuncs are declared when the first is met, so that we never import SciPy ourselves."""
    if "scipy.special" in sys.modules:
        import_module("autodiff.ops.scientific.special")
    return NUMPY.get(ufunc)


def _call(ufunc: np.ufunc, function: Function, inputs: Any, where: Any, options: dict[str, Any]) -> Any:
    """A ufunc with its keywords. Elements that `where` leaves out are not computed, and are 0."""
    inputs = [x if hasattr(x, "tocsr") else weak_operand(x) for x in inputs]  # matmul takes a sparse matrix
    dtype = options.pop("dtype", None)
    if options and not ufunc.signature:
        raise Unsupported(f"{ufunc.__name__}: the keyword {next(iter(options))}= is not supported on Tensors")
    if dtype is not None:
        given = [getattr(x, "dtype", np.dtype(bool) if type(x) is bool else type(x)) for x in inputs]
        signature = (None,) * ufunc.nin + (np.dtype(dtype),) * ufunc.nout
        loop = ufunc.resolve_dtypes((*given, *[None] * ufunc.nout), signature=signature)
        inputs = [astype(tensor(x), wanted) for x, wanted in zip(inputs, loop)]
    if where is True:
        return function(*inputs, **options)
    where = operand(where)
    result = function(*(x if type(x) in NUMBERS else select(where, x, x.dtype.type(1)) for x in inputs))
    return map_leaves(lambda part: select(where, part, part.dtype.type(0)), result)


def _store(result: Any, outs: list[Any], where: Any = True) -> Any:
    """Honour `out=`."""
    if not outs:
        return result
    results = list(result) if len(outs) > 1 else [result]
    for i, out in enumerate(outs):
        if out is not None:
            copyto(out, results[i], where=where)
            results[i] = out
    return tuple(results) if len(outs) > 1 else results[0]


@functools.cache
def _from_out_on(function: Any) -> tuple[int, list[str]] | None:
    """Where `out` comes among a NumPy function's parameters, and the names from there: ours go by keyword."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    names = list(code.co_varnames[: code.co_argcount]) if code else []
    return (names.index("out"), names[names.index("out") :]) if "out" in names else None


def array_function(self: Tensor, function: Any, types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    try:
        ours = NUMPY.get(function)
        if ours is None:
            raise Unsupported(f"np.{name_of(function)} is not supported on Tensors")
        if len(args) > 2 and (split := _from_out_on(function)):
            args, kwargs = args[: split[0]], dict(zip(split[1], args[split[0] :])) | kwargs
        if not kwargs:
            return ours(*args)
        options = {name: value for name, value in kwargs.items() if name not in _MOOT}
        out = options.pop("out", None)
        outs = [] if out is None else [writable(out, name_of(function))]
        name = None if args else next(iter(inspect.signature(ours).parameters))
        first = [options.pop(name)] if name in options else args  # where a view looks for its base
        return _store(ours(*first, **options), outs)
    except Unsupported as error:
        return _without_gradient(function, f"np.{name_of(function)}", args, kwargs, error)


def _without_gradient(function: Any, label: str, args: Any, kwargs: Any, error: Unsupported) -> Any:
    """Leave a call to NumPy itself if no gradient is at stake. It gets read-only arrays."""
    leaves, structure = flatten((args, kwargs))
    given = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    if not given or (current_mode().grad and any(is_live(each._node) for each in given)):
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
