"""Watching a call, to learn which instructions of the user's code run, and what they name."""

from __future__ import annotations

import dis
import functools
import gc
import sys
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any, NamedTuple

from autodiff.core.mode import current_mode
from autodiff.core.origin import Line, calling_line
from autodiff.core.tensor import Tensor
from autodiff.jitting.trust import Author, author

MAX_INSTRUCTIONS = 3_000_000  # of the user's code in one call
WATCHED: set[int] = set()  # the threads whose call is being watched
_WAYS_OUT = (Tensor._reveal.__code__, Tensor._decide.__code__)
_VARIABLES = {
    "LOAD_GLOBAL": "global",
    "LOAD_NAME": "global",
    "STORE_GLOBAL": "global",
    "DELETE_GLOBAL": "global",
}
_VARIABLES |= dict.fromkeys(("LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF"), "cell") | {"IMPORT_NAME": "import"}
_ATTRIBUTE_READS = ("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM")


class Use(NamedTuple):
    """An instruction that names something: `np.random.rand` is the global `np` with two more steps."""

    kind: str  # "global", "cell", "import", "attribute", "text" or "is"
    name: str
    writes: bool
    steps: tuple[Any, ...]  # the attributes, and the constant subscripts as 1-tuples, taken from it at once
    line: Line


@functools.lru_cache(2048)
def _uses(code: CodeType, file: str) -> dict[int, Use]:
    """What the instructions name, by offset. Code objects from two files can be equal, hence `file`."""
    offsets, instructions, prefix = [], [], None
    for instruction in dis.get_instructions(code):
        prefix = instruction.offset if prefix is None else prefix  # a prefix may take the instruction's event
        if instruction.opname != "EXTENDED_ARG":
            offsets.append((prefix, instruction.offset))
            instructions.append(instruction)
            prefix = None
    uses = {}
    for i, instruction in enumerate(instructions):
        name, value = instruction.opname, instruction.argval
        if name in _VARIABLES:
            kind = _VARIABLES[name]
        elif name in (*_ATTRIBUTE_READS, "STORE_ATTR", "DELETE_ATTR"):
            kind = "attribute"
        elif name == "LOAD_CONST" and type(value) is str:
            kind = "text"
        elif name == "MATCH_CLASS":
            kind, value = "attribute", "__dict__"
        elif name == "IS_OP" and instructions[i - 1].argrepr not in ("None", "True", "False"):
            kind, value = "is", ""
        else:
            continue
        steps = tuple(_steps(instructions, i + 1)) if name.startswith("LOAD") else ()
        number = instruction.positions and instruction.positions.lineno
        line = Line(file, number or code.co_firstlineno)
        uses.update(
            dict.fromkeys(offsets[i], Use(kind, value, name.startswith(("STORE", "DEL")), steps, line))
        )
    return uses


def _steps(instructions: list[dis.Instruction], i: int) -> Iterator[Any]:
    while i + 1 < len(instructions):
        this, following = instructions[i : i + 2]
        if this.opname in ("LOAD_ATTR", "LOAD_METHOD"):
            yield this.argval
        elif this.opname == "LOAD_CONST" and following.opname == "BINARY_SUBSCR":
            yield (this.argval,)
            i += 1
        else:
            return
        i += 1


@dataclass
class Path:
    """The code that ran, by identity."""

    user: dict[int, tuple[CodeType, set[int]]] = field(default_factory=dict)  # with the offsets that ran
    ours: dict[int, CodeType] = field(default_factory=dict)  # nn's, and no more: the rest reads no attributes

    def uses(self, code: CodeType) -> list[Use]:
        """What the instructions of `code` that ran name."""
        _, offsets = self.user.get(id(code), (code, set()))
        return [use for offset, use in _uses(code, code.co_filename).items() if offset in offsets]

    def assume(self, code: CodeType) -> None:
        """Count all of `code` as run."""
        self.user[id(code)] = code, set(range(0, len(code.co_code), 2))

    def absorb(self, other: Path) -> bool:
        """Add another path to this one, and say whether that added anything."""
        grew = not other.ours.keys() <= self.ours.keys()
        self.ours |= other.ours
        for key, (code, offsets) in other.user.items():
            known = self.user.setdefault(key, (code, set()))[1]
            grew |= not offsets <= known
            known |= offsets
        return grew

    def departure(self, other: Path) -> Line | None:
        """A line on which the two paths part, within the code that both ran."""
        for key, (code, offsets) in self.user.items():
            if key in other.user and (different := offsets ^ other.user[key][1]):
                lines = (n for start, stop, n in code.co_lines() if start <= min(different) < stop)
                return Line(code.co_filename, next(lines, None) or code.co_firstlineno)
        return None


def is_debugging() -> bool:
    """Whether a debugger needs the trace function. A coverage tool can spare it for a call."""
    tracer = sys.gettrace()
    return tracer is not None and not (
        getattr(tracer, "__module__", None) or type(tracer).__module__
    ).startswith("coverage")


class Watch:
    """One watched call."""

    def __init__(self) -> None:
        self.path = Path()
        self.budget = MAX_INSTRUCTIONS
        self.direct: dict[int, CodeType] = {}  # the user's code that was not called by foreign code
        self.unrecorded: Line | None = None  # where a value left a Tensor with no recording to hear of it
        self.complete = False  # whether we saw all of it

    def call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        previous, collecting, tracer = sys.gettrace(), gc.isenabled(), self._enter
        sys._getframe().f_trace_opcodes = True  # Python 3.12 sends no such events unless asked beforehand
        try:
            WATCHED.add(threading.get_ident())
            gc.disable()  # finalizers and the collector's callbacks are no part of the function
            self._collecting = collecting
            sys.settrace(tracer)
            return function(*args, **kwargs)
        finally:
            self.complete = sys.gettrace() is tracer
            if self.complete or sys.gettrace() is None:  # or else breakpoint() has started a debugger
                sys.settrace(previous)
            WATCHED.discard(threading.get_ident())
            if collecting:
                gc.enable()

    def _enter(self, frame: FrameType, event: str, arg: Any) -> Any:
        code, module = frame.f_code, frame.f_globals.get("__name__")
        who = author(code, module)
        if who is Author.OURS:
            if module == "nn" or module.startswith("nn."):  # type: ignore[union-attr]
                self.path.ours[id(code)] = code
            elif (code is _WAYS_OUT[0] or code is _WAYS_OUT[1]) and current_mode().tracer is None:
                self.unrecorded = self.unrecorded or (calling_line() if self._in_callback(frame) else None)
        if who is not Author.USER:
            return None
        caller = frame.f_back
        assert caller is not None
        if id(caller.f_code) in self.direct or author(caller.f_code, None) is Author.OURS:
            self.direct[id(code)] = code
        note = self.path.user.setdefault(id(code), (code, set()))[1].add

        def step(frame: FrameType, event: str, arg: Any) -> None:
            if event == "opcode":
                note(frame.f_lasti)
                self.budget -= 1
                if self.budget < 0:
                    sys.settrace(None)
                    if self._collecting:
                        gc.enable()

        frame.f_trace = step
        frame.f_trace_lines, frame.f_trace_opcodes = False, True
        return step

    def _in_callback(self, frame: FrameType | None) -> bool:
        """Whether the user's code is running inside one operation, as a primitive's `forward` does."""
        inside_user = False
        while frame is not None and frame.f_code is not Watch.call.__code__:
            if inside_user and frame.f_globals.get("__name__") == "autodiff.core.primitive":
                return True
            inside_user = inside_user or id(frame.f_code) in self.path.user
            frame = frame.f_back
        return False
