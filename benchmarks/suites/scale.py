"""Workloads at one size and at ten times that size, or depth."""

from benchmarks.case import JIT, PLAIN
from benchmarks.suites.core import attention, curve, layers, mlp, normal, rnn, rosenbrock
from benchmarks.workload import Step, workload


def residual(xp, rng, depth):
    def loss(*arrays):
        *params, x = arrays
        for weight, bias in zip(params[::2], params[1::2]):
            x = x + 0.1 * xp.tanh(xp.dense(x, weight, bias))
        return xp.square(x).mean()

    return Step(loss, layers(rng, *[128] * (depth + 1)), [normal(rng, 256, 128)])


def pair(name, define, setting, small, **fixed):
    return [
        workload(f"{name}-{setting}-{size}", define, (JIT, PLAIN, "pytorch"), **{setting: size}, **fixed)
        for size in (small, 10 * small)
    ]


CASES = [
    *pair("mlp", mlp, "batch", 1280, inputs=784, hidden=256),
    *pair("attention", attention, "batch", 80),
    *pair("rosenbrock", rosenbrock, "size", 10**6),
    *pair("curve", curve, "size", 10**5),
    *pair("rnn", rnn, "steps", 50),
    *pair("residual", residual, "depth", 10),
]
