"""Nested lists, tuples and dicts, taken apart into their leaves and put back together."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

# None for a leaf; otherwise the container's type, its keys if it is a dict, and its children's structures.
Structure = tuple[type, tuple[Any, ...] | None, tuple["Structure", ...]] | None
_CONTAINERS = (list, tuple, dict, type(None))


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    """The leaves of `tree`, and its structure, which is hashable. None is a container with nothing in it."""
    if not isinstance(tree, _CONTAINERS):
        return [tree], None
    leaves: list[Any] = []
    return leaves, _visit(tree, leaves)


def _visit(tree: Any, leaves: list[Any]) -> Structure:
    kind = type(tree)
    if kind is list or kind is tuple or (isinstance(tree, tuple) and hasattr(kind, "_fields")):
        return kind, None, tuple([_visit(child, leaves) for child in tree])
    if kind is dict or kind is OrderedDict:
        return kind, tuple(tree), tuple([_visit(child, leaves) for child in tree.values()])
    if tree is None:
        return kind, None, ()
    leaves.append(tree)
    return None


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Any:
    """The inverse of `flatten`."""
    return next(iter(leaves)) if structure is None else _build(structure, iter(leaves))


def _build(structure: Structure, leaves: Iterator[Any]) -> Any:
    if structure is None:
        return next(leaves)
    kind, keys, children = structure
    values = [_build(child, leaves) for child in children]
    if keys is not None:
        return kind(zip(keys, values))
    return kind(values) if kind is list or kind is tuple else kind(*values)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    """`tree`, with `function` applied to each leaf."""
    leaves, structure = flatten(tree)
    return unflatten(structure, map(function, leaves))


def paths(structure: Structure, prefix: str = "") -> Iterator[str]:
    """How to reach each leaf, such as `[0]['w']`."""
    if structure is None:
        yield prefix
    else:
        _, keys, children = structure
        for key, child in zip(keys or range(len(children)), children):
            yield from paths(child, f"{prefix}[{key!r}]")


def flatten_like(tree: Any, structure: Structure, label: str) -> list[Any]:
    """The parts of `tree` that stand where `structure` has leaves. Dicts match by key, in any order."""
    if structure is None:
        return [tree]
    kind, keys, children = structure
    if keys is not None:
        fits = isinstance(tree, dict) and tree.keys() == set(keys)
    elif kind is type(None):
        fits = tree is None
    else:
        fits = isinstance(tree, list | tuple) and len(tree) == len(children)
    if not fits:
        contents = f"the keys {list(keys)}" if keys is not None else f"{len(children)} item(s)"
        raise ValueError(
            f"{label} must be a {kind.__name__} with {contents}, like the values that it goes with."
        )
    return [
        leaf
        for key, child in zip(keys or range(len(children)), children)
        for leaf in flatten_like(tree[key], child, f"{label}[{key!r}]")
    ]
