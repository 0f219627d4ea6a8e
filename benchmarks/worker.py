"""One engine's process: `python -m benchmarks.worker ENGINE CELLS` prints a line of JSON for each cell."""

from __future__ import annotations

import json
import multiprocessing
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks import engines, suites
from benchmarks.case import Cell

PREFIX = "cell: "  # tells our lines from whatever an engine prints


def measure(suite: str, name: str, column: str) -> Cell:
    engine.choose(column.partition(":")[2])
    return suites.cases(suite)[name].measure(engine)


def isolate(*key: str) -> Cell:
    """Measure in a fork of this process, which has imported the engine and has not yet used it."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(measure, *key).result()


if __name__ == "__main__":
    engine = engines.load(sys.argv[1])
    for key in json.loads(sys.argv[2]):
        try:
            cell = isolate(*key) if engine.isolated else measure(*key)
        except Exception as error:
            traceback.print_exc()
            cell = {"error": f"{type(error).__name__}: {error}".replace(f"{Path.cwd()}/", "")}
        if not engine.isolated:
            cell = {figure: value for figure, value in cell.items() if not figure.endswith("_mb")}
        print(PREFIX + json.dumps([key, cell]), flush=True)
