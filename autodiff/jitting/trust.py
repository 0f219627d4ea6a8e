"""Whose code is whose, and which of the things that we cannot look into are known to be pure."""

from __future__ import annotations

import enum
import os
import sys
from types import CodeType

from autodiff.core.origin import Line, is_library


class Author(enum.Enum):
    OURS = enum.auto()  # autodiff and nn
    FOREIGN = enum.auto()  # the standard library, NumPy and SciPy: judged by name, never followed
    USER = enum.auto()  # all the rest, other packages included: followed instruction by instruction


_STANDARD = os.path.join(os.path.dirname(enum.__file__), "")
_PURE_MODULES = frozenset({
    "abc", "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "enum",
    "fractions", "functools", "heapq", "itertools", "math", "numbers", "numpy", "operator", "scipy", "string",
    "types", "typing",
})  # fmt: skip
_IMPURE_MODULES = (
    "numpy.ctypeslib", "numpy.matlib", "numpy.random", "numpy.testing", "scipy.cluster", "scipy.datasets",
    "scipy.io", "scipy.linalg.interpolative", "scipy.optimize", "scipy.sparse", "scipy.spatial.transform",
    "scipy.stats",
)  # fmt: skip
_IMPURE_NAMES = frozenset({
    "__import__", "breakpoint", "eval", "exec", "globals", "input", "open", "print", "datetime64", "fromfile",
    "fromregex", "genfromtxt", "get_printoptions", "geterr", "info", "load", "loadtxt", "memmap",
    "open_memmap", "save", "savetxt", "savez", "savez_compressed", "set_printoptions", "seterr",
    "show_config",
})  # fmt: skip
# Attributes that lead from a harmless object to a file, to raw memory or to the interpreter's insides.
BACK_DOORS = frozenset({
    "tofile", "dump", "ctypes", "__array_interface__", "__globals__", "__closure__", "__subclasses__",
    "__builtins__", "f_back", "f_globals", "f_locals",
})  # fmt: skip


def author(code: CodeType, module: str | None) -> Author:
    """Who wrote this code, which runs in the module of this name."""
    file = code.co_filename
    if is_library(code):
        return Author.OURS
    if file == "<string>":  # the methods that `dataclass` and `namedtuple` write
        return Author.FOREIGN if (module or "").startswith("namedtuple_") else author_of_module(module)
    standard = file.startswith(_STANDARD) and "-packages" not in file[len(_STANDARD) :]
    if standard or file.startswith("<frozen ") or (module or "").partition(".")[0] in ("numpy", "scipy"):
        return Author.FOREIGN
    return Author.USER


def users_line() -> Line:
    """The user's line that is running now."""
    frame = sys._getframe(1)
    while frame.f_back:
        module = frame.f_globals.get("__name__")
        if author(frame.f_code, module) is Author.USER and not is_pandas(module):
            break
        frame = frame.f_back
    return Line(frame.f_code.co_filename, frame.f_lineno)


def author_of_module(name: str | None) -> Author:
    """Who wrote the module of this name, or a class in it."""
    root = (name or "").partition(".")[0]
    if root in ("autodiff", "nn"):
        return Author.OURS
    return Author.FOREIGN if root in ("numpy", "scipy") or root in sys.stdlib_module_names else Author.USER


def is_pandas(module: str | None) -> bool:
    return (module or "").partition(".")[0] == "pandas"


def is_nns(kind: type) -> bool:
    """Whether this class is one of nn's, or is built on one."""
    return any(base.__module__.startswith("nn.") for base in kind.__mro__)


def is_pure_module(name: str | None) -> bool:
    """Whether this module's functions depend on their arguments alone, but for those named above."""
    name = (name or "").lstrip("_")
    if name.startswith("namedtuple_"):
        return True
    return name.partition(".")[0] in _PURE_MODULES and not name.startswith(_IMPURE_MODULES)


def is_pure(module: str | None, name: str) -> bool:
    """Whether this foreign function or class depends on its arguments alone, and changes nothing else."""
    return is_pure_module(module) and name not in _IMPURE_NAMES


def has_effects(code: CodeType, module: str) -> bool:
    """Whether this code of ours touches files, the screen or other ranks, or looks behind a recording."""
    if module == "autodiff.distributed.collectives":
        return code.co_name == "require_plain"
    if module.startswith("nn."):
        return code.co_qualname in ("save", "load", "fit")
    return module.startswith(("autodiff.drawing", "autodiff.testing"))
