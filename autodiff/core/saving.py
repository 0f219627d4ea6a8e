"""Letting go of the large arrays that no rule will read. Fresh memory costs more than most arithmetic."""

from __future__ import annotations

import dis
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from autodiff.core.cotangent import is_finite
from autodiff.core.graph import Blank, Node
from autodiff.core.mode import current_mode

LARGE = 1 << 18  # bytes

# glibc hands free memory back to the system once there is twice as much as the largest block it has seen
# freed, so every backward pass would end by giving up the pages that the next step needs. This block is
# never touched, and is the largest that counts.
np.empty(31 << 20, np.uint8)


@functools.lru_cache(maxsize=1024)
def _unread(rule: Callable[..., Any]) -> frozenset[int]:
    """The positions of the parameters that a rule's code never mentions."""
    code = getattr(rule, "__code__", None)
    if code is None:
        return frozenset()
    values = [step.argval for step in dis.get_instructions(code)]
    mentioned = [name for value in values for name in (value if type(value) is tuple else (value,))]
    return frozenset(
        i for i, name in enumerate(code.co_varnames[: code.co_argcount]) if name not in mentioned
    )


def trim(node: Node) -> None:
    """Keep of a new node's large result, and of its arguments, only what its rules need."""
    primitive, out, mode = node.primitive, node.out, current_mode()
    if not primitive.rules or not node.parents or mode.tracer is not None or mode.wide:
        return
    if out.base is not None or out is node.args[0]:  # it took no memory
        return
    unread = frozenset.intersection(
        *[_unread(r) for r, parent in zip(primitive.rules, node.parents) if parent]
    )
    node.args = tuple(
        Blank(arg)
        if type(parent) is Node and type(arg) is np.ndarray and (i in unread or not primitive.saves)
        else arg
        for i, (arg, parent) in enumerate(zip(node.args, node.parents), 2)
    )
    if 1 in unread:  # but a NaN must stay, or be able to come back, to be traced to its source
        unchecked = all(map(_is_at_hand, node.args, node.parents))
        if unchecked or is_finite(out):
            node.out = Blank(out, unchecked)


def _is_at_hand(arg: Any, parent: Node | None) -> bool:
    """Whether an argument was kept, here or by its parent, or can be computed again."""
    if type(arg) is not Blank:
        return True
    return type(parent) is Node and (type(parent.out) is not Blank or parent.out.unchecked)


@np.errstate(all="ignore")
def restore_non_finite(nodes: Sequence[Node]) -> None:
    """Compute again the results that were let go unchecked, and give back those that are not finite."""
    needs: dict[Node, list[Node]] = {}  # of each such node, the parents that hold what it let go
    waiting = [node for node in nodes if _is_unchecked(node)]
    while waiting:
        if (node := waiting.pop()) not in needs:
            needs[node] = [p for arg, p in zip(node.args, node.parents) if p and type(arg) is Blank]
            waiting += filter(_is_unchecked, needs[node])
    values: dict[Node | None, Any] = {parent: parent.out for parents in needs.values() for parent in parents}
    readers = Counter(parent for parents in needs.values() for parent in parents)
    for node in sorted(needs, key=attrgetter("order")):
        args = [values[p] if type(arg) is Blank else arg for arg, p in zip(node.args, node.parents)]
        if Blank not in map(type, args):  # or else an earlier backward pass has freed them
            values[node] = node.primitive.forward(*args, **node.params)
            node.out = node.out if is_finite(values[node]) else values[node]
        readers.subtract(needs[node])
        for done in (node, *needs[node]):
            if not readers[done]:
                values.pop(done, None)


def _is_unchecked(node: Node) -> bool:
    return type(node) is Node and type(node.out) is Blank and node.out.unchecked and not node.spent
