"""A program as one node of the graph. It keeps only its inputs, and runs again in the backward pass."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff import random
from autodiff.core.backward import leading_to, sweep
from autodiff.core.careful import Folded, Unfolded
from autodiff.core.cotangent import Piece, lift
from autodiff.core.graph import Node, ancestry, next_order
from autodiff.core.mode import current_mode, using
from autodiff.core.origin import SCOPE, Scope, current_scope
from autodiff.core.primitive import NO_PARAMS, Kind, Primitive, Rule, make_node
from autodiff.core.tensor import Tensor, wrap
from autodiff.ops.registry import identity
from autodiff.program.ir import Op, Program, Var
from autodiff.program.prune import prune
from autodiff.program.replay import evaluate, replay


class _Parts(dict[int, Any]):
    """The cotangents of a program's results, by position."""

    size = math.nan  # never small enough to be kept for a picture


def _gather_parts(pieces: list[Piece], like: Any) -> _Parts:
    return _Parts({piece.place: piece.value for piece in pieces})


_result = Primitive(
    "result",
    lambda whole, index: whole[index],
    lambda g, out, whole, index: Piece(_gather_parts, g, index, whole),
    kind=Kind.ROUTING,
    register=False,
)
# A replay repeats the draws that were made, where vmap would make new ones for each sample.
_REPEATED = {
    draw: Primitive(f"repeated {draw.name}", draw.forward, kind=Kind.OPAQUE, register=False)
    for draw in (random.counters, random.advance)
}


class Deferred:
    """Gives the results of `program` a gradient. `origins` says where the user wrote each operation."""

    def __init__(self, name: str, program: Program, origins: Mapping[Var, Scope]) -> None:
        program = prune(program)
        ops = [
            replace(op, primitive=_REPEATED[op.primitive]) if op.primitive in _REPEATED else op
            for op in program.ops
        ]
        self.name = name
        self.program = replace(program, ops=ops)
        self.origins = origins
        self._tracking: dict[tuple[bool, ...], list[bool]] = {}

    def _tracks(self, inputs: tuple[bool, ...]) -> list[bool]:
        """Which outputs track a gradient when these inputs do."""
        if inputs not in self._tracking:
            tracking = {var for var, tracks in zip(self.program.inputs, inputs) if tracks}
            for op in self.program.ops:
                rules = op.primitive.rules or (True,) * len(op.args)
                if op.tracked and any(
                    rule and type(a) is Var and a in tracking for a, rule in zip(op.args, rules)
                ):
                    tracking.add(op.out)
            self._tracking[inputs] = [var in tracking for var in self.program.outputs]
        return self._tracking[inputs]

    def attach(self, inputs: Sequence[Tensor], outputs: Sequence[Any]) -> list[Tensor]:
        """The arrays that the program gave for `inputs`, as Tensors. Nothing may write to either."""
        parents = tuple([tensor._node for tensor in inputs])
        tracks = self._tracks(tuple([parent is not None for parent in parents]))
        if not (current_mode().grad and any(tracks)):
            return list(map(wrap, outputs))
        with Scope(self.name, "function") as scope:
            values = tuple([tensor._data for tensor in inputs])
            call = make_node(_Call(self, parents, scope), values, NO_PARAMS, parents, np.empty(0))
            return [
                wrap(out, make_node(_result, (call.out,), {"index": i}, (call,), out) if tracks[i] else None)
                for i, out in enumerate(outputs)
            ]

    def pull(
        self, parts: Mapping[int, Any], args: Sequence[Any], parents: Sequence[Node | None]
    ) -> list[Any] | None:
        """The plain sweep's cotangent for each input, if a subclass has a quicker way than a replay."""
        return None


class _Call(Folded):
    """One call of a program."""

    __slots__ = ("deferred", "parents", "scope")

    def __init__(self, deferred: Deferred, parents: tuple[Node | None, ...], scope: Scope) -> None:
        self.name, self.kind, self.rules, self.core = deferred.name, Kind.OPAQUE, (), None
        self.saves = self.differentiable = True
        self.deferred = deferred
        self.parents = parents
        self.scope = scope

    def _step(self, op: Op, args: Sequence[Any]) -> Any:
        SCOPE.set(self.deferred.origins.get(op.out, self.scope))
        return evaluate(op, args)

    def unfold(self, args: Sequence[Any]) -> Unfolded:
        since, scope = next_order(), current_scope()
        try:
            with using(grad=True):
                SCOPE.set(self.scope)
                inputs = [identity(lift(arg, parent)) for arg, parent in zip(args, self.parents)]
                results = replay(self.deferred.program, inputs, self._step)
        finally:
            SCOPE.set(scope)
        starts, ends = [tensor._node for tensor in inputs], [getattr(out, "_node", None) for out in results]
        nodes = ancestry(filter(None, ends), since)
        return Unfolded(leading_to(nodes, set(filter(None, starts))), starts, ends)

    @property
    def joint(self) -> Rule:  # type: ignore[override]
        """A property, since a bound method kept in a slot would be a reference cycle."""
        return self._pull

    def _pull(self, g: _Parts, out: Any, *args: Any) -> list[Any]:
        if not isinstance(out, Tensor) and (quick := self.deferred.pull(g, args, self.parents)) is not None:
            return quick
        nodes, starts, ends = self.unfold([getattr(arg, "_data", arg) for arg in args])
        seeds: dict[Any, Any] = {}
        for i, part in g.items():
            seeds[ends[i]] = seeds[ends[i]] + part if ends[i] in seeds else part
        found = sweep(nodes, seeds, set(filter(None, starts)), isinstance(out, Tensor))
        return [found.get(start) for start in starts]  # type: ignore[arg-type]
