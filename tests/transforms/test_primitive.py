"""Users' own operations, under every transform."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad

X = np.array([0.5, -1.0, 2.0])
erf = ad.primitive(np.vectorize(math.erf), lambda g, out, x: g * 2 / np.sqrt(np.pi) * np.exp(-x * x))
sine = ad.primitive(np.sin, lambda g, out, x: np.asarray(g) * np.vectorize(math.cos)(x))
SLOPE = 2 / np.sqrt(np.pi) * np.exp(-X * X)


def test_a_rule_in_numpy_calls_serves_every_transform():
    assert_allclose(ad.jvp(erf, (X,), (np.ones(3),))[1], SLOPE)
    assert_allclose(ad.vmap(ad.grad(erf))(X), SLOPE)
    assert_allclose(ad.hessian(lambda x: erf(x).sum())(X), np.diag(-2 * X * SLOPE))


def test_a_rule_for_plain_arrays_gives_first_derivatives():
    assert_allclose(ad.vmap(ad.grad(sine))(X), np.cos(X))
    assert_allclose(ad.jacobian(sine)(X), np.diag(np.cos(X)))
    assert_allclose(ad.jacobian(lambda a: sine(a * X))(1.0), X * np.cos(X))
    with pytest.raises(TypeError, match=r"sin: the rule .* only on plain arrays"):
        ad.grad(ad.grad(sine))(1.0)


def test_an_empty_batch():
    assert ad.vmap(ad.grad(lambda x: erf(x).sum()))(np.zeros((0, 2))).shape == (0, 2)


def test_a_closed_over_variable_is_not_silently_frozen():
    w = ad.variable(2.0)
    scaled = ad.primitive(lambda x: x * w, lambda g, out, x: g * w, name="scaled")
    with pytest.raises(TypeError, match=r"scaled: .*not an argument"):
        scaled(ad.variable(1.0))
