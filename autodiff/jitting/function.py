"""`jit` itself, and what it returns."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from autodiff.jitting.cache import Cache
from autodiff.jitting.compiled import MISS
from autodiff.jitting.explain import explain
from autodiff.jitting.tracing import LISTENERS
from autodiff.jitting.trust import is_nns

P = ParamSpec("P")
R = TypeVar("R", covariant=True)


class Compilable(Protocol[P, R]):
    """What `jit` returns, for type checkers."""

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
    def __get__(self, instance: Any, owner: Any = None) -> Compilable[..., R]: ...
    def __getattr__(self, name: str) -> Any: ...
    def explain(self) -> str: ...


@overload
def jit(function: Callable[P, R], strict: bool = False) -> Compilable[P, R]: ...
@overload
def jit(function: None = None, strict: bool = False) -> Callable[[Callable[P, R]], Compilable[P, R]]: ...
def jit(function: Callable[..., Any] | None = None, strict: bool = False) -> Any:
    """`function`, compiled to native code, with the same results and the same effects.

    What cannot be compiled runs plainly, with one CompileWarning; `strict=True` raises a CompileError
    instead. `.explain()` says what was compiled, what was not, and why. `AUTODIFF_JIT=0` turns it off.

    >>> import numpy as np
    >>> double = jit(lambda x: 2 * x)
    >>> double(np.array([1.0, 2.0]))
    array([2., 4.])
    """
    if function is None:
        return functools.partial(jit, strict=strict)
    if not callable(function):
        raise TypeError(f"jit: takes a function, as in ad.jit(f)(x), not a {type(function).__name__}.")
    cache = Cache(function, strict)

    @functools.wraps(function, updated=())
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if LISTENERS:  # inside a watched call it must run plainly, to be seen
            return cache.call(args, kwargs, None)
        latest = cache.latest
        if (result := latest(args, kwargs)) is MISS:
            return cache.call(args, kwargs, latest)
        cache.hits += 1
        return result

    vars(jitted).update(explain=functools.partial(explain, cache), executables=cache.executables)
    is_stateful = type(function) in (MethodType, functools.partial) or not hasattr(type(function), "__get__")
    return Jitted(jitted, strict) if is_stateful else jitted


class Jitted:
    """A jitted model, bound method or other object. Its attributes are that object's.

    A function would not do: a deep copy of whatever holds it would go on calling the original.
    """

    __slots__ = ("__call__", "__dict__", "__weakref__", "_strict")

    def __init__(self, jitted: Any, strict: bool) -> None:
        object.__setattr__(self, "__call__", jitted)
        object.__setattr__(self, "_strict", strict)
        vars(self).update(vars(jitted), __doc__=jitted.__doc__, __name__=jitted.__name__)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """A jitted layer counts as a layer, so that the model which holds it trains and saves it."""
        kind = type(self.__wrapped__)
        return kind if is_nns(kind) else Jitted

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.__wrapped__, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.__wrapped__, name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        return jit, (self.__wrapped__, self._strict)
