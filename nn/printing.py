"""Modules as text."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from nn.module import Module


class _Text(str):
    """Text that shows as it prints when it is the value of a notebook cell."""

    __repr__ = str.__str__


def _is_setting(value: Any) -> bool:
    parts = value if type(value) is tuple and 0 < len(value) < 5 else (value,)
    return all(isinstance(part, int | float) or (type(part) is str and len(part) < 40) for part in parts)


def settings(module: Module) -> str:
    """The module's attributes that are numbers or short text."""
    return ", ".join(
        f"{key}={value!r}"
        for key, value in vars(module).items()
        if key[0] != "_" and key not in ("name", "training") and _is_setting(value)
    )


def outline(model: Module) -> str:
    """A line for each module, indented under the one that holds it."""
    lines: list[str] = []
    above: list[str] = []
    for prefix, module in model._walk():
        while above and not prefix.startswith(above[-1]):
            above.pop()
        label = f"{'  ' * len(above)}{prefix[len(above[-1]) : -1]}: " if above else ""
        parts = [module.extra_repr(), "" if module.name is None else f"name={module.name!r}"]
        lines.append(f"{label}{type(module).__name__}({', '.join(filter(None, parts))})")
        above.append(prefix)
    return "\n".join(lines)


def table(model: Module, weights: bool) -> str:
    """A row for each layer, the totals, and with `weights` the values."""
    rows = [("Layer", "Kind", "Parameters", "Count")]
    for key, module in model.named_modules():
        own = {name: tensor for name, tensor, is_parameter in module._own_tensors() if is_parameter}
        if own or not module.children():
            shapes = [f"{name} {t.shape}{'' if t.requires_grad else ' frozen'}" for name, t in own.items()]
            count = sum(tensor.size for tensor in own.values())
            rows.append(
                (key or str(model.name or ""), type(module).__name__, ", ".join(shapes), f"{count:,}")
            )
    widths = [max(map(len, column)) for column in zip(*rows)]
    lines = ["  ".join([*map(str.ljust, row[:3], widths), row[3].rjust(widths[3])]) for row in rows]
    total = sum(p.size for p in model.parameters())
    trainable = sum(p.size for p in model.parameters() if p.requires_grad)
    lines.append(f"{total:,} parameters, {trainable:,} trainable")
    for key, tensor in model.named_parameters() if weights else ():
        lines += [key, textwrap.indent(np.array2string(tensor.numpy(), precision=4), "  ")]
    return _Text("\n".join(lines))
