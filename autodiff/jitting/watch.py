"""Watching a call, to learn which instructions of the user's code it runs."""

from __future__ import annotations

import gc
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from autodiff.core.mode import current_mode
from autodiff.core.primitive import apply
from autodiff.core.tensor import Tensor
from autodiff.jitting import tracing
from autodiff.jitting.errors import Doubt, Refusal, TooLarge
from autodiff.jitting.path import Path, line_at
from autodiff.jitting.trust import Author, author, has_effects, users_line

MAX_INSTRUCTIONS = 2_000_000  # of the user's code in one call
_WAYS_OUT = {id(Tensor._reveal.__code__), id(Tensor._decide.__code__)}


def another_way(code: CodeType, offset: int) -> Refusal:
    return Doubt("it goes another way when its arrays and numbers are Tensors", line_at(code, offset))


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
        if id(code) in self._dull or self._budget <= 0:
            return False
        module = frame.f_globals.get("__name__")
        who = author(code, module)
        if who is Author.OURS:
            self._ours(frame, module or "")
        if who is not Author.USER:
            if id(code) not in _WAYS_OUT:
                self._dull[id(code)] = code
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
            self.refusal, self._budget = another_way(code, offset), 0  # let its `finally` blocks run
            raise self.refusal
        if not self._budget:
            self.refusal = TooLarge(f"it runs more than {MAX_INSTRUCTIONS:,} Python instructions")
            self._stop()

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


def _in_forward(frame: FrameType | None) -> bool:
    """Whether this frame is inside the computation of one operation, which no recording looks into."""
    while frame is not None and frame.f_code is not Watch.call.__code__:
        if frame.f_code is apply.__code__:
            return True
        frame = frame.f_back
    return False
