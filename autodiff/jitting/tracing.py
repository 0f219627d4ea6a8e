"""The interpreter's reports of calls and instructions, for one thread at a time.

Python 3.11 has only the trace function. Later versions have `sys.monitoring`, and there the trace function
loses instructions, or crashes, when another thread runs the same code.
"""

from __future__ import annotations

import sys
import threading
from types import CodeType, FrameType
from typing import Any, Protocol


class Listener(Protocol):
    def enter(self, frame: FrameType) -> bool:
        """A call begins. Returns whether to report its instructions."""

    def step(self, code: CodeType, offset: int) -> None:
        """An instruction is about to run."""


LISTENERS: dict[int, Listener] = {}  # by thread


def _has_trace_function() -> bool:
    """Whether a debugger has set one. A coverage tool can spare its own for a call."""
    tracer = sys.gettrace()
    module = getattr(tracer, "__module__", type(tracer).__module__)
    return tracer is not None and not module.startswith("coverage")


if sys.version_info >= (3, 12):
    _monitoring, _events = sys.monitoring, sys.monitoring.events
    _TOOL = 4  # an id that Python has not set aside for any kind of tool
    _switching = threading.Lock()
    _stepped: dict[int, CodeType] = {}

    def is_debugging() -> bool:
        return _has_trace_function() or _monitoring.get_tool(_monitoring.DEBUGGER_ID) is not None

    def _enter(code: CodeType, offset: int) -> None:
        listener = LISTENERS.get(threading.get_ident())
        if listener is not None and listener.enter(sys._getframe(1)) and id(code) not in _stepped:
            _monitoring.set_local_events(_TOOL, code, _events.INSTRUCTION)
            _stepped[id(code)] = code

    def _step(code: CodeType, offset: int) -> None:
        if (listener := LISTENERS.get(threading.get_ident())) is not None:
            listener.step(code, offset)

    def start(listener: Listener) -> Any:
        """Begin to report this thread. Returns what `stop` needs."""
        with _switching:
            if _monitoring.get_tool(_TOOL) != "autodiff":
                _monitoring.use_tool_id(_TOOL, "autodiff")
                _monitoring.register_callback(_TOOL, _events.PY_START, _enter)
                _monitoring.register_callback(_TOOL, _events.INSTRUCTION, _step)
            _monitoring.set_events(_TOOL, _events.PY_START)
            LISTENERS[threading.get_ident()] = listener

    def stop(token: Any) -> bool:
        """End the reports, if they have not ended. Returns whether they were still coming."""
        listening = LISTENERS.pop(threading.get_ident(), None) is not None
        with _switching:
            if listening and not LISTENERS:
                _monitoring.set_events(_TOOL, 0)
                while _stepped:
                    _monitoring.set_local_events(_TOOL, _stepped.popitem()[1], 0)
        return listening

else:
    is_debugging = _has_trace_function

    def start(listener: Listener) -> Any:
        """Begin to report this thread. Returns what `stop` needs."""

        def step(frame: FrameType, event: str, arg: Any) -> None:
            if event == "opcode":
                listener.step(frame.f_code, frame.f_lasti)

        def enter(frame: FrameType, event: str, arg: Any) -> Any:
            if not listener.enter(frame):
                return None
            frame.f_trace_lines, frame.f_trace_opcodes = False, True
            return step

        token = sys.gettrace(), enter
        LISTENERS[threading.get_ident()] = listener
        sys.settrace(enter)
        return token

    def stop(token: Any) -> bool:
        """End the reports, if they have not ended. Returns whether they were still coming."""
        previous, ours = token or (None, None)
        current = sys.gettrace()
        if current is ours or current is None:  # or else breakpoint() has started a debugger
            sys.settrace(previous)
        LISTENERS.pop(threading.get_ident(), None)
        return current is ours
