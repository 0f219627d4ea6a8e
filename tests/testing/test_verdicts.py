"""What must fail, what must pass, and what cannot be told."""

import itertools

import numpy as np
import pytest

import autodiff as ad
from benchmarks.checkers.cases import build, generate
from benchmarks.checkers.libraries import ours

from .planted import caught, normal, sine

X = normal(5)
ONE_OFF = 1 + 0.01 * (np.arange(1000) == 617)


def ramp(slope_at_zero):
    return ad.primitive(
        lambda x: np.maximum(x, 0), lambda g, out, x: g * np.where(x == 0, slope_at_zero, x > 0)
    )


def coarse(factor, offset=1e6):
    """It loses digits where the graph cannot show it."""
    return ad.primitive(lambda x: np.sin(x) + offset - offset, lambda g, out, x: factor * g * np.cos(x))


WRONG = {
    "off by 0.01%": (sine(lambda g: 1.0001 * g), X),
    "wrong sign at 1e-8": (sine(np.negative, 1e-8), X),
    "wrong sign at 1e-200": (sine(np.negative, 1e-200), X),
    "one of 1,000 outputs": (sine(lambda g: g * ONE_OFF), normal(1000)),
    "one of 1,000 in a sum": (lambda x: sine(lambda g: g * ONE_OFF)(x).sum(), normal(1000)),
    "one tiny one of 1,000": (
        lambda x: sine(lambda g: g * ONE_OFF)(x) @ np.logspace(0, -9, 1000),
        normal(1000),
    ),
    "transposed": (sine(np.transpose), normal(3, 3)),
    "NaN": (sine(lambda g: g * np.nan), X),
    "infinite": (sine(lambda g: g * np.inf), X),
    "behind an offset": (lambda x: sine(lambda g: 1.001 * g)(x).sum() + 1e14, X),
    "behind hidden rounding": (coarse(1.01), X),
    "sign of g lost": (ad.primitive(np.exp, lambda g, out, x: np.abs(g) * out), X),
    "g ignored": (ad.primitive(np.exp, lambda g, out, x: out), 0.5),
    "wrong side of a kink": (ad.primitive(np.abs, lambda g, out, x: g * np.sign(x - 1e-6)), 1e-7),
    "too steep at a kink": (ramp(2.0), 0.0),
    "too steep at many kinks": (ramp(5.0), np.zeros(200)),
    "wrong beside a kink": (ad.primitive(np.abs, lambda g, out, x: 0.9 * g * np.sign(x)), 0.0),
    "wrong right of a kink": (lambda x: sine(lambda g: 0.9 * g)(np.maximum(x, 0)), 0.0),
    "wrong left of a kink": (lambda x: sine(lambda g: 0.9 * g)(np.minimum(x, 0)), 0.0),
    "ties counted twice": (ad.primitive(np.max, lambda g, out, x: g * (x == out)), np.array([4.0, 4, 1])),
    "a median's ties counted thrice": (ad.primitive(np.median, lambda g, out, x: g * (x == out)), np.ones(3)),
    "kinks that should cancel": (lambda x: ad.relu(x) - ad.relu(-x), 0.0),
    "straight through": (ad.primitive(np.round, lambda g, out, x: g), X),
    "narrow bump dropped": (
        ad.primitive(lambda x: np.exp(-1e12 * (x - 1) ** 2), lambda g, o, x: 0 * g),
        1 + 1e-6,
    ),
    "a saturated primitive": (ad.primitive(np.tanh, lambda g, out, x: g * (1 - out)), 6.0),
    "no graph at all": (lambda x: np.sin(x.numpy()), X),
    "wrong where finite": (lambda x: np.sqrt(sine(np.negative)(x)), np.array([-1.0, 1.0])),
}
RIGHT = {
    "float32": (lambda x: np.exp(x).sum(), X.astype(np.float32)),
    "float16": (np.tanh, X.astype(np.float16)),
    "cast to float32": (lambda x: np.sin(x.astype(np.float32)), X),
    "relu at 1e-7": (ad.relu, 1e-7),
    "log at 1e-7": (np.log, 1e-7),
    "log at 1e-200": (np.log, 1e-200),
    "a tiny input beside a large value": (np.exp, 1e-200),
    "max at a tie": (np.max, np.array([4.0, 4, 1])),
    "max at many ties": (np.max, np.ones(100)),
    "median at a tie": (np.median, np.ones(3)),
    "sort at ties": (np.sort, np.array([1.0, 1, 1, 0, 0])),
    "relu at 0": (ad.relu, np.zeros(3)),
    "relu at many zeros": (lambda x: ad.relu(x) @ normal(500), np.zeros(500)),
    "a convention at a kink": (ramp(0.3), 0.0),
    "kinks that add up to no slope nearby": (lambda x: abs(x) - 3 * ad.relu(x), 0.0),
    "norm at 0": (np.linalg.norm, np.zeros(2)),
    "a jump": (lambda x: np.where(x > 1, x + 5, x * x), 1.0),
    "floor": (lambda x: np.floor(x) * x, np.array([0.5, 2.0])),
    "the edge of the domain": (lambda x: x + np.sqrt(x) ** 0 * x**2.5, 1e-300),
    "sin(1e4 x)": (lambda x: np.sin(1e4 * x), X),
    "a period that is a power of two": (lambda x: np.sin(2**14 * np.pi * x), 1.0),
    "x**2 at 1e8": (lambda x: x**2, 1e8),
    "x**2 at 0": (lambda x: x**2, 0.0),
    "sin at 1e8": (np.sin, 1e8),
    "f + 1e10": (lambda x: np.sin(x).sum() + 1e10, X),
    "f + 1e10 - 1e10": (lambda x: np.sin(x).sum() + 1e10 - 1e10, X),
    "detail below the rounding": (lambda x: 1e10 + 1e-7 * np.sin(1e7 * x), X),
    "hidden rounding": (coarse(1.0), X),
    "a gradient that is truly zero": (lambda x: ad.softmax(x, -1).sum(), X),
    "saturation": (np.tanh, np.array([30.0, -400.0])),
    "a saturated primitive": (ad.primitive(np.tanh, lambda g, out, x: g * (1 - out**2)), 12.0),
    "a primitive that cancels": (ad.primitive(lambda x: np.exp(x) - 1, lambda g, o, x: g * np.exp(x)), 1e-13),
    "fine stairs": (lambda x: np.round(x, 8) * x, X),
    "a flat primitive": (ad.primitive(lambda x: np.maximum(x, 1), lambda g, out, x: g * (x > 1)), 0.9999),
    "many jumps": (lambda x: x % 1, np.arange(100.0)),
    "medians of many ties": (lambda x: np.median(x, -1), np.round(normal(9, 9))),
    "a discarded NaN": (lambda x: np.where(x > 0, np.sqrt(x), x), np.array([-4.0, 9.0])),
    "an infinite input": (lambda x: np.logaddexp(x[0], x[1]), np.array([-np.inf, 1.0])),
    "steps that leave the domain": (
        lambda a: np.linalg.cholesky(a @ a.T - np.eye(1)),
        np.array([[1 + 1e-6]]),
    ),
    "a detached shift": (lambda x: np.log(np.exp(x - x.max().detach()).sum()) + x.max().detach(), X),
    "a branch": (lambda x: x * x if x > 0 else -x, 1e-9),
}


@pytest.mark.parametrize("name", WRONG)
def test_a_wrong_gradient_fails(name):
    assert "is wrong" in str(caught(*WRONG[name]))


@pytest.mark.parametrize("name", RIGHT)
def test_a_right_gradient_passes(name):
    assert ad.gradcheck(*RIGHT[name]).order == 1


@pytest.mark.parametrize(
    ("f", "x", "reason"),
    [
        (np.sqrt, -np.ones(2), "the function itself is NaN there"),
        (np.log, np.array([0.0, 1.0]), "the function itself is infinite there"),
        (np.tanh, np.inf, "every input is infinite"),
        (coarse(0.0), X, "rounding"),  # on its tiny stairs, the slope really is 0
        (np.sqrt, 0.0, "too steep"),
        (ad.primitive(lambda x: np.sin(x) + 1e15, lambda g, out, x: 1.01 * g * np.cos(x)), X, "rounding"),
        (lambda x: np.sin(x.detach()) * 1e-3 + x + 1e15, X, "stops at detach"),
    ],
)
def test_what_cannot_be_told_is_inconclusive(f, x, reason):
    with pytest.raises(ad.InconclusiveError, match=reason):
        ad.gradcheck(f, x)


@pytest.mark.parametrize("f", [np.sin, np.exp, np.square])
@pytest.mark.parametrize("offset", [1e7, 1e8, 1e9, 1e10])
def test_lost_digits_do_not_excuse_a_rule_of_zero(f, offset):
    lossy = ad.primitive(lambda x: f(x) + offset - offset, lambda g, out, x: 0 * g)
    with pytest.raises((ad.InconclusiveError, ad.GradientError)):
        ad.gradcheck(lossy, np.array([0.7]))


def test_the_two_errors_are_distinct_assertion_errors():
    for one, other in itertools.permutations([ad.GradientError, ad.InconclusiveError]):
        assert issubclass(one, AssertionError) and not issubclass(one, other)


@pytest.mark.filterwarnings("ignore::autodiff.GradientWarning")
def test_generated_faults_are_caught_and_blamed():
    for case in itertools.islice(generate(0, faulty=True, awkward=True), 20):
        assert caught(*build(case, ours())).operation == "custom", case


def test_generated_awkward_functions_pass():
    for case in itertools.islice(generate(0, faulty=False, awkward=True), 20):
        assert ad.gradcheck(*build(case, ours())).elements > 0
