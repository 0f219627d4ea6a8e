"""A whole training run, compiling included: `nn.fit` beside a PyTorch loop, on scikit-learn's digits."""

import numpy as np

from benchmarks.case import JIT, Case
from benchmarks.measure import seconds
from benchmarks.suites.models import initialise


def measure(engine):
    """Each library shuffles in its own way, so what has to agree is that the network learns the digits."""
    from sklearn.datasets import load_digits

    images, labels = load_digits(return_X_y=True)
    x, nn = engine.array((images / 16).astype(np.float32)), engine.nn
    model = nn.Sequential(nn.Dense(64, 64), nn.ReLU(), nn.Dense(64, 10))
    initialise(model, engine)
    took = seconds(lambda: engine.fit(model, x, engine.array(labels), epochs=100, batch_size=32))
    accuracy = float(np.mean(engine.numpy(model(x)).argmax(axis=1) == labels))
    if accuracy < 0.99:
        raise AssertionError(f"it got only {accuracy:.1%} of its training data right")
    return {"seconds": took, "accuracy": accuracy}


CASES = [Case("digits", (JIT, "pytorch:indexing", "pytorch"), measure)]
