"""One attempt at compiling: make the call for real, and if it proves pure, rehearse it for the record."""

from __future__ import annotations

from types import ModuleType
from typing import Any

import numpy as np

from autodiff import random
from autodiff.core.graph import Leaf
from autodiff.core.mode import using
from autodiff.core.origin import Line
from autodiff.core.tensor import Tensor, store
from autodiff.core.views import _memory
from autodiff.jitting.agreement import agree, disagreement, is_close
from autodiff.jitting.compiled import MISS, Compiled, assemble, numpy_raises
from autodiff.jitting.errors import Doubt, Refusal, Setback
from autodiff.jitting.guards import MAX_COMPARED, Guards
from autodiff.jitting.inputs import Inputs, Policy, given, place_of
from autodiff.jitting.path import Path
from autodiff.jitting.reach import Reach
from autodiff.jitting.recording import OUTER_GRAPH, Rehearsal, State
from autodiff.jitting.results import Results
from autodiff.jitting.watch import Watch, another_way


def _state_of(tensors: list[Tensor]) -> State:
    state: State = {}
    for tensor in tensors:
        state[id(tensor), "_data"] = tensor._data
        if type(leaf := tensor._node) is Leaf:
            state[id(leaf), "grad"], state[id(leaf), "pending"] = leaf.grad, leaf.pending
    return state


class Attempt:
    """Takes a snapshot of all that the code in `known` can reach. Then `call`, `check`, `compile`, `redo`."""

    def __init__(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], known: Path) -> None:
        self.function, self.args, self.kwargs, self.known = function, args, kwargs, known
        self.snapshot = self._reach(known if known.user or known.ours else Path(guessing=True))
        size = sum(array.nbytes for array, _ in self.snapshot.arrays.values())
        if self.snapshot.path.guessing and (size > MAX_COMPARED or not self.snapshot.complete):
            self.snapshot = self._reach(known)
        for array, place in self.snapshot.arrays.values():
            self.snapshot.guards.contents(array, place)
        self.tensors = [random.stream, *(tensor for tensor, _ in self.snapshot.tensors.values())]
        self.before = _state_of(self.tensors)
        self.unspent = [t._node for t in self.tensors if t._node is not None and not t._node.spent]
        self.watch = Watch()

    def _reach(self, path: Path) -> Reach:
        reach = Reach(path, Guards())
        for _, value, place in given(self.function, self.args, self.kwargs):
            reach.visit(value, place)
        reach.visit(self.function, place_of(self.function))
        reach.finish()
        return reach

    def call(self) -> Any:
        """The real call."""
        self.result = self.watch.call(self.function, self.args, self.kwargs)
        self.after = _state_of(self.tensors)
        return self.result

    def check(self) -> None:
        """Refuse a call that did more than a program can."""
        ran_new_code = self.known.absorb(self.watch.path)  # which the snapshot did not cover
        if self.watch.refusal is not None:
            raise self.watch.refusal
        reach = self._reach(self.watch.path)
        if self.snapshot.path.guessing:
            ran_new_code = not _covers(self.snapshot, reach)
        changed = next(iter(self.snapshot.guards.failing()), None)
        for refusal in reach.opaque:
            certain = changed is None and refusal.reason in [each.reason for each in self.snapshot.opaque]
            raise refusal if certain else Doubt(refusal.reason, refusal.line)
        if changed is not None:
            advice = "Keep state in a Tensor and assign() it, or change it outside the function"
            raise Doubt(f"it changes {changed.place.quoted()}. {advice}", changed.place.line)
        for key, code in self.watch.direct.items():
            if key not in reach.codes:
                line = Line(code.co_filename, code.co_firstlineno)
                raise Doubt(f"it reaches `{code.co_qualname}` in a way that cannot be guarded", line)
        if any(node.spent for node in self.unspent):
            raise Refusal(OUTER_GRAPH)
        names = reach.names
        if numpy_raises() or ("errstate" in names.users and {"raise", "call"} & names.texts):
            raise Refusal("NumPy is set to raise floating-point errors, which native code does not")
        if not self.snapshot.complete:  # code that no longer runs leads too far
            self.known.user, self.known.ours = self.watch.path.user, self.watch.path.ours
        if ran_new_code or not self.snapshot.complete:
            raise Setback("it ran new code")

    def compile(self, name: str, policy: Policy | None) -> Compiled:
        """Rehearse the call from the state that it began with, and compile that."""
        rehearsal = Rehearsal(self.tensors, self.before)
        inputs = Inputs(self.watch.path, rehearsal, policy)
        result = self._rehearse(inputs)
        # If another thread drew random numbers meanwhile, the values cannot be compared.
        stream = id(random.stream), "_data"
        if stream in rehearsal.written and not is_close(self.after[stream], rehearsal.written[stream]):
            rehearsal.comparable = False
        for key, value in self.after.items() if rehearsal.comparable else ():
            if key != stream and not agree(
                value, rehearsal.written.get(key, self.before.get(key)), rehearsal
            ):
                raise disagreement()
        return assemble(name, inputs, Results(inputs, self.result, result))

    def redo(self, program: Compiled) -> Any:
        """The call's result from the new program, so that the first call rounds as the later ones will."""
        owners = {id(owner): owner for tensor in self.tensors for owner in (tensor, tensor._node)}
        cells = [
            (owners[key[0]], key[1], key) for key in self.after if self.after[key] is not self.before[key]
        ]
        if any(getattr(owner, field) is not self.after[key] for owner, field, key in cells):
            return self.result  # another thread has built on it
        store([(owner, field, self.before[key]) for owner, field, key in cells])
        if (result := program.call(self.args, self.kwargs)) is not MISS:
            return result
        store([(owner, field, self.after[key]) for owner, field, key in cells])
        return self.result

    def _rehearse(self, inputs: Inputs) -> Any:
        function, args, kwargs = inputs.take(self.function, self.args, self.kwargs)
        for refusal in inputs.reach.opaque:
            raise refusal
        watch = Watch(script=self.watch.path)
        try:
            with using(tracer=inputs.rehearsal), np.errstate(all="ignore"):
                result = watch.call(function, args, kwargs)
        except Exception as error:
            raise watch.failure(error) from error
        finally:  # the real call stored what was there already, but this one may have stored a stand-in
            changed = list(self.snapshot.guards.failing())
            for guard in changed:
                if guard.restore is not None:
                    guard.restore()
        if changed or inputs.reach.copies.were_changed():
            where = changed[0].place.quoted() if changed else "an object that outlives the call"
            raise Doubt(f"it stores a value in {where}", changed[0].place.line if changed else None)
        if watch.refusal is not None:
            raise watch.refusal
        if (skipped := self.watch.path.skipped_by(watch.path)) is not None:
            raise another_way(*skipped)
        if id(_memory.__code__) in watch.dull:
            inputs.fix_strides()
        return result


def _covers(guess: Reach, reach: Reach) -> bool:
    """Whether a walk made before any code had run took in all that the code then reached."""
    found = [value for value in reach.objects.values() if type(value) is not tuple]
    if any(isinstance(value, ModuleType) for value in found):  # a guess does not look inside these
        return False
    return reach.codes <= guess.codes and all(id(value) in guess.objects for value in found)
