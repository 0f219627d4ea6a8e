import numpy as np
from scipy import special

import autodiff as ad
from tests.ops.harness import EVERY, FLOATS, INTEGERS, NUMBERS, REAL, Array, Case, call, elementwise

ANY, POSITIVE, UNIT = (-2, 2), (0.3, 3), (-0.9, 0.9)
REAL_OR_SMALL = (*REAL, "bool", "uint8")


def family(names, *ranges, dtypes=EVERY):
    return [Case(name, elementwise(*ranges), dtypes) for name in names.split()]


def with_a_number(d):
    pair = d.array(low=0.3, high=3), d.choice(2, 0.5, 3, 0, 1, -1.0)
    return call(*pair[:: d.choice(1, -1)])


def bounds(d):
    x, low, high = map(Array, d.broadcastable(3))
    return call(x, d.choice(low, -0.5, None, -1), d.choice(high, 1, 1.5, None))


def holes(x):
    return np.where(x.real > 1, np.nan, np.where(x.real < -1.5, -np.inf, x)) if x.dtype.kind in "fc" else x


def selecting(d):
    shapes = d.broadcastable(4)
    conditions = [Array(shape, dtype="bool") for shape in shapes[:2]]
    return call(conditions, [Array(shapes[2]), d.choice(Array(shapes[3]), 2)], d.choice(0, 1.5))


def masked_division(a, b, mask):
    out = np.ones_like(a * b * mask, dtype=np.result_type(a, b, 1.0))
    return np.divide(a, b, out=out, where=mask)


def three(d):
    a, b, mask = d.broadcastable(3)
    return Array(a), Array(b, 1, 3), Array(mask, dtype="bool")


def along(d, values=POSITIVE, **options):
    x = d.array(1, low=values[0], high=values[1])
    return call(x, axis=d.axis(x), **options)


def over(d):
    x = d.array()
    return call(x, axis=d.axes(x), keepdims=d.flag())


def added_at(x, index, values):
    x = ad.tensor(x) if isinstance(index, ad.Tensor) or isinstance(values, ad.Tensor) else x.copy()
    np.add.at(x, index, values)
    return x


def ours(name, reference, calls, dtypes=REAL):
    return Case(name, calls, dtypes, getattr(ad, name), reference)


def softmax_calls(d):
    x = d.array(1, least=1)
    return call(x, axis=d.axes(x))


CASES = [
    *family("exp exp2 expm1 sin cos sinh cosh tanh square negative positive absolute conjugate sign", ANY),
    *family("real imag isreal iscomplex isfinite isnan isinf logical_not rint", ANY),
    *family("sqrt log log2 log10 log1p reciprocal", POSITIVE),
    *family("tan arcsin arccos arctan arcsinh arctanh", UNIT),
    *family("arccosh", (1.2, 4)),
    *family("sinc", ANY, dtypes=NUMBERS),
    *family("fabs deg2rad radians rad2deg degrees modf frexp", ANY, dtypes=REAL_OR_SMALL),
    *family("floor ceil trunc fix signbit isposinf isneginf", ANY, dtypes=REAL_OR_SMALL),
    *family("cbrt", (-3, -0.3), dtypes=REAL),
    *family("add subtract multiply equal not_equal logical_and logical_or logical_xor isclose", ANY, ANY),
    *family(
        "less less_equal greater greater_equal maximum minimum fmax fmin", ANY, ANY, dtypes=REAL_OR_SMALL
    ),
    *family(
        "hypot arctan2 logaddexp logaddexp2 copysign heaviside nextafter", ANY, ANY, dtypes=REAL_OR_SMALL
    ),
    *family("divide", ANY, POSITIVE),
    *family("remainder fmod floor_divide divmod", (-5, 5), POSITIVE, dtypes=REAL_OR_SMALL),
    *family("power float_power", POSITIVE, ANY),
    *family(
        "bitwise_and bitwise_or bitwise_xor left_shift right_shift gcd lcm", (0, 9), (0, 5), dtypes=INTEGERS
    ),
    *family("invert bitwise_count", (0, 9), dtypes=INTEGERS),
    *(Case(name, with_a_number, label="number") for name in ("add", "divide", "power")),
    *(
        Case(name, with_a_number, REAL, label="number")
        for name in ("maximum", "hypot", "logaddexp", "arctan2")
    ),
    Case("fmax", lambda d: call(x := d.array(make=holes), Array(x.shape)), FLOATS, label="nan"),
    Case("ldexp", lambda d: call(x := d.array(), Array(d.within(x.shape), dtype="int32")), REAL),
    Case("angle", lambda d: call(d.array(), deg=d.flag()), ("complex128", *REAL)),
    Case("clip", bounds, REAL),
    *(Case(name, lambda d: call(d.array(high=30), d.choice(0, 1, -1))) for name in ("round", "around")),
    Case("nan_to_num", lambda d: call(d.array(make=holes), nan=d.choice(0.0, 2), neginf=-3.0)),
    Case("where", lambda d: call(*three(d)[::-1]), EVERY),
    Case("select", selecting),
    Case(
        "piecewise",
        lambda d: call(d.array(1)),
        REAL,
        lambda x: np.piecewise(x, [x < -1, x > 0.5], [np.square, 2, np.negative]),
        static=False,
    ),
    Case("astype", lambda d: call(d.array(), d.choice("complex128", "float64", "int64", "bool")), REAL),
    Case("copy", lambda d: call(d.array())),
    Case("detach", elementwise(ANY), function=lambda x: x.detach(), reference=lambda x: x, order=0),
    Case("divide", lambda d: call(*three(d)), FLOATS, masked_division, label="out-where"),
    Case("multiply", lambda d: call(*three(d)[:2], dtype=np.float64), REAL, label="dtype"),
    *(Case(f"{name}.reduce", over, REAL) for name in ("add", "minimum", "logaddexp", "logaddexp2", "hypot")),
    *(Case(f"{name}.reduce", along, REAL) for name in ("subtract", "divide", "logical_xor")),
    *(
        Case(f"{name}.accumulate", along, REAL)
        for name in ("add", "multiply", "maximum", "minimum", "logaddexp", "subtract")
    ),
    *(
        Case(f"{name}.outer", lambda d: call(d.array(0, 2), d.array(0, 2)))
        for name in ("subtract", "multiply")
    ),
    Case("add.reduceat", lambda d: call(d.array(1, least=3), d.choice([0, 2], [1], [2, 0, 1]), axis=-1)),
    Case(
        "add.at",
        lambda d: call(
            x := d.array(1, least=1), d.indices((4,), x.shape[0]), Array(d.within((4, *x.shape[1:])))
        ),
        function=added_at,
    ),
    ours("relu", lambda x: np.maximum(x, 0), elementwise(ANY), REAL_OR_SMALL),
    ours("sigmoid", lambda x: special.expit(x * 1.0), elementwise((-9, 9)), REAL_OR_SMALL),
    ours("softplus", lambda x: np.logaddexp(x * 1.0, 0), elementwise((-9, 9)), REAL_OR_SMALL),
    ours("logit", special.logit, elementwise((0.1, 0.9)), FLOATS),
    ours("softmax", special.softmax, softmax_calls),
    ours("log_softmax", special.log_softmax, softmax_calls),
    ours("logsumexp", special.logsumexp, softmax_calls),
]
