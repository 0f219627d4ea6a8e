"""Habits from elsewhere that would give a wrong answer, or a puzzling error."""

import numpy as np
import pytest

import autodiff as ad

MASKED = np.ma.masked_array([1.0, 2.0, 3.0], [False, True, False])


@pytest.mark.parametrize("transform", [ad.grad, lambda f: ad.jit(ad.grad(f))])
@pytest.mark.parametrize(
    "f",
    [
        lambda x: MASKED * x,
        lambda x: MASKED - x[0],
        lambda x: MASKED / x,
        lambda x: MASKED**x,
        lambda x: np.ma.log(x),
        lambda x: np.ma.where(MASKED > 1, x, 0),
    ],
)
def test_masked_arrays_do_not_drop_a_gradient(f, transform):
    with pytest.raises(TypeError, match="would drop the gradient"):
        transform(lambda x: f(x).sum())(np.ones(3))


def test_masked_arrays_take_a_constant():
    assert (MASKED * ad.tensor([1.0, 1.0, 2.0])).sum() == 7


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        (lambda: ad.zeros((2, 3)).flatten(1), "reshape"),
        (lambda: ad.zeros((2, 3, 4)).transpose(1, 2), "swapaxes"),
        (lambda: ad.ones(2, 3), "one tuple"),
        (lambda: ad.random.normal((2, 3)), r"size=\(2, 3\)"),
        (lambda: ad.random.uniform((2,)), "size="),
    ],
)
def test_the_error_gives_our_spelling(habit, advice):
    with pytest.raises(TypeError, match=advice):
        habit()
