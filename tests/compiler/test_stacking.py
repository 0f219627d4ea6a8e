import numpy as np
import pytest

import autodiff as ad
from autodiff.program.replay import replay
from autodiff.program.simplify import simplify
from tests.compiler.helpers import plain, record, whole


def products(function, *arrays):
    """How many products are left, once they have given the plain results."""
    program = simplify(record(function, *arrays))
    for actual, expected in zip(replay(program, arrays), plain(function, *arrays), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    return sum(op.primitive.name == "matmul" for op in program.ops)


def terms(a, b, count=6):
    return [a[:, i : i + 1 + i % 3] @ b[i : i + 1 + i % 3] for i in range(count)]


def total(values):
    return sum(values[1:], values[0])


A, B = whole(9, 10), whole(10, 12, seed=1)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i1", "?"])
def test_a_long_sum_of_thin_products_becomes_one(dtype):
    assert products(lambda a, b: total(terms(a, b)), A.astype(dtype), B.astype(dtype)) == 1


def test_the_sum_may_be_a_tree():
    assert products(lambda a, b: total((t := terms(a, b))[:3]) + total(t[3:]), A, B) == 1


def test_the_gradient_of_a_recurrent_weight_is_one_product():
    def loss(w, h):
        for _ in range(5):
            h = h @ w
        return (h * h).sum()

    assert products(ad.grad(loss), whole(8, 8), whole(2, 8)) == 5 + 4 + 1


def test_a_short_sum_is_left_alone():
    assert products(lambda a, b: total(terms(a, b, 2)), A, B) == 2


def test_deep_products_are_left_alone():
    assert products(lambda a, b: total([(a + i) @ b for i in range(5)]), whole(3, 50), whole(50, 3)) == 5


def test_a_term_or_a_partial_sum_with_another_use_is_not_computed_twice():
    assert products(lambda a, b: (total(t := terms(a, b)), t[-1]), A, B) == 2
    assert products(lambda a, b: (s := total((t := terms(a, b))[:4]), s + t[4] + t[5]), A, B) == 3


def test_terms_that_broadcast_or_widen_stay_apart():
    assert products(lambda a, b: total(terms(a, b)) + a[:1, :1] @ b[:1], A, B) == 2
    assert products(lambda a, b: total(terms(a.astype("f4"), b.astype("f4"))) + a[:, :1] @ b[:1], A, B) == 2


def test_a_bias_and_a_thin_weight_take_their_gradients_from_the_same_stack():
    def loss(w, u, b, h, xs):
        for x in xs:
            h = h @ w + x @ u + b
        return (h * h).sum()

    arrays = whole(8, 8), whole(2, 8), whole(8), whole(4, 8), whole(5, 4, 2)
    gradient = ad.grad(loss, (0, 1, 2))
    assert products(gradient, *arrays) == 2 * 5 + 4 + 2
    assert [op.primitive.name for op in simplify(record(gradient, *arrays)).ops].count("sum") == 1


def test_sums_of_rows_are_not_copied_for_their_own_sake():
    program = simplify(record(lambda a: total([(a + i).sum(0) for i in range(5)]), A))
    assert "concatenate" not in [op.primitive.name for op in program.ops]
