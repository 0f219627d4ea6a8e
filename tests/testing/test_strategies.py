"""The Hypothesis strategies, used as users would use them."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given

import autodiff as ad
from autodiff.testing import arrays, broadcastable, matmul_pairs, matrices, shapes


@given(arrays())
def test_a_right_primitive_passes_everywhere(x):
    ad.gradcheck(ad.primitive(lambda x: x**3, lambda g, out, x: 3 * x**2 * g), x, order=2)


@given(broadcastable(3))
def test_broadcasting_with_ties(args):
    ad.gradcheck(lambda a, b, c: np.maximum(a, b) * c, *args)


@given(matmul_pairs(dtype=complex))
def test_matmul(pair):
    ad.gradcheck(np.matmul, *pair)


@given(arrays(shapes(min_dims=2), low=0.25, high=0.5, dtype=np.float32))
def test_options(x):
    assert x.ndim >= 2 and x.dtype == np.float32 and x.min() >= 0.25 and x.max() <= 0.5


@given(matrices(), matrices("symmetric"), matrices("positive definite"))
def test_matrices_are_of_their_kind(invertible, symmetric, positive):
    assert np.linalg.cond(invertible) < 100
    assert np.array_equal(symmetric, symmetric.T)
    assert np.linalg.eigvalsh(positive).min() > 0.99


def test_a_fault_is_found_and_shrunk():
    wrong_below_zero = ad.primitive(lambda x: x * abs(x), lambda g, out, x: 2 * x * g)

    @given(arrays(shapes(max_dims=1, max_side=2)))
    def check(x):
        ad.gradcheck(wrong_below_zero, x)

    with pytest.raises(ad.GradientError, match=r"worst element: +x = -1\n"):
        check()


def test_bad_options_are_explained():
    with pytest.raises(ValueError, match="low < high"):
        arrays(low=5)
    with pytest.raises(TypeError, match="no gradient"):
        arrays(dtype=int)
    with pytest.raises(ValueError, match="Choose from"):
        matrices("round")


def test_gradcheck_does_not_load_hypothesis():
    code = "import sys, autodiff as ad; ad.gradcheck(ad.sin, 1.0); assert 'hypothesis' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
