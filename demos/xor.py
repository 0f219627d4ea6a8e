"""Learn exclusive or with the smallest network that can: two hidden units and one output."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import autodiff as ad
import nn

OUTPUT = Path(__file__).with_name("output")
INPUTS = np.float32([[0, 0], [1, 0], [0, 1], [1, 1]])
TARGETS = np.float32([[0], [1], [1], [0]])


def network():
    return nn.Sequential(nn.Dense(2, 2, "sigmoid", name="hidden"), nn.Dense(2, 1, "sigmoid", name="output"))


def train(model):
    """10,000 epochs, one sample a step. Returns the mean loss of each epoch."""
    optimizer = nn.SGD(model.parameters(), lr=0.1)

    @ad.jit
    def step(x, y):
        return optimizer.minimize(lambda: nn.mse(model(x), y))

    samples = list(zip(INPUTS, TARGETS))
    return [sum(step(x, y).item() for x, y in samples) / len(samples) for _ in range(10_000)]


def main(output=OUTPUT, seed=0):
    ad.seed(seed)
    curves = []
    while True:
        model = network()
        curves.append(train(model))
        if np.abs(model.predict(INPUTS) - TARGETS).max() < 0.25:
            break
        print(f"Start {len(curves)} stuck at a loss of {curves[-1][-1]:.3f}. Restarting from new weights.")

    print(f"Start {len(curves)} learned it, with a loss of {curves[-1][-1]:.5f}.\n")
    for (left, right), (answer,) in zip(INPUTS, model.predict(INPUTS)):
        print(f"{left:.0f} xor {right:.0f} = {answer:.0f}  ({answer:.4f})")
    print()
    print(model.summary(weights=True))

    output.mkdir(exist_ok=True)
    figure, (losses, surface) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for number, curve in enumerate(curves, 1):
        losses.semilogy(curve, label=f"start {number}")
    losses.set(xlabel="epoch", ylabel="squared error")
    losses.legend()
    grid = np.stack(np.meshgrid(*[np.linspace(0, 1, 100)] * 2), -1)
    figure.colorbar(surface.imshow(model.predict(grid)[..., 0], origin="lower", extent=(0, 1, 0, 1)))
    surface.set(title="output", xlabel="first input", ylabel="second input")
    figure.savefig(output / "xor.png")
    ad.draw(nn.mse(model(INPUTS[1]), TARGETS[1])).save(output / "xor_graph.svg")
    return model


if __name__ == "__main__":
    main()
