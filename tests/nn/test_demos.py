import runpy
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import nn

matplotlib = pytest.importorskip("matplotlib")
pytestmark = pytest.mark.filterwarnings("error::autodiff.CompileWarning")


@pytest.fixture
def demo(request, tmp_path):
    """The demo that the test is named after, which must have saved a plot and a graph by the end."""
    matplotlib.use("agg")
    name = request.node.name.removeprefix("test_")
    yield SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "demos" / f"{name}.py")))
    matplotlib.pyplot.close("all")
    assert (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    assert "<svg" in (tmp_path / f"{name}_graph.svg").read_text("utf-8")


def test_polynomial(demo, tmp_path):
    fits, best = demo.main(tmp_path), np.polyfit(demo.xs, demo.ys, 3)
    np.testing.assert_allclose(fits["2000 steps"], best, rtol=0, atol=1e-6)
    errors = [np.mean((np.polyval(fit, demo.xs) - demo.ys) ** 2) for fit in fits.values()]
    assert errors[0] / 10 > errors[1] > errors[2]


def test_xor(demo, tmp_path, capsys):
    model = demo.main(tmp_path, seed=7)  # whose first start fails
    assert model.predict(demo.INPUTS).round().ravel().tolist() == [0, 1, 1, 0]
    printed = capsys.readouterr().out
    assert "Start 1 stuck" in printed and "hidden.weight" in printed and "1 xor 1 = 0" in printed


def test_a_published_xor_network():
    """KelpNet's weights and outputs."""
    model = nn.Sequential(nn.Dense(2, 2, "sigmoid", name="hidden"), nn.Dense(2, 1, "sigmoid", name="output"))
    model["hidden"].weight.assign(np.transpose([[5.28109151, -5.49548032], [-5.71896640, 5.56578034]]))
    model["hidden"].bias.assign([-2.96292368, -3.13341178])
    model["output"].weight.assign([[8.24473497], [8.17577662]])
    model["output"].bias.assign([-4.05190012])
    outputs = model.predict([[0, 0], [1, 0], [0, 1], [1, 1]]).ravel()
    np.testing.assert_allclose(outputs, [0.0353828, 0.9693809, 0.9696910, 0.0314540], rtol=0, atol=2e-7)


def test_linear_neuron(demo, tmp_path):
    assert demo.main(tmp_path) == pytest.approx(2.05627087, abs=5e-9)


def test_classifier(demo, tmp_path):
    deep, flat, pushed = demo.main(tmp_path)
    assert nn.accuracy(deep(demo.X), demo.Y) >= 0.98
    assert deep.predict(demo.PROBE).item() < 0.5
    assert demo.loss(flat, demo.X, demo.Y) > 3 * demo.loss(deep, demo.X, demo.Y)
    assert (pushed.predict(demo.X) == 1).mean() > 0.25
    assert demo.loss(pushed, demo.X, demo.Y) < 10


@pytest.mark.skipif(find_spec("sklearn") is None, reason="needs scikit-learn")
def test_digits(demo, tmp_path):
    assert demo.main(tmp_path) >= 0.98


def test_transformer(demo, tmp_path):
    reached, table_of_pairs = demo.main(tmp_path, epochs=1)
    assert 1 < reached < table_of_pairs - 0.3  # below 1 it would be seeing the answers
