"""A jitted function's programs, and when to compile another."""

from __future__ import annotations

import contextlib
import contextvars
import gc
import inspect
import os
import threading
import warnings
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.compiler.executable import Executable
from autodiff.core.mode import current_mode
from autodiff.core.origin import Line
from autodiff.core.tensor import Tensor
from autodiff.jitting.attempt import Attempt
from autodiff.jitting.compiled import CHECK_FAILED, MISS, Compiled
from autodiff.jitting.copies import parts
from autodiff.jitting.errors import CompileError, CompileWarning, Doubt, Refusal, Setback, TooLarge
from autodiff.jitting.guards import same_value
from autodiff.jitting.inputs import Policy
from autodiff.jitting.path import Path
from autodiff.jitting.standins import INT_LIMIT, is_array
from autodiff.jitting.tables import is_table
from autodiff.jitting.tracing import LISTENERS, is_debugging
from autodiff.jitting.trust import users_line

MAX_PROGRAMS = 32
MAX_CREDIT = 16  # compilations that a function gets for nothing; one for a new shape counts as half
CALLS_PER_CREDIT = 20  # compiled calls that earn one more
_EAGER = 4  # shapes that are compiled at first sight
_LARGE = 16_384  # bytes; comparing a captured array of this size costs more than passing it in


@dataclass
class Signature:
    """How calls with arguments of one structure, type and shape have fared."""

    wait: int  # plain calls to make before looking again
    price: float = 0.5
    failures: int = 0
    doubt: str | None = None


class Cache:
    """A jitted function's programs, and its record of attempts."""

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        self.function, self.strict = function, strict
        self.name = getattr(function, "__name__", type(function).__name__)
        self.enabled = os.environ.get("AUTODIFF_JIT") != "0"
        self.programs: list[Compiled] = []  # oldest first; replaced, never changed, since threads read it
        self.executables: list[Executable] = []
        self.latest: Callable[..., Any] = _miss
        self.hits = self.plain_calls = 0
        self.refusals: dict[str, None] = {}
        self._credit, self._credited = float(MAX_CREDIT), 0
        self._signatures: dict[Any, Signature] = {}
        self._known = Path()  # all the code that any call has run
        self._values: dict[str, tuple[Any, int]] = {}  # by label: the last value, and how often it changed
        self._may_index = False  # a constant array that a traced int indexes serves only that int
        self._obstacle = ""  # why the latest program has as a constant something that varies
        self._busy = threading.Lock()

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any], tried: Any) -> Any:
        """A call that the latest program did not take."""
        mode = current_mode()
        if mode.tracer is not None or mode.wide or threading.get_ident() in LISTENERS:
            return self.function(*args, **kwargs)
        for program in reversed(self.programs):
            if program.call is not tried and (result := program.call(args, kwargs)) is not MISS:
                self.hits += 1
                self.latest, program.used = program.call, self.hits
                return result
        self.plain_calls += 1
        if self.enabled and not is_debugging():
            signature = self._signature(args, kwargs)
            signature.wait -= 1
            if signature.wait < 0 and self._busy.acquire(blocking=False):
                try:
                    return self._attempt(signature, args, kwargs)
                finally:
                    self._busy.release()
        return self.function(*args, **kwargs)

    def _signature(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Signature:
        key = _outline(args), _outline(kwargs) if kwargs else None
        if (signature := self._signatures.get(key)) is None:
            if len(self._signatures) >= 8 * MAX_PROGRAMS:
                self._signatures = {}
                self._refuse(Refusal("its arguments keep coming in new shapes"))
            # After the first few, a shape has to come twice to be worth compiling for.
            signature = self._signatures[key] = Signature(wait=0 if len(self._signatures) < _EAGER else 1)
        return signature

    def _attempt(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        misses = [program.why_not(args, kwargs) for program in reversed(self.programs)]
        _, reason = max(misses, key=lambda miss: miss[0], default=(0, "first call"))
        self._may_index |= reason.startswith(CHECK_FAILED)
        self._credit = min(self._credit + (self.hits - self._credited) / CALLS_PER_CREDIT, MAX_CREDIT)
        self._credited = self.hits
        if self._credit < signature.price:
            reason = f"it keeps needing new programs, lately because {reason}{self._obstacle}"
            self._fail(signature, Refusal(reason))
            return self.function(*args, **kwargs)
        try:
            with _refusing():
                attempt = Attempt(self.function, args, kwargs, self._known)
        except Refusal as refusal:
            self._fail(signature, refusal)
            return self.function(*args, **kwargs)
        result = attempt.call()
        try:
            with _refusing(), _not_collecting():
                attempt.check()
                # In a context of its own, so that no Ctrl-C can leave the recording's mode behind.
                program = contextvars.copy_context().run(self._compile, attempt)
        except Refusal as refusal:
            self._fail(signature, refusal)
            return result
        self._credit -= signature.price
        signature.price, signature.failures, signature.doubt = 1, 0, None
        program.reason, program.used = reason, self.hits
        kept = sorted(self.programs, key=lambda each: each.used)[1 - MAX_PROGRAMS :]
        self.programs = [each for each in self.programs if each in kept] + [program]
        self.executables[:] = [each.executable for each in self.programs]
        self.latest = program.call
        return attempt.redo(program)

    def _compile(self, attempt: Attempt) -> Compiled:
        """Compile, with as inputs what seems to vary. Failing that, try with more of them, and with fewer."""
        arrays: set[str] = set()
        verdicts: dict[str, bool] = {}

        def varies(label: str, value: Any) -> bool:
            if label not in verdicts:
                verdicts[label] = self._varies(label, value)
                if is_array(value):
                    arrays.add(label)
            return verdicts[label]

        self._obstacle = ""
        try:
            return attempt.compile(self.name, varies)
        except (Setback, TooLarge):
            raise
        except Refusal as first:
            where = f" at {first.line}" if first.line else ""
            self._obstacle = f". If what changes is made an input, then{where} {first.reason}"
            chosen = frozenset(label for label, verdict in verdicts.items() if verdict)
            choices = dict.fromkeys([chosen | arrays, chosen - arrays, chosen & arrays])
            for labels in [*(each for each in choices if each != chosen), None]:
                try:
                    return attempt.compile(self.name, None if labels is None else _among(labels))
                except Refusal:
                    continue
            raise first from first.__cause__

    def _varies(self, label: str, value: Any) -> bool:
        if type(value) is np.ndarray and (value.nbytes > _LARGE or self._may_index):
            return True
        mark = weakref.ref(value) if isinstance(value, Tensor) else value
        mark = value.tobytes() if is_array(value) else mark
        last, changes = self._values.get(label, (mark, 0))
        changes += not same_value(last, mark)
        self._values[label] = mark, changes
        if type(value) is int:  # more often a size or a switch than a quantity
            self._may_index |= changes > 1
            return changes > 1 and abs(value) < INT_LIMIT
        return changes > 0

    def _fail(self, signature: Signature, refusal: Refusal) -> None:
        """Decide when to look again, and whether to tell the user."""
        signature.failures += 1
        if isinstance(refusal, Doubt) and signature.doubt != refusal.reason and signature.failures < 5:
            signature.doubt = refusal.reason
        elif isinstance(refusal, Setback):
            signature.wait = 2 ** min(signature.failures, 10) // 16
        else:
            signature.wait = 0 if self.strict else 4 ** min(signature.failures, 6)
            if isinstance(refusal, TooLarge) and not self.strict:
                signature.wait *= 100
            self._refuse(refusal)

    def _refuse(self, refusal: Refusal) -> None:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        line = refusal.line or (code and Line(code.co_filename, code.co_firstlineno))
        reason = f"{refusal.reason.rstrip('.')} ({line})" if line else refusal.reason
        first = not self.refusals
        if len(self.refusals) < MAX_PROGRAMS:
            self.refusals[reason] = None
        if self.strict:
            raise CompileError(f"jit: cannot compile {self.name}: {reason}.") from refusal.__cause__
        if first:
            message = f"jit: {self.name} runs plainly: {reason}."
            warnings.warn_explicit(message, CompileWarning, *(line or users_line()))


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """An object that breaks the walk, or a program that breaks the compiler, must not cost the answer."""
    try:
        yield
    except Exception as error:
        raise Refusal(f"compiling it failed with {type(error).__name__}: {error}") from error


@contextlib.contextmanager
def _not_collecting() -> Iterator[None]:
    """Compiling makes many objects and no cycles, so the collector would search them in vain."""
    collecting = gc.isenabled()
    try:
        gc.disable()
        yield
    finally:
        if collecting:
            gc.enable()


def _miss(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return MISS


def _among(labels: frozenset[str]) -> Policy:
    return lambda label, value: label in labels


def _outline(value: Any, depth: int = 0) -> Any:
    """The structure, types and shapes of arguments, as a key."""
    if type(value) is np.ndarray or isinstance(value, Tensor):
        return type(value), value.shape, value.dtype
    if is_table(value):
        return type(value), value.shape
    members = parts(value) if depth < 6 else None
    if members is None:
        return type(value)
    return tuple([(key, _outline(member, depth + 1)) for key, member in members.items()])
