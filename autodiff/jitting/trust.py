"""Whose code is whose, and which of the things that we cannot look into are known to be pure."""

from __future__ import annotations

import enum
import functools
import os
import sys
import sysconfig
from typing import Any

from autodiff.core.origin import is_library


class Author(enum.Enum):
    OURS = enum.auto()  # autodiff and nn
    FOREIGN = enum.auto()  # the standard library, NumPy and SciPy: judged by name, never followed
    USER = enum.auto()  # all the rest, other packages included: followed instruction by instruction


_STANDARD = os.path.join(sysconfig.get_path("stdlib"), "")
_PURE_MODULES = frozenset(
    "abc bisect builtins cmath collections contextlib copy dataclasses enum fractions functools heapq "
    "itertools math numbers numpy operator scipy string types typing".split()
)
_IMPURE_MODULES = (
    "numpy.random", "numpy.testing", "numpy.ctypeslib", "scipy.io", "scipy.stats", "scipy.datasets",
    "scipy.cluster", "scipy.sparse", "scipy.optimize",
)  # fmt: skip
_IMPURE_NAMES = frozenset(
    "__import__ breakpoint eval exec exit globals help input open print quit "
    "fromfile fromregex genfromtxt load loadtxt memmap save savetxt savez savez_compressed datetime64 "
    "geterr seterr get_printoptions set_printoptions info show_config".split()
)


def author(code: Any, module: str | None) -> Author:
    """Who wrote this code, which runs in the module of this name."""
    if is_library(code):
        return Author.OURS
    if code.co_filename == "<string>" and author_of_module(module) is not Author.USER:
        return author_of_module(module)  # the methods that `dataclass` writes
    return Author.FOREIGN if _is_foreign(code.co_filename, module) else Author.USER


@functools.lru_cache(4096)
def _is_foreign(file: str, module: str | None) -> bool:
    if (module or "").partition(".")[0] in ("numpy", "scipy") or file.startswith("<frozen "):
        return True
    return file.startswith(_STANDARD) and "-packages" not in file[len(_STANDARD) :]


def author_of_module(name: str | None) -> Author:
    """Who wrote the module of this name, or a class in it."""
    root = (name or "").partition(".")[0]
    if root in ("autodiff", "nn"):
        return Author.OURS
    if root == "__main__":
        return Author.USER
    return Author.FOREIGN if root in ("numpy", "scipy") or root in sys.stdlib_module_names else Author.USER


def is_pure_module(name: str | None) -> bool:
    """Whether this module's functions depend on their arguments alone, but for those named above."""
    name = (name or "").lstrip("_")
    return name.partition(".")[0] in _PURE_MODULES and not name.startswith(_IMPURE_MODULES)


def is_pure(module: str | None, name: str) -> bool:
    """Whether this foreign function or class depends on its arguments alone, and changes nothing else."""
    return is_pure_module(module) and name not in _IMPURE_NAMES
