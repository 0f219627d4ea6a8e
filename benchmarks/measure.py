"""Clocks, memory, and the fingerprints by which engines are checked against each other."""

from __future__ import annotations

import resource
import statistics
import sys
from collections.abc import Callable, Iterable
from itertools import repeat
from time import perf_counter
from typing import Any

import numpy as np

from benchmarks.case import Cell

BATCH_SECONDS = 0.02
BATCHES = 11
SLOW_BATCHES = 3  # where one call outlasts ten batches
TOLERANCE = {"float32": 1e-3, "float64": 1e-9}


def seconds(call: Callable[[], Any], times: int = 1) -> float:
    """The mean time of a call, with the garbage collector on, as in a user's program."""
    start = perf_counter()
    for _ in repeat(None, times):
        call()
    return (perf_counter() - start) / times


def steady(call: Callable[[], Any]) -> Cell:
    """The time of a call once warm: the median over short batches, and every batch's figure."""
    times = 1
    while (each := seconds(call, times)) * times < BATCH_SECONDS:  # also the warm-up
        times = max(2 * times, int(BATCH_SECONDS / each))
    batches = [seconds(call, times) for _ in range(SLOW_BATCHES if each > 10 * BATCH_SECONDS else BATCHES)]
    return {"seconds": statistics.median(batches), "batches": batches}


def peak_mb() -> float:
    """The most resident memory that this process has held."""
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1e6 if sys.platform == "darwin" else peak * 1024 / 1e6


def fingerprint(arrays: Iterable[Any]) -> list[dict[str, Any]]:
    """For each array its norm and four random projections, which move by about the norm of any error."""
    prints = []
    for array in map(np.asarray, arrays):
        rng, values = np.random.default_rng(0), array.ravel().astype(np.float64)
        projections = [float(rng.standard_normal(values.size) @ values) for _ in range(4)]
        norm = float(np.linalg.norm(values))
        prints.append({"dtype": array.dtype.name, "size": values.size, "norm": norm, "along": projections})
    return prints


def agree(ours: list[dict[str, Any]], theirs: list[dict[str, Any]]) -> bool:
    """Whether two fingerprints are of the same arrays, up to rounding. A NaN agrees with nothing."""
    return len(ours) == len(theirs) and all(
        (a["dtype"], a["size"]) == (b["dtype"], b["size"])
        and np.abs(np.subtract(a["along"], b["along"])).max()
        <= a.get("tolerance", TOLERANCE[b["dtype"]]) * b["norm"]
        for a, b in zip(ours, theirs)
    )
