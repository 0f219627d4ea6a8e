import math

import numpy as np
import pytest
from scipy import special

import autodiff as ad
from tests.compiler.helpers import compiled, runnable_targets

TARGETS = runnable_targets()
ULPS = {"exp": 1.5, "expm1": 2.5, "tanh": 3, "log": 1.5, "log1p": 2, "sin": 2.5, "cos": 2.5}


def wider(x):
    if x.dtype == np.float64 and np.finfo(np.longdouble).nmant < 63:
        pytest.skip("no wider float to compare with")
    return x.astype(np.float64 if x.dtype == np.float32 else np.longdouble)


def samples(dtype):
    """Every magnitude, the usual range, and the neighbours of each place where something changes."""
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    any_bits = np.frombuffer(rng.bytes(20_000 * limits.dtype.itemsize), dtype)
    usual = rng.normal(size=(5, 4000)) * [[0.1], [1], [10], [np.log(limits.max)], [3e5]]
    ends = np.array([limits.max, limits.tiny, limits.smallest_subnormal], float)
    turns = np.concatenate([np.arange(200), rng.integers(0, 600_000, 2000)]) * (np.pi / 2)
    edges = [*ends, *np.log(ends), 1, 0.5**0.5, 2**0.5, 20, 50, 1e6, np.inf, np.nan, *turns]
    edges = np.array([*edges, *np.arange(60) * np.log(2) / 2], dtype)
    edges = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)])
    subnormal = rng.random(500) * limits.tiny
    return np.concatenate([any_bits, usual.ravel(), edges, -edges, subnormal, -subnormal], dtype=dtype)


def ulps(actual, exact):
    """The largest error in units of the last place. NaN, infinities and the signs of zeros must be right."""
    rounded = exact.astype(actual.dtype)
    special = ~np.isfinite(rounded) | (exact == 0)
    np.testing.assert_array_equal(actual[special], rounded[special])
    np.testing.assert_array_equal(np.signbit(actual[rounded == 0]), np.signbit(rounded[rounded == 0]))
    unit = np.spacing(np.minimum(np.abs(rounded), np.finfo(actual.dtype).max / 1.5))
    return (np.abs(actual - exact) / unit)[~special].max()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ULPS)
@np.errstate(all="ignore")
def test_vector_math_is_within_a_few_ulps(name, dtype, target):
    function, x = getattr(np, name), samples(dtype)
    run, steps = compiled(function, x, target=TARGETS[target])
    assert [step.kind for step in steps] == ["loop"]
    assert ulps(run(x)[0], function(wider(x))) <= ULPS[name]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("exponent", [-16, -15.5, -3, -2, -1.5, -1, -0.5, 0, 1.5, 2, 3, 7, 15.5, 16])
@np.errstate(all="ignore")
def test_a_constant_power_loses_little_more_than_rounding_its_base_does(exponent, dtype):
    x = samples(dtype)
    run, _ = compiled(lambda x: x**exponent, x)
    assert ulps(run(x)[0], wider(x) ** wider(np.full(x.shape, exponent, dtype))) <= max(
        8, 1.5 * abs(exponent)
    )


def test_an_array_of_halves_is_a_power_and_not_a_square_root():
    x = np.array([-np.inf, -0.0, 4.0])
    (y,) = compiled(lambda x: x ** np.full(3, 0.5), x)[0](x)
    assert y.tobytes() == np.array([np.inf, 0.0, 2.0]).tobytes()


@pytest.mark.parametrize("function", [np.sin, np.cos])
def test_rounding_does_not_depend_on_the_neighbours(function):
    x = np.linspace(0, 9, 1024)
    y = np.where(np.arange(1024) % 4, x, 1e9)
    run, _ = compiled(function, x)
    np.testing.assert_array_equal(run(x)[0][x == y], run(y)[0][x == y])


@pytest.mark.parametrize(
    ("shape", "order", "function"),
    [
        ((2_000_000,), "C", np.sum),
        ((2_000_001,), "C", np.mean),
        ((1500, 1500), "C", np.sum),
        ((700_000, 3), "C", np.sum),
        ((3, 700_000), "C", lambda x: x.sum(1)),
        ((3, 700_000), "C", lambda x: x.T.sum(0)),
        ((2_000_000,), "C", lambda x: (x[::2] * 2).sum()),
        ((300_000, 8), "F", lambda x: x.sum(0)),
    ],
)
def test_a_long_float32_sum_is_as_accurate_as_a_pairwise_one(shape, order, function):
    x = np.full(shape, 0.1, np.float32, order)  # equal terms all round the same way, so errors pile up
    run, _ = compiled(function, x)
    np.testing.assert_allclose(run(x)[0], function(x.astype(float)), rtol=1e-6)


@pytest.mark.parametrize(
    ("m", "k", "n"), [(1, 1_000_000, 1), (1, 100_000, 16), (16, 100_000, 1), (16, 100_000, 16)]
)
def test_a_deep_float32_product_stays_accurate(m, k, n):
    rng = np.random.default_rng(0)
    a, b = rng.random((m, k), np.float32), rng.random((k, n), np.float32)
    run, _ = compiled(np.matmul, a, b)
    np.testing.assert_allclose(run(a, b)[0], a.astype(float) @ b.astype(float), rtol=2e-6)


@pytest.mark.parametrize("shape", [(3,), (2, 3), (700,)])
def test_an_outer_product_has_numpys_zeros_both_ways(shape):
    a, b = -np.ones((*shape, 1)), np.zeros((1, 400))
    run, _ = compiled(np.matmul, a[None], b[None])
    for product in run(a[None], b[None])[0], np.matmul(ad.Tensor(a), b), np.matmul(ad.Tensor(a), b[None]):
        assert not np.signbit(product).any()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("name", ["erf", "erfc"])
@np.errstate(all="ignore")
def test_the_error_function_is_within_a_few_ulps(name, dtype, target):
    function = getattr(special, name)
    x = np.concatenate([samples(dtype), np.linspace(-7, 27.5, 50_000)], dtype=dtype)
    run, steps = compiled(function, x, target=TARGETS[target])
    assert [step.kind for step in steps] == ["loop"]
    # SciPy loses hundreds of units in the tail, so it says only where the result is 0.
    exact = np.where(function(x) == 0, function(x), [getattr(math, name)(each) for each in x.tolist()])
    assert ulps(run(x)[0], exact) <= 8


@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_the_normal_distribution_function_is_scipys(dtype):
    x = np.linspace(-12, 12, 999).astype(dtype)
    run, steps = compiled(special.ndtr, x)
    assert [step.kind for step in steps] == ["loop"]
    wanted = special.ndtr(x)
    np.testing.assert_allclose(run(x)[0], wanted, rtol=150 * np.finfo(wanted.dtype).eps, strict=True)
