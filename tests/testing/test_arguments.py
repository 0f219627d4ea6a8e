"""What it takes: nested arguments and results, complex numbers, higher orders and models."""

from collections import namedtuple

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff.program.deferred import Deferred

from .planted import caught, normal, sine


def test_nested_arguments_and_results():
    def f(tree, index, mode, scale):
        assert mode == "text" and type(index) is np.ndarray
        return {"a": tree["p"].x[index] * scale, "b": [tree["p"].y * tree["q"][0], index]}

    tree = {"p": namedtuple("P", "x y")(normal(3), 2.0), "q": [ad.Tensor(normal(2)), None]}
    report = ad.gradcheck(f, tree, np.array([0, 0, 2]), "text", np.float32(2))
    assert report.inputs == ("tree['p'][0]", "tree['p'][1]", "tree['q'][0]", "scale")
    assert report.elements == 7 and report.error < 1e-8 and "is right" in repr(report)


def test_a_fault_in_any_result_is_found():
    assert "output[1]['k'][" in str(caught(lambda x: (x, {"k": sine(np.negative)(x)}), normal(2)))


def test_complex_inputs_and_results():
    z = normal(3) + 1j * normal(4)[:3]
    assert ad.gradcheck(lambda z, x: (np.exp(z) * x, np.abs(z).sum(), z.conj() * z), z, 0.5, order=2)
    error = caught(ad.primitive(np.conjugate, lambda g, out, z: g), z)
    assert ".imag" in str(error)


def test_a_function_may_write_into_its_argument():
    def f(x):
        x[0] = x[1] * x[2]
        return x

    assert ad.gradcheck(f, normal(3))


def test_a_float32_buffer_does_not_round():
    def f(x):
        buffer = ad.zeros(3, dtype=np.float32)
        buffer[:2] = np.sin(x)
        return buffer * buffer

    report = ad.gradcheck(f, normal(2))
    assert report.error < 1e-9 and not report.notes


def test_rules_run_on_plain_arrays():
    def rule(g, out, x):
        assert type(x) is np.ndarray and type(g) is np.ndarray
        return np.array([gi * np.cos(xi) for gi, xi in zip(g.tolist(), x.tolist())])

    assert ad.gradcheck(ad.primitive(np.sin, rule), normal(3))


def test_a_checkpoint_is_checked_as_users_run_it(monkeypatch):
    assert ad.gradcheck(ad.checkpoint(np.sin), normal(3))
    attach = Deferred.attach
    monkeypatch.setattr(Deferred, "attach", lambda *args: [2 * t - t.detach() for t in attach(*args)])
    assert "2 times" in caught(ad.checkpoint(np.sin), normal(3)).pattern


@pytest.mark.parametrize(
    "rule",
    [
        lambda g, out, x: g * ad.primitive(np.cos, lambda g, out, x: g * np.sin(x))(x),
        lambda g, out, x: g * np.cos(ad.tensor(x).detach()),
        lambda g, out, x: ad.tensor(g).detach() * np.cos(x),
    ],
)
def test_order_two_finds_what_order_one_cannot(rule):
    f = ad.primitive(np.sin, rule)
    assert ad.gradcheck(f, normal(3))
    assert "order 2" in str(caught(f, normal(3), order=2))


def test_higher_orders_pass():
    assert ad.gradcheck(lambda x, a: np.tanh(a @ x) * x.sum(), normal(3), normal(2, 3), order=3).order == 3
    assert ad.gradcheck(lambda x: 2 * x, normal(3), order=2)
    assert ad.gradcheck(ad.relu, np.array([-1.0, 0, 1]), order=2)
    assert ad.gradcheck(ad.grad(lambda x: np.sin(x).prod()), normal(3))


def test_the_forms_of_wrt():
    a, b, x = ad.variable(1.0, name="a"), ad.variable(normal(2)), normal(2)
    assert ad.gradcheck(lambda: a * b, wrt=a).inputs == ("a",)
    assert ad.gradcheck(lambda: a * b, wrt=iter([a, b, a])).inputs == ("a", "wrt[1]")
    assert ad.gradcheck(lambda: a * b, wrt={"slope": a}).inputs == ("slope",)
    assert ad.gradcheck(lambda x: a * np.asarray(x), x, wrt=[a]).inputs == ("a",)
    assert ad.gradcheck(lambda x, y: a * x * y, b, a, wrt=[a]).inputs == ("a", "x")
    twin, layer = ad.variable(2.0, name="a"), nn.Dense(2, 1, bias=False)
    assert ad.gradcheck(lambda: a * twin, wrt=[a, twin]).inputs == ("a (#0)", "a (#1)")
    assert ad.gradcheck(lambda: layer(x[None]), wrt={"head": layer}).inputs == ("head.weight",)


def test_a_large_model_takes_few_evaluations_and_a_mismatch_is_narrowed_down():
    model = nn.Sequential(nn.Dense(200, 400, "relu"), nn.Dropout(0.3), nn.Dense(400, 50, name="last"))
    x, y = normal(16, 200), np.arange(16)
    report = ad.gradcheck(lambda: nn.cross_entropy(model(x), y), wrt=model)
    assert report.elements > 100_000 and report.evaluations < 2000
    spoil = np.ones((400, 50))
    spoil[77, 7] = 1.01
    leak = ad.primitive(np.copy, lambda g, out, w: g * spoil, name="leak")
    error = caught(lambda: nn.cross_entropy(model[1](model[0](x)) @ leak(model[2].weight), y), wrt=model)
    assert (error.argument, error.index, error.operation) == ("last.weight", (77, 7), "leak")


V = ad.variable([1.0, 2.0])
EARLIER = V * V


@pytest.mark.parametrize(
    ("f", "args", "options", "message"),
    [
        (V, (), {"wrt": V}, "Pass a function"),
        (np.sin, (3,), {}, "nothing to check"),
        (np.sin, (np.zeros(0),), {}, "nothing to check"),
        (lambda: V, (), {"wrt": []}, "nothing to check"),
        (lambda: V, (), {"wrt": [EARLIER]}, "not a variable"),
        (lambda: V, (), {"wrt": [np.ones(2)]}, "pass it to f"),
        (lambda: EARLIER + V, (), {"wrt": V}, "Compute it inside f"),
        (lambda x: None, (1.0,), {}, "f returned None"),
        (lambda x: x[:0], (np.ones(2),), {}, "f returned"),
        (lambda x: "text", (1.0,), {}, "f returned"),
        (lambda x: (y := x * x, y.backward())[0], (1.0,), {}, "backward"),
        (np.sin, (1.0,), {"order": 0}, "order is 0"),
    ],
)
def test_bad_input_is_explained(f, args, options, message):
    with pytest.raises((TypeError, ValueError), match=f"^gradcheck: .*{message}"):
        ad.gradcheck(f, *args, **options)
