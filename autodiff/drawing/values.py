"""Arrays and names, in a few characters each."""

from __future__ import annotations

import unicodedata
from typing import Any

import numpy as np

from autodiff.core.graph import Blank
from autodiff.drawing.picture import Box

_IN_FULL = 4  # elements
_LONGEST_TEXT = 120


def is_kept(value: Any) -> bool:
    """Whether there are numbers to show."""
    return value is not None and type(value) is not Blank


def trouble(value: Any) -> str | None:
    """The worst that is known to be in an array: "NaN", "infinity" or None."""
    if not is_kept(value) or np.isfinite(value).all():
        return None
    return "NaN" if np.isnan(value).any() else "infinity"


def magnitude(value: Any) -> float | None:
    """The root mean square, computed so that it neither overflows nor underflows."""
    if not is_kept(value) or value.size == 0:
        return None
    sizes = np.abs(value).astype(np.float64)
    peak = float(sizes.max())
    with np.errstate(under="ignore"):
        return peak * float(np.sqrt(np.mean((sizes / peak) ** 2))) if 0 < peak < np.inf else peak


def number(x: Any, digits: int = 4) -> str:
    if isinstance(x, int):
        return str(x)
    return f"{x + 0:.{digits}g}".replace("nan", "NaN").replace("e-0", "e-").replace("e+0", "e+")


def _listed(values: Any) -> str:
    return f"[{', '.join(map(_listed, values))}]" if isinstance(values, list) else number(values, 3)


def summary(value: Any) -> str:
    """A small array in full; of a larger one, the range and how many elements are not finite."""
    array = np.asarray(value)
    if array.ndim == 0:
        return number(array.item())
    if array.size <= _IN_FULL:
        return _listed(array.tolist()) if array.size else "empty"
    if array.dtype == bool:
        return f"{array.sum():,} True"
    finite = array[np.isfinite(array)]
    parts = []
    if finite.size and array.dtype.kind == "c":
        parts.append(f"abs ≤ {number(np.abs(finite).max().item(), 3)}")
    elif finite.size:
        low, high = number(finite.min().item(), 3), number(finite.max().item(), 3)
        parts.append(f"all {low}" if low == high else f"{low} … {high}")
    nans = int(np.isnan(array).sum())
    parts += [f"{n:,} {what}" for n, what in ((nans, "NaN"), (array.size - finite.size - nans, "inf")) if n]
    return ", ".join(parts)


def description(box: Box) -> str:
    """The line under a box's heading: its role, shape and dtype."""
    if box.value is None:
        return ""
    role = box.kind if box.is_leaf and box.name is not None else "result" if box.is_result else ""
    dtype = "" if box.value.dtype == np.float64 else str(box.value.dtype)
    return " ".join(filter(None, (role and f"{role},", str(box.value.shape or "scalar"), dtype)))


def rows(box: Box) -> list[tuple[str, Any]]:
    """The arrays of a box that have numbers to show, each with its label."""
    return [(label, array) for label, array in (("value", box.value), ("grad", box.grad)) if is_kept(array)]


def printable(text: str) -> str:
    """Users' text on one line, with the characters that XML forbids or a terminal obeys spelled out."""
    if len(text) > _LONGEST_TEXT:
        text = text[: _LONGEST_TEXT - 1] + "…"
    unsafe = ("Cc", "Cs", "Cn", "Zl", "Zp")
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in unsafe else c for c in text)
