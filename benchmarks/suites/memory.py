"""Long runs, over which resident memory should stay flat."""

import gc
from functools import partial
from time import perf_counter

import numpy as np
import psutil

import autodiff as ad
from benchmarks.case import JIT, PLAIN, Case
from benchmarks.suites.core import mlp, xor


def growth(call, times, warm_up):
    """How much resident memory grows over `times` calls, once the first few have paid for set-up."""
    process = psutil.Process()
    for _ in range(warm_up):
        call()
    before, start = process.memory_info().rss, perf_counter()
    for _ in range(times):
        call()
    return {"seconds": perf_counter() - start, "grown_mb": (process.memory_info().rss - before) / 1e6}


def steps(times, engine):
    gc.disable()
    return growth(engine.step(xor(engine.xp, np.random.default_rng(0))).call, times, 100)


def kept_losses(engine):
    """Each step has 2 MB of activations, which a loss kept in a list must not hold on to."""
    work = mlp(engine.xp, np.random.default_rng(0), inputs=16, hidden=256, batch=1024)
    params, losses = [ad.variable(p) for p in work.params], []

    def step():
        losses.append(work.f(*params, *work.data))
        losses[-1].backward()

    return growth(step, 1000, 10)


def compilations(engine):
    """Each function has its own length of input, so no two share their native code."""
    lengths = iter(range(2, 10**6))

    def compile_one():
        f, x = engine.compile(lambda x: np.sum(np.tanh(x) * x)), np.ones(next(lengths))
        for _ in range(engine.calls_to_compile):
            f(x)

    return growth(compile_one, 1000, 10)


CASES = [
    Case("million-steps", (JIT,), partial(steps, 10**6)),
    Case("100000-steps", (PLAIN,), partial(steps, 10**5)),
    Case("1000-kept-losses", (PLAIN,), kept_losses),
    Case("1000-compilations", (JIT,), compilations),
]
