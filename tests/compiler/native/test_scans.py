import random

import numpy as np
import pytest

from tests.compiler.fuzz.guards import guarded_buffers
from tests.compiler.helpers import checked, low_thresholds, runnable_targets


@pytest.mark.parametrize("ufunc", [np.add, np.multiply, np.maximum, np.minimum])
@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((1,), "f8"), ((50,), "f4"), ((7, 3), "f8"), ((3, 1, 19), "f4"), ((4, 5, 11), "i1"), ((6, 9), "?")],
)
def test_a_scan_gives_numpys_bits_along_any_axis(ufunc, shape, dtype):
    x = (np.random.default_rng(0).normal(size=shape) * 2).astype(dtype)
    if x.size > 1 and x.dtype.kind == "f":
        x.flat[x.size // 2] = np.nan

    def scans(x):
        return [ufunc.accumulate(view, axis) for view in (x, x.T[::-1]) for axis in range(x.ndim)]

    for target in runnable_targets().values():
        with guarded_buffers(random.Random(0)), low_thresholds():
            assert "numpy" not in [step.kind for step in checked(scans, x, target=target)]
