"""Sparse products under the transforms."""

import numpy as np
import pytest
from scipy import sparse

import autodiff as ad

DENSE = np.array([[1.0, 0, 0], [0, 2, 3]])
ROUTES = {
    "plain": lambda f, x: ad.grad(f)(x),
    "vmap of grad": lambda f, x: ad.vmap(ad.grad(f))(np.stack([abs(x), x]))[1],
    "grad of vmap": lambda f, x: ad.grad(lambda xs: ad.vmap(f)(xs)[1])(np.stack([abs(x), x]))[1],
    "jit": lambda f, x: [g(x) for g in [ad.jit(ad.grad(f), strict=True)] * 4][-1],
}


@pytest.mark.filterwarnings("ignore:invalid value", "error::autodiff.GradientWarning")
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize("dense", [DENSE, np.array([[1, 0, 0], [np.nan, 2, np.inf]])])
def test_a_discarded_nan_stays_out(dense, kind, route):
    matrix, turned = kind(dense), kind(dense.T)
    for f in lambda x: ad.matmul(matrix, np.sqrt(x))[0], lambda x: (np.sqrt(x) @ turned)[0]:
        assert ROUTES[route](f, np.array([4.0, -1, 1])).tolist() == [0.25, 0, 0]


def test_a_nan_that_is_read_gets_through():
    matrix = sparse.csr_array([[1, 0], [np.nan, 2]])
    with pytest.warns(ad.GradientWarning):
        np.testing.assert_equal(ad.grad(lambda x: ad.matmul(matrix, x)[1])(np.ones(2)), [np.nan, 2])


def test_hessian():
    found = ad.hessian(lambda x: np.sum(ad.matmul(sparse.coo_array(DENSE), x) ** 2))(np.ones(3))
    np.testing.assert_allclose(found, 2 * DENSE.T @ DENSE)


def test_jit_sees_the_matrix_change():
    matrix = sparse.csr_array(DENSE)
    gradient = ad.jit(ad.grad(lambda x: ad.matmul(matrix, x).sum()))
    for _ in range(4):
        assert gradient(np.ones(3)).tolist() == [1, 2, 3]
    matrix.data *= 2
    assert gradient(np.ones(3)).tolist() == [2, 4, 6]
