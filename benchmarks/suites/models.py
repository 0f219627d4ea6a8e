"""An Adam step of three models made of each library's own layers, in float32."""

from functools import partial

import numpy as np

from benchmarks.case import JIT, PLAIN, Case
from benchmarks.engines import Job
from benchmarks.suites.core import normal
from benchmarks.workload import run


def cnn(nn, xp, rng):
    """Two convolutions, each with pooling, on 64 images of 28 by 28."""

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Conv2d(1, 16, 3, padding=1), nn.Conv2d(16, 32, 3, padding=1)
            self.pool, self.head = nn.MaxPool2d(2), nn.Dense(32 * 7 * 7, 10)

        def forward(self, x):
            x = self.pool(xp.relu(self.second(self.pool(xp.relu(self.first(x))))))
            return self.head(x.reshape(len(x), -1))

    return Model(), normal(rng, 64, 1, 28, 28), rng.integers(10, size=64)


def lstm(nn, xp, rng):
    """128 units over 32 sequences of 50 steps with 32 inputs, classified from the last output."""

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.lstm, self.head = nn.LSTM(32, 128), nn.Dense(128, 10)

        def forward(self, x):
            return self.head(self.lstm(x)[0][-1])

    return Model(), normal(rng, 50, 32, 32), rng.integers(10, size=32)


def transformer(nn, xp, rng):
    """Two causal blocks, 64 wide with 4 heads, over 16 sequences of 64 characters out of 65."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.before, self.attention = nn.LayerNorm(64), nn.MultiheadAttention(64, 4, batch_first=True)
            self.between, self.up, self.down = nn.LayerNorm(64), nn.Dense(64, 256), nn.Dense(256, 64)

        def forward(self, x):
            h = self.before(x)
            x = x + self.attention(h, h, h, attn_mask=future, is_causal=True, need_weights=False)[0]
            return x + self.down(xp.relu(self.up(self.between(x))))

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.token, self.place = nn.Embedding(65, 64), nn.Embedding(64, 64)
            self.first, self.second = Block(), Block()
            self.norm, self.head = nn.LayerNorm(64), nn.Dense(64, 65)

        def forward(self, x):
            x = self.second(self.first(self.token(x) + self.place.weight))
            return self.head(self.norm(x)).reshape(-1, 65)

    future = xp.asarray(np.triu(np.ones((64, 64), bool), 1))
    return Model(), rng.integers(65, size=(16, 64)), rng.integers(65, size=16 * 64)


def initialise(model, engine):
    """Give a model the same weights on every engine. They are drawn by name, in PyTorch's layouts."""
    rng, weights = np.random.default_rng(1), {}
    for name, weight in sorted(engine.state_dict(model).items()):
        bound = 1 / np.sqrt(np.prod(weight.shape[1:] or weight.shape))
        gain = weight.ndim == 1 and name.endswith("weight")
        weights[name] = (gain + rng.uniform(-bound, bound, weight.shape)).astype(np.float32)
    engine.load_state_dict(model, weights)


def measure(define, engine):
    model, x, labels = define(engine.nn, engine.xp, np.random.default_rng(0))
    initialise(model, engine)
    x, labels = engine.array(x), engine.array(labels)

    def weights():
        return [weight for _, weight in sorted(engine.state_dict(model).items())]

    # Rounding can tip one of the CNN's million relus and maxima, and Adam magnifies that: with the images
    # changed in their last bit, PyTorch's weights move 2e-3 otherwise than its own, about one time in three.
    within = 1e-2 if define is cnn else None
    return run(engine, lambda: Job(engine.train(model, x, labels), weights), within)


CASES = [Case(f.__name__, (JIT, PLAIN, "pytorch"), partial(measure, f)) for f in (cnn, lstm, transformer)]
