"""Measure autodiff beside other engines, one process at a time, and print the tables."""

from __future__ import annotations

import argparse
import compileall
import json
import os
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import page, report
from benchmarks.engines import ENGINES
from benchmarks.results import Results, describe_machine
from benchmarks.suites import SUITES, cases
from benchmarks.worker import PREFIX

ROOT = Path(__file__).parent.parent
PUBLISHED = ROOT / "benchmarks" / "results.json"
CACHING = ("torch.compile", "pytensor")  # the engines that keep compiled code on disk

Key = tuple[str, str, str]  # suite, case, engine


def parse() -> tuple[argparse.Namespace, list[Key]]:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("-s", "--suite", nargs="+", choices=SUITES, default=SUITES, metavar="SUITE", help=", ".join(SUITES))
    add("-w", "--workload", nargs="+", default=["*"], metavar="NAME", help="names, or patterns: 'mlp-*'")
    add(
        "-e",
        "--engine",
        nargs="+",
        choices=ENGINES,
        default=ENGINES,
        metavar="ENGINE",
        help=", ".join(ENGINES),
    )
    add(
        "--results",
        type=Path,
        default=PUBLISHED,
        metavar="FILE",
        help="the JSON file whose cells to replace; with the default, docs/performance.md is rewritten too",
    )
    add(
        "--cache",
        type=Path,
        metavar="DIR",
        help="keep the peers' compiled code here, and skip their start-up",
    )
    add("--report", action="store_true", help="measure nothing: only make the tables from the results")
    options = parser.parse_args()
    known = [(suite, name, case) for suite in options.suite for name, case in cases(suite).items()]
    for pattern in options.workload:
        if not any(fnmatch(name, pattern) for _, name, _ in known):
            parser.error(f"no workload matches {pattern!r}. Choose from: {', '.join(n for _, n, _ in known)}")
    return options, [
        (suite, name, engine)
        for suite, name, case in known
        for engine in case.engines
        if engine.partition(":")[0] in options.engine and any(fnmatch(name, p) for p in options.workload)
    ]


def measure(engine: str, keys: list[Key], results: Results, cache: Path | None) -> None:
    """Run one engine's cells in a process of its own, by default with empty caches."""
    with TemporaryDirectory() as cold:
        folder = (cache or Path(cold)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        environment = os.environ | {
            "TMPDIR": str(folder),  # where torch.compile keeps its precompiled header
            "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
            "NUMBA_CACHE_DIR": str(folder / "numba"),
            "PYTENSOR_FLAGS": f"base_compiledir={folder / 'pytensor'}",
        }
        command = [sys.executable, "-m", "benchmarks.worker", engine, json.dumps(keys)]
        waiting = set(keys)
        with subprocess.Popen(
            command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
        ) as worker:
            for line in worker.stdout or ():
                if line.startswith(PREFIX):
                    key, cell = json.loads(line.removeprefix(PREFIX))
                    if cache and engine in CACHING:
                        cell.pop("startup", None)
                    results.add(*key, cell)
                    waiting.remove(tuple(key))
                    print(*key, report.show(cell, "seconds"), file=sys.stderr)
    for key in waiting:
        results.add(*key, {"error": f"its process ended with status {worker.returncode}"})


def main() -> int:
    options, keys = parse()
    results = Results(options.results)
    if not options.report:
        for package in ("autodiff", "nn"):  # as pip has for the peers, or start-up would include it
            compileall.compile_dir(ROOT / package, quiet=1)
        results.machine = describe_machine()
        for engine in ENGINES:
            if own := [key for key in keys if key[2].partition(":")[0] == engine]:
                measure(engine, own, results, options.cache)
    for suite in dict.fromkeys(suite for suite, _, _ in keys):
        print(f"\n## {suite}\n\n{report.section(suite, results)}")
    if options.results.resolve() == PUBLISHED.resolve():
        page.publish(results, ROOT / "docs")
    return any("error" in results.rows(suite).get(name, {}).get(engine, {}) for suite, name, engine in keys)


if __name__ == "__main__":
    sys.exit(main())
