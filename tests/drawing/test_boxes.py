"""What each box says."""

import re

import numpy as np
import pytest

import autodiff as ad
from tests.drawing.reading import edges, headings, line, lines


@pytest.mark.parametrize("backward", [False, True])
def test_values_and_gradients_before_and_after_backward(backward):
    a, b, c = ad.variable(2.0), ad.variable(-3.0), ad.variable(10.0)
    e = a * b
    loss = (e + c) ** 2
    if backward:
        loss.backward()
    drawing = ad.draw(loss)
    assert line(drawing, "a").endswith("variable, scalar  value 2  grad -24")
    assert line(drawing, "e = a * b").endswith("<- #1, #2  scalar  value -6  grad 8")
    assert line(drawing, "loss = … ** 2").endswith("result, scalar  value 16  grad 1")
    assert "grad" not in str(ad.draw(loss, gradients=False))


def test_a_stale_gradient_is_not_shown_for_a_new_loss():
    x = ad.variable(3.0)
    (x * 100).backward()
    assert line(ad.draw(x * 2), "x").endswith("grad 2")
    assert "grad" not in str(ad.draw(x * np.ones(2)))
    assert line(ad.draw(x), "x").endswith("grad 100")


def test_the_value_is_the_one_that_was_used():
    x = ad.variable(3.0)
    y = x * 2
    x.assign(7.0)
    assert "value 3 " in line(ad.draw(y), "x")


@pytest.mark.parametrize("backward", [False, True])
def test_complex_gradients_follow_one_convention(backward):
    z = ad.variable(1 + 2j)
    w = z * (2 - 1j)
    loss = abs(w)
    if backward:
        loss.backward()
    assert "value 4+3j  grad 0.8+0.6j" in str(ad.draw(loss))


@pytest.mark.parametrize("retain", [False, True])
def test_large_intermediates_keep_only_their_shape_unless_retained(retain):
    x = ad.variable(np.linspace(0, 1, 1000))
    y = x * 3
    loss = y.sum()
    loss.backward(retain_graph=retain)
    drawing = ad.draw(loss)
    assert line(drawing, "y = x * 3").endswith("(1000,)  value 0 … 3  grad all 1" if retain else "(1000,)")
    assert line(drawing, "x").endswith("value 0 … 1  grad all 3")


def test_operations_read_as_written():
    x = ad.variable(np.ones((2, 3)))
    drawing = ad.draw(1 - np.maximum(x[0, 1:], 0).mean())
    assert headings(drawing) == ["x", "x[0, 1:]", "maximum(…, 0)", "mean", "1 - …"]


def test_the_order_of_unnamed_operands_is_marked():
    x = ad.variable(1.0)
    drawing = ad.draw(np.sin(x) - np.cos(x))
    assert headings(drawing) == ["x", "sin", "cos", "subtract"]
    assert [re.search(r"(n\d) -> n3.*label=(\w+)", edge).groups() for edge in edges(drawing)[2:]] == [
        ("n1", "left"),
        ("n2", "right"),
    ]


def test_the_four_kinds_of_box_look_different():
    x, data = ad.variable(1.0), np.array([1.0, 2.0])
    source = ad.draw((x * data).sum()).source
    assert len(set(re.findall(r"n\d+ \[label=.* fillcolor=(\S+)", source))) == 4


def test_where_names_come_from():
    def model(params, x):
        hidden = np.tanh(params["w"] * x**2)
        return hidden * scale - targets

    params, targets = {"w": ad.variable(1.0)}, np.array([1.0, 2.0])
    scale = ad.variable(2.0, name="gain")
    for _ in range(50):  # Python specialises warm code, which moves its calls
        out = model(params, np.array([3.0, 4.0]))
    assert headings(ad.draw({"error": out})) == [
        "params['w']", "x**2", "params['w'] * x**2", "hidden = tanh", "gain", "hidden * gain", "targets",
        "error = … - targets",
    ]  # fmt: skip


def test_a_name_goes_only_to_the_value_that_was_assigned():
    def f(x):
        total = sum([np.sin(x), np.cos(x), np.exp(x)])
        return total * 2

    assert sum(heading.startswith("total =") for heading in headings(ad.draw(f, 1.0))) == 1


@pytest.mark.parametrize("size", [3, 1000])
def test_a_named_constant_keeps_its_name_after_backward(size):
    loss = np.sum(np.multiply(ad.variable(1.0), ad.Tensor(np.ones(size), name="data")))
    loss.backward()
    assert "constant" in line(ad.draw(loss), "data")


def test_equal_arrays_are_not_named_by_guessing():
    first, second = np.ones(3), np.ones(3)
    assert "constant" in headings(ad.draw(np.multiply(ad.variable(1.0), first) + second.sum()))


def test_a_constant_vector_keeps_its_shape_through_matmul():
    v, matrix = np.array([1.0, 2.0]), ad.variable(np.eye(2))
    for product in (v @ matrix, matrix @ v):
        assert "constant, (2,)" in line(ad.draw(product), "v")


def test_a_tensor_without_a_graph_is_explained():
    drawing = ad.draw(ad.Tensor([1, 2], name="k"))
    assert line(drawing, "k").endswith("(2,) int64  value [1, 2]")
    assert "tracks no gradient" in str(drawing)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
class TestAlarms:
    def alarms(self, drawing):
        return re.findall(r"^#\d+ +(.+?)  .*!! (.*)", str(drawing), re.MULTILINE)

    def test_nan(self):
        x = ad.variable([1.0, -1.0])
        assert self.alarms(ad.draw((np.log(x) * 2).sum())) == [("log", "NaN begins here")]

    def test_infinity_and_then_nan(self):
        x = ad.variable(1000.0)
        assert self.alarms(ad.draw(np.sin(np.exp(x)))) == [
            ("exp", "infinity begins here"),
            ("sin", "NaN begins here"),
        ]

    def test_in_the_data(self):
        data = np.array([1.0, np.nan])
        assert self.alarms(ad.draw(ad.variable(1.0) * data)) == [("data", "NaN begins here")]

    @pytest.mark.parametrize("backward", [False, True])
    def test_in_the_gradient_alone(self, backward):
        x = ad.variable(0.0)
        y = np.sqrt(x * 2) + 1
        if backward:
            y.backward()
        assert self.alarms(ad.draw(y)) == [("sqrt", "non-finite gradient begins here")]

    def test_a_discarded_nan_leaves_the_gradient_clean(self):
        x = ad.variable([-4.0, 4.0])
        assert line(ad.draw(np.where(x > 0, np.sqrt(x), x).sum()), "x").endswith("grad [1, 0.25]")

    def test_freed_values_are_not_guessed_at(self):
        loss = (np.log(ad.variable(-np.ones(1000))) * 2).sum()
        loss.backward()
        assert "!!" not in lines(ad.draw(loss), "loss = sum")[0]

    def test_the_step_of_a_loop(self):
        y = ad.variable(1.0)
        for _ in range(100):
            y = y * 1e10
        drawing = ad.draw(y, gradients=False)
        assert re.findall(r"× (\d+)|!! (\w+)", str(drawing)) == [("30", ""), ("", "infinity"), ("69", "")]


@pytest.mark.parametrize("backward", [False, True])
def test_a_checkpoint_is_one_operation(backward):
    x = ad.variable(3.0)
    y = ad.checkpoint(lambda t: t * t * t)(x) * 2
    if backward:
        y.backward()
    drawing = ad.draw(y)
    assert line(drawing, "checkpoint").endswith("value 27  grad 2")
    assert line(drawing, "x").endswith("grad 54")


def test_a_broken_rule_still_gives_a_picture():
    broken = ad.primitive(np.negative, lambda g, out, x: 1 / 0, name="broken")
    drawing = ad.draw(broken(ad.variable(1.0)))
    assert "value -1" in line(drawing, "broken")
    assert "No gradients: ZeroDivisionError" in str(drawing)
