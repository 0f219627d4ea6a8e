"""One attempt at compiling: make the call for real, and if it proves pure, rehearse it for the record."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autodiff import random
from autodiff.core.graph import Leaf
from autodiff.core.mode import using
from autodiff.core.origin import Line
from autodiff.core.tensor import Tensor
from autodiff.jitting.compiled import Compiled, assemble
from autodiff.jitting.errors import Refusal
from autodiff.jitting.guards import Guards, Place
from autodiff.jitting.inputs import Inputs, argument_places, children
from autodiff.jitting.reach import Reach
from autodiff.jitting.recording import Rehearsal, State
from autodiff.jitting.results import Results, agree, disagreement
from autodiff.jitting.watch import MAX_INSTRUCTIONS, Path, Watch

Policy = Callable[[str, Any, bool], bool]


def state_of(tensors: list[Tensor]) -> State:
    """What the cells of these Tensors hold now."""
    state: State = {}
    for tensor in tensors:
        state[id(tensor), "_data"] = tensor._data
        if type(leaf := tensor._node) is Leaf:
            state[id(leaf), "grad"], state[id(leaf), "pending"] = leaf.grad, leaf.pending
    return state


class Attempt:
    """Takes a snapshot of all that the code in `known` can reach. Then `call`, and then `compile`."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], known: Path) -> None:
        self.function, self.args, self.kwargs = function, args, kwargs
        self.snapshot = self._reach(known)
        self.tensors = [random.stream, *(tensor for tensor, _ in self.snapshot.tensors.values())]
        self.before = state_of(self.tensors)
        self.watch = Watch()

    def _reach(self, path: Path) -> Reach:
        reach = Reach(path, Guards())
        for value, place in zip(self.args, argument_places(self.function, self.args)):
            reach.visit(value, place)
        for key, value in self.kwargs.items():
            reach.visit(value, Place(key, None))
        reach.visit(self.function, Place(getattr(self.function, "__name__", "the function"), None))
        reach.finish()
        return reach

    def call(self) -> Any:
        """The real call."""
        self.result = self.watch.call(self.function, self.args, self.kwargs)
        self.after = state_of(self.tensors)
        return self.result

    def check(self) -> None:
        """Refuse a call that did more than a program can."""
        if not self.watch.complete:
            raise Refusal(f"it runs more than {MAX_INSTRUCTIONS:,} Python instructions, or starts a debugger")
        reach = self._reach(self.watch.path)
        if reach.opaque:
            reach.opaque[0].passing = reach.opaque[0].passing or self._first_change() is not None
            raise reach.opaque[0]
        if (change := self._first_change()) is not None:
            raise change
        for key, code in self.watch.direct.items():
            if key not in reach.codes:
                line = Line(code.co_filename, code.co_firstlineno)
                raise Refusal(f"it reaches `{code.co_qualname}` in a way that cannot be guarded", line, True)

    def _first_change(self) -> Refusal | None:
        for guard in self.snapshot.guards.failing():
            advice = "Keep state in a Tensor and assign() it, or change it outside the function"
            return Refusal(f"it changes `{guard.place.label}`. {advice}", guard.place.line, passing=True)
        return None

    def compile(self, traces: Policy) -> Compiled:
        """Rehearse the call from the state that it began with, and compile that."""
        rehearsal, watch = Rehearsal(self.before), Watch()
        inputs = Inputs(self.watch.path, rehearsal, traces)
        function, args, kwargs = inputs.take(self.function, self.args, self.kwargs)
        containers = Reach(Path(), Guards())  # the rehearsal has its own copies of the arguments' lists
        for given in inputs.given.values():
            if children(given) is not None:
                containers._container(given, Place("an argument", None))
        try:
            with using(tracer=rehearsal), np.errstate(divide="ignore", over="ignore", invalid="ignore"):
                result = watch.call(function, args, kwargs)
        except Exception as error:
            raise _failure(error, self.watch.path) from error
        finally:
            changed = list(self.snapshot.guards.failing())
            for guard in changed:
                if guard.restore is not None:
                    guard.restore()
        for guard in [*changed, *containers.guards.failing()]:
            raise Refusal(f"it stores a value in `{guard.place.label}`", guard.place.line, passing=True)
        if watch.unrecorded is not None:
            raise Refusal("a primitive reads a value that is not one of its arguments", watch.unrecorded)
        if (line := self.watch.path.departure(watch.path)) is not None:
            raise Refusal("it goes another way when its arrays and numbers are Tensors", line, passing=True)
        if self.watch.path.absorb(watch.path):  # rules run on Tensors, and may name more
            self.check()
            return self.compile(traces)
        for key, value in self.after.items():
            if not agree(value, rehearsal.written.get(key, self.before.get(key))) and key[0] != id(
                random.stream
            ):
                raise disagreement()
        results = Results(inputs)
        return assemble(inputs, results, results.build(self.result, result))


def _failure(error: Exception, path: Path) -> Refusal:
    line, trace = None, error.__traceback__
    while trace is not None:
        if id(trace.tb_frame.f_code) in path.user:
            line = Line(trace.tb_frame.f_code.co_filename, trace.tb_lineno)
        trace = trace.tb_next
    return Refusal(
        f"it fails when its arrays and numbers are Tensors ({type(error).__name__}: {error})", line
    )
