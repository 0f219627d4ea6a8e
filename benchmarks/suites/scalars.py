"""Without jit: graphs of scalars, built and differentiated, beside micrograd."""

from functools import partial

import numpy as np

from benchmarks.case import PLAIN, Case
from benchmarks.engines import Job
from benchmarks.workload import run


def chain(x, y):
    """300 operations deep, since micrograd recurses."""
    for _ in range(150):
        x = x * 0.99 + y
    return x


def expression(a, b):
    """A mixture of every operation that micrograd has."""
    for _ in range(10):
        c = (a * b + b**3) / (1 + a * a)
        a, b = (c - a).relu() + 0.5, (a - c) * 0.1
    return a + b


def network(*weights):
    """A 16-16-1 network, one number at a time."""
    weights = iter(weights)
    hidden = [sum((next(weights) * (i / 16) for i in range(16)), next(weights)).relu() for _ in range(16)]
    return (sum((next(weights) * h for h in hidden), next(weights)) - 1) ** 2


def measure(f, count, engine):
    values = np.random.default_rng(0).uniform(-1, 1, count).tolist()

    def call():
        variables = [engine.variable(value) for value in values]
        f(*variables).backward()
        return [variable.grad for variable in variables]

    return run(engine, lambda: Job(call))


CASES = [
    Case(f.__name__, (PLAIN, "micrograd"), partial(measure, f, count))
    for f, count in ((chain, 2), (expression, 2), (network, 17 * 17))
]
