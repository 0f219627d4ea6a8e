"""The table of public operations, and the decorators that fill it."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff.core.graph import Node
from autodiff.core.mode import current_mode
from autodiff.core.origin import SCOPE, Scope, current_scope, is_library
from autodiff.core.primitive import NO_PARAMS, NUMBERS, Kind, Primitive, Rule, apply, passed_on
from autodiff.core.tensor import Tensor, as_array, wrap
from autodiff.core.views import link, logit_of

Function = Callable[..., Any]
OPERATIONS: dict[str, Function] = {}  # by name: "sum", "linalg.solve", "relu"
NUMPY: dict[Any, Function] = {}  # by the NumPy function or ufunc that each stands in for

_OPERANDS = (Tensor, np.generic)
SHORT_NAMES = {
    "sub": "subtract", "mul": "multiply", "div": "divide", "pow": "power", "abs": "absolute",
    "conj": "conjugate",
}  # fmt: skip
_OUR_SPELLING = {"dim": "axis", "dims": "axes", "keepdim": "keepdims"}


class Unsupported(TypeError):
    """A NumPy function, or a way of calling one, that has no derivative here."""

    def __str__(self) -> str:
        return f"{self.args[0]}. ad.primitive gives any function a derivative; t.numpy() leaves it behind."


def name_of(function: Any) -> str:
    """`linalg.solve` for `np.linalg.solve`."""
    module = getattr(function, "__module__", None) or ""
    return f"{module.removeprefix('numpy.')}.{function.__name__}" if "numpy." in module else function.__name__


def elementwise(
    function: Any, *rules: Rule | None, kind: Kind = Kind.ELEMENTWISE, saves: bool = True
) -> Primitive:
    """Declare a ufunc, or a function of ours that acts like one, as a primitive and a public operation."""
    primitive = Primitive(function.__name__.lstrip("_"), function, *rules, kind=kind, saves=saves)
    count = function.nin if isinstance(function, np.ufunc) else function.__code__.co_argcount

    def public(*args: Any) -> Tensor:
        if len(args) != count:
            raise TypeError(f"{primitive.name}: takes {count} argument(s), but was given {len(args)}.")
        if type(args[0]) is not Tensor or count > 1:
            args = tuple(map(weak_operand, args)) if _holds_tensor(args) else (Tensor(args[0]), *args[1:])
        return apply(primitive, args, NO_PARAMS)

    public.__name__ = public.__qualname__ = primitive.name
    ours = not isinstance(function, np.ufunc)
    public.__doc__ = function.__doc__ if ours else f"`np.{primitive.name}`, element by element."
    public.primitive = primitive  # type: ignore[attr-defined]
    OPERATIONS[primitive.name] = public
    if not ours:
        NUMPY[function] = public
    return primitive


def _holds_tensor(args: tuple[Any, ...]) -> bool:
    for arg in args:
        if isinstance(arg, Tensor) or (type(arg) in (list, tuple) and _holds_tensor(arg)):
            return True
    return False


def operation(
    function: Function, name: str | None = None, view: bool = False, copies: bool = False
) -> Function:
    """Make a composition of operations count as one, under its own name, in pictures and messages.

    Its result is independent of its arguments, unless `view` says that NumPy's would share the first
    one's memory. `copies` says that it holds the first one's values, and so keeps a sigmoid's logit.
    """
    label = name or function.__name__

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        outer = current_scope()
        scope = None if outer is not None and outer.closed else Scope(label, "function", None, 2)
        try:
            if scope is not None:
                SCOPE.set(scope)
            result = function(*args, **kwargs)
            source = logit_of(args[0]) if copies and args and scope is not None else None
            logit = None if source is None else function(source, *args[1:], **kwargs)
        except TypeError:
            _check_call(function, label, args, kwargs)
            raise
        finally:
            if scope is not None:
                SCOPE.set(outer)
        if isinstance(result, Tensor):
            if _is_among(result, args):  # it must not see later writes to the argument
                result = identity(result)
            if logit is not None and result.dtype.kind == "f":
                result._logit = logit
            if view and args and isinstance(args[0], Tensor) and (scope is not None or called_by_user()):
                link(result, args[0], _retake, function, args[1:], kwargs)
        return result

    return public


def _is_among(result: Tensor, args: Any) -> bool:
    for arg in args:
        if arg is result or (type(arg) in (list, tuple) and _is_among(result, arg)):
            return True
    return False


def called_by_user() -> bool:
    """Whether the calling operation was called from the user's code, such as a rule of `ad.primitive`.

    Views are linked to their bases only then: our own code never writes to them.
    """
    frame = sys._getframe(2)
    if frame.f_code.co_name == "array_function":
        frame = sys._getframe(3)
    return not is_library(frame.f_code)


def _retake(base: Any, function: Function, args: Any, kwargs: Any) -> Any:
    return function(base, *args, **kwargs)


def _check_call(function: Function, label: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    try:
        inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        for theirs in kwargs.keys() & _OUR_SPELLING:
            raise TypeError(f"{label}: write {_OUR_SPELLING[theirs]}= in place of {theirs}=.") from None
        kind = TypeError if str(error).startswith("missing") else Unsupported
        raise kind(f"{label}: {error}") from None


def implements(*functions: Any, view: bool = False, copies: bool = False) -> Callable[[Function], Function]:
    """Declare a composition as what these NumPy functions do on Tensors, or with none as one of ours.

    The body is written in plain NumPy calls and primitives, since any argument may be a plain array.
    It is returned as it is, for other compositions to call.
    """

    def register(function: Function) -> Function:
        names = [name_of(each) for each in functions] or [function.__name__]
        public = operation(function, names[0], view, copies)
        if not function.__doc__:
            public.__doc__ = f"`np.{names[0]}`, for Tensors."
        OPERATIONS.update(dict.fromkeys(names, public))
        NUMPY.update(dict.fromkeys(functions, public))
        return function

    return register


def direct(*functions: Any, name: str | None = None) -> Callable[[Function], Function]:
    """Like `implements`, for a function that is not one operation.

    It answers a question, writes in place, calls the user's code, or hands its work to other operations.
    """

    def register(function: Function) -> Function:
        names = [name] if name else [name_of(each) for each in functions]

        @functools.wraps(function)
        def public(*args: Any, **kwargs: Any) -> Any:
            try:
                return function(*args, **kwargs)
            except TypeError:
                _check_call(function, names[0], args, kwargs)
                raise

        OPERATIONS.update(dict.fromkeys(names, public))
        NUMPY.update(dict.fromkeys(functions, public))
        return function

    return register


def top_level(name: str) -> Callable[..., Tensor]:
    """The operation as `ad.<name>`, which returns a Tensor even when given only plain data."""
    function = OPERATIONS[name]

    @functools.wraps(function)
    def public(x: Any, *args: Any, **kwargs: Any) -> Tensor:
        if _holds_tensor((x, *args)):
            return function(x, *args, **kwargs)
        if hasattr(x, "tocsr"):  # a SciPy sparse matrix stays one
            return function(x, *map(Tensor, args), **kwargs)
        return function(Tensor(x), *args, **kwargs)

    exported = function if hasattr(function, "primitive") else public
    # Where pickle looks for it, so that a model which holds it can be saved.
    exported.__module__ = "autodiff"
    exported.__qualname__ = next((short for short, full in SHORT_NAMES.items() if full == name), name)
    return exported


def operand(x: Any) -> Any:
    """An argument as something with a shape and a dtype: a Tensor stays one, and plain data is an array."""
    if type(x) is np.ndarray or isinstance(x, _OPERANDS):
        return x
    if type(x) in (list, tuple) and _holds_tensor(x):
        return np.stack([operand(each) for each in x])
    return as_array(x)


def is_numeric(x: Any) -> bool:
    """Whether an operator takes `x`. If not, Python asks `x` itself, as it does beside an ndarray."""
    if isinstance(x, (Tensor, int, float, complex, list, tuple, range)):
        return True
    return (
        hasattr(x, "__array__")
        and getattr(x, "__array_ufunc__", True) is not None
        and not isinstance(x, type)
    )


def weak_operand(x: Any) -> Any:
    """Like `operand`, but a Python number stays one, to take the dtype of the array that it meets."""
    return x if type(x) in NUMBERS else operand(x)


def known(x: Any) -> Any:
    """The values as plain data, where the shape of a result depends on them. A recording notes a branch."""
    x = operand(x)
    if not isinstance(x, Tensor):
        return x
    if x.dtype.kind in "fc":
        raise Unsupported("an argument that sets the shape of the result must hold integers or booleans")
    return x._decide()


def surely_none(mask: Any) -> bool:
    """Whether a rare case may be skipped. Not under vmap or jit, where the same code meets other values."""
    if isinstance(mask, Tensor):
        return current_mode().tracer is None and not np.count_nonzero(mask._decide())
    return not np.count_nonzero(mask)


def alias(tensor: Tensor) -> Tensor:
    """Another handle on the same value and node, which later writes to `tensor` do not reach."""
    return wrap(tensor._data, tensor._node) if type(tensor._node) is Node else identity(tensor)


identity = Primitive("identity", lambda x: x, passed_on, kind=Kind.ELEMENTWISE, saves=False)
