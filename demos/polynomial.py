"""Fit a cubic to noisy points by gradient descent, and compare it with np.polyfit."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import autodiff as ad
import nn

OUTPUT = Path(__file__).with_name("output")
rng = np.random.default_rng(0)
TRUE = (-0.8, -0.2, 0.9, 0.5)
xs = np.linspace(-1, 1, 100)
ys = np.polyval(TRUE, xs) + rng.normal(0, 0.04, xs.size)


def main(output=OUTPUT):
    a, b, c, d = coefficients = [ad.variable(rng.random(), name) for name in "abcd"]
    optimizer = nn.SGD(coefficients, lr=0.5)

    def loss(x, y):
        return (a * x**3 + b * x**2 + c * x + d - y).square().mean()

    @ad.jit
    def step(x, y):
        return optimizer.minimize(lambda: loss(x, y))

    fits = {"start": [v.item() for v in coefficients]}
    for count in range(1, 2001):
        step(xs, ys)
        if count in (75, 2000):
            fits[f"{count} steps"] = [v.item() for v in coefficients]

    print(" " * 10, *(f"{name:>10}" for name in "abcd"))
    for label, values in (fits | {"np.polyfit": np.polyfit(xs, ys, 3), "true": TRUE}).items():
        print(f"{label:10}", *(f"{value:10.6f}" for value in values))

    output.mkdir(exist_ok=True)
    figure, panels = plt.subplots(1, 3, figsize=(11, 3.5), sharey=True, layout="constrained")
    for panel, (label, values) in zip(panels, fits.items()):
        panel.plot(xs, ys, ".", color="gray")
        panel.plot(xs, np.polyval(values, xs))
        panel.set(title=label, xlabel="x")
    figure.savefig(output / "polynomial.png")
    ad.draw(loss(xs, ys)).save(output / "polynomial_graph.svg")
    return fits


if __name__ == "__main__":
    main()
