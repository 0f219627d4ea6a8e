"""Results that still track a gradient. The operations behind them become one node, whose rule is compiled."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autodiff.compiler.executable import Executable, build
from autodiff.core.backward import sweep
from autodiff.core.graph import Node, ancestry
from autodiff.core.mode import using
from autodiff.core.primitive import Primitive
from autodiff.core.tensor import variable, wrap
from autodiff.program.deferred import Deferred
from autodiff.program.ir import Program, Var
from autodiff.program.record import Recorder
from autodiff.program.replay import replay


def is_users(primitive: Primitive) -> bool:
    """Whether `ad.primitive` made it."""
    return getattr(primitive.forward, "__module__", None) == "autodiff.custom"


def connected(program: Program, live: dict[str, Var]) -> list[dict[str, Var]]:
    """The results, in groups that share no operation: a backward pass through one must not free another."""
    made = {op.out for op in program.ops if op.tracked}
    leader = {var: var for var in live.values()}

    def find(var: Var) -> Var:
        while leader[var] is not var:
            var = leader[var]
        return var

    for op in reversed(program.ops):
        if op.tracked and op.out in leader:
            first = find(op.out)
            for var in made.intersection(op.inputs):
                leader[find(var) if var in leader else var] = first
    groups: dict[Var, dict[str, Var]] = {}
    for name, var in live.items():
        groups.setdefault(find(var), {})[name] = var
    return list(groups.values())


def tracked_part(program: Program, outputs: list[Var]) -> Program:
    """The operations through which a gradient leaves `outputs`. All else that they read is an input."""
    needed, ops = dict.fromkeys(outputs), []
    for op in reversed(program.ops):
        if op.tracked and op.out in needed:
            del needed[op.out]
            needed.update(dict.fromkeys(op.inputs))
            ops.append(op)
    constants = {var: program.constants[var] for var in needed if var in program.constants}
    return Program([var for var in needed if var not in constants], constants, ops[::-1], outputs)


class CompiledGradient(Deferred):
    """Compiles the plain sweep when it is first needed, for each set of results that it starts from."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._pulls: dict[tuple[int, ...], tuple[Executable, list[int]]] = {}
        # No guard watches a user's rule, which is first run after the call. So it has to run each time.
        self._compiles = not any(is_users(op.primitive) for op in self.program.ops)

    def pull(
        self, parts: Mapping[int, Any], args: Sequence[Any], parents: Sequence[Node | None]
    ) -> list[Any] | None:
        if not self._compiles:
            return None
        if (key := tuple(parts)) not in self._pulls:
            self._pulls[key] = self._compile(parts, args, parents)
        executable, reached = self._pulls[key]
        found = executable.run(*args, *parts.values())
        return None if found is None else list(map(dict(zip(reached, found)).get, range(len(args))))

    def _compile(
        self, parts: Mapping[int, Any], args: Sequence[Any], parents: Sequence[Node | None]
    ) -> tuple[Executable, list[int]]:
        recorder = Recorder()
        values = [wrap(recorder.input(value)[0]) for value in [*args, *parts.values()]]
        with using(tracer=recorder, grad=True):
            inputs = [value if parent is None else variable(value) for value, parent in zip(values, parents)]
            results = replay(self.program, inputs)
        seeds: dict[Any, Any] = {}
        with using(tracer=recorder, grad=False):
            for i, seed in zip(parts, values[len(args) :]):
                end = results[i]._node
                seeds[end] = seeds[end] + seed if end in seeds else seed
            starts = {tensor._node: i for i, tensor in enumerate(inputs) if tensor._node is not None}
            found = sweep(ancestry(seeds), seeds, starts, lifted=True)
        recorder.program.outputs = list(map(recorder.var, found.values()))
        return build(recorder.program), [starts[node] for node in found]
