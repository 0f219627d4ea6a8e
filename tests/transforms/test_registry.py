"""The careful sweep and vmap go by kind, so every operation is put through them."""

import numpy as np
import pytest

import autodiff as ad
from autodiff.core.careful import CarefulSweep
from autodiff.program import batch
from tests.ops.cases import ALL
from tests.ops.harness import seeded_examples
from tests.ops.properties import assert_same, inexact, lift

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


def pulled(example, values, careful):
    """The gradients for a cotangent that is mostly zero. A tracking argument makes the sweep careful."""
    floats = [i for i, value in enumerate(values) if inexact(value)]

    def f(*xs):
        given = dict(zip(floats, xs))
        results = example.ours(
            *[given[i] if i in given else ad.Tensor(value) for i, value in enumerate(values)]
        )
        return [result for result in results if inexact(result)]

    rng = np.random.default_rng(0)
    results, pullback = ad.vjp(f, *[lift(values[i]) if careful else values[i] for i in floats])
    return pullback([(rng.random(result.shape) < 0.4).astype(result.dtype) for result in results])


@pytest.mark.parametrize("case", ALL, ids=str)
def test_masks_drop_nothing_that_was_reached(case):
    for example in seeded_examples(case, 3):
        values = example.sample(case.dtypes[0])
        assert_same(pulled(example, values, True), pulled(example, values, False), case.slack)


def test_that_comparison_is_between_the_two_sweeps(monkeypatch):
    (example,) = seeded_examples(next(case for case in ALL if case.name == "sin"), 1)
    monkeypatch.delattr(CarefulSweep, "gradients")
    pulled(example, example.sample("float64"), False)
    with pytest.raises(AttributeError):
        pulled(example, example.sample("float64"), True)


@pytest.mark.parametrize("case", [case for case in ALL if case.static], ids=str)
def test_no_operation_is_batched_by_a_loop(case, monkeypatch):
    monkeypatch.setattr(batch, "_looped", lambda primitive, *_: pytest.fail(f"{primitive} is looped over"))
    for example in seeded_examples(case, 1):
        batches = [np.stack([value, value]) for value in example.sample(case.dtypes[0])]
        ad.vmap(lambda _, values, example=example: pulled(example, values, False))(np.ones(2), batches)
