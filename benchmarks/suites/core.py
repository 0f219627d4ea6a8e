"""The ten workloads that the compiler was tuned on."""

from itertools import pairwise

import numpy as np

from benchmarks.workload import SGD, Gradient, Step, workload


def glorot(rng, n_in, n_out):
    return (rng.uniform(-1, 1, (n_in, n_out)) * np.sqrt(6 / (n_in + n_out))).astype(np.float32)


def layers(rng, *widths):
    """A weight and a bias for each dense layer."""
    return [p for m, n in pairwise(widths) for p in (glorot(rng, m, n), np.zeros(n, np.float32))]


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def poly(xp, rng):
    def loss(a, b, c, d, x, y):
        return xp.square(a * x**3 + b * x**2 + c * x + d - y).mean()

    x = np.linspace(-1, 1, 100)
    y = np.polyval([-0.8, -0.2, 0.9, 0.5], x) + rng.normal(0, 0.04, 100)
    return Step(loss, rng.random(4), [x, y], SGD(0.5))


def xor(xp, rng):
    def loss(w1, b1, w2, b2, x, y):
        return xp.square(xp.sigmoid(xp.dense(xp.sigmoid(xp.dense(x, w1, b1)), w2, b2)) - y).sum()

    return Step(loss, layers(rng, 2, 2, 1), [np.float32([[1, 0]]), np.float32([[1]])], SGD(0.1))


def classifier(xp, rng):
    def loss(w1, b1, w2, b2, x, y):
        p = xp.sigmoid(xp.dense(xp.relu(xp.dense(x, w1, b1)), w2, b2))
        # The 1e-7 keeps the logarithms finite for an engine that is fast enough to train until p saturates.
        return -(y * xp.log(p + 1e-7) + (1 - y) * xp.log(1 - p + 1e-7)).sum()

    x = np.column_stack([rng.random((1000, 2)), np.ones(1000)]).astype(np.float32)
    y = (x[:, :1] + x[:, 1:2] >= 1).astype(np.float32)
    return Step(loss, layers(rng, 3, 30, 1), [x, y])


def mlp(xp, rng, inputs, hidden, batch):
    def loss(w1, b1, w2, b2, x, labels):
        return xp.cross_entropy(xp.dense(xp.relu(xp.dense(x, w1, b1)), w2, b2), labels)

    data = [normal(rng, batch, inputs), rng.integers(10, size=batch)]
    return Step(loss, layers(rng, inputs, hidden, 10), data)


def rosenbrock(xp, rng, size):
    def f(x):
        return xp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    return Gradient(f, [rng.uniform(-1, 1, size)])


def curve(xp, rng, size):
    def loss(p, t, y):
        return xp.sum((p[0] * xp.exp(-p[1] * t) + p[2] * xp.exp(-0.5 * ((t - p[3]) / p[4]) ** 2) - y) ** 2)

    t = np.linspace(0, 10, size)
    y = 2 * np.exp(-0.4 * t) + np.exp(-0.5 * ((t - 5) / 0.7) ** 2) + rng.normal(0, 0.05, size)
    return Gradient(loss, [np.array([1.5, 0.5, 0.8, 4.8, 1.0])], [t, y])


def rnn(xp, rng, steps):
    def loss(wx, b, wh, wy, by, h0, xs, y):
        h = xp.scan(lambda h, x: xp.tanh(xp.dense(x, wx, b) + h @ wh), h0, xs)
        return xp.square(xp.dense(h, wy, by) - y).mean()

    params = [*layers(rng, 8, 32), glorot(rng, 32, 32), *layers(rng, 32, 1)]
    return Step(loss, params, [np.zeros((16, 32), np.float32), normal(rng, steps, 16, 8), normal(rng, 16, 1)])


def attention(xp, rng, batch):
    def loss(wq, wk, wv, x, y):
        return xp.square(xp.attend(x @ wq / 8, x @ wk, x @ wv) - y).mean()

    data = [normal(rng, batch, 64, 64), normal(rng, batch, 64, 64)]
    return Step(loss, [glorot(rng, 64, 64) for _ in "qkv"], data)


CASES = [
    workload("poly", poly),
    workload("xor", xor),
    workload("classifier", classifier),
    workload("mlp-small", mlp, inputs=64, hidden=64, batch=32),
    workload("mlp-large", mlp, inputs=784, hidden=256, batch=128),
    workload("rosenbrock-100", rosenbrock, size=100),
    workload("rosenbrock-1e6", rosenbrock, size=10**6),
    workload("curve-1e5", curve, size=10**5),
    workload("rnn-50", rnn, steps=50),
    workload("attention", attention, batch=8),
]
