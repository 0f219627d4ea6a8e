"""Long programs at two lengths: time should grow as the length does."""

from functools import partial

import numpy as np

from benchmarks.case import JIT, PLAIN, Case
from benchmarks.measure import fingerprint, peak_mb, seconds
from benchmarks.workload import Gradient, workload


def chain(operations, engine):
    """Scalar operations, forward and backward, timed once."""
    before, x = peak_mb(), engine.variable(0.5)

    def call():
        y = x
        for _ in range(operations // 2):
            y = y * 0.999999 + x
        y.backward()

    cell = {"seconds": seconds(call), "peak_mb": peak_mb(), "added_mb": peak_mb() - before}
    return cell | {"fingerprint": fingerprint([engine.numpy(x.grad)])}


def elements(xp, rng, size):
    def f(x):
        total = 0.0
        for i in range(size):
            total = total + x[i] ** 2
        return total

    return Gradient(f, [rng.random(size)])


def pendulum(xp, rng, steps):
    """A Python loop of Euler steps, for 16 damped pendulums. Its start-up is the time to compile."""

    def f(p, angle):
        speed = np.zeros(16)
        for _ in range(steps):
            speed = speed - 0.01 * (p[0] * xp.sin(angle) + p[1] * speed)
            angle = angle + 0.01 * speed
        return xp.sum(angle**2)

    return Gradient(f, [np.array([9.8, 0.1])], [rng.uniform(-1, 1, 16)])


CASES = [
    Case("chain-1e5", (PLAIN, "pytorch"), partial(chain, 10**5)),
    Case("chain-1e6", (PLAIN, "pytorch"), partial(chain, 10**6)),
    workload("elements-1e3", elements, (PLAIN, "pytorch"), size=10**3),
    workload("elements-1e4", elements, (PLAIN, "pytorch"), size=10**4),
    workload("loop-100", pendulum, (JIT, PLAIN), steps=100),
    workload("loop-1000", pendulum, (JIT, PLAIN), steps=1000),
]
