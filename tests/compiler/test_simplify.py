import numpy as np
import pytest

import autodiff as ad
from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.indexing import scatter_add
from autodiff.program.ir import Diverged
from autodiff.program.replay import replay
from autodiff.program.simplify import simplify
from tests.compiler.helpers import plain, record

X = np.array([1.0, 2.0, 3.0])


def names(function, *arrays):
    """The operations that are left, once they have given the plain results."""
    program = simplify(record(function, *arrays))
    for actual, expected in zip(replay(program, arrays), plain(function, *arrays), strict=True):
        assert (
            np.asarray(actual).dtype == expected.dtype and np.asarray(actual).tobytes() == expected.tobytes()
        )
    return [op.primitive.name for op in program.ops]


def test_dead_code_goes():
    assert names(lambda x: (np.exp(x).sum(), -x)[1], X) == ["negative"]


@pytest.mark.parametrize(
    "unused",
    [lambda n: n[n], lambda n: scatter_add(n, n, shape=(3,)), lambda n: n**n],
    ids=["gather", "scatter_add", "power"],
)
def test_dead_code_that_can_raise_stays(unused):
    program = simplify(record(lambda n: (unused(n), n)[1], np.arange(3)))
    with pytest.raises((IndexError, ValueError)):
        replay(program, [np.array([0, 1, -4])])


def test_repeated_work_is_done_once():
    assert names(lambda x: np.exp(x[1:]) + np.exp(x[1:]), X) == ["slice", "exp", "add"]


def test_what_only_looks_the_same_is_kept_apart():
    assert names(lambda n: (n * 1, n * 1.0, n * 0.0, n * -0.0), np.arange(3)) == ["multiply"] * 4
    assert names(lambda x: (x * np.zeros(3), x * -np.zeros(3)), X) == ["multiply"] * 2
    assert names(lambda x: (x.sum(0), x.sum(1)), np.tri(3)) == ["sum"] * 2


def test_constants_are_folded_unless_they_would_grow():
    assert names(lambda x: x * np.exp(ad.tensor(X)).sum(), X) == ["multiply"]
    assert names(lambda x: ad.tensor(np.arange(99.0)[:, None]) * np.arange(99.0) + x[0], X)[0] == "multiply"


def test_composite_primitives_are_opened_and_share_their_parts():
    found = names(lambda x: (ad.softmax(x), ad.log_softmax(x)), X)
    assert "softmax" not in found and found.count("max") == 1


def test_a_users_primitive_is_never_shared_folded_or_dropped():
    own = Primitive("exp", np.negative, kind=Kind.OPAQUE, register=False)
    assert names(lambda x: (own(x), own(x), own(ad.tensor(X)), x)[-1], X) == ["exp"] * 3


@pytest.mark.parametrize(
    "test",
    [
        lambda x: (x > 0).all(),
        lambda x: ~(x > 5).any(),
        lambda x: ((x > 0) & (x < 5)).all(),
        lambda x: (x > 2).any(),
    ],
)
def test_a_branch_fails_for_just_the_inputs_that_turn_it(test):
    program = simplify(record(lambda x: x if test(x) else -x, X))
    for x in np.random.default_rng(0).uniform(-1, 6, (50, 3)):
        if test(x):
            replay(program, [x])
        else:
            with pytest.raises(Diverged):
                replay(program, [x])


def test_a_branch_on_all_elements_needs_no_reduction():
    assert names(lambda x: x if (x > 0).all() else -x, X) == ["greater", "expect"]
