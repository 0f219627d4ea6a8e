import numpy as np

from tests.ops.harness import EVERY, FLOATS, NUMBERS, REAL, Array, Case, call

METHODS = (
    "linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf",
    "closest_observation", "interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased",
    "normal_unbiased",
)  # fmt: skip
SEVERAL = {"low": -20, "high": 20}


def some_nans(x):
    return np.where(np.sin(1e3 * x.real) > 0.8, np.nan, x) if x.dtype.kind in "fc" else x


def reducing(d, least=0, make=None, **options):
    x = d.array(least=least, make=make)
    return call(x, axis=d.axes(x), keepdims=d.flag(), **options)


def skipping(d, **options):
    return reducing(d, 1, some_nans, **options)


def partly(d, **options):
    (x,), options = reducing(d, **options)
    return call(x, where=Array(d.within(x.shape), dtype="bool"), **options)


def along(d, make=None, **options):
    x = d.array(1, make=make)
    return call(x, axis=d.axis_or_none(x), **options)


def quantiles(whole, make=None):
    def calls(d):
        (x,), options = reducing(d, 1, make, method=d.choice("linear", "linear", d.choice(*METHODS)))
        q = d.choice(0.31 * whole, np.array([0, 0.27, 0.5, 1]) * whole)
        return call(x, q, **options)

    return calls


def weighted(d):
    x = d.array(1, least=1)
    axis = d.axis(x)
    weights = d.choice(Array(x.shape, 1, 3), Array((x.shape[axis],), 1, 3), None)
    return call(x, axis, weights, returned=d.flag(), keepdims=d.flag())


def samples(d, **options):
    rows, n = d.length(1), d.length(4)
    x, y = Array(d.choice((rows, n), (n,)), **SEVERAL), d.choice(None, Array((n,), **SEVERAL))
    if x.ndim == 2 and rows > 1 and d.flag():
        return call(Array((n, rows), **SEVERAL), y, rowvar=False, **options)
    return call(x, y, **options)


def weighted_samples(d):
    f, a = d.choice(None, np.array([1, 3, 2, 1, 2])), d.choice(Array((5,), 1, 3), None)
    return call(Array((3, 5)), ddof=d.choice(None, 0, 2), fweights=f, aweights=a)


def partitioned(x, kth, axis):
    """NumPy promises no order on either side of the kth value."""
    return [np.sort(side, axis) for side in np.split(np.partition(x, kth, axis), [kth, kth + 1], axis)]


def with_kth(d):
    x = d.array(1, least=2)
    return call(x, d.integer(0, 1), d.axis(x))


def ordered(d, step=1):
    return Array((d.length(),), make=lambda x: np.sort(x)[::step])


def each(names, calls, dtypes=NUMBERS, **options):
    return [Case(name, calls, dtypes, **options) for name in names.split()]


CASES = [
    *each("sum mean prod any all count_nonzero", reducing, EVERY),
    *each("max amax min amin ptp", reducing, (*REAL, "uint8")),
    *each("sum mean any all var", partly, label="where"),
    *each("sum prod max min", lambda d: partly(d, initial=d.choice(1, -1)), REAL, label="initial"),
    *each("sum mean cumsum", lambda d: along(d, dtype=np.float64), REAL, label="dtype"),
    *each("var std", lambda d: reducing(d, ddof=d.choice(0, 1)), EVERY),
    *each("argmax argmin", lambda d: along(d, keepdims=d.flag()), REAL),
    *each("cumsum cumprod", along, EVERY),
    *each("cumulative_sum cumulative_prod", lambda d: along(d, include_initial=d.flag())),
    *each("nansum nanprod nanmean", skipping),
    *each("nanmax nanmin nanmedian", skipping, REAL),
    *each("nanvar nanstd", lambda d: skipping(d, ddof=d.choice(0, 1))),
    *each("nancumsum nancumprod", lambda d: along(d, some_nans)),
    *each("nanargmax nanargmin", lambda d: along(d, some_nans), REAL, static=False),
    Case("median", lambda d: reducing(d, 1), REAL),
    Case("median", skipping, FLOATS, label="nan"),
    Case("quantile", quantiles(1), ("float64",)),
    Case("percentile", quantiles(100), ("float64",)),
    Case("nanquantile", quantiles(1, some_nans), ("float64",)),
    Case("nanpercentile", quantiles(100, some_nans), ("float64",)),
    Case("quantile", lambda d: call(d.array(least=1), 0.3), REAL, label="dtypes"),
    Case(
        "quantile", lambda d: call(d.array(1, least=1), d.array(0, 1, low=0, high=1), -1), FLOATS, label="q"
    ),
    Case("var", lambda d: call(x := d.array(), d.axes(x), None, None, 1, d.flag()), label="by-position"),
    Case("average", weighted, REAL),
    Case("cov", lambda d: samples(d, bias=d.flag())),
    Case("cov", weighted_samples, REAL, label="weights"),
    Case("corrcoef", samples),
    Case("sort", along, EVERY),
    Case("argsort", lambda d: along(d, stable=True), REAL),
    Case("partition", with_kth, REAL, partitioned),
    Case("argpartition", with_kth, FLOATS, lambda x, k, axis: np.take(np.argpartition(x, k, axis), k, axis)),
    Case("lexsort", lambda d: call((x := d.array(1), Array(x.shape, make=np.round))), REAL),
    Case("searchsorted", lambda d: call(ordered(d), d.array(), d.choice("left", "right")), REAL),
    Case("digitize", lambda d: call(d.array(), ordered(d, d.choice(1, -1)), d.flag()), REAL),
    Case("unique", lambda d: call(d.array(), d.flag(), d.flag(), d.flag()), REAL, static=False),
    Case("isin", lambda d: call(d.array(), d.array(), invert=d.flag()), ("int64", "float64")),
    Case(
        "bincount",
        lambda d: call(
            x := d.array(1, 1, 1, low=0, high=4, dtype="int64"), d.choice(Array(x.shape), None), 2
        ),
        REAL,
        static=False,
    ),
    Case("bincount", lambda d: call([3, 0, 3], Array((3,)), d.choice(0, 6)), REAL, label="weights"),
]
