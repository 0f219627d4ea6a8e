"""`jit` itself: the cache of programs, and when to compile another."""

from __future__ import annotations

import functools
import inspect
import os
import threading
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff.compiler.executable import Executable
from autodiff.core.mode import current_mode
from autodiff.core.origin import Line
from autodiff.core.tensor import Tensor
from autodiff.jitting.attempt import Attempt
from autodiff.jitting.compiled import MISS, Compiled
from autodiff.jitting.errors import CompileError, CompileWarning, Refusal
from autodiff.jitting.explain import explain
from autodiff.jitting.guards import same_value
from autodiff.jitting.inputs import children, is_array
from autodiff.jitting.reach import nested
from autodiff.jitting.standins import INT_LIMIT
from autodiff.jitting.watch import WATCHED, Path, is_debugging

MAX_PROGRAMS = 32
CALLS_PER_COMPILATION = 50  # beyond the first MAX_PROGRAMS, each must be earned by this many compiled calls
_PATIENCE = 2  # refusals in a row that may be lazy initialisation
_LARGE = 16_384  # bytes; comparing a captured array of this size costs more than passing it in


def jit(function: Callable[..., Any] | None = None, strict: bool = False) -> Any:
    """`function`, compiled to native code, with the same results and the same effects.

    What cannot be compiled runs plainly, with one CompileWarning; `strict=True` raises a CompileError instead.
    `.explain()` says what was compiled, what was not, and why. `AUTODIFF_JIT=0` turns compilation off.
    """
    if function is None:
        return functools.partial(jit, strict=strict)
    if not callable(function):
        raise TypeError(
            f"jit: needs a function, not a {type(function).__name__}. Write ad.jit(f), not ad.jit(f(x))."
        )
    cache = Cache(function, strict)

    @functools.wraps(function, updated=())
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if not WATCHED and (result := cache.latest(args, kwargs)) is not MISS:
            cache.hits += 1
            return result
        return cache.call(args, kwargs)

    vars(jitted).update(explain=functools.partial(explain, cache), executables=cache.executables)
    return jitted


@dataclass
class Signature:
    """How calls with arguments of one structure, type and shape have fared."""

    failures: int = 0
    wait: int = 0  # plain calls to make before looking again


class Cache:
    """A jitted function's programs, most recently used first."""

    def __init__(self, function: Callable[..., Any], strict: bool) -> None:
        self.function, self.strict = function, strict
        self.name = getattr(function, "__name__", type(function).__name__)
        self.enabled = os.environ.get("AUTODIFF_JIT", "1") != "0"
        self.programs: list[Compiled] = []
        self.executables: list[Executable] = []
        self.latest: Callable[..., Any] = _miss
        self.hits = self.plain_calls = 0
        self.credit = float(MAX_PROGRAMS)
        self.refusals: dict[str, None] = {}
        self.signatures: dict[Any, Signature] = {}
        self.known = Path()  # all the code that any call has run
        self.values: dict[str, tuple[Any, int]] = {}  # each number's and captured array's last, and changes
        self._counted = 0
        self._busy = threading.Lock()
        for code in nested(function.__code__) if inspect.isfunction(function) else ():
            self.known.assume(code)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """A call that the latest program did not take."""
        mode = current_mode()
        if mode.tracer is not None or mode.wide or threading.get_ident() in WATCHED or not self.enabled:
            return self.function(*args, **kwargs)
        programs = self.programs
        for program in programs:
            if (WATCHED or program.call is not self.latest) and (
                result := program.call(args, kwargs)
            ) is not MISS:
                self.hits += 1
                self._promote(program)
                return result
        self.plain_calls += 1
        if not is_debugging() and self._is_due(signature := self._signature(args, kwargs)):
            if self._busy.acquire(blocking=False):
                try:
                    return self._attempt(signature, args, kwargs)
                finally:
                    self._busy.release()
        return self.function(*args, **kwargs)

    def _promote(self, program: Compiled) -> None:
        self.programs = [program, *(other for other in self.programs if other is not program)][:MAX_PROGRAMS]
        self.latest = program.call

    def _signature(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Signature:
        key = _outline((args, kwargs))
        if key not in self.signatures:
            if len(self.signatures) > 16 * MAX_PROGRAMS:
                self.signatures.clear()
                self.credit = 0
            self.signatures[key] = Signature(wait=1 if self.signatures else 0)  # one call is not worth it
        return self.signatures[key]

    def _is_due(self, signature: Signature) -> bool:
        signature.wait -= 1
        return signature.wait < 0

    def _attempt(self, signature: Signature, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        reason = max((program.why_not(args, kwargs) for program in self.programs), default=(0, "first call"))[
            1
        ]
        self.credit = min(self.credit + (self.hits - self._counted) / CALLS_PER_COMPILATION, MAX_PROGRAMS)
        self._counted = self.hits
        if self.credit < 1:
            signature.wait = 100
            self._refuse(Refusal(f"it keeps needing new programs, lately because {reason}"))
            return self.function(*args, **kwargs)
        attempt = Attempt(self.function, args, kwargs, self.known)
        result = attempt.call()
        try:
            ran_new_code = self.known.absorb(attempt.watch.path)
            attempt.check()
            if ran_new_code:  # which the snapshot did not cover
                raise Refusal("it runs new code at every call", passing=True)
            program = self._compile(attempt)
        except Refusal as refusal:
            signature.failures += 1
            if signature.failures > _PATIENCE or not refusal.passing:
                signature.wait = 4 ** min(signature.failures, 6)
                self._refuse(refusal)
            return result
        program.reason, signature.failures = reason, 0
        self.credit -= 1
        self._promote(program)
        kept = {id(each.executable) for each in self.programs}
        self.executables[:] = [each for each in [*self.executables, program.executable] if id(each) in kept]
        return result

    def _compile(self, attempt: Attempt) -> Compiled:
        """Compile with as inputs what seems to vary. Failing that, try with more of them, and with fewer."""
        offered: dict[str, tuple[Any, bool]] = {}
        chosen: set[str] = set()

        def varies(label: str, value: Any, captured: bool) -> bool:
            if label not in offered:
                offered[label] = value, captured
                if self._varies(label, value):
                    chosen.add(label)
            return label in chosen

        try:
            return attempt.compile(varies)
        except Refusal as first:
            arrays = {label for label, (value, _) in offered.items() if is_array(value)}
            tried = [set(chosen)]
            for labels in (chosen | arrays, chosen & arrays, chosen - arrays, set()):
                if labels not in tried:
                    tried.append(labels)
                    try:
                        return attempt.compile(lambda label, value, captured: label in tried[-1])
                    except Refusal:
                        continue
            raise first from None

    def _varies(self, label: str, value: Any) -> bool:
        if type(value) is np.ndarray and value.nbytes > _LARGE:
            return True
        mark = id(value) if isinstance(value, Tensor) else value.tobytes() if is_array(value) else value
        last, changes = self.values.get(label, (mark, 0))
        changes += not same_value(last, mark)
        self.values[label] = mark, changes
        if type(value) is int:  # more often a size or a switch than a quantity
            return changes > 1 and abs(value) < INT_LIMIT
        return changes > 0

    def _refuse(self, refusal: Refusal) -> None:
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        line = refusal.line or (code and Line(code.co_filename, code.co_firstlineno))
        reason = f"{refusal.reason.rstrip('.')} ({line})" if line else refusal.reason
        first = not self.refusals
        if len(self.refusals) < MAX_PROGRAMS:
            self.refusals[reason] = None
        if self.strict:
            self.signatures.clear()
            raise CompileError(f"jit: cannot compile {self.name}: {reason}.") from refusal.__cause__
        if first:
            warnings.warn(f"jit: {self.name} runs plainly: {reason}.", CompileWarning, stacklevel=5)


def _miss(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return MISS


def _outline(value: Any, depth: int = 0) -> Any:
    if is_array(value) or isinstance(value, Tensor):
        return type(value), value.shape, value.dtype
    parts = children(value) if depth < 6 else None
    return type(value) if parts is None else tuple([(key, _outline(part, depth + 1)) for key, part in parts])
