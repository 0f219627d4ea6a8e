"""Watching a call, to learn which instructions of the user's code it runs."""

from __future__ import annotations

import dis
import gc
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from autodiff.core.mode import current_mode
from autodiff.core.origin import Line
from autodiff.core.primitive import apply
from autodiff.core.tensor import Tensor
from autodiff.jitting import tracing
from autodiff.jitting.errors import Doubt, Refusal, TooLarge
from autodiff.jitting.path import Path, line_at
from autodiff.jitting.tables import READERS, uses_pandas
from autodiff.jitting.trust import Author, author, has_effects, is_pandas, users_line

MAX_INSTRUCTIONS = 2_000_000  # of the user's code in one call
_WAYS_OUT = {id(Tensor._reveal.__code__), id(Tensor._decide.__code__)}
# Raising in place of one of these would skip an `__exit__`, or corrupt the thread's current exception.
_UNWINDING = {
    dis.opmap[name] for name in ("PUSH_EXC_INFO", "WITH_EXCEPT_START", "COPY", "POP_EXCEPT", "RERAISE")
}


def another_way(code: CodeType, offset: int) -> Refusal:
    return Doubt("it goes another way when its arrays and numbers are Tensors", line_at(code, offset))


class Watch:
    """One watched call. A rehearsal is held to the `script` of the real call, and stopped if it leaves it."""

    def __init__(self, script: Path | None = None) -> None:
        self.script = script
        self.path = Path()
        self.direct: dict[int, CodeType] = {}  # the user's code that was not called by foreign code
        self.refusal: Refusal | None = None
        self.dull: dict[int, CodeType] = {}  # the other code that ran, which has told us all that it can
        self._handling = sys.exception()
        self._budget = MAX_INSTRUCTIONS
        self._collecting = gc.isenabled()
        self._token: Any = None

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            if self._collecting:
                gc.disable()  # finalizers are no part of the function
            self._token = tracing.start(self)
            return function(*args, **kwargs)
        finally:
            if not self._stop() and self.refusal is None:
                self.refusal = Doubt("it changes Python's trace function")
            self._token = None  # a cycle

    def _stop(self) -> bool:
        try:
            return tracing.stop(self._token)
        finally:
            if self._collecting:
                gc.enable()

    def enter(self, frame: FrameType) -> bool:
        code = frame.f_code
        if id(code) in self.dull or self._budget <= 0:
            return False
        module = frame.f_globals.get("__name__")
        if is_pandas(module):
            if self.refusal is None and not _only_reads(frame):
                self.refusal = uses_pandas()
            return False
        who = author(code, module)
        if who is Author.OURS:
            self._ours(frame, module or "")
        if who is not Author.USER:
            if id(code) not in _WAYS_OUT:
                self.dull[id(code)] = code
            return False
        if any(getattr(each, "__code__", None) is code for each in gc.callbacks):  # another thread enabled it
            return False
        if self.script is not None and id(code) not in self.script.user:  # such as a signal handler
            self.refusal = another_way(code, 0)
            return False
        caller = frame.f_back and frame.f_back.f_code
        if caller and (id(caller) in self.direct or author(caller, None) is Author.OURS):
            self.direct[id(code)] = code
        self.path.user.setdefault(id(code), (code, set()))
        return True

    def step(self, code: CodeType, offset: int) -> None:
        if self._budget <= 0 or id(code) not in self.path.user:
            return
        self._budget -= 1
        self.path.user[id(code)][1].add(offset)
        if self.script is not None and offset not in self.script.user[id(code)][1]:
            self.refusal = another_way(code, offset)
            if code.co_code[offset] not in _UNWINDING:
                self._budget = 0  # let its `finally` blocks run
                error = sys.exception()
                raise self.refusal if error is None or error is self._handling else self.failure(error)
        if not self._budget:
            self.refusal = TooLarge(f"it runs more than {MAX_INSTRUCTIONS:,} Python instructions")
            self._stop()

    def failure(self, error: BaseException) -> BaseException:
        """What to report for an error that only the rehearsal met."""
        if not isinstance(error, Exception):
            return error
        line, trace = None, error.__traceback__
        while trace is not None:
            if id(trace.tb_frame.f_code) in self.path.user:
                line = Line(trace.tb_frame.f_code.co_filename, trace.tb_lineno)
            trace = trace.tb_next
        reason = f"it fails when its arrays and numbers are Tensors ({type(error).__name__}: {error})"
        return Refusal(reason, line)

    def _ours(self, frame: FrameType, module: str) -> None:
        code = frame.f_code
        if module.startswith("nn."):
            self.path.ours[id(code)] = code
        if self.refusal is not None:
            return
        if has_effects(code, module):
            reason = "it draws, checks, saves, loads, fits or waits for other ranks"
            self.refusal = Refusal(reason, users_line())
        elif self.script and id(code) in _WAYS_OUT and current_mode().tracer is None and _in_forward(frame):
            self.refusal = Refusal("a primitive reads a value that is not among its arguments", users_line())


def _callers(frame: FrameType | None) -> Iterator[FrameType]:
    """`frame` and those that it was called from, within the watched call."""
    while frame is not None and frame.f_code is not Watch.call.__code__:
        yield frame
        frame = frame.f_back


def _in_forward(frame: FrameType) -> bool:
    """Whether this frame is inside the computation of one operation, which no recording looks into."""
    return any(caller.f_code is apply.__code__ for caller in _callers(frame))


def _only_reads(frame: FrameType) -> bool:
    """Whether pandas was entered to give an array or a column, or to leave an operator to a Tensor."""
    names = [each.f_code.co_name for each in _callers(frame) if is_pandas(each.f_globals.get("__name__"))]
    return names == ["new_method"] or names[-1] in READERS  # that wraps each operator, and may decline
