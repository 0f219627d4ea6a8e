"""The instructions that a call ran, and what they name."""

from __future__ import annotations

import dis
import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType
from typing import Any, NamedTuple

from autodiff.core.origin import Line

_KINDS = {
    **dict.fromkeys(("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS"), "global"),
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), "global"),
    **dict.fromkeys(("LOAD_DEREF", "STORE_DEREF", "DELETE_DEREF"), "cell"),
    **dict.fromkeys(("LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF"), "cell"),
    **dict.fromkeys(("LOAD_ATTR", "LOAD_METHOD", "LOAD_SUPER_ATTR", "IMPORT_FROM"), "attribute"),
    **dict.fromkeys(("STORE_ATTR", "DELETE_ATTR"), "attribute"),
    "IMPORT_NAME": "import",
}
# Code that names one of these can read any attribute.
_REFLECTIVE = frozenset({
    "getattr", "hasattr", "setattr", "delattr", "vars", "dir", "__dict__", "__getattribute__", "__setattr__",
    "format", "format_map", "attrgetter", "methodcaller", "asdict", "astuple", "replace", "deepcopy",
})  # fmt: skip


class Use(NamedTuple):
    """An instruction that names something: `np.random.rand` is the global `np` with two more steps."""

    kind: str  # "global", "cell", "import", "attribute", "text" or "is"
    name: str
    writes: bool
    steps: tuple[Any, ...]  # the attributes, and the constant subscripts as 1-tuples, taken from it at once
    line: Line


def nested(code: CodeType) -> Iterator[CodeType]:
    """`code` and the code of the functions defined in it."""
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from nested(constant)


def line_at(code: CodeType, offset: int) -> Line:
    numbers = (number for start, stop, number in code.co_lines() if start <= offset < stop)
    return Line(code.co_filename, next(numbers, None) or code.co_firstlineno)


@functools.lru_cache(256)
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
        if name == "IMPORT_NAME" and instructions[i - 2].argval:
            kind, value = "import", "." + value
        elif name in _KINDS:
            kind = _KINDS[name]
        elif name == "LOAD_CONST" and type(value) is str:
            kind = "text"
        elif name in ("MATCH_CLASS", "PUSH_EXC_INFO"):  # a handler may be catching an AttributeError
            kind, value = "attribute", "__dict__"
        elif name == "IS_OP" and instructions[i - 1].argrepr not in ("None", "True", "False"):
            kind, value = "is", ""
        else:
            continue
        steps = tuple(_steps(instructions, i + 1)) if name.startswith("LOAD") else ()
        line = Line(file, (instruction.positions and instruction.positions.lineno) or code.co_firstlineno)
        use = Use(kind, value, name.startswith(("STORE", "DELETE")), steps, line)
        uses.update(dict.fromkeys(offsets[i], use))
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


@functools.lru_cache(256)
def _computes_a_name(code: CodeType) -> bool:
    """Whether `code` calls `getattr` with a name that is not written out."""
    if "getattr" not in code.co_names:
        return False
    steps = " ".join(i.argval if i.argval == "getattr" else i.opname for i in dis.get_instructions(code))
    return re.search(r"getattr (?!LOAD_(FAST|FAST_BORROW|DEREF) (LOAD_ATTR )*LOAD_CONST)", steps) is not None


@dataclass
class Path:
    """The code that ran, by identity."""

    user: dict[int, tuple[CodeType, set[int]]] = field(default_factory=dict)  # with the offsets that ran
    ours: dict[int, CodeType] = field(default_factory=dict)  # nn's: autodiff reads no objects' attributes
    guessing: bool = False  # nothing has run yet, so any function or attribute within reach might

    def uses(self, code: CodeType) -> list[Use]:
        """What the instructions of `code` that ran name."""
        offsets = self.user[id(code)][1]
        return [use for offset, use in _uses(code, code.co_filename).items() if offset in offsets]

    def assume(self, code: CodeType) -> None:
        """Count all of `code` as run, with the functions defined in it."""
        for each in nested(code):
            self.user[id(each)] = each, set(range(0, len(each.co_code), 2))

    def absorb(self, other: Path) -> bool:
        """Add another path to this one, and say whether that added anything."""
        grew = not other.ours.keys() <= self.ours.keys()
        self.ours |= other.ours
        for key, (code, offsets) in other.user.items():
            known = self.user.setdefault(key, (code, set()))[1]
            grew |= not offsets <= known
            known |= offsets
        return grew

    def skipped_by(self, other: Path) -> tuple[CodeType, int] | None:
        """An instruction that only this path ran, within the code that both entered."""
        for key, (code, offsets) in self.user.items():
            if key in other.user and (skipped := offsets - other.user[key][1]):
                return code, min(skipped)
        return None


class Names:
    """What a path's code can do to any object that it gets hold of."""

    def __init__(self, path: Path) -> None:
        uses = [use for code, _ in path.user.values() for use in path.uses(code)]
        variables = {use.name for use in uses if use.kind in ("global", "cell")}
        ours = {name for code in path.ours.values() for name in code.co_names}
        if ours & {"getattr", "hasattr", "vars"}:
            ours |= {text for code in path.ours.values() for text in code.co_consts if type(text) is str}
        self.users = {use.name: use.line for use in uses if use.kind == "attribute"}
        self.attributes = self.users.keys() | ours
        self.written = {use.name for use in uses if use.writes and use.kind == "attribute"}
        self.texts = {use.name for use in uses if use.kind == "text" and use.name.isidentifier()}
        self.reflective = (
            path.guessing or bool((self.users.keys() | variables) & _REFLECTIVE) or "copy" in variables
        )
        # The attributes that it may look for without finding them.
        self.sought = self.texts | self.users.keys() if self.reflective else set()
        self.lists_members = "vars" in ours  # as `Module.parameters` does
        self.computes_names = any(map(_computes_a_name, path.ours.values()))
        self.takes_identity = bool(variables & {"id", "hash"})
        self.compares_identity = self.takes_identity or any(use.kind == "is" for use in uses)

    def expects(self, name: str) -> bool:
        """Whether these flags allow for a call of the foreign function of this name."""
        if name in _REFLECTIVE or name == "copy":
            return self.reflective
        return self.takes_identity if name in ("id", "hash") else name not in ("is_", "is_not")
