"""The memory that `ad.checkpoint` saves, and the time that it costs."""

from functools import partial

import numpy as np

import autodiff as ad
from benchmarks.case import PLAIN, Case
from benchmarks.engines import Job
from benchmarks.workload import run


def block(x):
    for _ in range(10):
        x = np.tanh(x) * x + 0.5
    return x


def measure(engine):
    """Ten blocks of ten layers, on 2 MB of numbers."""
    apply = ad.checkpoint(block) if engine.variant == "checkpoint" else block

    def f(x):
        for _ in range(10):
            x = x + 0.1 * apply(x)
        return np.sum(x)

    x = np.random.default_rng(0).uniform(-1, 1, 250_000)
    return run(engine, lambda: Job(partial(ad.value_and_grad(f), x)))


CASES = [Case("depth-100", ("autodiff:checkpoint", PLAIN), measure)]
