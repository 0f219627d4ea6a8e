"""From what the user passed to a function of no arguments, and the named variables that it depends on."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from autodiff import tree
from autodiff.core.tensor import Tensor, variable


def bind(
    f: Callable[..., Any], args: tuple[Any, ...], wrt: Any
) -> tuple[Callable[[], Any], dict[Tensor, str]]:
    """A call of `f` on `args`, and the variables to check."""
    if not callable(f):
        raise TypeError(f"gradcheck: f is a {type(f).__name__}. Pass a function, such as lambda: loss(x, y).")
    variables: dict[Tensor, str] = {}
    for tensor, name in () if wrt is None else _named(wrt, "wrt"):
        variables.setdefault(tensor, name)
    leaves, structure = tree.flatten(args)
    names = [path for arg, name in zip(args, _names(f, len(args))) for path in _paths(arg, name)]
    own = set()
    for i, (leaf, name) in enumerate(zip(leaves, names)):
        tracking = isinstance(leaf, Tensor) and leaf.requires_grad
        if (tracking and leaf not in variables) or (wrt is None and _is_inexact(leaf)):
            leaves[i] = variable(leaf)
            variables[leaves[i]] = getattr(leaf, "_name", None) or name
            own.add(i)
    if not any(tensor.size for tensor in variables):
        raise ValueError(
            "gradcheck: there is nothing to check. Pass float or complex arguments (3.0, not 3: integers are "
            "passed on as they are), or name variables or a model with wrt=."
        )

    counts = Counter(variables.values())
    variables = {
        t: name if counts[name] == 1 else f"{name} (#{i})" for i, (t, name) in enumerate(variables.items())
    }

    def call() -> Any:
        # Copies, since f may write into its arguments.
        return f(*tree.unflatten(structure, (v.copy() if i in own else v for i, v in enumerate(leaves))))

    return call, variables


def _paths(value: Any, name: str) -> Iterator[str]:
    return tree.paths(tree.flatten(value)[1], name)


def _is_inexact(value: Any) -> bool:
    if isinstance(value, Tensor):
        return value.dtype.kind in "fc"
    is_numeric = isinstance(value, float | complex) or hasattr(value, "__array__")
    return is_numeric and not isinstance(value, type) and np.asarray(value).dtype.kind in "fc"


def _names(f: Callable[..., Any], count: int) -> list[str]:
    """What `f` calls its positional arguments."""
    try:
        parameters = inspect.signature(getattr(f, "forward", f)).parameters.values()
        known = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    except (TypeError, ValueError):  # many functions written in C have no signature
        known = []
    return [known[i] if i < len(known) else f"args[{i}]" for i in range(count)]


def _named(wrt: Any, path: str) -> Iterator[tuple[Tensor, str]]:
    if isinstance(wrt, Tensor):
        if not (wrt.requires_grad and wrt.is_leaf):
            raise ValueError(
                f"gradcheck: {wrt.name or path} is not a variable, so it has no gradient of its own. "
                "Make it with ad.variable(data), or pass it to f as an argument."
            )
        yield wrt, wrt.name or path
    elif hasattr(wrt, "named_parameters"):
        prefix = "" if path == "wrt" else f"{path}."
        yield from ((p, prefix + name) for name, p in wrt.named_parameters() if p.requires_grad)
    elif isinstance(wrt, Mapping):
        for key, value in wrt.items():
            for tensor, name in _named(value, str(key)):
                yield tensor, str(key) if tensor is value else name
    elif isinstance(wrt, Iterable) and not isinstance(wrt, str | np.ndarray):
        for i, value in enumerate(wrt):
            yield from _named(value, f"{path}[{i}]")
    else:
        raise TypeError(
            f"gradcheck: {path} is of type {type(wrt).__name__}. wrt takes variables or a model; to check "
            "an array, pass it to f as an argument."
        )
