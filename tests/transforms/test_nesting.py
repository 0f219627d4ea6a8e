"""Every ordering of the transforms agrees. Each entry maps a function of a number to another."""

import itertools

import numpy as np
import pytest

import autodiff as ad

DERIVATIVES = {
    "grad": ad.grad,
    "jacobian": lambda f: lambda x: ad.jacobian(lambda v: f(v[0]) * np.ones(2) + v[1])(x * np.ones(2))[1, 0],
    "forward jacobian": lambda f: lambda x: ad.jacobian(lambda x: f(x) * np.ones(2))(x)[1],
    "jvp": lambda f: lambda x: ad.jvp(f, (x,), (2.0,))[1] / 2,
    "vjp": lambda f: lambda x: ad.vjp(f, x)[1](2.0)[0] / 2,
}
SAME = {
    "vmap": lambda f: lambda x: ad.vmap(f)(x * np.array([0.5, 1.0]))[1],
    "vmap closure": lambda f: lambda x: ad.vmap(lambda scale: f(x) * scale)(np.array([3.0, 1.0]))[1],
    "checkpoint": ad.checkpoint,
    "jit": ad.jit,
}
TRANSFORMS = DERIVATIVES | SAME
PAIRS = list(itertools.product([*DERIVATIVES, "vmap", "checkpoint"], repeat=2))


def f(x):
    both = np.stack([np.exp(2 * x), np.sin(x)])
    return np.where(x > 0, both, 0.0) @ np.ones(2)


def expected(x, order):
    return 2**order * np.exp(2 * x) + np.sin(x + order * np.pi / 2)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("outer", TRANSFORMS)
@pytest.mark.parametrize("middle", TRANSFORMS)
def test_every_ordering_of_three(outer, middle):
    for inner in TRANSFORMS:
        names = outer, middle, inner
        function = TRANSFORMS[outer](TRANSFORMS[middle](TRANSFORMS[inner](f)))
        order = sum(name in DERIVATIVES for name in names)
        assert float(function(np.array(0.3))) == pytest.approx(expected(0.3, order), rel=1e-12), names


@pytest.mark.parametrize("names", PAIRS, ids=str)
def test_every_pair_compiles(names):
    function = ad.jit(TRANSFORMS[names[0]](TRANSFORMS[names[1]](f)), strict=True)
    order = sum(name in DERIVATIVES for name in names)
    for x in 0.1, 0.2, 0.3, 0.4:
        assert function(np.array(x)) == pytest.approx(expected(x, order), rel=1e-12)


@pytest.mark.parametrize("outer", DERIVATIVES)
@pytest.mark.parametrize("inner", DERIVATIVES)
def test_perturbations_are_not_confused(outer, inner):
    assert DERIVATIVES[outer](lambda x: x * DERIVATIVES[inner](lambda y: x * y * y)(x))(2.0) == 24


@pytest.mark.parametrize("name", TRANSFORMS)
def test_a_closed_over_variable_is_trained(name):
    w = ad.variable(1.5)
    function = TRANSFORMS[name](lambda x: w * w * np.exp(x))
    for _ in range(4):
        w.grad = None
        function(np.array(0.3)).backward()
        assert w.grad.item() == pytest.approx(3 * np.exp(0.3))
