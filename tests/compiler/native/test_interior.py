import random

import numpy as np
import pytest

import autodiff as ad
from autodiff.compiler.native.interior import interior
from autodiff.compiler.native.machine import host
from autodiff.compiler.pipeline import plan
from autodiff.program.simplify import simplify
from tests.compiler.fuzz.guards import guarded_buffers
from tests.compiler.helpers import checked, low_thresholds, record, runnable_targets, whole


def interiors(function, x):
    return [interior(step.action) for step in plan(simplify(record(function, x)), host())]


def rolls(x):
    return sum(np.roll(x, shift, axis) * shift for shift in (-3, 1) for axis in range(x.ndim))


STENCILS = {
    "rolls": rolls,
    "reversed": lambda x: rolls(x)[..., ::-1] + 1,
    "thinned": lambda x: np.roll(x, 5, -1)[..., 1::2] * 2 + np.roll(x, -4, -1)[..., :0:-2],
    "total": lambda x: (rolls(x) * x).sum(),
    "columns": lambda x: rolls(x).sum(0),
    "gradient": ad.grad(lambda x: ((x[..., 2:] - x[..., :-2]) ** 2).sum() + (x[1:] * x[:-1]).sum()),
}


@pytest.mark.parametrize("name", STENCILS)
@pytest.mark.parametrize(("shape", "dtype"), [((1001,), "f8"), ((19, 128), "f4"), ((12, 11, 75), "f8")])
def test_edges_and_interior_together_give_the_plain_result(name, shape, dtype):
    x = whole(*shape, dtype=dtype)
    for target in runnable_targets().values():
        with guarded_buffers(random.Random(0)), low_thresholds():
            checked(STENCILS[name], x, target=target)


def test_the_interior_of_a_large_stencil_lies_between_its_edges():
    ((spans, known),) = interiors(rolls, whole(100, 200))
    lanes = host().lanes(np.dtype("f8"))
    assert spans == [(1, 97), (lanes, 197 - 197 % lanes)]
    assert sorted(known.values()) == [False] * 4 + [True] * 4


def test_a_small_stencil_is_compiled_once():
    assert interiors(rolls, whole(10, 40)) == [None]
