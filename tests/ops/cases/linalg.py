"""np.linalg, apart from its aliases of products."""

import numpy as np

from tests.ops.harness import INEXACT, NUMBERS, Array, Case, call

ORDERS = (None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf)
POWERS = (None, 2, 1, 3, 0, 1.5, 0.5, -1, -2.5, np.inf, -np.inf)


def separated(a):
    """A growing diagonal keeps the matrix far from singular, and its spectrum apart."""
    m, n = a.shape[-2:]
    return a + np.eye(m, n) * (4 + 4 * np.arange(n))


def matrix(d, square=False, least=0, stack=None):
    m = d.length(least)
    stack = d.choice((), (), (2,), (1, 2)) if stack is None else stack
    return Array((*stack, m, m if square else d.length(least)), -1, 1, separated)


def square(d, **limits):
    return matrix(d, True, **limits)


def system(d):
    a = square(d)
    n = a.shape[-1]
    return call(a, Array(d.choice((n,), (n, 2), (n, 1), (2, n, 3), (3, 1, n, 2))))


def fit(d):
    a = matrix(d, least=1, stack=())
    return call(a, Array((a.shape[0], *d.choice((), (2,)))), rcond=d.choice(None, 1e-3, -1))


def tensor(shape):
    return Array(shape, -1, 1, lambda a: separated(a.reshape(6, 6)).reshape(shape))


def norm(d):
    if d.flag():
        x = d.array(1)
        return call(x, d.choice(*POWERS), d.axis(x), d.flag())
    x = matrix(d, least=1)
    return call(x, d.choice(*ORDERS), d.choice(None, (-2, -1), (-1, -2), (0, -1)), d.flag())


def defined_part_of_svd(a):
    """Spare vectors have no derivative unless there is only one, and it is real."""
    u, s, vh = np.linalg.svd(a)
    k = min(a.shape[-2:])
    if max(a.shape[-2:]) > k + (a.dtype.kind != "c"):
        return u[..., :k], s, vh[..., :k, :]
    return u, s, vh


def rotating(a):
    """Eigenvalues that are complex for certain."""
    return a + np.array([[0, -4, 0], [6, 0, 0], [0, 0, 5]])


def cutting(d):
    """A cutoff between singular values near 4 and near 8, of which the largest is near 12."""
    return call(Array(d.choice((3, 3), (4, 3), (2, 3, 5)), -0.4, 0.4, separated), rtol=0.5)


def low_rank(left, right):
    return np.linalg.pinv(left @ right.mT, rtol=None)


CASES = [
    Case("linalg.solve", system),
    Case("linalg.inv", lambda d: call(square(d))),
    Case("linalg.tensorinv", lambda d: d.choice(call(tensor((2, 3, 6))), call(tensor((6, 3, 2)), ind=1))),
    Case(
        "linalg.tensorsolve",
        lambda d: call(tensor((2, 3, 3, 2)), Array((2, 3)), axes=d.choice(None, (3, 2))),
    ),
    Case("linalg.matrix_power", lambda d: call(square(d), d.choice(3, -2, 0, 1, 2, 5, -1, 6))),
    Case("linalg.det", lambda d: call(square(d))),
    Case("linalg.slogdet", lambda d: call(square(d))),
    Case("linalg.cholesky", lambda d: call(square(d), upper=d.flag())),
    Case("linalg.qr", lambda d: call(matrix(d), d.choice("reduced", "complete", "r")), INEXACT),
    Case("linalg.eigh", lambda d: call(square(d), d.choice("L", "U")), INEXACT, slack=10),
    Case("linalg.eigvalsh", lambda d: call(square(d), d.choice("L", "U"))),
    Case("linalg.eig", lambda d: call(square(d)), INEXACT),
    Case("linalg.eig", lambda d: call(Array((3, 3), -0.4, 0.4, rotating)), INEXACT, label="complex"),
    Case("linalg.eigvals", lambda d: call(square(d)), INEXACT),
    Case("linalg.svd", lambda d: call(matrix(d), False, d.choice(True, True, False)), INEXACT, slack=10),
    Case("linalg.svd", lambda d: call(matrix(d)), INEXACT, defined_part_of_svd, label="full", slack=10),
    Case(
        "linalg.svd",
        lambda d: call(square(d), compute_uv=not d.flag(), hermitian=True),
        INEXACT,
        label="hermitian",
        slack=10,
    ),
    Case("linalg.svdvals", lambda d: call(matrix(d))),
    Case("linalg.pinv", lambda d: call(matrix(d, least=1), d.choice(None, 1e-4))),
    Case("linalg.pinv", lambda d: call(square(d, least=1), hermitian=True), label="hermitian"),
    Case("linalg.pinv", cutting, INEXACT, label="truncated"),
    Case(
        "linalg.pinv",
        lambda d: call(*(Array((d.choice(5, 4), 2), -1, 1, separated) for _ in range(2))),
        ("float64", "complex128"),
        low_rank,
        label="deficient",
    ),
    Case("linalg.lstsq", fit),
    Case("linalg.matrix_rank", lambda d: call(matrix(d), **d.choice({}, {"tol": 6.1}, {"rtol": 0.51}))),
    Case("linalg.norm", norm, INEXACT),
    Case("linalg.norm", lambda d: call(d.array(), keepdims=d.flag()), NUMBERS, label="flat"),
    Case(
        "linalg.vector_norm",
        lambda d: call(x := d.array(1), axis=d.axes(x), keepdims=d.flag(), ord=d.choice(*POWERS[1:])),
    ),
    Case("linalg.matrix_norm", lambda d: call(matrix(d), keepdims=d.flag(), ord=d.choice(*ORDERS))),
    Case("linalg.cond", lambda d: call(matrix(d, d.choice(True, True, False)), d.choice(*ORDERS))),
]
