"""Gradients of jitted results, jit with the transforms, and the promises about NaNs."""

import itertools
import warnings

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.jitting.twins import compare, outcome, scripts

X = np.array([1.0, -2.0, 3.0])


def jitted_model_in_a_plain_loop(jit):
    model = nn.Sequential(nn.Dense(3, 4, "tanh"), nn.Dropout(0.2), nn.Dense(4, 1))
    optimizer, forward = nn.Adam(model.parameters()), jit(model)
    for _ in range(10):
        x = np.random.randn(5, 3)
        out = forward(x)
        x[:] = 0  # the gradient is that of the computation that ran
        out.square().mean().backward()
        optimizer.step()
        yield out, model.state_dict()


def some_of_several_results_used(jit):
    w, v = ad.variable(X), ad.variable(2.0)
    f = jit(lambda h: (h * w, (h * v).sum(), w.detach() * 2, h.copy()))
    for i in range(16):
        w.grad = v.grad = None
        results = f(w * v + i)
        sum(results[j].sum() for j in [(0,), (1,), (3, 0), (0, 1, 2)][i % 4]).backward()
        yield results, w.grad, v.grad


def result_computed_after_the_update(jit):
    w = ad.variable(X)
    optimizer = nn.SGD([w], lr=0.1)

    def f(x):
        before = (w * w * x).sum()
        optimizer.minimize((w * x).sum())
        return before + (w**3).sum()

    f = jit(f)
    for _ in range(8):
        f(X).backward()
        yield w, w.grad


def rule_that_reads_a_changing_value(jit):
    slope = [1.0]
    operation = ad.primitive(lambda x: x + 1, lambda g, out, x: g * slope[0])
    w = ad.variable(X)
    f = jit(lambda: operation(w).sum())
    for slope[0] in range(8):
        f().backward()
        yield w.grad


def discarded_nan_at_every_step(jit):
    w = ad.variable(np.array([-4.0, 9.0]))
    optimizer = nn.SGD([w], lr=0.01)
    f = jit(lambda: optimizer.minimize(np.where(w > 0, np.sqrt(w), w).sum()))
    for _ in range(20):
        yield f(), w


def discarded_nan_now_and_then(jit):
    f = jit(ad.grad(lambda x: np.where(x > 0, np.sqrt(x), x).sum()))
    for i in range(20):
        yield f(np.array([4.0, 9.0 if i < 6 or i % 2 else -4.0]))


def discarded_outside_the_function(jit):
    w = ad.variable(np.array([-4.0, 9.0]))
    f = jit(lambda: np.sqrt(w))
    for _ in range(8):
        f()[1].backward()
        yield w.grad


def real_nan_warns_each_time(jit):
    f = jit(ad.grad(lambda x: (np.sqrt(x) ** 2).sum()))
    for i in range(30):
        yield f(np.array([1.0, i % 5]))


def real_nan_never_reaches_the_weights(jit):
    w = ad.variable(X)
    optimizer = nn.Adam([w])
    f = jit(lambda x: optimizer.minimize((w * x).sum()))
    for i in range(30):
        yield outcome(f, X * np.nan if i % 7 == 0 else X), w


@pytest.mark.parametrize("script", scripts(globals()))
def test_stays_right_and_compiled(script):
    run = compare(script)
    assert not run.warnings
    assert run.compiled_calls >= 0.6 * len(run.values), run.explain()


def test_the_backward_pass_of_a_result_does_not_replay(monkeypatch):
    w = ad.variable(X)
    f = ad.jit(lambda: np.sin(w).sum(), strict=True)
    for _ in range(3):
        f().backward()
    monkeypatch.setattr("autodiff.program.deferred.replay", None)
    w.grad = None
    f().backward()
    np.testing.assert_allclose(w.grad.numpy(), np.cos(X))


def test_a_nan_behind_a_jitted_result_is_blamed_on_the_users_line():
    def root(x):
        return np.sqrt(x).sum()

    f = ad.jit(root, strict=True)
    for _ in range(3):
        f(ad.variable(np.ones(2)))
    with pytest.warns(
        ad.GradientWarning, match=f"sqrt.*test_gradients.py:{root.__code__.co_firstlineno + 1}"
    ):
        f(ad.variable(np.zeros(2))).backward()


def summed(f):
    return lambda x: f(x).sum()


TRANSFORMS = {
    "grad": lambda f: ad.grad(summed(f)),
    "jacobian": ad.jacobian,
    "hessian": lambda f: ad.hessian(summed(f)),
    "vmap": lambda f: lambda x: ad.vmap(f)(np.stack([x, 2 * x])),
    "jvp": lambda f: lambda x: ad.jvp(f, (x,), (x,))[1],
    "vjp": lambda f: lambda x: ad.vjp(summed(f), x)[1](1.0)[0],
    "hvp": lambda f: lambda x: ad.hvp(summed(f), x, x),
    "checkpoint": lambda f: ad.grad(summed(ad.checkpoint(f))),
}


@pytest.mark.parametrize("place", range(3))
@pytest.mark.parametrize("outer, inner", list(itertools.product(["grad", "vmap"], TRANSFORMS)))
def test_jit_goes_anywhere_among_the_transforms(outer, inner, place):
    def script(jit):
        def f(x):
            return np.sin(x) * x[0] ** 2

        wrappers = [TRANSFORMS[inner], TRANSFORMS[outer]]
        wrappers.insert(place, jit)
        for wrapper in wrappers:
            f = wrapper(f)
        for i in range(4):
            yield f(X + i)

    run = compare(script)
    assert not run.warnings
    assert place < 2 or run.compiled_calls


def test_gradcheck_sees_through_jit():
    model = nn.Dense(3, 2, "tanh")
    loss = ad.jit(lambda: model(X).sum())
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        for _ in range(3):
            loss()
        assert ad.gradcheck(loss, wrt=model.parameters())


@pytest.mark.parametrize("width", [1, 32])
def test_a_step_compiles_though_adam_magnifies_a_gradient_that_is_only_rounding(width):
    ad.seed(0)
    model = nn.Sequential(nn.Dense(5, width), nn.BatchNorm1d(width), nn.Tanh(), nn.Dense(width, 1))
    optimizer = nn.Adam(model.parameters(), lr=0.1)
    x = np.random.default_rng(0).normal(size=(300, 5)).astype(np.float32)
    step = ad.jit(lambda x: optimizer.minimize(nn.mse(model(x), x[:, :1])), strict=True)
    losses = [step(x).item() for _ in range(4)]
    assert len(step.executables) == 1 and losses[-1] < losses[0]


def test_a_gradient_that_differs_by_more_than_rounding_is_still_refused():
    off = ad.primitive(lambda x: x * 1, lambda g, out, x: g * (1 + 0.01 * hasattr(g, "requires_grad")))
    gradient = ad.jit(ad.grad(lambda x: np.sum(off(x) ** 2)), strict=True)
    with pytest.raises(ad.CompileError, match="another result"):
        for _ in range(4):
            gradient(np.arange(3.0))
