"""`ad.primitive`: users' own operations."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from autodiff.core.graph import is_live
from autodiff.core.mode import using
from autodiff.core.primitive import Kind, Primitive, Rule, apply
from autodiff.core.tensor import Tensor, as_array


class OpaqueRuleError(TypeError):
    """A user's rule was asked for its own derivative, but runs only on plain arrays."""


def primitive(forward: Callable[..., Any], *vjps: Rule | None, name: str | None = None) -> Callable[..., Any]:
    """A new operation, from a function of plain arrays and one rule for each of its arguments.

    `rule(g, out, *args)` returns the gradient for its argument, given the gradient `g` of the result
    `out`; None in place of a rule marks an argument with no gradient. Keyword arguments are settings,
    passed on to all. Rules written in NumPy calls can be differentiated again, batched and compiled.
    Any other rule gives first derivatives in reverse mode.

    >>> cube = primitive(lambda x: x**3, lambda g, out, x: 3 * x**2 * g)
    """
    label = name or getattr(forward, "__name__", "primitive").replace("<lambda>", "primitive")

    def run(*args: Any, **settings: Any) -> Any:
        with using(tracer=None):
            result = forward(*map(_read_only, args), **settings)
            if isinstance(result, Tensor) and is_live(result._node):
                raise TypeError(
                    f"{label}: uses a Tensor that tracks a gradient but is not an argument, and so would get "
                    "none. Pass it by position, with a rule, or detach() it."
                )
            if isinstance(result, tuple):
                raise TypeError(f"{label}: a primitive returns one array. Stack or concatenate the results.")
            return np.array(as_array(result))  # a copy: `forward` may reuse its buffer

    rules = [vjp and _checked(vjp, label, i) for i, vjp in enumerate(vjps)]
    declared = Primitive(label, run, *rules, kind=Kind.OPAQUE, register=False)

    @functools.wraps(forward)
    def operation(*args: Any, **settings: Any) -> Any:
        if not any(isinstance(arg, Tensor) for arg in args):
            return forward(*args, **settings)
        if len(args) != len(vjps):
            raise TypeError(
                f"{label}: has {len(vjps)} rule(s) for {len(args)} argument(s). Give ad.primitive one rule "
                "for each, with None where there is no gradient."
            )
        if any(isinstance(setting, Tensor) for setting in settings.values()):
            raise TypeError(f"{label}: pass Tensors by position. Keywords are settings, with no gradient.")
        return apply(declared, args, settings)

    return operation


def _read_only(value: Any) -> Any:
    if type(value) is np.ndarray:
        value = value.view()
        value.flags.writeable = False
    return value


def _checked(vjp: Rule, label: str, position: int) -> Rule:
    def on_arrays(*values: Any, **settings: Any) -> Any:
        with using(grad=False, tracer=None):
            return rule(*values, **settings)

    def no_derivative(*values: Any, **settings: Any) -> NoReturn:
        raise OpaqueRuleError(
            f"{label}: the rule for argument {position} runs only on plain arrays, so it gives neither "
            "second derivatives nor forward mode. Write it in NumPy calls, or as another ad.primitive."
        )

    sealed = Primitive(f"{label} rule", on_arrays, joint=no_derivative, kind=Kind.OPAQUE, register=False)

    def rule(*values: Any, **settings: Any) -> Any:
        lifted = any(isinstance(value, Tensor) for value in values)
        try:
            result = vjp(*map(_read_only, values), **settings)
        except (TypeError, ValueError, AttributeError):
            if not lifted:
                raise
            return sealed(*values, **settings)  # it needs real arrays; a true mistake raises again here
        if result is None:
            raise TypeError(f"{label}: the rule for argument {position} returned None.")
        if not isinstance(result, Tensor):
            result = np.array(as_array(result))
        elif not lifted:
            result = result._data
        wanted = values[2 + position].shape
        if any(1 not in (n, m) and n != m for n, m in zip(result.shape[::-1], wanted[::-1])):
            raise ValueError(
                f"{label}: the rule for argument {position} returned shape {result.shape}, but the argument "
                f"has shape {wanted}."
            )
        return result

    return rule
