"""It holds state fixed while it works, and leaves it as it was."""

import contextlib
import itertools
import random

import numpy as np
import pytest

import autodiff as ad
import nn

from .planted import caught, normal, sine


def state_of(model):
    arrays = [*model.state_dict().values(), *(p.grad for p in model.parameters()), ad.random.stream]
    return [(a.dtype, np.asarray(ad.tensor(a).numpy()).tobytes()) for a in arrays]


@pytest.mark.parametrize("ending", ["pass", "fail", "raise"])
@pytest.mark.parametrize("wrap", [lambda f: f, ad.jit, ad.checkpoint])
def test_a_model_is_left_as_it_was(ending, wrap):
    model = nn.Sequential(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Dense(4, 1, "tanh"))
    x, calls = normal(6, 3), itertools.count()
    model(x).sum().backward()
    before = state_of(model)

    def loss():
        value = model(x).square().mean()
        if ending == "raise" and next(calls) == 20:
            raise KeyboardInterrupt
        return sine(np.negative)(value) if ending == "fail" else value

    expected = {"fail": ad.GradientError, "raise": KeyboardInterrupt}.get(ending)
    with pytest.raises(expected) if expected else contextlib.nullcontext():
        ad.gradcheck(wrap(loss), wrt=model)
    assert state_of(model) == before


def test_a_gradient_that_was_not_applied_yet_still_is():
    w = ad.variable(2.0)
    (w * w).backward()
    ad.gradcheck(lambda: np.sin(w), wrt=w)
    nn.SGD([w], lr=0.25).step()
    assert w.item() == 1


def test_writes_are_undone_even_on_a_branch_that_only_a_step_takes():
    buffer, count, other = ad.zeros(3), ad.Tensor(0), ad.variable(1.0)
    view = buffer[:2]

    def f(x):
        if x > 1:
            count.assign(count + 1)
        (other * other).backward()
        buffer[0] = buffer[0] + x
        return view * x

    ad.gradcheck(f, 1.0)
    assert count.item() == 0 and other.grad is None
    assert not buffer.requires_grad and not view.requires_grad and not view.numpy().any()
    buffer[1] = 5
    assert view.tolist() == [0, 5]


def test_the_global_generators_are_held_fixed():
    np.random.seed(1)
    random.seed(1)
    ad.gradcheck(lambda x: x * np.random.randn(3) * random.random() * ad.random.normal(size=3), normal(3))
    assert np.random.rand() == np.random.RandomState(1).rand()
    assert random.random() == random.Random(1).random()


def test_draws_inside_vmap_and_a_primitive_are_held_fixed():
    def noise():
        return ad.random.uniform().item()

    shifted = ad.primitive(lambda x: x + noise(), lambda g, out, x: g)
    before = ad.random.stream.item()
    ad.gradcheck(lambda x: shifted(ad.vmap(lambda row: row * ad.random.normal(size=2))(x)) ** 2, normal(3, 2))
    assert ad.random.stream.item() == before


@pytest.mark.parametrize("chance", [1.0, 0.2])
def test_a_function_that_does_not_repeat_is_never_called_wrong(chance):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        try:
            ad.gradcheck(lambda x, rng=rng: x * (1 + rng.random() * (rng.random() < chance)), normal(8))
        except ad.InconclusiveError as error:
            assert "not repeatable" in str(error)
        else:
            assert chance < 1


def test_it_is_deterministic_and_ignores_no_grad():
    f = sine(lambda g: g * (1 + (np.arange(500) % 7 == 0)))
    with ad.no_grad():
        first = str(caught(f, normal(500)))
        assert ad.gradcheck(np.sin, normal(500)) == ad.gradcheck(np.sin, normal(500))
    assert str(caught(f, normal(500))) == first
