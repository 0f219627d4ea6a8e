"""Inputs that random ones never hit: zeros, ties, infinities, extreme sizes, and calls that must fail."""

import itertools
import math
import warnings

import numpy as np
import pytest
import scipy.sparse

import autodiff as ad
from autodiff.core.interface import Methods

INF, NAN, PI = np.inf, np.nan, np.pi


def gradient(f, x):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        warnings.simplefilter("error", ad.GradientWarning)
        return ad.grad(lambda x: np.sum(f(x)))(np.array(x, float))


GRADIENTS = [
    (np.prod, [3, 0, 5], [0, 15, 0]),
    (np.prod, [0, 0, 5], [0, 0, 0]),
    (np.prod, [1e-200, 1e-200, 3], [3e-200, 3e-200, 0]),
    (lambda x: np.prod(x, 0), [[2, 0], [3, 4]], [[3, 4], [2, 0]]),
    (np.nanprod, [2, NAN, 0], [0, 0, 2]),
    (np.cumprod, [2, 0, 3], [1, 8, 0]),
    (np.multiply.accumulate, [0, 2, 0, 1], [3, 0, 0, 0]),
    (np.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    (np.nanstd, [2, NAN, 2], [0, 0, 0]),
    (lambda x: np.hypot(x[0], x[1]), [0, 0], [0, 0]),
    (lambda x: np.hypot(x[0], x[1]), [3e200, 4e200], [0.6, 0.8]),
    (lambda x: np.arctan2(x[0], x[1]), [3e-200, 4e-200], [1.6e199, -1.2e199]),
    (np.sinc, [0, 1e-9], [0, -1e-9 * PI**2 / 3]),
    (np.tanh, [20, -300], [4 * math.exp(-40), 4 * math.exp(-600)]),
    (ad.sigmoid, [40, -40, -1000], [math.exp(-40), math.exp(-40), 0]),
    (np.arcsinh, [1e200, -1e200], [1e-200, 1e-200]),
    (np.arccosh, [1e200], [1e-200]),
    (np.arcsin, [1 - 2.0**-40], [(2.0**-39 - 2.0**-80) ** -0.5]),
    (np.log10, [1e308], [1e-308 / math.log(10)]),
    (np.logaddexp.reduce, [-INF, -INF, 1], [0, 0, 1]),
    (np.logaddexp.accumulate, [-INF, 1], [1, 1]),
    (lambda x: np.logaddexp2(x[0], x[1]), [INF, INF], [0.5, 0.5]),
    (lambda x: np.logaddexp(x[0], x[1]), [1e17, 1e17], [0.5, 0.5]),
    (ad.logsumexp, [INF, 1], [1, 0]),
    (np.median, [2, 2, 2], [1 / 3] * 3),
    (np.median, [1, 2, INF], [0, 1, 0]),
    (lambda x: np.quantile(x, 1), [4, 4, 1], [0.5, 0.5, 0]),
    (np.maximum.accumulate, [1, 1, 0, 2], [2, 1, 0, 1]),
    (np.nanmax, [4, NAN, 4], [0.5, 0, 0.5]),
    (lambda x: np.nanmean(np.log(x)), [-1, 2, 4], [0, 0.25, 0.125]),
    (lambda x: np.nan_to_num(np.sqrt(x)), [-1, 4], [0, 0.25]),
    (lambda x: np.fmax(np.sqrt(x), 1), [-1, 4], [0, 0.25]),
    (lambda x: np.sum(np.log(x), where=x > 0), [0, 4], [0, 0.25]),
    (lambda x: np.divide(1, x, out=np.zeros_like(x), where=x != 0), [0, 2], [0, -0.25]),
    (lambda x: np.tril(np.log(x)), [[1, 0], [2, 4]], [[1, 0], [0.5, 0.25]]),
    (lambda x: np.interp(x, [0, 1, 1], [0, 2, 5]), [-INF, 0.5, 1, INF], [0, 2, 0, 0]),
    (lambda x: x ** np.array([0, 2], np.uint8), [0, 3], [0, 6]),
]


@pytest.mark.parametrize(("f", "x", "wanted"), GRADIENTS)
def test_gradient(f, x, wanted):
    np.testing.assert_allclose(gradient(f, x), wanted, rtol=1e-12, atol=1e-16 * (f is np.std))
    recorded, _ = ad.jvp(
        lambda x: ad.grad(lambda y: np.sum(f(y)))(x), (np.array(x, float),), (np.zeros(np.shape(x)),)
    )
    np.testing.assert_allclose(recorded, wanted, rtol=1e-12, atol=1e-16 * (f is np.std))


HESSIANS = [
    (np.prod, [3, 0, 5], [[0, 5, 0], [5, 0, 3], [0, 3, 0]]),
    (np.prod, [0, 0, 5], [[0, 5, 0], [5, 0, 0], [0, 0, 0]]),
    (np.cumprod, [0, 0, 3], [[0, 4, 0], [4, 0, 0], [0, 0, 0]]),
    (np.sinc, [0], [[-(PI**2) / 3]]),
    (np.tanh, [1000], [[0]]),
    (np.tanh, [30], [[-8 * math.exp(-60)]]),
    (np.arcsinh, [1e100], [[-1e-200]]),
    (lambda x: np.logaddexp(x[0], x[1]), [1, 1], [[0.25, -0.25], [-0.25, 0.25]]),
    (lambda x: np.logaddexp(np.logaddexp(x[0], x[1]), x[2]), [-INF, -INF, 1], np.zeros((3, 3))),
    (lambda x: np.sort(x) ** 2, [1, 1], [[2, 0], [0, 2]]),
    (lambda x: x ** np.arange(4.0), [0], [[2]]),
    (lambda x: np.polyval([1, 2, 3, 4], x), [0], [[4]]),
    (np.vander, [0, 0, 0], 2 * np.eye(3)),
]


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow", "error::autodiff.GradientWarning")
@pytest.mark.parametrize(("f", "x", "wanted"), HESSIANS)
def test_hessian(f, x, wanted):
    np.testing.assert_allclose(ad.hessian(lambda x: np.sum(f(x)))(np.array(x, float)), wanted, rtol=1e-12)


@pytest.mark.parametrize(
    ("f", "order", "wanted"), [(np.tanh, 3, -2), (np.tanh, 5, 16), (np.sinc, 4, PI**4 / 5)]
)
def test_higher_derivatives_at_zero(f, order, wanted):
    for _ in range(order):
        f = ad.grad(f)
    assert f(0.0) == pytest.approx(wanted, rel=1e-12)


def test_long_arrays_take_the_same_values():
    rng = np.random.default_rng(0)
    x, rows, columns = (
        rng.uniform(0.9, 1.1, (301, 7, 2)),
        rng.integers(-301, 301, 99),
        rng.integers(-7, 7, 99),
    )
    for key in rows, (rows, columns), (rows[:, None], columns, 1):
        wanted = np.zeros_like(x)
        np.add.at(wanted, key, 2 * x[key])
        np.testing.assert_allclose(gradient(lambda x, key=key: x[key] ** 2, x), wanted)
    wanted = np.cumsum(np.cumprod(x, 0)[::-1], 0)[::-1] / x
    np.testing.assert_allclose(gradient(lambda x: np.cumprod(x, 0), x), wanted)


def test_einsum_picks_a_cheap_order():
    """From left to right, a @ b would take 80 GB."""
    a, b, v = ad.variable(np.ones((100_000, 2))), np.ones((2, 100_000)), np.ones(100_000)
    assert np.einsum("ij,jk,k->i", a, b, v)[0] == np.linalg.multi_dot([a, b, v])[0] == 200_000


ARGUMENTS = {
    "argpartition": (1,), "astype": (np.float32,), "clip": (1, 2), "compress": ([0, 1],), "dot": ([1, 2, 3],),
    "fill": (2,), "partition": (1,), "put": ([1], [9]), "repeat": (2,), "reshape": (3, 2), "swapaxes": (0, 1),
    "take": ([1],), "searchsorted": (1,), "choose": ([7, 8, 9],),
}  # fmt: skip


@pytest.mark.parametrize("name", sorted(Methods.__annotations__.keys() & set(dir(np.ndarray))))
def test_methods_match_an_ndarrays(name):
    array = np.array([0, 1, 2]) if name in ("searchsorted", "choose") else np.array([[3, 0, 1.5], [4, -1, 2]])
    tensor = ad.Tensor(array, requires_grad=array.ndim == 2) * 1
    got, wanted = (getattr(x, name)(*ARGUMENTS.get(name, ())) for x in (tensor, array))
    with ad.no_grad():
        assert wanted is got is None or np.allclose(np.asarray(got), wanted)
        assert np.shape(got) == np.shape(wanted) and np.array_equal(tensor, array)


def test_an_operator_leaves_other_objects_to_answer():
    class Other:
        def __radd__(self, other):
            return "added"

        __rmatmul__ = __radd__

    t = ad.variable([1.0, 2.0]) * 1
    assert t + Other() == t @ Other() == "added"
    assert (t == object()) is False and (t != "text") is True
    t += Other()
    assert t == "added"
    with pytest.raises(TypeError, match="unsupported operand"):
        ad.variable(1.0) * {}


def test_lists_of_tensors_are_operands():
    x = ad.variable(2.0)
    (np.multiply(x, [x, 1]) - [1, -x] + ad.exp([x * 0, 0])).sum().backward()
    assert x.grad == 6


def test_out_takes_a_tensor():
    x, out = ad.variable([1.0, 4.0]), ad.zeros(2)
    assert np.clip(x, 0, 2, out) is np.cumsum(out, out=out) is np.multiply(out, x, out) is out
    out.sum().backward()
    assert out.tolist() == [1, 12] and x.grad.tolist() == [6, 3]


@pytest.mark.parametrize(
    "move",
    [
        lambda p: p.flatten(),
        lambda p: p.T.copy(),
        lambda p: p.astype(np.float32)[0],
        lambda p: p[p > 0.5],
        lambda p: np.take(p, [0, 1]),
        lambda p: np.hstack([p[:, :1], p[:, 1:]]),
        lambda p: np.stack([p]),
    ],
)
def test_a_saturated_sigmoid_keeps_its_logit_when_moved(move):
    x = ad.variable([[40.0, 50.0]])
    logits = ad.logit(move(ad.sigmoid(x)))
    logits.sum().backward()
    assert logits.ravel().tolist() == [40, 50] and x.grad.tolist() == [[1, 1]]


def test_a_write_forgets_the_logit():
    p = ad.sigmoid(ad.variable(np.ones((2, 2))))
    for moved in p.flatten(), p.T.reshape(-1), p[0]:
        moved[0] = 0.5
        assert ad.logit(moved)[0] == 0


def test_every_spelling_of_a_sparse_product():
    sparse, x = scipy.sparse.csr_array([[0.0, 2], [3, 0]]), ad.variable([1.0, 10])
    for product in np.matmul(sparse, x), ad.matmul(sparse, x), ad.matmul(sparse, [1, 10]), x @ sparse.T:
        assert product.tolist() == [20, 3]


def test_python_builtins():
    t = ad.Tensor([[7.26, 1.0]])
    assert round(t[0, 0]) == 7 and round(t[0, 0], 1) == 7.3 and divmod(t[0, 1], 2) == (0, 1)
    assert 1 in t and 2 not in t


def test_views_work_inside_a_users_rule():
    def rule(g, out, x):
        slope = np.zeros_like(x)
        slope[0][:] = 3 * x[0] ** 2
        np.transpose(slope)[:, 1] = 3 * x[1] ** 2
        return g * slope

    cube = ad.primitive(lambda x: x**3, rule)
    assert ad.hvp(lambda x: cube(x).sum(), np.ones((2, 2)), np.ones((2, 2))).tolist() == [[6, 6], [6, 6]]


def test_a_view_with_no_axes_is_a_view():
    t = ad.zeros(2)
    view, scalar = t[0, ...], t[1]
    view += 1
    scalar += 1
    assert t.tolist() == [1, 0]


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (lambda x: np.histogram(x), TypeError, "np.histogram is not supported.*ad.primitive"),
        (lambda x: np.sort(x, order="a"), TypeError, "sort: .*'order'.*ad.primitive"),
        (lambda x: np.add(x, 1, order="F"), TypeError, "add: the keyword order=.*ad.primitive"),
        (lambda x: x.std(dim=0), TypeError, "^std: write axis= in place of dim="),
        (lambda x: np.maximum.at(x, [0], 1), TypeError, "maximum.at is not supported"),
        (lambda x: np.sum(x, out=np.zeros(())), TypeError, "sum: writing into an ndarray"),
        (lambda x: np.full_like(np.zeros(3), x), TypeError, "writing into an ndarray"),
        (lambda x: np.full_like(x > 0, x), TypeError, "full_like: .* cannot keep a gradient"),
        (lambda x: np.quantile(x, 50), ValueError, "^quantile: quantiles lie between"),
        (lambda x: np.nanargmax(x * NAN), ValueError, "^nanargmax: "),
        (lambda x: np.einsum("i,i", x, x[1:]), ValueError, "einsum: 'i' .* two lengths"),
        (lambda x: np.choose([-1], [x, x]), IndexError, "out of bounds"),
        (lambda x: np.split(x, 2), ValueError, "split: .*array_split"),
        (lambda x: np.average(x, weights=[1, 2]), ValueError, "average: weights of shape"),
    ],
)
def test_bad_calls_get_a_clear_error(f, error, message):
    with pytest.raises(error, match=message):
        f(ad.variable([1.0, 2.0, 3.0]))


def test_an_unsupported_function_works_where_no_gradient_is_at_stake():
    assert np.histogram(ad.Tensor([1.0, 2.0, 2.0]), 2)[0].tolist() == [1, 2]


@pytest.mark.parametrize("exponent", [3, 4])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_small_whole_powers_are_numpys_to_rounding(exponent, dtype):
    x = np.array([-np.inf, -2.7, -0.0, 0.0, 1e-3, 5.1, np.inf, np.nan], dtype)
    power = (ad.Tensor(x) ** exponent).numpy()
    np.testing.assert_array_max_ulp(power[:-1], x[:-1] ** exponent, 2)
    assert np.isnan(power[-1]) and (np.signbit(power) == np.signbit(x**exponent))[:-1].all()


@np.errstate(invalid="ignore")
def test_interp_beside_values_that_are_not_finite_is_numpys():
    x, knots = np.array([0, 1, 1.5, 2, 2.5, 3, 4, np.nan]), [1, 2, 3]
    for values in itertools.product([1.0, np.inf, -np.inf, np.nan], repeat=3):
        ours = np.interp(ad.Tensor(x), knots, values).numpy()
        np.testing.assert_array_equal(ours, np.interp(x, knots, values), str(values))


def test_average_refuses_weights_that_sum_to_zero():
    with pytest.raises(ValueError, match="sum to zero"):
        np.average(ad.variable([1.0, 2, 3]), weights=[1, -1, 0])
