"""What a failure says."""

import inspect

import numpy as np
import pytest

import autodiff as ad
import nn

from .planted import caught, normal, sine


def test_it_names_the_argument_the_worst_element_and_both_values():
    x, spoil = normal(2, 3), np.array([[1, 1.01, 1], [1, 1, 3]])
    error = caught(lambda a, weights: a * sine(lambda g: g * spoil)(weights["w"]).sum(), 1.0, {"w": x})
    assert (error.argument, error.index) == ("weights['w']", (1, 2))
    assert (error.analytic, error.numeric) == pytest.approx((3 * np.cos(x[1, 2]), np.cos(x[1, 2])))
    for part in ("weights['w'][1, 2]", f"{error.analytic:.10g}", f"{error.numeric:.10g}"):
        assert part in str(error)


def test_one_element_and_its_output_are_found_among_many():
    spoil = np.ones((300, 300))
    spoil[123, 45] = 1.01
    x = normal(300, 300)
    error = caught(sine(lambda g: g * spoil), x)
    assert error.index == (123, 45) and "output[123, 45]" in str(error)
    assert error.numeric == pytest.approx(np.cos(x[123, 45]))


def bias(rule):
    add = ad.primitive(np.add, None, lambda g, out, x, b: rule(g))
    return lambda b: np.tanh(add(normal(4, 3), b)).sum()


A = normal(3, 3)
PATTERNS = [
    (sine(np.negative), normal(4), "sign"),
    (sine(lambda g: g / 2), normal(4), "constant factor: the gradient is 0.5 times"),
    (sine(lambda g: g * 2), normal(20, 20), "constant factor: the gradient is 2 times"),
    (lambda x: x + sine(np.negative)(x * x), normal(4), "sign"),
    (sine(np.zeros_like), normal(4), "missing"),
    (sine(lambda g: g * np.nan), normal(4), "not finite"),
    (lambda x: (A @ sine(np.transpose)(x @ A)).sum(), normal(3, 3), "transposed"),
    (sine(lambda g: g.T.reshape(g.shape)), normal(2, 3), "transposed"),
    (ad.primitive(lambda x: A @ x, lambda g, out, x: A @ g), normal(3), "transposed"),
    (sine(lambda g: g[::-1]), normal(4), "reversed"),
    (sine(np.conjugate), normal(3) + 1j, "conjugate"),
    (bias(lambda g: g[0]), normal(3), "missing sum over broadcast axis 0"),
    (bias(lambda g: g.mean(0)), normal(3), "missing sum over a broadcast axis of 4"),
]


@pytest.mark.parametrize(("f", "x", "pattern"), PATTERNS)
def test_it_recognises_the_pattern(f, x, pattern):
    error = caught(f, x)
    assert pattern in error.pattern and error.pattern in str(error)


@pytest.mark.parametrize("wrap", [lambda f: f, ad.checkpoint, ad.jit, ad.vmap])
def test_it_finds_the_guilty_operation_and_its_line(wrap):
    def f(x):
        y = sine()(np.exp(x))
        z = ad.primitive(np.multiply, lambda g, o, a, b: g * b, lambda g, o, a, b: g * b, name="times")(x, y)
        return np.tanh(z).mean()

    error = caught(wrap(f), normal(2, 3))
    assert error.operation == "times" and "rule for argument 1" in str(error)
    assert wrap is ad.vmap or f"{__file__}:{inspect.getsourcelines(f)[1] + 2}" in str(error)


def test_it_finds_a_fault_in_a_built_in_rule(monkeypatch):
    from autodiff.core.primitive import PRIMITIVES

    monkeypatch.setattr(PRIMITIVES["tanh"], "rules", (lambda g, out, x: g * (1 - out),))
    assert caught(lambda x: np.exp(np.tanh(x * 2)).sum(), normal(3)).operation == "tanh"


def test_it_names_the_parameter_and_the_layer():
    model = nn.Sequential(nn.Dense(3, 4, sine(np.negative), name="hidden"), nn.Dense(4, 1))
    error = caught(lambda: model(normal(5, 3)).sum(), wrt=model)
    assert error.argument == "hidden.weight" and "sine in layer hidden" in str(error)


def without_grad(x):
    with ad.no_grad():
        y = np.sin(x)
    return x * y


@pytest.mark.parametrize(
    ("f", "cause"),
    [
        (lambda x: x * x.detach(), "detach()"),
        (lambda x: x * x.numpy(), "numpy()"),
        (without_grad, "no_grad()"),
        (
            lambda x: ad.primitive(np.multiply, lambda g, out, a, b: g * b, None)(x, x),
            "argument 1 of multiply",
        ),
    ],
)
def test_it_says_where_a_gradient_was_left_behind(f, cause):
    error = caught(f, normal(3))
    assert error.operation is None and f"stops at {cause}" in str(error) and __file__ in str(error)


def test_pytest_shows_no_frame_of_the_checker():
    with pytest.raises(ad.GradientError) as info:
        ad.gradcheck(sine(np.negative), 1.0)
    assert [entry.path.name for entry in info.traceback.filter(info)] == ["test_failures.py"]
