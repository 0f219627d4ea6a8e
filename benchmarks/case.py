"""What a suite declares: cases, each of which is measured on several engines."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Cell = dict[str, Any]  # the figures of one case on one engine
Row = dict[str, Cell]  # by engine

JIT, PLAIN = "autodiff-jit", "autodiff"
PEERS = ("pytensor", "jax", "jax:synchronous", "torch.compile", "pytorch")


@dataclass(frozen=True)
class Case:
    """One row of a table. The others' results are checked against those of the last engine that ran.

    An engine's name may carry a variant, as in "autodiff:loop", which `measure` reads from `engine.variant`.
    """

    name: str
    engines: tuple[str, ...]
    measure: Callable[[Any], Cell]
