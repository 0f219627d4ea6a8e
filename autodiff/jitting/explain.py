"""`.explain()`: what was compiled, what was not, and why."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from autodiff.jitting.cache import Cache
    from autodiff.jitting.compiled import Compiled

_CALLS = {"numpy": "calls NumPy", "standby": "if nearly singular, calls NumPy"}


def explain(cache: Cache) -> str:
    """The programs of a jitted function, their kernels, and the reason for each compilation and refusal."""
    programs = cache.programs
    lines = [
        f"{cache.name}: {len(programs)} program(s), {cache.hits} compiled call(s), {cache.plain_calls} plain"
    ]
    if not cache.enabled:
        lines.append("compilation is off: AUTODIFF_JIT=0")
    for number, program in enumerate(programs, 1):
        lines += _describe(number, program)
    lines += [f"ran plainly: {reason}" for reason in cache.refusals]
    return "\n".join(lines)


def _describe(number: int, program: Compiled) -> Iterator[str]:
    executable = program.executable
    yield f"program {number} ({program.reason}), {'native code' if executable.native else 'on NumPy'}"
    inputs = [f"{place.label} {var.dtype}{list(var.shape)}" for _, place, var in program.sources]
    more = f" and {len(inputs) - 12} more" if len(inputs) > 12 else ""
    yield f"  inputs: {', '.join(inputs[:12]) or 'none'}{more}"
    yield f"  guards: {len(program.guards.items)}"
    for label, size in program.compared:
        yield f"  compares `{label}` ({size:,} bytes) at each call; an argument or a Tensor costs nothing"
    for check in program.checks:
        yield f"  checks {check}"
    steps = Counter((step.kind, step.shape, step.operations) for step in executable.steps)
    for (kind, shape, operations), count in steps.items():
        what = _CALLS.get(kind, f"{kind} kernel")
        yield f"  {what} {list(shape)}: {', '.join(operations)}" + (f" ({count} times)" if count > 1 else "")
