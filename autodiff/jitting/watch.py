"""Watching a call, to learn which instructions of the user's code it runs."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Callable, Iterator
from types import CodeType, FrameType
from typing import Any

from autodiff.core.mode import current_mode
from autodiff.core.origin import Line
from autodiff.core.primitive import apply
from autodiff.core.tensor import Tensor
from autodiff.jitting.errors import Doubt, Refusal, TooLarge
from autodiff.jitting.path import Path
from autodiff.jitting.trust import Author, author, has_effects, users_line

MAX_INSTRUCTIONS = 2_000_000  # of the user's code in one call
WATCHED: set[int] = set()  # the threads whose call is being watched
_WAYS_OUT = {id(Tensor._reveal.__code__), id(Tensor._decide.__code__)}


def is_debugging() -> bool:
    """Whether a debugger needs the trace function. A coverage tool can spare it for a call."""
    tracer = sys.gettrace()
    return tracer is not None and not getattr(tracer, "__module__", type(tracer).__module__).startswith(
        "coverage"
    )


def another_way(line: Line) -> Refusal:
    return Doubt("it goes another way when its arrays and numbers are Tensors", line)


class Watch:
    """One watched call. A rehearsal is held to the `script` of the real call, and stopped if it leaves it."""

    def __init__(self, script: Path | None = None) -> None:
        self.script = script
        self.path = Path()
        self.direct: dict[int, CodeType] = {}  # the user's code that was not called by foreign code
        self.refusal: Refusal | None = None
        self._dull: dict[int, CodeType] = {}  # code that has told us all that it can
        self._budget = MAX_INSTRUCTIONS
        self._collecting = gc.isenabled()

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        previous, tracer = sys.gettrace(), self._enter
        frame = sys._getframe()
        frame.f_trace_opcodes = True  # Python 3.12 sends no such events unless asked once beforehand
        frame.f_trace_opcodes = False
        del frame  # a cycle
        try:
            WATCHED.add(threading.get_ident())
            gc.disable()  # finalizers and the collector's callbacks are no part of the function
            sys.settrace(tracer)
            return function(*args, **kwargs)
        finally:
            current = sys.gettrace()
            if current is tracer or current is None:  # or else breakpoint() has started a debugger
                sys.settrace(previous)
            WATCHED.discard(threading.get_ident())
            if self._collecting:
                gc.enable()
            if current is not tracer and self.refusal is None:
                self.refusal = Doubt("it changes Python's trace function")

    def _enter(self, frame: FrameType, event: str, arg: Any) -> Any:
        code = frame.f_code
        if id(code) in self._dull:
            return None
        module = frame.f_globals.get("__name__")
        who = author(code, module)
        if who is not Author.USER and id(code) not in _WAYS_OUT:
            self._dull[id(code)] = code
        if who is Author.OURS:
            self._ours(frame, module or "")
        if who is not Author.USER:
            return None
        if self.script is not None and id(code) not in self.script.user:  # such as a signal handler
            self.refusal = another_way(Line(code.co_filename, code.co_firstlineno))
            return None
        caller = frame.f_back
        if caller is not None and (
            id(caller.f_code) in self.direct or author(caller.f_code, None) is Author.OURS
        ):
            self.direct[id(code)] = code
        offsets = self.path.user.setdefault(id(code), (code, set()))[1]
        frame.f_trace = step = self._stepper(offsets, code)
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return step

    def _stepper(self, offsets: set[int], code: CodeType) -> Any:
        allowed = None if self.script is None else self.script.user[id(code)][1]

        def step(frame: FrameType, event: str, arg: Any) -> None:
            if event != "opcode":
                frame.f_trace_opcodes = event != "return"  # a generator's frame may outlive the call
                return
            if allowed is not None and frame.f_lasti not in allowed:
                self.refusal = another_way(Line(code.co_filename, frame.f_lineno or code.co_firstlineno))
                self._stop(frame)
                raise self.refusal
            offsets.add(frame.f_lasti)
            self._budget -= 1
            if not self._budget:
                self.refusal = TooLarge(f"it runs more than {MAX_INSTRUCTIONS:,} Python instructions")
                self._stop(frame)

        return step

    def _stop(self, frame: FrameType) -> None:
        # Early releases of Python 3.12 crash on a frame that asks for opcodes in a thread that is not traced.
        for each in _frames(frame):
            each.f_trace_opcodes = False
        sys.settrace(None)
        if self._collecting:
            gc.enable()

    def _ours(self, frame: FrameType, module: str) -> None:
        code = frame.f_code
        if module.startswith("nn."):
            self.path.ours[id(code)] = code
        if self.refusal is not None:
            return
        if has_effects(code, module):
            self.refusal = Refusal("it draws, checks, saves, loads or fits", users_line())
        elif self.script and id(code) in _WAYS_OUT and current_mode().tracer is None and _in_forward(frame):
            self.refusal = Refusal("a primitive reads a value that is not among its arguments", users_line())


def _frames(frame: FrameType | None) -> Iterator[FrameType]:
    """The frames of the watched call, from this one outwards."""
    while frame is not None and frame.f_code is not Watch.call.__code__:
        yield frame
        frame = frame.f_back


def _in_forward(frame: FrameType) -> bool:
    """Whether this frame is inside the computation of one operation, which no recording looks into."""
    return any(each.f_code is apply.__code__ for each in _frames(frame))
