"""The suites. Each module lists its `CASES`, and imports no engine until a case runs."""

from importlib import import_module

from benchmarks.case import Case

SUITES = (
    "core",
    "further",
    "applied",
    "unseen",
    "models",
    "fit",
    "operations",
    "vectorised",
    "scalars",
    "length",
    "scale",
    "ranks",
    "checkpoint",
    "memory",
    "imports",
)


def cases(suite: str) -> dict[str, Case]:
    """The cases of a suite, by name."""
    return {case.name: case for case in import_module(f"benchmarks.suites.{suite}").CASES}
