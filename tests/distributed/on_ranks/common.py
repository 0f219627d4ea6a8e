import contextlib
from unittest import mock

import numpy as np

import autodiff as ad
import nn
from autodiff import distributed
from autodiff.distributed.world import World

RNG = np.random.default_rng(0)
X = RNG.normal(size=(37, 3))
Y = np.sin(X).sum(1, keepdims=True)
LABELS = (X[:, 0] > 0) + (X[:, 1] > 0.5).astype(int)


def is_last():
    return distributed.rank() == distributed.size() - 1


def uneven(data):
    """Shares of 37 rows; of 30 and 7; or of 30, 0 and 7."""
    edges = {1: [0, 37], 2: [0, 30, 37], 3: [0, 30, 30, 37]}[distributed.size()]
    return data[edges[distributed.rank()] : edges[distributed.rank() + 1]]


def network(seed, *middle, outputs=1):
    ad.seed(seed)
    return nn.Sequential(nn.Dense(3, 5, "tanh", dtype=float), *middle, nn.Dense(5, outputs, dtype=float))


def values(model):
    return {key: tensor.numpy() for key, tensor in model.named_tensors().items()}


def assert_close(ours, theirs, tolerance=1e-11):
    (ours, structure), (theirs, other) = ad.tree.flatten(ours), ad.tree.flatten(theirs)
    assert structure == other, (structure, other)
    for a, b in zip(ours, theirs):
        a, b = (x.numpy() if isinstance(x, ad.Tensor) else x for x in (a, b))
        np.testing.assert_allclose(a, b, tolerance, tolerance, equal_nan=False, strict=True)


def assert_same_everywhere(value):
    first, *others = distributed.allgather(value)
    for other in others:
        np.testing.assert_equal(other, first)


@contextlib.contextmanager
def expecting_calls(allreduces):
    """This many allreduces, and no other collective."""
    with (
        mock.patch.object(World, "add", autospec=True, side_effect=World.add) as add,
        mock.patch.object(World, "gather", autospec=True, side_effect=World.gather) as gather,
    ):
        yield
    assert (add.call_count, gather.call_count) == (allreduces * (distributed.size() > 1), 0)
