"""What `Executable.run` promises, with llvmlite and without."""

import sys

import numpy as np
import pytest

from autodiff.compiler.executable import build
from tests.compiler.helpers import record


@pytest.fixture(params=["native", "numpy"])
def runner(request, monkeypatch):
    if request.param == "native":
        pytest.importorskip("llvmlite")
    else:
        for name in [name for name in sys.modules if name.startswith("autodiff.compiler.native.")]:
            monkeypatch.delitem(sys.modules, name)
        monkeypatch.setitem(sys.modules, "llvmlite", None)
        monkeypatch.setitem(sys.modules, "llvmlite.binding", None)

    def make(function, *arrays):
        executable = build(record(function, *arrays))
        assert executable.native == (request.param == "native")
        return executable.run

    return make


@pytest.mark.parametrize("dtype", ["f8", "f2", "c16", "?", ">f8"])
def test_no_result_shares_memory_with_anything(runner, dtype):
    x, table = np.arange(4).astype(dtype), np.arange(4.0)
    run = runner(lambda x: (x, x, x[:], x.reshape(2, 2), table, table, *[x * x] * 2), x)
    arrays = [x, table, *run(x), *run(x)]
    assert not any(np.shares_memory(a, b) for i, a in enumerate(arrays) for b in arrays[:i])
    np.testing.assert_array_equal(arrays[-1], x * x)


@pytest.mark.parametrize(
    "arguments",
    [
        (),
        (np.ones(4),),
        (np.ones((3, 1)),),
        (np.ones(3, "f4"),),
        (np.ones(3, ">f8"),),
        (1.0,),
        (np.ones(3),) * 2,
        (None,),
    ],
)
def test_other_arguments_give_none(runner, arguments):
    assert runner(np.exp, np.ones(3))(*arguments) is None


@pytest.mark.parametrize("dtype", ["f8", "f4", "f2", "i8", "q", "u1", "?", "c16"])
def test_scalars_are_taken_as_arrays(runner, dtype):
    x = np.array(3).astype(dtype)
    run = runner(lambda x: x + x, x)
    for given in (x, x[()], *[3.0] * (dtype == "f8")):
        np.testing.assert_array_equal(run(given)[0], x + x, strict=True)


def test_a_read_only_broadcast_is_a_fine_input(runner):
    x = np.broadcast_to(np.arange(3.0), (2, 3))
    assert runner(lambda x: x.sum(0), x)(x)[0].tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("function", "bad"),
    [
        (lambda n: n[n], 3),
        (lambda n: n[n], -4),
        (lambda n: (n[n], n)[1], 3),
        (lambda n: n**n, -1),
        (lambda n: n if n[0] > 0 else -n, 0),
        (lambda n: n if (n > 5).any() else -n, 6),
    ],
)
def test_what_fails_or_branches_otherwise_gives_none(runner, function, bad):
    good = np.array([1, 2, 0])
    run = runner(function, good)
    assert run(np.array([bad, 2, 0])) is None
    np.testing.assert_array_equal(run(good)[0], function(good))
