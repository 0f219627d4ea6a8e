"""Singular points, repeated values and tails, against answers worked out by hand."""

import math

import numpy as np
import pytest
from numpy import linalg as la
from scipy import sparse, special

import autodiff as ad

SINGULAR, TIED = [[1, 2], [3, 6]], np.diag([1.0, 1, 3])
CORNER = np.array([[0, 0, 0], [0, 0, 0], [0.5, 0, 0]])
GRADIENTS = {
    "norm at 0": (la.norm, [0, 0], [0, 0]),
    "squared norm at 0": (lambda x: la.norm(x) ** 2, [0, 0], [0, 0]),
    "3-norm at 0": (lambda x: la.norm(x, 3), [0, 0], [0, 0]),
    "nuclear norm at 0": (lambda x: la.norm(x, "nuc"), np.zeros((2, 2)), np.zeros((2, 2))),
    "huge norm": (la.norm, [3e200, 4e200], [0.6, 0.8]),
    "tiny norm": (la.norm, [3e-200, 4e-200], [0.6, 0.8]),
    "log of a huge norm": (lambda x: np.log(la.norm(x)), [3e200, 4e200], [1.2e-201, 1.6e-201]),
    "distances": (lambda x: la.norm(x[:, None] - x, axis=-1), [[0, 0], [3, 4]], [[-1.2, -1.6], [1.2, 1.6]]),
    "singular det": (la.det, SINGULAR, [[6, -3], [-2, 1]]),
    "det that underflows": (la.det, 1e-200 * np.eye(2), 1e-200 * np.eye(2)),
    "repeated eigenvalues": (lambda a: la.eigh(a).eigenvalues ** 2, TIED, 2 * TIED),
    "tied eigenvalues share": (lambda a: la.eigvalsh(a)[0], TIED, np.diag([0.5, 0.5, 0])),
    "vector beside a tie": (lambda a: la.eigh(a)[1][0, 2] * la.eigh(a)[1][2, 2], TIED, CORNER),
    "repeated singular values": (lambda a: la.svd(a).S, np.eye(4, 2), np.eye(4, 2)),
    "pinv of the identity": (la.pinv, np.eye(2), -np.ones((2, 2))),
    "xlogy at 0": (lambda y: special.xlogy(0.0, y), 0, 0),
    "log_ndtr far left": (special.log_ndtr, -1e8, 1e8),
    "log_ndtr's curvature": (ad.grad(special.log_ndtr), -1e8, -1),
    "expit far right": (special.expit, 50, math.exp(-50)),
    "erfcx far right": (special.erfcx, 1e9, -1e-18 / math.sqrt(math.pi)),
    "betaln far right": (lambda a: special.betaln(a, 1.0), 1e15, -1e-15),
    "rgamma at the poles of gamma": (special.rgamma, [0, -1, -2, -3], [1, -1, 2, -6]),
    "boxcox at a power of 0": (lambda p: special.boxcox(2.0, p), [0, 1e-14], [math.log(2) ** 2 / 2] * 2),
    "boxcox of 0": (lambda p: special.boxcox(0.0, p), 0.5, 4),
    "ends of a distribution": (
        lambda a: special.gammainc(a, [0, np.inf]) + special.betainc(a, a, [0, 1]),
        2,
        0,
    ),
}


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient(name, compiled):
    f, x, wanted = GRADIENTS[name]
    gradient = ad.grad(lambda x: np.sum(f(x)))
    gradient = ad.jit(gradient) if compiled else gradient
    for _ in range(3):
        np.testing.assert_allclose(gradient(np.array(x, float)), wanted, 1e-12, 1e-15 * np.abs(wanted).max())


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (lambda a: la.eigh(a).eigenvectors[0, 0], TIED),
        (lambda a: ((e := la.eigh(a))[1] * np.log(e[0]) @ e[1].T)[1, 0], np.eye(2)),
        (lambda a: la.svd(a).U[0, 3], np.arange(8.0).reshape(4, 2)),
        (lambda a: np.sum(la.eigvals(a) ** 2).real, np.array([[1.0, 1], [0, 1]])),
        (lambda a: la.slogdet(a).logabsdet, np.array(SINGULAR, float)),
    ],
)
def test_an_undefined_gradient_is_nan_with_a_warning(f, a):
    with pytest.warns(ad.GradientWarning):
        assert np.isnan(ad.grad(f)(a)).any()


@pytest.mark.parametrize("a", [np.zeros((3, 3)), np.ones((3, 3)), np.arange(9.0).reshape(3, 3)])
def test_higher_derivatives_of_a_singular_det(a):
    def triple_product(a):
        return a[0] @ np.cross(a[1], a[2])

    for derive in ad.hessian, lambda f: ad.jacobian(ad.hessian(f)):
        np.testing.assert_allclose(derive(la.det)(a), derive(triple_product)(a), atol=1e-12)


def test_large_triangular_factors():
    a = np.random.default_rng(0).normal(size=(120, 110))
    np.testing.assert_allclose(ad.grad(lambda a: np.sum(la.qr(a).R ** 2))(a), 2 * a, atol=1e-10)
    gradient = ad.grad(lambda s: np.sum(la.cholesky(s) ** 2))(a.T @ a)
    np.testing.assert_allclose(gradient, np.eye(110), atol=1e-10)


def test_an_ill_conditioned_cholesky_factor():
    """The loss is the trace. Rounding allows an error of about eps times the condition number, 1e10."""
    t = np.sort(np.random.default_rng(0).random(200))
    kernel = np.exp(-10 * (t[:, None] - t) ** 2) + 1e-8 * np.eye(200)
    gradient = ad.grad(lambda k: np.sum(la.cholesky(k) ** 2))
    for function in [gradient] + [ad.jit(gradient)] * 4:
        np.testing.assert_allclose(function(kernel), np.eye(200), atol=1e-5)


@pytest.mark.parametrize("x", [1e-9, 0.3, 1.9, 2.1, 40, 600])
def test_the_shape_of_a_gamma_distribution_in_its_tails(x):
    wanted = (
        np.exp(-x) * (np.log(x) + np.euler_gamma) + special.exp1(x)
        if x > 1e-3
        else x * (1 - np.euler_gamma - np.log(x))
    )
    np.testing.assert_allclose(ad.grad(special.gammaincc)(1.0, x), wanted, 1e-9)


@pytest.mark.parametrize("a", [0.01, 1.0, 30.0])
def test_the_shapes_of_a_beta_distribution_in_its_tails(a):
    x = np.array([2.0**-30, 0.25, 0.75, 1 - 2.0**-30])
    first = ad.jacobian(lambda a: special.betainc(a, 1.0, x))(a)
    second = ad.jacobian(lambda b: special.betaincc(1.0, b, 1 - x))(a)
    np.testing.assert_allclose([first, second], [x**a * np.log(x)] * 2, 1e-9)


def test_a_parameter_with_no_derivative_is_an_error():
    with pytest.raises(TypeError, match="order of a Bessel function"):
        ad.grad(lambda v: special.jv(v, 1.0))(0.5)


def test_a_sparse_matrix_may_change_before_the_backward_pass():
    matrix, x = sparse.csr_array([[1.0, 0], [2, 3]]), ad.variable([1.0, 1])
    loss = ad.matmul(matrix, x).sum()
    matrix.data[:] = 9
    loss.backward()
    assert x.grad.tolist() == [3, 3]


def test_the_warning_says_why():
    with pytest.warns(ad.GradientWarning, match="linalg.eigh.*repeated eigenvalue.*matrix function"):
        ad.grad(lambda a: ((e := la.eigh(a))[1] * np.log(e[0]) @ e[1].T)[1, 0])(np.eye(2))
    with pytest.warns(ad.GradientWarning, match="linalg.norm.*sum of squares"):
        ad.hessian(lambda x: la.norm(x) ** 2)(np.zeros(2))
