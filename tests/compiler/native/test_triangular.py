import numpy as np
import pytest
from numpy.testing import assert_allclose

from tests.compiler.helpers import compiled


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
    assert [step.operations for step in steps if step.kind == "numpy"] == [("cholesky",)]
    assert_allclose(run(a, b)[0], whiten(a, b), atol=tolerance, rtol=0)


def test_a_general_matrix_is_left_to_numpy():
    a, b = np.array([[0.0, 1], [2, 3]]), np.array([[1.0], [5]])
    run, _ = compiled(lambda a, b: np.linalg.solve(a.T, b), a, b)
    assert_allclose(run(a, b)[0], [[3.5], [0.5]])
