"""Draws the pictures in this folder: `python docs/images/regenerate.py`."""

from pathlib import Path

import numpy as np

import autodiff as ad
import nn


def scalar():
    a, b, c = ad.variable(2.0), ad.variable(-3.0), ad.variable(6.5)
    e = a * b
    d = e + c
    y = np.tanh(d)
    return ad.draw(y)


def cubic():
    """The example that opens the README."""
    x = np.linspace(-1, 1, 100)
    y = np.polyval([-0.8, -0.2, 0.9, 0.5], x)
    a, b, c, d = (ad.variable(0.0, name=name) for name in "abcd")
    optimizer = nn.SGD([a, b, c, d], lr=0.5)

    def loss():
        return np.mean((a * x**3 + b * x**2 + c * x + d - y) ** 2)

    for _ in range(2000):
        optimizer.minimize(loss)
    return ad.draw(loss())


def layers():
    model = nn.Sequential(nn.Dense(3, 30, "relu", name="hidden"), nn.Dense(30, 1, "sigmoid", name="output"))
    return ad.draw(model, np.random.default_rng(0).random((16, 3), np.float32))


def rnn():
    rng = np.random.default_rng(0)
    W, U = ad.variable(rng.normal(size=(8, 8)) / 3), ad.variable(rng.normal(size=(3, 8)))
    h = ad.zeros(8)
    for x in rng.normal(size=(200, 3)):
        h = np.tanh(h @ W + x @ U)
    loss = h.sum()
    return ad.draw(loss, color="gradient", theme="dark")


def nan():
    x, w = ad.variable([4.0, 1.0, -1.0]), ad.variable(0.5)
    with np.errstate(invalid="ignore"):
        z = np.log(x * w)
    loss = z.square().mean()
    return ad.draw(loss)


def vanishing():
    model = nn.Sequential(*[nn.Dense(16, 16, "sigmoid", name=f"layer {i}") for i in range(1, 6)])
    x = np.random.default_rng(0).random((4, 16), np.float32)
    return ad.draw(model, x, depth=1, color="gradient")


def derivative():
    return ad.draw(ad.grad(lambda x: np.sin(x) * x), 1.5)


def kernels():
    w = ad.variable(np.zeros(3))
    optimizer = nn.SGD([w], lr=0.1)

    @ad.jit
    def step(x, y):
        return optimizer.minimize(lambda: (np.tanh(x @ w) - y).square().mean())

    return ad.draw(step, np.ones((100, 3)), np.ones(100))


def main(folder):
    for picture in (scalar, cubic, layers, rnn, nan, vanishing, derivative, kernels):
        ad.seed(0)
        picture().save(folder / f"{picture.__name__}.png")


if __name__ == "__main__":
    main(Path(__file__).parent)
