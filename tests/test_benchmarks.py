"""The benchmarks' harness: what it times is right, and a wrong result never counts."""

import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks import page, report
from benchmarks.measure import agree, fingerprint
from benchmarks.results import Results
from benchmarks.suites import SUITES
from tests.test_docs import ROOT


def cell(seconds, value=1.0):
    return {"seconds": seconds, "fingerprint": fingerprint([np.full(3, value)])}


@pytest.mark.parametrize(
    ("dtype", "rounding", "mistake"), [("float32", 1e-6, 1e-2), ("float64", 1e-14, 1e-7)]
)
def test_agreement_allows_rounding_and_nothing_else(dtype, rounding, mistake):
    x = np.random.default_rng(1).normal(size=(30, 30)).astype(dtype)
    assert agree(fingerprint([x * (1 + rounding)]), fingerprint([x]))
    for wrong in ([x * (1 + mistake)], [x.T], [x * np.nan], [x[1:]], [x.astype(np.float16)], [x, x]):
        assert not agree(fingerprint(wrong), fingerprint([x]))


def test_a_wrong_result_does_not_count(tmp_path):
    results = Results(tmp_path / "results.json")
    for name, ours in (("poly", cell(1e-6)), ("xor", cell(1e-6, value=2.0))):
        results.add("core", name, "autodiff-jit", ours)
        results.add("core", name, "pytorch", cell(8e-6))
    text = report.section("core", results)
    assert "| 8.00× | 8.00× (poly) | mean 2×, each 1× | only 1 of 2 measured |" in text
    assert "`xor` on autodiff-jit failed: its results differ from those of pytorch" in text


def test_the_page_shows_losses_against_the_fastest_peer(tmp_path):
    results = Results(tmp_path / "results.json")
    for name, times in (("poly", (1, 32, 50)), ("xor", (4, 9, 2))):
        for engine, seconds in zip(("autodiff-jit", "jax", "pytorch"), times):
            results.add("core", name, engine, cell(seconds))
    docs = shutil.copytree(ROOT / "docs", tmp_path / "docs", ignore=shutil.ignore_patterns("speed.png"))
    page.publish(Results(results.path), docs)
    text = (docs / "performance.md").read_text(encoding="utf-8")
    assert "| 4.00× | 0.50× (xor) | mean 2×, each 1× | **no** |" in text
    assert all(f"<!-- {suite} -->" in text for suite in SUITES)
    assert (docs / "images" / "speed.png").read_bytes().startswith(b"\x89PNG")


def test_the_command_measures_only_what_it_is_asked_for_and_keeps_the_rest(tmp_path):
    path = tmp_path / "results.json"
    for engine in ("autodiff", "autodiff-jit"):
        options = ["--results", path, "--workload", "pol*", "--engine", engine]
        subprocess.run([sys.executable, "-m", "benchmarks", *options], cwd=ROOT, check=True)
    suites = json.loads(path.read_text())["suites"]
    assert list(suites) == ["core"] and list(suites["core"]) == ["poly"]
    row = suites["core"]["poly"]
    assert agree(row["autodiff-jit"]["fingerprint"], row["autodiff"]["fingerprint"])
