import random
import warnings
from unittest import mock

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.core.primitive import PRIMITIVES
from tests.compiler.fuzz.guards import guarded_buffers
from tests.compiler.helpers import compiled, low_thresholds, plain, runnable_targets


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize(
    ("batch", "m", "n"), [((), 1, 1), ((), 3, 5), ((2,), 7, 1), ((3, 2), 9, 37), ((), 150, 150)]
)
@pytest.mark.parametrize(("dtype", "tolerance"), [("f8", 1e-12), ("f4", 1e-4)])
def test_solving_with_a_cholesky_factor_is_native_and_right(batch, m, n, upper, dtype, tolerance):
    rng = np.random.default_rng(m)
    root = rng.normal(size=(*batch, m, m))
    a, b = (root @ root.mT / m + np.eye(m)).astype(dtype), rng.normal(size=(m, n)).astype(dtype)

    def whiten(a, b):
        return np.linalg.solve(np.linalg.cholesky(a, upper=upper), b)

    run, steps = compiled(whiten, a, b)
    assert [step.operations for step in steps if step.kind == "numpy"] == [("cholesky",)] * (m > 64)
    assert_allclose(run(a, b)[0], whiten(a, b), atol=tolerance, rtol=0)


def test_a_general_matrix_is_not_taken_for_a_triangle():
    a, b = np.array([[0.0, 1], [2, 3]]), np.array([[1.0], [5]])
    run, _ = compiled(lambda a, b: np.linalg.solve(a.T, b), a, b)
    assert_allclose(run(a, b)[0], [[3.5], [0.5]])


SMALL = {
    "inv": np.linalg.inv,
    "solve": lambda a: (np.linalg.solve(a, a[..., :3] + 1), np.linalg.solve(a.mT, np.arange(a.shape[-1]))),
    "det": np.linalg.det,
    "slogdet": lambda a: tuple(np.linalg.slogdet(a)),
    "cofactors": ad.grad(lambda a: np.linalg.det(a).sum()),
    "inv_or_nan": ad.grad(lambda a: np.linalg.slogdet(a)[1].sum()),
    "cholesky": lambda a: np.linalg.cholesky(a @ a.mT + np.triu(a, 1)),  # it must not read above the diagonal
}


def regular(shape, dtype="f8"):
    """Well-conditioned matrices, whose rows have to change places."""
    rng = np.random.default_rng(shape)
    return (np.linalg.qr(rng.normal(size=shape))[0] * rng.uniform(0.7, 1.4, shape[-1])).astype(dtype)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1, 1), "f8"), ((2, 2), "f4"), ((5, 3, 3), "f8"), ((2, 1, 3, 9, 9), "f4"), ((64, 64), "f8")],
)
def test_small_matrices_are_eliminated_without_numpy(name, shape, dtype):
    a = regular(shape, dtype)
    wanted = plain(SMALL[name], a)
    for target in runnable_targets().values():
        with guarded_buffers(random.Random(0)), low_thresholds():
            run, _ = compiled(SMALL[name], a, target=target)
        with mock.patch.object(PRIMITIVES[name], "forward", side_effect=AssertionError):
            found = run(a)
        for ours, theirs in zip(found, wanted, strict=True):
            assert_allclose(
                ours, theirs, rtol=0, atol=500 * np.finfo(dtype).eps * abs(theirs).max(), strict=True
            )


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(
    "odd",
    [np.zeros((3, 3)), np.arange(1.0, 10).reshape(3, 3), [[0.1, 0.7, 0.3], [1, 2, 3], [0.1, 0.7, 0.3]],
     np.diag([1, 1e-30, 1]), np.diag([1, np.nan, 1]), np.diag([1, 1, np.inf]), np.eye(3) * 1e-120,
     np.eye(3) * 1e120, np.eye(3) * 1e-310],
)  # fmt: skip
def test_a_doubtful_matrix_gets_the_plain_answer_or_fails_as_that_does(name, odd):
    good = regular((2, 3, 3))
    run, _ = compiled(SMALL[name], good)
    stack = np.stack([good[0], odd])
    try:
        with warnings.catch_warnings(action="ignore"):
            wanted = plain(SMALL[name], stack)
    except np.linalg.LinAlgError:
        wanted = None
    if wanted is None or (name in ("cofactors", "inv_or_nan") and not np.isfinite(wanted).all()):
        assert run(stack) is None
    else:
        for ours, theirs in zip(run(stack), wanted, strict=True):
            assert_allclose(ours, theirs, rtol=1e-6 if name == "cholesky" else 1e-12, strict=True)
    assert_allclose(run(good)[0], plain(SMALL[name], good)[0])


def test_explain_and_pictures_say_that_numpy_only_stands_by():
    invert = ad.jit(lambda a: np.linalg.inv(a), strict=True)
    invert(np.eye(3))
    assert "if nearly singular, calls NumPy [3, 3]: inv" in invert.explain()
    assert "if nearly singular" in ad.draw(invert).source
    with pytest.raises(np.linalg.LinAlgError):
        invert(np.ones((3, 3)))
