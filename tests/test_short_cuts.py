"""The quick ways that bare arrays take must agree with the general ones."""

import itertools
import sys

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff.core.origin import user_line
from autodiff.ops.registry import NUMPY

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, bool])
@pytest.mark.parametrize("shape", [(), (1,), (7,), (3, 4), (3, 7000)])
def test_a_number_times_an_array(shape, dtype):
    data, weights = (RNG.normal(size=shape) * 3).astype(dtype), RNG.normal(size=shape)
    for f in (lambda a: a * data, lambda a: data * a, lambda a: a * ad.tensor(data.T).T):
        assert ad.grad(lambda a, f=f: np.sum(f(a) * weights))(2.0) == pytest.approx(np.sum(data * weights))


@pytest.mark.parametrize(
    ("small", "large"),
    [((4,), (1, 4)), ((4,), (3, 4)), ((4,), (2, 3, 4)), ((3, 4), (2, 3, 4)), ((2, 3, 1), (2, 3, 4)),
     ((3, 1), (2, 3, 4)), ((4,), (0, 4)), ((3, 1), (3, 0)), ((0,), (2, 3, 0)), ((0, 1), (0, 4))],
)  # fmt: skip
def test_broadcasting_is_undone(small, large):
    weights, wanted = RNG.normal(size=large), np.zeros(small)
    np.add.at(wanted.reshape(-1), np.broadcast_to(np.arange(wanted.size).reshape(small), large), weights)
    np.testing.assert_allclose(ad.grad(lambda x: np.sum(x * weights))(np.ones(small)), wanted)


@pytest.mark.parametrize("keepdims", [False, True])
def test_the_largest_of_many_short_rows(keepdims):
    x = RNG.normal(size=(3, 50, 5))
    x[0, 0, 2], x[0, 1], x[0, 2, 3] = np.nan, -np.inf, np.inf
    found = ad.tensor(x).max(-1, keepdims=keepdims).numpy()
    np.testing.assert_array_equal(found, x.max(-1, keepdims=keepdims), strict=True)


@pytest.mark.parametrize(
    ("rows", "inner", "columns"), [(1, 1, 3), (3, 1, 1), (3, 1, 3), (1, 3, 3), (3, 3, 1)]
)
def test_a_product_of_zero_and_nan_is_nan(rows, inner, columns):
    for a, b in ((0.0, np.nan), (np.nan, 0.0)):
        assert np.isnan((ad.tensor(np.full((rows, inner), a)) @ np.full((inner, columns), b)).numpy()).all()


@pytest.mark.parametrize("other", [2.0, np.float64(2), np.eye(2), [[1.0, 2], [3, 4]]])
def test_every_operand_leaves_the_users_line(other):
    x = ad.variable(np.eye(2))
    products = [] if np.ndim(other) < 2 else [x @ other, other @ x]
    results, line = [x * other, other * x], sys._getframe().f_lineno
    assert [user_line(result._node).number for result in results] == [line] * 2
    assert all(user_line(result._node).number == line - 1 for result in products)


def test_an_operand_may_be_overwritten_before_the_backward_pass():
    x, data = ad.variable(np.eye(2)), np.full((2, 2), 3.0)
    total = (data * x + x * data + data @ x + x @ data).sum()
    data[:] = 0
    total.backward()
    np.testing.assert_array_equal(x.grad.numpy(), np.full((2, 2), 18.0))


@pytest.mark.parametrize(
    ("kind", "options"),
    [(nn.SGD, {}), (nn.SGD, {"momentum": 0.9, "dampening": 0.5}), (nn.Adam, {"amsgrad": True}),
     (nn.AdamW, {}), (nn.RMSprop, {"centered": True}), (nn.Adagrad, {"lr_decay": 0.1}), (nn.Adadelta, {})],
)  # fmt: skip
def test_parameters_updated_together_move_as_they_would_alone(kind, options):
    starts = [RNG.normal(size=shape) for shape in [(2, 3), (4,), (), (0,), (3, 2), (9000,)]]
    starts += [starts[0].T, starts[1].astype(np.float32), starts[0].astype(np.float32), starts[1] * 1j]
    together, alone = ([ad.variable(start) for start in starts] for _ in range(2))
    joint, own = kind(together, lr=0.1, **options), [kind([p], lr=0.1, **options) for p in alone]
    for step in range(4):
        chosen = [i for i in range(len(starts)) if (i, step) not in [(1, 0), (4, 2)]]  # their counts lag
        joint.apply_gradients({together[i]: np.sin(together[i].numpy()) for i in chosen})
        for i in chosen:
            own[i].apply_gradients({alone[i]: np.sin(alone[i].numpy())})
    for p, q in zip(together, alone):
        np.testing.assert_array_equal(p.numpy(), q.numpy(), strict=True)


def test_a_subclass_sees_whole_parameters():
    class Normalised(nn.SGD):
        def update(self, group, lr, value, gradient):
            return (value - lr * gradient / np.linalg.norm(gradient),)

    a, b = ad.variable([3.0, 4.0]), ad.variable([0.0, 2.0])
    Normalised([a, b], lr=1.0).minimize(a @ a + b @ b)
    np.testing.assert_allclose([a.numpy(), b.numpy()], [[2.4, 3.2], [0, 1]])


def test_an_overflow_names_its_own_parameter():
    a, b = ad.variable([1.0], name="a"), ad.variable([1e308], name="b")
    with pytest.raises(FloatingPointError, match="'b'"):
        nn.SGD([a, b], lr=1.0).apply_gradients({a: np.ones(1), b: np.full(1, -1e308)})
    assert a.item() == 1


@pytest.mark.parametrize("name", ["sum", "max", "min"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("axis", [0, 2, 3])
def test_a_short_axis_is_reduced_to_the_bits_that_numpy_gives(name, dtype, axis):
    x = RNG.normal(size=(2, 300, 7, 3)).astype(dtype)
    x[:, 0], x[0, 1, 2, 1], x[1, 2, 0, 0] = -0.0, np.nan, -np.inf
    for data in (x, x[:, ::-1], np.asfortranarray(x)):
        found, wanted = getattr(ad.tensor(data), name)(axis).numpy(), getattr(data, name)(axis)
        np.testing.assert_array_equal(found, wanted, strict=True)
        np.testing.assert_array_equal(np.signbit(found[found == 0]), np.signbit(wanted[wanted == 0]))


@pytest.mark.parametrize("kept", list(itertools.product([False, True], repeat=4)))
@pytest.mark.parametrize("summed", [None, 0, 3, (1, 2)])
def test_large_broadcasts_are_undone_on_any_axes(kept, summed):
    data = RNG.normal(size=(30, 4, 25, 3))
    x = RNG.normal(size=[n if keep else 1 for n, keep in zip(data.shape, kept)])
    weights = RNG.normal(size=np.shape(data.sum(summed)))

    def f(x):
        return np.sum(np.sum(3 * (data - x) ** 2 - x, summed) * weights)

    spread = weights if summed is None else np.expand_dims(weights, summed)
    wanted = (spread * (6 * (x - data) - 1)).sum(tuple(np.flatnonzero(~np.array(kept))), keepdims=True)
    np.testing.assert_allclose(ad.grad(f)(x), wanted, atol=1e-9)


@pytest.mark.parametrize("offset", [1.0, np.ones(40_000)])
def test_a_nan_is_traced_through_large_results_that_were_let_go(offset):
    x = ad.variable(np.linspace(-1, 1, 40_000))
    with np.errstate(invalid="ignore"):
        drawn, loss = (np.sum((2 * (np.log(x * 3 + 2) - offset) + 1) ** 2) for _ in range(2))
    log = next(line for line in str(ad.draw(drawn)).splitlines() if "log" in line)
    assert "value -9.5 … 1.61, 6,667 NaN" in log and "begins here" in log
    with pytest.warns(RuntimeWarning, match="log at .* gave NaN or infinity from finite inputs"):
        loss.backward()


@pytest.mark.parametrize("rows", [np.array([2, -1, 0, 2] * 10), np.array([[1, 1]], np.uint8)])
def test_whole_rows_are_added_at_their_indices(rows):
    values, wanted = RNG.normal(size=(*rows.shape, 1, 4)), np.ones((3, 2, 4))
    found = ad.tensor(wanted)
    np.add.at(wanted, rows, values)
    np.add.at(found, rows, ad.variable(values))
    np.testing.assert_allclose(found.numpy(), wanted)
    for wrong in (3, -4, np.iinfo(np.int64).min):
        with pytest.raises(IndexError):
            np.add.at(found, np.full(40, wrong), 1.0)


UFUNCS = [
    ufunc
    for ufunc, ours in NUMPY.items()
    if isinstance(ufunc, np.ufunc) and getattr(np, ufunc.__name__, None) is ufunc
    if hasattr(ours, "primitive") and ours.primitive.differentiable and "d" * ufunc.nin + "->d" in ufunc.types
]


@pytest.mark.parametrize("ufunc", UFUNCS, ids=lambda ufunc: ufunc.__name__)
@pytest.mark.parametrize("axis", [None, 1])
def test_a_rule_gives_the_same_for_a_broadcast_cotangent(ufunc, axis):
    args = RNG.uniform(0.1, 0.9, (ufunc.nin, 3000, 3)) + (ufunc is np.arccosh)
    weights = RNG.normal(size=() if axis is None else 3000)
    dense = np.ones((3000, 3)) * weights[..., None]
    found = ad.grad(lambda args: np.sum(np.sum(ufunc(*args), axis) * weights))(list(args))
    wanted = ad.grad(lambda args: np.sum(ufunc(*args) * dense))(list(args))
    np.testing.assert_allclose(found, wanted, rtol=1e-14, strict=True)
