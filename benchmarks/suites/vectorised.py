"""Per-sample gradients and a Hessian, beside a Python loop over the same library's `grad`."""

from functools import partial

import numpy as np

import autodiff as ad
from benchmarks.case import JIT, PLAIN, Case
from benchmarks.engines import Job
from benchmarks.suites.core import layers, normal, rosenbrock
from benchmarks.workload import run


def per_sample(engine):
    """256 gradients of a 16-32-1 network."""
    rng = np.random.default_rng(0)
    params, xs, ys = layers(rng, 16, 32, 1), normal(rng, 256, 16), normal(rng, 256, 1)

    @ad.grad
    def gradient(params, x, y):
        w1, b1, w2, b2 = params
        return np.sum((np.tanh(x @ w1 + b1) @ w2 + b2 - y) ** 2)

    def loop(params, xs, ys):
        return [np.stack(grads) for grads in zip(*(gradient(params, x, y) for x, y in zip(xs, ys)))]

    f = loop if engine.variant == "loop" else engine.compile(ad.vmap(gradient, (None, 0, 0)))
    return run(engine, lambda: Job(partial(f, params, xs, ys)))


def hessian(engine):
    """Rosenbrock's function of 100 variables. The loop differentiates once and pulls back each row."""
    work = rosenbrock(np, np.random.default_rng(0), 100)

    def loop(x):
        pullback = ad.vjp(ad.grad(work.f), x)[1]
        return np.stack([pullback(row)[0] for row in np.eye(len(x))])

    f = loop if engine.variant == "loop" else engine.compile(ad.hessian(work.f))
    return run(engine, lambda: Job(partial(f, *work.params)))


ENGINES = (JIT, PLAIN, "autodiff:loop")
CASES = [Case("per-sample-256", ENGINES, per_sample), Case("hessian-100", ENGINES, hessian)]
