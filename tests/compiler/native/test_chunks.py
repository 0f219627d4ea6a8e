import numpy as np
import pytest

from autodiff.compiler.native.kernel import MOST_CHUNKS
from autodiff.compiler.native.machine import host
from autodiff.compiler.pipeline import plan
from autodiff.ops.indexing import scatter_add
from autodiff.program.simplify import simplify
from tests.compiler.helpers import checked, compiled, low_thresholds, record, runnable_targets, whole

TARGETS = runnable_targets()


def chunks(function, *arrays, target=None):
    """How many chunks each step has, once they have given the plain results."""
    checked(function, *arrays, target=target)
    return [step.chunks for step in plan(simplify(record(function, *arrays)), target or host())]


def test_only_large_steps_are_cut():
    assert chunks(np.square, whole(1000)) == chunks(np.matmul, whole(20, 20), whole(20, 20)) == [1]
    assert chunks(np.square, whole(1_000_003))[0] > 1
    assert chunks(np.matmul, whole(301, 200), whole(200, 203))[0] > 1


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("shape", [(1_000_003,), (3, 300_001), (300_001, 3), (1001, 999), (5, 301, 707)])
def test_reductions_come_out_whole_whichever_axis_is_cut(shape, target):
    def function(x):
        return x.sum(), x.sum(0), x.max(-1), (x > -4).all(0)

    assert max(chunks(function, whole(*shape), target=TARGETS[target])) > 1


def test_there_is_a_limit_to_the_number_of_chunks():
    with low_thresholds():
        assert chunks(np.square, whole(2**16)) == [MOST_CHUNKS]


def test_stores_that_may_collide_stay_on_one_thread():
    x, at = whole(500_000), whole(500_000, dtype="i8", seed=1)
    assert chunks(lambda x, at: scatter_add(x, at, shape=(5,)), x, at)[-1] == 1


@pytest.mark.parametrize("place", [0, 250_000, -1])
def test_a_check_that_fails_in_any_chunk_fails_the_run_and_only_that_run(place):
    x, at = whole(9), np.zeros(500_001, int)
    assert max(chunks(lambda x, at: x[at], x, at)) > 1
    run, _ = compiled(lambda x, at: x[at], x, at)
    at[place] = 9
    assert run(x, at) is None
    at[place] = 8
    np.testing.assert_array_equal(run(x, at)[0], x[at])
