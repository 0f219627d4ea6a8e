"""Nothing registered goes unchecked, and the checks can fail."""

import inspect
import pickle

import numpy as np
import pytest

import autodiff as ad
import autodiff.ops.scientific.special  # declares the SciPy functions
from autodiff.core.primitive import PRIMITIVES
from autodiff.ops.registry import NUMPY, OPERATIONS
from tests.ops import properties
from tests.ops.cases import ALL
from tests.ops.harness import seeded_examples

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
CASES = {str(case): case for case in ALL}


def test_every_operation_has_a_case():
    names = {case.name for case in ALL}
    ufunc_methods = {f"ufunc.{name.rpartition('.')[2]}" for name in names if name not in OPERATIONS}
    assert not OPERATIONS.keys() - names - ufunc_methods


def test_every_primitive_runs_in_some_case(monkeypatch):
    unused = set(PRIMITIVES) - {"advance", "counters"}  # the random stream's, which have no NumPy to match

    def watch(name, forward):
        return lambda *args, **settings: (unused.discard(name), forward(*args, **settings))[1]

    for name, primitive in PRIMITIVES.items():
        monkeypatch.setattr(primitive, "forward", watch(name, primitive.forward))
    for case in ALL:
        for example in seeded_examples(case, 3):
            values = example.sample(example.draw.choice(*case.dtypes))
            if example.accepts(values):
                properties.with_gradient(example, values)(*map(ad.Tensor, values))
    assert not unused


def test_most_of_numpy_is_covered():
    assert sum(getattr(np, function.__name__, None) is function for function in NUMPY) > 250


def test_public_functions_pickle():
    functions = [value for value in vars(ad).values() if inspect.isfunction(value)]
    assert ad.tanh in functions and ad.pow in functions
    assert all(pickle.loads(pickle.dumps(function)) is function for function in functions)


def run(check, name):
    for example in seeded_examples(CASES[name], 8):
        check(properties.Smooth(example, example.sample("float64")))


WRONG_RULES = {
    "sin": [lambda g, out, x: g * np.cos(x) * 1.0001],
    "subtract": [lambda g, out, x, y: g, lambda g, out, x, y: g],
    "multiply": [lambda g, out, x, y: g * x, lambda g, out, x, y: g * y],
    "cumsum": [lambda g, out, x, axis: np.flip(g, axis)],
    "transpose": [lambda g, out, x, axes: g.reshape(x.shape)],
}


@pytest.mark.parametrize("check", [properties.check_first_derivative, properties.check_jvp])
@pytest.mark.parametrize("name", WRONG_RULES)
def test_a_wrong_rule_is_caught(monkeypatch, name, check):
    monkeypatch.setattr(PRIMITIVES[name], "rules", tuple(WRONG_RULES[name]))
    with pytest.raises(AssertionError):
        run(check, name)


def test_a_rule_that_is_wrong_only_to_second_order_is_caught(monkeypatch):
    def rule(g, out, x):
        return g * np.cos(x.detach() if isinstance(x, ad.Tensor) else x)

    monkeypatch.setattr(PRIMITIVES["sin"], "rules", (rule,))
    run(properties.check_first_derivative, "sin")
    with pytest.raises(AssertionError):
        run(properties.check_second_derivative, "sin")


@pytest.mark.parametrize(
    ("forward", "check"),
    [
        (lambda x: np.sin(x) * (1 + 1e-9), lambda e: properties.check_value(e, e.sample("float64"))),
        (lambda x: np.sin(x).astype(float), lambda e: properties.check_value(e, e.sample("float32"))),
        (lambda x: np.sin(x) - np.mean(x), lambda e: properties.check_vmap(e, "float64")),
    ],
    ids=["value", "dtype", "vmap"],
)
def test_a_wrong_value_is_caught(monkeypatch, forward, check):
    monkeypatch.setattr(PRIMITIVES["sin"], "forward", forward)
    with pytest.raises(AssertionError):
        for example in seeded_examples(CASES["sin"], 4):
            check(example)


def test_a_jit_that_goes_stale_is_caught(monkeypatch):
    def stale(function, strict):
        results = []
        return lambda *args: (results.append(function(*args)), results[:2][-1])[1]

    monkeypatch.setattr(ad, "jit", stale)
    with pytest.raises(AssertionError):
        properties.check_jit(*seeded_examples(CASES["sin"], 1))
