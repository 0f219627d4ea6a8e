"""The raw figures, as a JSON file in which single cells can be measured again."""

from __future__ import annotations

import json
import os
import platform
from importlib.metadata import distributions
from pathlib import Path

from benchmarks.case import Cell, Row
from benchmarks.measure import agree
from benchmarks.suites import cases

PACKAGES = ("numpy", "llvmlite", "torch", "jax", "pytensor", "numba", "autograd", "micrograd")


class Results:
    """The cells in the file at `path`, by suite, case and engine."""

    def __init__(self, path: Path) -> None:
        self.path = path
        saved = json.loads(path.read_text()) if path.exists() else {"machine": "", "suites": {}}
        self.machine, self.suites = saved["machine"], saved["suites"]

    def add(self, suite: str, name: str, engine: str, cell: Cell) -> None:
        """Keep a cell. The file is whole after each one, so an interrupted run loses nothing."""
        self.suites.setdefault(suite, {}).setdefault(name, {})[engine] = cell
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(".tmp")
        draft.write_text(json.dumps({"machine": self.machine, "suites": self.suites}) + "\n")
        draft.replace(self.path)

    def rows(self, suite: str) -> dict[str, Row]:
        """A suite's cells. One whose results differ from its row's reference has an error for its figures."""
        saved = self.suites.get(suite, {})
        return {
            name: _checked({engine: saved[name][engine] for engine in case.engines if engine in saved[name]})
            for name, case in cases(suite).items()
            if name in saved
        }


def _checked(row: Row) -> Row:
    prints = {engine: cell["fingerprint"] for engine, cell in row.items() if "fingerprint" in cell}
    reference = next(reversed(prints), "")
    return row | {
        engine: {"error": f"its results differ from those of {reference}"}
        for engine, found in prints.items()
        if not agree(found, prints[reference])
    }


def describe_machine() -> str:
    """The processor, and the versions of whatever is measured."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    models = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    installed = {found.name.lower(): found.version for found in distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    processor = models[0] if models else platform.machine()
    return f"{os.cpu_count()} cores of {processor}; Python {platform.python_version()}, {versions}"
