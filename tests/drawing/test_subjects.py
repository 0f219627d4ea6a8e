"""Models, derivatives and jitted functions; and that drawing them changes nothing."""

import gc
import weakref

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.drawing.reading import headings, line, lines, svg, texts

X = np.linspace(0, 1, 12, dtype=np.float32).reshape(4, 3)


def mlp():
    return nn.Sequential(nn.Dense(3, 5, "relu", name="hidden"), nn.Dense(5, 1, name="output"))


def test_layers_are_frames_down_to_the_chosen_depth():
    model = mlp()
    opened = ad.draw(model, X)
    assert {"Sequential", "hidden", "output", "weight", "bias", "relu"} <= set(texts(svg(opened)))
    assert headings(ad.draw(model, X, depth=1)) == ["x", "hidden", "output"]
    assert "Dense, 20 parameters  (4, 5) float32" in line(ad.draw(model, X, depth=1), "hidden")
    assert "26 parameters" in line(ad.draw(model, X, depth=0), "Sequential")


def test_a_large_model_closes_its_layers_and_says_so():
    drawing = ad.draw(nn.Sequential(*[nn.Dense(3, 3, "tanh") for _ in range(10)]), X)
    assert len(lines(drawing, "Dense")) == 10
    assert "Layers below depth 1 are folded." in str(drawing)
    deep = ad.draw(nn.Sequential(*[nn.Dense(3, 3, "tanh") for _ in range(80)]), X)
    assert len(lines(deep, "Dense")) == 1 and "× 80" in str(deep)


def test_a_layer_that_is_called_in_a_loop_folds():
    cell, h = nn.Dense(3, 3, "tanh", name="cell"), X
    for _ in range(40):
        h = cell(h)
    drawing = ad.draw(h)
    assert "× 40" in str(drawing) and "(3, 3)" in line(drawing, "weight")


def test_parameters_take_their_names_from_the_layer():
    class Scale(nn.Module):
        def __init__(self):
            self.gains = [ad.variable(2.0)]

        def forward(self, signal):
            return np.multiply(signal, self.gains[0])

    assert headings(ad.draw(Scale(), X)) == ["signal", "gains.0", "signal * gains.0"]


def test_drawing_a_model_changes_nothing():
    model = nn.Sequential(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Dense(4, 1))
    twin = nn.Sequential(nn.Dense(3, 4), nn.BatchNorm1d(4), nn.Dropout(0.5), nn.Dense(4, 1))
    twin.load_state_dict(model.state_dict())
    outcomes = []
    for each in (model, twin):
        ad.seed(1)
        optimizer = nn.Adam(each.parameters(), lr=0.1)
        loss = each(X).square().mean()
        if each is model:
            ad.draw(loss, color="gradient")
            assert all(p.grad is None for p in model.parameters())
        loss.backward()
        if each is model:
            ad.draw(model, X)
            ad.draw(lambda x, o=optimizer: (o.minimize(lambda: model(x).sum()), model(x)), X)
        optimizer.step()
        outcomes.append(
            [*each.state_dict().values(), *(p.grad for p in each.parameters()), ad.random.normal()]
        )
    for ours, theirs in zip(*outcomes, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())


def test_writes_are_undone_when_the_function_fails():
    buffer, stream = ad.zeros(3), ad.random.stream.numpy()

    def failing(x):
        buffer[0] = x * ad.random.normal()
        raise KeyError("the user's own")

    with pytest.raises(KeyError, match="the user's own"):
        ad.draw(failing, 1.0)
    assert buffer.tolist() == [0, 0, 0] and not buffer.requires_grad
    assert ad.random.stream.numpy() == stream


def test_a_drawing_holds_no_arrays():
    def drawn():
        x = ad.variable(np.ones(1000))
        return ad.draw(x * 2), weakref.ref(ad.state.read(x))

    drawing, array = drawn()
    gc.collect()
    assert array() is None and "x * 2" in str(drawing)


def test_the_backward_graph_of_a_derivative():
    def f(t):
        return np.sin(t) * t

    drawing = ad.draw(ad.grad(f), 1.5)
    assert {"t", "backward of sin", "backward of multiply", "cos"} <= set(texts(svg(drawing)))
    assert str(drawing).endswith(f"result, scalar  value {np.cos(1.5) * 1.5 + np.sin(1.5):.4g}")


def test_drawing_inside_a_derivative():
    drawings = []

    def f(z):
        drawings.append(ad.draw(z * z))
        return z * z

    assert ad.grad(f)(3.0) == 6
    assert line(drawings[0], "z").endswith("value 3  grad 6")


def test_the_kernels_of_a_jitted_function():
    w = ad.variable(np.ones(3))

    @ad.jit
    def step(x):
        w.assign(w.detach() * 2)
        return np.tanh(x * w.detach()).sum()

    with pytest.raises(ValueError, match="step has compiled nothing"):
        ad.draw(step)
    rehearsed = ad.draw(step, X)
    assert w.tolist() == [1, 1, 1] and "tanh" in str(rehearsed)
    for _ in range(4):
        step(X)
    drawing = ad.draw(step)
    assert len(headings(drawing)) == len(step.executables[0].steps)
    assert "step" in texts(svg(drawing)) and "tanh" in str(drawing)


def test_drawing_inside_a_jitted_function_shows_each_call():
    w = ad.variable(1.0)
    pictured = ad.jit(lambda x: ad.draw(w * x))
    with pytest.warns(ad.CompileWarning):
        shown = [str(pictured(np.array([i, i], float))) for i in range(5)]
    assert all(f"value [{i}, {i}]" in text for i, text in enumerate(shown))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ad.draw(np.ones(2)), TypeError, "was given ndarray"),
        (lambda x: ad.draw(lambda: 1.0), TypeError, "the call returned float"),
        (lambda x: ad.draw(mlp()), TypeError, "needs an example input"),
        (lambda x: ad.draw(x, x), TypeError, "pass a list"),
        (lambda x: ad.draw(x, theme="blue"), ValueError, "'light', 'dark'"),
        (lambda x: ad.draw(x, direction="up"), ValueError, "'LR'"),
        (lambda x: ad.draw(x, color=True), ValueError, "'gradient'"),
        (lambda x: ad.draw(x, depth=-1), ValueError, "depth"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=f"^draw: .*{message}"):
        call(ad.variable(1.0))
