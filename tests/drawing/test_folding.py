"""Large graphs."""

import re

import numpy as np
import pytest

import autodiff as ad
from tests.drawing.reading import edges, headings, line, lines, svg, texts


def rnn(steps):
    rng = np.random.default_rng(0)
    w, u = ad.variable(rng.normal(size=(4, 4)) / 4, name="W"), ad.variable(rng.normal(size=(3, 4)), name="U")
    h = ad.zeros(4)
    for x in rng.normal(size=(steps, 3)):
        h = np.tanh(h @ w + x @ u)
    return h.sum()


def irregular(count, seed):
    rng = np.random.default_rng(seed)
    values = [ad.variable(v) for v in rng.random(20)]
    for _ in range(count):
        function = (np.add, np.multiply, np.subtract, np.maximum)[rng.integers(4)]
        values.append(np.tanh(function(values[-1], values[rng.integers(len(values))])))
    return values[-1]


def test_a_chain_of_3000_additions():
    y = x = ad.variable(1.0)
    for _ in range(3000):
        y = y + x
    drawing = ad.draw(y)
    assert line(drawing, "x").endswith("grad 3001")
    assert len(headings(drawing)) == 2
    assert "× 3,000" in texts(svg(drawing))


def test_a_200_step_rnn():
    drawing = ad.draw(rnn(200))
    assert "× 200" in texts(svg(drawing))
    assert "200 constants  each (3,)" in line(drawing, "x")
    assert "previous " + line(drawing, "h = tanh").split()[0] in line(drawing, "h @ W")
    assert len(lines(drawing, "W")) == 1
    assert "Each loop is folded" in str(drawing)


def test_a_short_loop_is_drawn_in_full():
    assert headings(ad.draw(rnn(3))).count("h = tanh") == 3


def test_unfolded_shared_weights_are_repeated_beside_each_use():
    drawing = ad.draw(rnn(30), fold=False)
    assert headings(drawing).count("h = tanh") == 30
    assert texts(svg(drawing)).count("W") == 30


def test_loops_within_loops():
    y = ad.variable(0.5)
    for _ in range(7):
        for _ in range(20):
            y = np.sin(y)
        y = y * 2
    assert re.findall(r"^ +(× \d+)", str(ad.draw(y)), re.MULTILINE) == ["× 7", "× 20"]


@pytest.mark.parametrize("seed", range(3))
def test_an_irregular_graph_is_folded_with_nothing_uncounted(seed):
    drawing = ad.draw(irregular(1500, seed))
    stretches = [int(n) for n in re.findall(r"^#\d+ +(\d+) operations", str(drawing), re.MULTILINE)]
    assert sum(stretches) == 3000 - 2
    assert len(headings(drawing)) < 25 and len(edges(drawing)) < 40
    assert any(text.startswith("3,000 operations are folded") for text in texts(svg(drawing)))


def test_many_variables_become_one_box():
    variables = [ad.variable(float(i)) for i in range(500)]
    for subject in (ad.stack(variables), variables):
        assert "500 variables" in line(ad.draw(subject), "variables[0] … variables[499]")


def test_edge_colours_show_a_vanishing_gradient():
    y = ad.variable(0.0)
    for _ in range(6):
        y = ad.sigmoid(y)
    coloured = edges(ad.draw(y, color="gradient"))
    widths = [float(re.search(r"penwidth=([\d.]+)", edge)[1]) for edge in coloured]
    assert widths == sorted(set(widths)) and len(widths) == 6
    assert len({re.search(r'color="(#\w+)"', edge)[1] for edge in coloured}) == 6
    assert not any("color=" in edge for edge in edges(ad.draw(y)))


def test_a_folded_loop_shows_its_gradient_step_by_step():
    y = ad.variable(1.0)
    for _ in range(31):
        y = y * 0.1
    assert "  gradient by step: 1e-30 " in texts(svg(ad.draw(y, color="gradient")))
