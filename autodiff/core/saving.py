"""Letting go of the large arrays that no rule will read. Fresh memory costs more than most arithmetic."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable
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
    if 1 in unread and is_finite(out):  # a NaN stays, to be traced to its source
        node.out = Blank(out)
    node.args = tuple(
        Blank(arg)
        if type(parent) is Node and type(arg) is np.ndarray and (i in unread or not primitive.saves)
        else arg
        for i, (arg, parent) in enumerate(zip(node.args, node.parents), 2)
    )
