"""One neuron, y = A x, and a textbook learning rule that turns out to be gradient descent.

The rule is A += rate * (Y - A x) / x. That is SGD on ((Y - A x) / x)² / 2, so autodiff derives it.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import autodiff as ad
import nn

OUTPUT = Path(__file__).with_name("output")
XS = np.array([1, 2, 3, 3.5, 4, 6, 7.5, 8.5, 9])
YS = np.array([2.4, 4.5, 5.5, 6.4, 8.5, 11.7, 16.1, 16.5, 18.3])
RATE = 0.001


def main(output=OUTPUT):
    A = ad.variable(0.4, "A")
    optimizer = nn.SGD([A], lr=RATE)

    def loss(x, y):
        return ((y - A * x) / x) ** 2 / 2

    @ad.jit
    def step(x, y):
        return optimizer.minimize(lambda: loss(x, y))

    by_rule = A.item()
    path = [A.item()]
    for _ in range(3000):
        for x, y in zip(XS, YS):
            step(x, y)
            by_rule += RATE * (y - by_rule * x) / x
        path.append(A.item())
    print(f"A = {A.item():.8f} by autodiff\nA = {by_rule:.8f} by the textbook rule")

    output.mkdir(exist_ok=True)
    figure, (line, progress) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    line.plot(XS, YS, "o", color="gray")
    for epoch in (0, 100, 3000):
        line.plot(XS, path[epoch] * XS, label=f"epoch {epoch}")
    line.set(xlabel="x", ylabel="y")
    line.legend()
    progress.plot(path)
    progress.set(xlabel="epoch", ylabel="A")
    figure.savefig(output / "linear_neuron.png")
    ad.draw(loss(XS[1], YS[1])).save(output / "linear_neuron_graph.svg")
    return A.item()


if __name__ == "__main__":
    main()
