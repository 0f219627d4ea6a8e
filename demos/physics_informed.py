"""A network that learns the motion of a damped spring from its equation alone, with no data.

The loss is how far the network u(t) is from u'' + 2 d u' + w² u = 0, with u(0) = 1 and u'(0) = 0. The
derivatives in it come from `ad.grad`, and training differentiates through them in turn.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import autodiff as ad
import nn

OUTPUT = Path(__file__).with_name("output")
DAMPING, FREQUENCY = 0.3, 2.0
TIMES = np.linspace(0, 6, 64, dtype=np.float32)
STEPS = 6000


def exact(t):
    damped = np.sqrt(FREQUENCY**2 - DAMPING**2)
    return np.exp(-DAMPING * t) * (np.cos(damped * t) + DAMPING / damped * np.sin(damped * t))


def main(output=OUTPUT):
    ad.seed(0)
    network = nn.Sequential(nn.Dense(1, 32, "tanh"), nn.Dense(32, 32, "tanh"), nn.Dense(32, 1))
    optimizer = nn.Adam(network.parameters())

    def position(t):
        return network(ad.tensor([t - 3]))[0]  # centred on the span of time

    speed = ad.grad(position)
    acceleration = ad.grad(speed)

    def imbalance(t):
        return acceleration(t) + 2 * DAMPING * speed(t) + FREQUENCY**2 * position(t)

    def loss():
        return ad.vmap(imbalance)(TIMES).square().mean() + (position(0.0) - 1) ** 2 + speed(0.0) ** 2

    @ad.jit
    def step():
        return optimizer.minimize(loss)

    losses = []
    for i in range(STEPS):
        optimizer.lr = 0.01 * 0.02 ** (i / STEPS)
        losses.append(step().item())
        if (i + 1) % 1000 == 0:
            print(f"step {i + 1}: loss {losses[-1]:.2e}")

    t = np.linspace(0, 6, 300)
    learnt = ad.vmap(position)(t).numpy()
    error = np.abs(learnt - exact(t)).max()
    print(f"largest error against the exact solution: {error:.4f}")

    output.mkdir(exist_ok=True)
    figure, (motion, progress) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    motion.plot(t, exact(t), color="lightgray", linewidth=5, label="exact")
    motion.plot(t, learnt, label="network")
    motion.set(xlabel="t", ylabel="u")
    motion.legend()
    progress.semilogy(losses)
    progress.set(xlabel="step", ylabel="loss")
    figure.savefig(output / "physics_informed.png")
    ad.draw(speed(0.0)).save(output / "physics_informed_graph.svg")
    return error


if __name__ == "__main__":
    main()
