import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
import nn

X = np.array([0.5, -1.0, 2.0])


def chain(x):
    for _ in range(20):
        x = np.sin(x)
    return x


def peak_of(block, x):
    def loss(x):
        for _ in range(10):
            x = block(x)
        return x.sum()

    tracemalloc.start()
    gradient = ad.grad(loss)(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return gradient, peak


def test_it_saves_memory():
    x = np.linspace(0, 1, 10_000)
    (plain, large), (folded, small) = peak_of(chain, x), peak_of(ad.checkpoint(chain), x)
    assert_allclose(folded, plain)
    assert small < large / 4


def test_dropout_repeats_and_state_is_updated_once():
    def run(wrap):
        ad.seed(1)
        model = nn.Sequential(nn.Dense(3, 8), nn.BatchNorm1d(8), nn.Dropout(0.5), nn.Dense(8, 1))
        wrap(model)(np.outer(X, X)).square().sum().backward()
        return [*(p.grad for p in model.parameters()), *model.state_dict().values(), ad.random.uniform()]

    for folded, plain in zip(run(ad.checkpoint), run(lambda f: f), strict=True):
        assert_allclose(folded, plain, atol=1e-6)


def test_every_row_of_a_jacobian_sees_the_same_draws():
    noisy = ad.checkpoint(lambda x: x * ad.random.normal(size=3))
    found = ad.jacobian(noisy)(X)
    ad.seed(0)
    assert_allclose(found, np.diag(ad.random.normal(size=3)))


def test_the_gradient_is_that_of_what_ran():
    w, scale, calls = ad.variable(2.0), np.array([1.0, 2.0, 3.0]), []

    def f(x):
        calls.append(x.shape)
        return (x * scale * w * w).sum() if w > 0 else w.item()

    x = ad.variable(X)
    loss = ad.checkpoint(f)(x)
    w.assign(-5.0)
    scale[:] = 0
    loss.backward()
    assert (x.grad.tolist(), w.grad.item(), len(calls)) == ([4, 8, 12], 18, 1)


def test_several_results_of_which_some_are_used():
    def f(x):
        y = np.sin(x)
        return {"y": y, "again": y, "x": x, "unused": np.exp(x), "sign": x > 0, "note": "hi"}

    def loss(x):
        out = ad.checkpoint(f)(x)
        assert out["note"] == "hi"
        return (out["y"] * out["again"] + out["x"] * out["sign"]).sum()

    assert_allclose(ad.grad(loss)(X), np.sin(2 * X) + (X > 0))


def test_what_was_detached_stays_so():
    def f(x):
        with ad.no_grad():
            square = x * x
        return x * square * x.detach()

    assert ad.grad(ad.checkpoint(f))(2.0) == 8


def test_a_variable_made_inside_gets_its_gradient():
    made = []

    def f(x):
        made.append(ad.variable(3.0))
        return x * made[0]

    ad.checkpoint(f)(ad.variable(2.0)).backward()
    assert made[0].grad.item() == 2


def test_a_saturated_sigmoid_keeps_its_logit():
    assert ad.grad(lambda x: nn.binary_cross_entropy(ad.checkpoint(ad.sigmoid)(x), 0.0))(40.0) == 1


def test_a_second_backward_needs_retain_graph():
    x = ad.variable(2.0)
    y = ad.checkpoint(np.square)(x)
    y.backward(retain_graph=True)
    y.backward()
    assert x.grad.item() == 8
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
