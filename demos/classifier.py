"""Is x₁ + x₂ ≥ 1? A network with a hidden layer finds out far sooner than one without."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import autodiff as ad
import nn

OUTPUT = Path(__file__).with_name("output")
POINTS = np.random.default_rng(0).random((1000, 2))
X = np.column_stack([POINTS, np.ones(len(POINTS))]).astype(np.float32)
Y = (POINTS.sum(1) >= 1).astype(np.float32)
PROBE = [[0.41, 0.5, 1]]


def loss(model, x, y):
    return nn.binary_cross_entropy(model(x), y, reduction="sum")


def train(title, model, optimizer, steps):
    """Full-batch steps, with ten reports on the way. Returns the loss at each."""

    @ad.jit
    def step(x, y):
        return optimizer.minimize(lambda: loss(model, x, y))

    print(title)
    losses = []
    for count in range(1, steps + 1):
        losses.append(step(X, Y).item())
        if count % (steps // 10) == 0:
            print(f"  step {count:5}  loss {losses[-1]:7.2f}  accuracy {nn.accuracy(model(X), Y):.1%}")
    print(f"  (0.41, 0.5) scores {model.predict(PROBE).item():.3f}")
    return losses


def main(output=OUTPUT):
    ad.seed(0)
    deep = nn.Sequential(nn.Dense(3, 30, "relu", name="hidden"), nn.Dense(30, 1, "sigmoid", name="output"))
    flat, pushed = nn.Dense(3, 1, "sigmoid"), nn.Dense(3, 1, "sigmoid")
    runs = {
        "hidden layer": (deep, nn.Adam(), 1000),
        "no hidden layer": (flat, nn.Adam(), 1000),
        # Many of its outputs round to exactly 1, where a hand-written log(1 - p) would give NaN.
        "no hidden layer, lr=1": (pushed, nn.Adam(lr=1.0), 10_000),
    }
    curves = {title: train(title, *run) for title, run in runs.items()}

    output.mkdir(exist_ok=True)
    figure, (losses, scores) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for title, curve in curves.items():
        losses.loglog(range(1, len(curve) + 1), curve, label=title)
    losses.set(xlabel="step", ylabel="summed cross-entropy")
    losses.legend()
    figure.colorbar(scores.scatter(*POINTS.T, c=deep.predict(X)[:, 0], s=8, cmap="coolwarm"))
    scores.set(title="score, with the hidden layer", xlabel="x₁", ylabel="x₂", aspect=1)
    figure.savefig(output / "classifier.png")
    ad.draw(loss(deep, X, Y)).save(output / "classifier_graph.svg")
    return deep, flat, pushed


if __name__ == "__main__":
    main()
