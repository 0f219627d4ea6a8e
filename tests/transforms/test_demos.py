import numpy as np
import pytest

from tests.nn.test_demos import demo as demo

pytestmark = pytest.mark.filterwarnings("error::autodiff.CompileWarning")
optimize = pytest.importorskip("scipy.optimize")


def test_curve_fit(demo, tmp_path):
    best, errors = demo.main(tmp_path)
    theirs, covariance = optimize.curve_fit(
        lambda t, *p: demo.model(p, t), demo.TIMES, demo.OBSERVED, demo.START
    )
    np.testing.assert_allclose(best, theirs, rtol=1e-5)
    np.testing.assert_allclose(errors, np.sqrt(np.diag(covariance)), rtol=1e-3)
    assert np.all(np.abs(best - demo.TRUE) < 3 * errors)


def test_physics_informed(demo, tmp_path):
    assert demo.main(tmp_path) < 0.02
