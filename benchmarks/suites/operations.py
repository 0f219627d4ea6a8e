"""Without jit: the value and gradient of each family of operations, beside HIPS autograd."""

from functools import partial

import numpy as np

from benchmarks.case import PLAIN
from benchmarks.workload import Gradient, workload

# Each is a function of `xp`, a vector of numbers between 0.5 and 1.5, and indices into it.
FAMILIES = {
    "arithmetic": lambda xp, x, i: (x * x + 3 * x - 1) / (x + 2),
    "powers": lambda xp, x, i: x**3 + xp.sqrt(x) + x**1.7,
    "exponentials": lambda xp, x, i: xp.log(xp.exp(x) + 1) + xp.log1p(x) + xp.tanh(x),
    "trigonometry": lambda xp, x, i: xp.sin(x) * xp.cos(x) + xp.arctan(x),
    "selection": lambda xp, x, i: xp.where(x > 1, xp.maximum(x, 1.2), xp.abs(x - 0.7)) + xp.clip(x, 0.6, 1.4),
    "reductions": lambda xp, x, i: xp.mean(x) + xp.max(x) + xp.sum(xp.sum(matrix(x), axis=0) ** 2),
    "statistics": lambda xp, x, i: xp.var(x) + xp.sum(xp.std(matrix(x), axis=1)),
    "cumulative": lambda xp, x, i: xp.cumsum(x) * xp.mean(xp.diff(x) ** 2),
    "broadcasting": lambda xp, x, i: matrix(x) * matrix(x)[0] + matrix(x)[:, :1],
    "shapes": lambda xp, x, i: xp.ravel(xp.transpose(matrix(x))) * xp.roll(x, 3),
    "joins": lambda xp, x, i: xp.concatenate([x, x]) * xp.ravel(xp.stack([x, x])),
    "slices": lambda xp, x, i: x[1:] * x[:-1],
    "gathering": lambda xp, x, i: x[i] * x,
    "sorting": lambda xp, x, i: xp.sort(x) * x,
    "matmul": lambda xp, x, i: matrix(x) @ matrix(x).T,
    "einsum": lambda xp, x, i: xp.einsum("ij,ij->i", matrix(x), matrix(x)),
    "linalg": lambda xp, x, i: linear_algebra(xp, matrix(x)),
    "fft": lambda xp, x, i: xp.abs(xp.fft.fft(x)),
}


def matrix(x):
    return x.reshape((2, 5) if len(x) == 10 else (1000, -1))


def linear_algebra(xp, m):
    n = len(m)
    square = m[:, :n] + n * np.eye(n)
    return xp.linalg.solve(square, m[:, -1]) + xp.linalg.slogdet(square)[1] + xp.linalg.norm(m)


def family(xp, rng, name, size):
    f = FAMILIES[name]
    return Gradient(
        lambda x, i: xp.sum(f(xp, x, i)), [rng.uniform(0.5, 1.5, size)], [rng.integers(size, size=size)]
    )


CASES = [
    workload(f"{name}-{label}", partial(family, name=name), (PLAIN, "autograd"), size=size)
    for label, size in (("10", 10), ("1e6", 10**6))
    for name in FAMILIES
]
