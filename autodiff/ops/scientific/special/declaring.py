"""How one of SciPy's ufuncs becomes an operation."""

from __future__ import annotations

from typing import Any

import numpy as np

from autodiff.core.primitive import Kind, Primitive, Rule
from autodiff.ops.registry import NUMPY, OPERATIONS, Unsupported, operation


def declare(ufunc: np.ufunc, *rules: Rule | None) -> None:
    """Give `ufunc` its rules. A prefix keeps it apart from our own namesakes, such as `logit`."""
    name = f"special.{ufunc.__name__.lstrip('_')}"

    def forward(*args: Any) -> Any:
        out = ufunc(*args)
        if out.dtype.kind == "c":
            raise TypeError(
                f"{name}: takes real Tensors only. ad.primitive can give it a complex derivative."
            )
        return out

    primitive = Primitive(name, forward, *rules, kind=Kind.ELEMENTWISE)
    public = NUMPY[ufunc] = OPERATIONS[name] = operation(lambda *args: primitive(*args), name)
    public.primitive = primitive  # type: ignore[attr-defined]


def refuse(what: str) -> Rule:
    """A rule that raises, in place of None, which would drop the gradient in silence."""

    def rule(*values: Any) -> Any:
        raise Unsupported(f"scipy.special: there is no derivative with respect to {what}")

    return rule
