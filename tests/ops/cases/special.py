"""scipy.special, and SciPy's sparse matrices."""

import numpy as np
from scipy import sparse, special

import autodiff as ad
import autodiff.ops.scientific.special
from tests.ops.harness import FLOATS, Array, Case, call, elementwise

ANY, POSITIVE, SHAPE, UNIT = (-3, 6), (0.3, 4), (1.5, 6), (0.05, 0.95)
RANGES = {
    "erf erfc erfcx ndtr log_ndtr expit log_expit expm1 exprel rgamma j0 j1 i0 i1 i0e i1e": [ANY],
    "erfinv erfcinv ndtri logit": [UNIT],
    "ndtri_exp": [(-9, -0.2)],
    "log1p entr gamma gammaln loggamma gammasgn psi y0 y1 k0 k1 exp1 expi": [POSITIVE],
    "xlogy xlog1py rel_entr kl_div beta betaln poch gammainc gammaincc chdtr chdtrc": [POSITIVE, POSITIVE],
    "owens_t": [(-2, 2), (-2, 2)],
    "binom": [(3, 9), (0.3, 3)],
    "boxcox boxcox1p": [POSITIVE, (-1, 1)],
    "inv_boxcox inv_boxcox1p": [(-0.7, 0.7), (-1, 1)],
    "stdtr": [SHAPE, ANY],
    "gammaincinv gammainccinv chdtri stdtrit": [SHAPE, UNIT],
    "betainc betaincc betaincinv betainccinv fdtri": [SHAPE, SHAPE, (0.1, 0.9)],
    "fdtr fdtrc": [SHAPE, SHAPE, POSITIVE],
}
PARAMETERS = {"jv yv iv ive kv kve zeta pdtr pdtrc": (1.5,)}
PATTERN = np.array([[1.0, 0, 2], [0, -3, 0]])


def case(name, calls):
    return Case(f"special.{name}", calls, FLOATS, getattr(special, name), slack=4)


def with_parameters(parameters):
    return lambda d: call(*parameters, d.array(low=0.2, high=0.9))


def both_sides(x, y):
    def matrix(beside):
        return sparse.coo_array(PATTERN) if isinstance(beside, ad.Tensor) else PATTERN

    return (ad.matmul if isinstance(x, ad.Tensor) else np.matmul)(matrix(x), x), y @ matrix(y)


CASES = [
    *(case(name, elementwise(*ranges)) for names, ranges in RANGES.items() for name in names.split()),
    *(case(name, with_parameters(fixed)) for names, fixed in PARAMETERS.items() for name in names.split()),
    Case(
        "sparse_matmul",
        lambda d: call(Array(d.choice((3,), (3, 2), (2, 3, 4))), Array(d.choice((2,), (4, 2), (3, 1, 2)))),
        function=both_sides,
        static=False,  # jit does not look inside SciPy's constructors
    ),
]
