"""Small inputs on which other engines give NaN or a wrong answer. Each row is the gradient of a sum."""

import inspect
import warnings

import numpy as np
import pytest

import autodiff as ad
import nn

nan, inf, e = np.nan, np.inf, np.e
pytestmark = [
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),  # NumPy's own, about the forward pass
    pytest.mark.filterwarnings("error::autodiff.GradientWarning"),
]


def last_write_wins(x):
    b = ad.zeros(2)
    b[[0, 0]] = x
    return b


def overwritten(x):
    b = np.exp(x)
    b[1] = 0
    return b


def filled_in_turn(x):
    b = ad.zeros(2)
    b[0] = x
    b[1] = b[0] * x
    return b


def constant_overwritten(x):
    c = np.full(4, 2.0)
    y = x * c
    c[:] = 9
    return y


def nan_overwritten(x):
    b = np.sqrt(x)
    b[x < 0] = 0
    return b


def nan_overwritten_by_index(x):
    b = np.log(x)
    b[[0]] = x[1:]
    return b


def written_through_a_view(x):
    b = x * x
    b[0][1] = x[1, 1]
    return b


def view_read_after_a_write(x):
    b = x * 1
    row = b[0]
    b[0, 0] = 5 * x[1, 1]
    return row


PADDED = np.array([[2.0, 3.0], [nan, nan]])
DISCARDED = {
    "where sqrt": (lambda x: np.where(x > 0, np.sqrt(x), x), [-4, 9], [1, 1 / 6]),
    "where exp": (lambda x: np.where(x < 5, np.exp(x), 2.0), [1, 900], [e, 0]),
    "index of a quotient": (lambda x: (x / np.array([0.0, 4.0]))[1], [3, 5], [0, 0.25]),
    "max of log": (lambda x: np.max(np.log(x)), [0, 2, 5], [0, 0, 0.2]),
    "index past missing data": (lambda x: ((x - np.array([1.0, nan])) ** 2)[0], [3, 3], [4, 0]),
    "nansum": (lambda x: np.nansum(x * np.array([2.0, 5.0, nan])), 1.5, 7),
    "row of a product": (lambda x: (PADDED @ x)[0], [1, 1], [2, 3]),
    "floor under a norm": (lambda x: np.maximum(np.sqrt(np.sum(x * x)), 0.01), [0, 0], [0, 0]),
    "softmax of a masked row": (
        lambda x: ad.softmax(x + np.array([[0, 0], [-inf, -inf]]), -1)[0, 0],
        np.ones((2, 2)),
        [[0.25, -0.25], [0, 0]],
    ),
    "entropy": (lambda x: np.where(x > 0, x * np.log(x), 0), [0, 1], [0, 1]),
    "sin x over x": (lambda x: np.where(x != 0, np.sin(x) / x, 1), [0, np.pi], [0, -1 / np.pi]),
    "sqrt of relu": (lambda x: np.sqrt(ad.relu(x)), [-1, 4], [0, 0.25]),
    "relu of log": (lambda x: ad.relu(np.log(x)), [0, 2], [0, 0.5]),
    "clip": (lambda x: np.clip(np.exp(x), 0, 5), [0, 900], [1, 0]),
    "min along an axis": (lambda x: np.min(1 / x, axis=1), [[0, 2], [4, 0]], [[0, -0.25], [-1 / 16, 0]]),
    "integer array index": (lambda x: np.log(x)[[1, 1]], [0, 2], [0, 1]),
    "slice of a join": (lambda x: np.concatenate([np.log(x - 1), x])[1:], [1, 3], [1, 1.5]),
    "slice of a transpose": (lambda x: np.sqrt(x).T[0], [[1, -1], [4, 0]], [[0.5, 0], [0.25, 0]]),
    "column of a product": (lambda x: (x @ PADDED.T)[:, 0], [[1, 1]], [[2, 3]]),
    "padded rows in a layer": (lambda w: np.tanh(PADDED @ w)[:1], np.zeros((2, 1)), [[2], [3]]),
    "row of an einsum": (lambda x: np.einsum("ij,j->i", PADDED, x)[0], [1, 1], [2, 3]),
    "row of a logsumexp": (lambda x: ad.logsumexp(x * PADDED, 1)[0], [0, 0], [1, 1.5]),
    "one of a stack of inverses": (
        lambda x: np.linalg.inv(x * np.array([1, nan])[:, None, None])[0],
        [[2.0]],
        [[-0.25]],
    ),
    "column of a solve": (lambda a: np.linalg.solve(a, PADDED.T)[:, 0], np.eye(2), [[-2, -3], [-2, -3]]),
    "row of an fft": (lambda x: np.fft.fft(np.sqrt(x))[0, 0].real, [[1, 4], [-1, 1]], [[0.5, 0.25], [0, 0]]),
    "start of a convolution": (lambda w: np.convolve([1, 2, 3, nan], w, "valid")[:2], [1, 1], [5, 3]),
    "sorted and cut": (lambda x: np.sort(np.log(x))[1:], [2, 0, 4], [0.5, 0, 0.25]),
    "start of a cumsum": (lambda x: np.cumsum(np.sqrt(x))[0], [4, 0], [0.25, 0]),
    "start of a cumprod": (lambda x: np.cumprod(np.sqrt(x))[1], [4, 9, -1], [0.75, 1 / 3, 0]),
    "nanmean": (lambda x: np.nanmean((x - np.array([1, nan, 3])) ** 2), 0.0, -4),
    "overwritten by mask": (nan_overwritten, [-1, 4], [0, 0.25]),
    "overwritten by index": (nan_overwritten_by_index, [0, 2], [0, 1.5]),
    "complex": (lambda x: np.where(x > 0, np.abs(1j / x), 0), [0, 2], [0, -0.25]),
}
SINGULAR = {
    "powers of 0": (lambda x: x ** np.array([0.0, 1.0, 2.0]), 0, 1),
    "0 to a power": (lambda x: np.array([0.0, 3.0]) ** x, 2, 9 * np.log(3)),
    "norm": (np.linalg.norm, [0, 0], [0, 0]),
    "squared norm": (lambda x: np.linalg.norm(x) ** 2, [0, 0], [0, 0]),
    "distances": (
        lambda x: np.linalg.norm(x[:, None] - x[None], axis=-1),
        [[0, 0], [3, 4]],
        [[-1.2, -1.6], [1.2, 1.6]],
    ),
    "std": (np.std, [2, 2, 2], [0, 0, 0]),
    "prod": (np.prod, [3, 0, 5], [0, 15, 0]),
    "cumprod": (np.cumprod, [2, 0, 3], [1, 8, 0]),
    "sinc": (np.sinc, 0, 0),
    "det": (np.linalg.det, [[1, 2], [3, 6]], [[6, -3], [-2, 1]]),
    "logaddexp": (lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-inf, -inf, 1], [0, 0, 1]),
    "tiny quotient": (lambda x: 1e-200 / x, 1e-200, -1e200),
    "expm1": (np.expm1, -50, np.exp(-50)),
    "arcsinh": (np.arcsinh, 1e200, 1e-200),
    "prod of two zeros": (np.prod, [0, 0, 5], [0, 0, 0]),
    "hypot": (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    "huge hypot": (lambda x: np.hypot(x[0], x[1]), [3e200, 4e200], [0.6, 0.8]),
    "nested logsumexp": (
        lambda x: ad.logsumexp(ad.logsumexp(x, 1)),
        [[-inf, -inf], [1, 1]],
        [[0, 0], [0.5, 0.5]],
    ),
    "softplus": (ad.softplus, [-800, 800], [0, 1]),
    "sigmoid": (ad.sigmoid, 50, np.exp(-50)),
    "empty": (lambda x: np.sqrt(x) * 2, np.zeros((0, 3)), np.zeros((0, 3))),
    "no path": (lambda x: np.floor(x), [0.5, 1.5], [0, 0]),
}
TIES_AND_WRITES = {
    "max": (np.max, [4, 4, 1], [0.5, 0.5, 0]),
    "softplus by hand": (lambda x: np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x))), 0, 0.5),
    "repeated index": (lambda x: x[[0, 0, 1]], [1, 2], [2, 1]),
    "last write wins": (last_write_wins, [1, 2], [0, 1]),
    "overwritten": (overwritten, [1, 1], [e, 0]),
    "filled in turn": (filled_in_turn, 3, 7),
    "trace": (lambda x: np.einsum("ii->", x), [[1, 2], [3, 4]], np.eye(2)),
    "broadcast einsum": (lambda x: np.einsum("i,i", x, np.array([5.0])), [1, 2, 3], [5, 5, 5]),
    "diagonal": (np.diagonal, [[1, 2, 3], [4, 5, 6]], np.eye(2, 3)),
    "constant overwritten": (constant_overwritten, np.ones(4), [2, 2, 2, 2]),
    "inner derivative": (lambda x: x * ad.grad(lambda y: x + y)(1.0), 1, 1),
    "abs and relu": (lambda x: np.abs(x) + ad.relu(x), 0, 0),
    "min along an axis ties": (lambda x: np.min(x, axis=0), [[1, 2], [1, 3]], [[0.5, 1], [0.5, 0]]),
    "minimum of itself": (lambda x: np.minimum(x, x), 2, 1),
    "written through a view": (written_through_a_view, [[1, 2], [3, 4]], [[2, 0], [6, 9]]),
    "view read after a write": (view_read_after_a_write, [[1, 2], [3, 4]], [[0, 1], [0, 5]]),
}
CASES = DISCARDED | SINGULAR | TIES_AND_WRITES


def by_backward(f, x):
    v = ad.variable(x)
    (f(v) + v[..., None][..., :0].sum()).backward()  # an empty sum, so that there is always a path
    return v.grad.numpy()


def by_jit(f, x):
    compiled = ad.jit(ad.grad(f), strict=True)
    return [compiled(x) for _ in range(4)][-1]


def by_jvp(f, x):
    units = np.eye(x.size).reshape(x.size, *x.shape)
    return np.reshape([ad.jvp(f, (x,), (unit,))[1] for unit in units], x.shape)


ROUTES = {
    "grad": lambda f, x: ad.grad(f)(x),
    "backward": by_backward,
    "jit": by_jit,
    "jvp": by_jvp,
    "vmap of grad": lambda f, x: ad.vmap(ad.grad(f))(np.stack([x, x]))[1],
    "grad of vmap": lambda f, x: ad.grad(lambda xs: ad.vmap(f)(xs)[1])(np.stack([x, x]))[1],
    "checkpoint": lambda f, x: ad.grad(ad.checkpoint(f))(x),
    "differentiable": lambda f, x: ad.grad(f)(ad.variable(x)).numpy(),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("case", CASES)
def test_gradient(case, route):
    expression, x, expected = CASES[case]
    found = ROUTES[route](lambda x: np.sum(expression(x)), np.array(x, float))
    np.testing.assert_allclose(found, np.array(expected, float), rtol=1e-12, strict=True)


def test_a_boolean_index_discards():
    assert ad.grad(lambda x: np.log(x)[x > 0].sum())(np.array([0.0, 2.0])).tolist() == [0, 0.5]


SECOND = {
    "where sqrt": (lambda x: np.where(x > 0, np.sqrt(x), x), [-4, 4], [0, -1 / 32]),
    "finite at first order": (lambda x: np.where(x > 0, x**1.5, x * x), [0, 4], [2, 0.375]),
    "sliced, finite at first order": (lambda x: (x**1.5)[1:], [0, 4], [0, 0.375]),
    "max of log": (lambda x: np.max(np.log(x)), [0, 2], [0, -0.25]),
    "padded rows": (lambda x: ((np.array([[2, 0], [nan, nan]]) @ x) ** 2)[0], [1, 1], [8, 0]),
}


def compiled_hessian(f):
    compiled = ad.jit(ad.hessian(f), strict=True)
    return lambda x: [compiled(x) for _ in range(4)][-1]


@pytest.mark.parametrize(
    "hessian",
    [
        ad.hessian,
        compiled_hessian,
        lambda f: ad.hessian(ad.checkpoint(f)),
        lambda f: lambda x: np.array([ad.hvp(f, x, v) for v in np.eye(2)]),
        lambda f: lambda x: np.array([ad.jvp(ad.grad(f), (x,), (v,))[1] for v in np.eye(2)]),
        lambda f: ad.jacobian(lambda x: ad.vmap(ad.grad(f))(x[None])[0]),
    ],
)
@pytest.mark.parametrize("case", SECOND)
def test_second_derivative(case, hessian):
    expression, x, diagonal = SECOND[case]
    found = hessian(lambda x: np.sum(expression(x)))(np.array(x, float))
    np.testing.assert_allclose(found, np.diag(diagonal), rtol=1e-12)


def test_one_bad_sample_is_repaired_wherever_it_is_in_the_batch():
    calls = []

    def f(x):
        calls.append(x.shape)
        return np.where(x > 0, np.sqrt(x), x)

    assert ad.vmap(ad.grad(f))(np.array([4.0, 1.0, -4.0])).tolist() == [0.25, 0.5, 1]
    assert calls == [()]


def test_a_compiled_gradient_meets_a_discarded_nan_later():
    compiled = ad.jit(ad.grad(lambda x: np.where(x > 0, np.sqrt(x), x)), strict=True)
    found = [compiled(np.array(x)) for x in [4.0] * 4 + [-4.0] * 4 + [4.0]]
    assert found == [0.25] * 4 + [1] * 4 + [0.25]


def test_an_infinite_entry_of_a_jacobian_leaves_the_others_alone():
    for f in np.sqrt, lambda x: np.concatenate([np.sqrt(x), x]):  # backward, then forward
        with pytest.warns(ad.GradientWarning):
            assert ad.jacobian(f)(np.array([0.0, 4.0]))[:2].tolist() == [[inf, 0], [0, 0.25]]


# A NaN that is real.


def line_of(function, offset=0):
    return f"{__file__}:{inspect.getsourcelines(function)[1] + offset}"


def said_by(function, *args):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = function(*args)
    return result, [str(w.message) for w in caught if w.category is ad.GradientWarning]


def zero_times_infinity(x):
    root = np.sqrt(x)
    return root**2


def negative_root(x):
    harmless = np.where(x > 0, np.log(x), 0)
    root = np.sqrt(x)
    return np.tanh(root * 2) + harmless


def overflow(x):
    big = np.exp(x)
    return np.sin(big - big)


def infinite_value(x):
    big = np.exp(x)
    return big - big


def missing_datum(x):
    error = x - np.array([1.0, nan])
    return (error**2).sum()


FAULTS = [
    (zero_times_infinity, 0.0, 1, "sqrt at {} has an infinite or undefined derivative"),
    (negative_root, -1.0, 2, "sqrt at {} gave NaN or infinity from finite inputs"),
    (overflow, 900.0, 1, "exp at {} gave NaN or infinity from finite inputs"),
    (infinite_value, 900.0, 1, "exp at {} gave NaN or infinity from finite inputs"),
    (missing_datum, 0.0, 1, "subtract at {} was given NaN or infinity in a constant"),
]


@pytest.mark.parametrize("route", [route for route in ROUTES if route != "jit"])
@pytest.mark.parametrize(("f", "x", "offset", "message"), FAULTS)
def test_a_real_nan_is_explained_once(f, x, offset, message, route):
    found, said = said_by(ROUTES[route], f, np.array(x))
    assert np.isnan(found)
    assert len(said) == 1
    assert f"not finite: {message.split()[0]} at {line_of(f, offset)} " in said[0]
    if route != "jvp":
        assert message.format(line_of(f, offset)) in said[0]


@pytest.mark.parametrize(("f", "x", "offset", "message"), FAULTS)
def test_a_nan_is_traced_through_large_arrays(f, x, offset, message):
    xs = np.ones((50_000, 2))
    xs[7] = x
    _, said = said_by(ad.grad(lambda xs: f(2 * xs - xs).sum()), xs)
    assert message.format(line_of(f, offset)) in said[0]


def test_a_second_derivative_warns_once_and_names_the_users_operation():
    def f(x):
        return x**1.5

    for function in ad.hessian(f), ad.grad(ad.grad(f)), ad.grad(ad.grad(ad.grad(f))):
        found, said = said_by(function, 0.0)
        assert not np.isfinite(found)
        assert len(said) == 1
        assert f"power at {line_of(f, 1)} has an infinite" in said[0]


def test_a_compiled_gradient_warns_on_every_bad_call():
    compiled = ad.jit(ad.grad(zero_times_infinity))
    points = [0.0] * 4 + [1.0] * 4 + [0.0] * 4
    assert [len(said_by(compiled, np.array(x))[1]) for x in points] == [1] * 4 + [0] * 4 + [1] * 4


def test_a_nan_that_reaches_the_loss_is_not_masked_away():
    for f in np.max, lambda y: np.maximum(y, 0).sum(), lambda y: ad.relu(y).sum(), lambda y: y[0]:
        found, said = said_by(ad.grad(lambda x, f=f: f(np.sqrt(x))), np.array([-1.0, 4.0]))
        assert np.isnan(found[0])
        assert len(said) == 1


def test_a_zero_weight_does_not_count_as_discarding():
    for wrap in lambda f: f, ad.checkpoint:
        found, said = said_by(ad.grad(lambda x, wrap=wrap: 0 * wrap(np.sqrt)(x)), 0.0)
        assert np.isnan(found)
        assert len(said) == 1


def test_a_bad_cotangent_is_named():
    _, said = said_by(ad.vjp(np.sin, 1.0)[1], nan)
    assert "cotangent" in said[0]


@pytest.mark.parametrize("jitted", [False, True])
@pytest.mark.parametrize("how", ["minimize", "step"])
def test_a_nan_never_reaches_the_weights(how, jitted):
    w = ad.variable(1.0)
    optimizer = nn.Adam([w], lr=0.1)

    def step(scale):
        if how == "minimize":
            optimizer.minimize(lambda: zero_times_infinity(w * scale))
        else:
            zero_times_infinity(w * scale).backward()
            optimizer.step()

    step = ad.jit(step) if jitted else step
    for _ in range(4):
        step(np.array(1.0))
    before = w.item()
    with pytest.raises(FloatingPointError) as raised:
        said_by(step, np.array(0.0))
    assert f"sqrt at {line_of(zero_times_infinity, 1)}" in str(raised.value)
    assert w.item() == before
    step(np.array(1.0))
    assert w.item() == pytest.approx(before - 0.1)
