"""Second derivatives at the tip of a cone: right, or NaN with a warning, by every route."""

import numpy as np
import pytest
from numpy import linalg as la

import autodiff as ad

AXES = np.eye(2)


def compiled(f):
    hessian = ad.jit(ad.hessian(f))
    return lambda x: [hessian(x) for _ in range(4)][-1]


def along(f, v):
    return lambda x: ad.jvp(f, (x,), (v,))[1]


ROUTES = {
    "hessian": ad.hessian,
    "jit": compiled,
    "vmap": lambda f: lambda x: ad.vmap(ad.hessian(f))(np.stack([x + AXES[1], x]))[1],
    "jvp of grad": lambda f: lambda x: [along(ad.grad(f), v)(x) for v in AXES],
    "grad of jvp": lambda f: lambda x: [ad.grad(along(f, v))(x) for v in AXES],
    "jvp of jvp": lambda f: lambda x: [[along(along(f, u), v)(x) for u in AXES] for v in AXES],
}
SQUARES = {
    "power": lambda x: la.norm(x) ** 2,
    "square": lambda x: np.square(la.norm(x[None], axis=1))[0],
    "product": lambda x: la.norm(x) * la.norm(x),
    "cosine": lambda x: np.cos(la.norm(x)),
    "std": lambda x: np.std(x) ** 2,
    "nanstd": lambda x: np.nanstd(x) ** 2,
    "hypot": lambda x: np.hypot(x[0], x[1]) ** 2,
    "complex abs": lambda x: abs(x[0] + 1j * x[1]) ** 2,
    "3-norm": lambda x: la.norm(x, 3) ** 2,
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", SQUARES)
def test_a_hessian_at_the_tip_is_never_a_silent_0(name, route):
    assert not ad.grad(SQUARES[name])(np.zeros(2)).any()
    with pytest.warns(ad.GradientWarning):
        assert np.isnan(np.diag(ROUTES[route](SQUARES[name])(np.zeros(2)))).all()


def distances(x):
    return la.norm((x[:, None] - x)[..., None] * np.array([0.6, 0.8]), axis=-1)


def masked(x):
    return np.sum(np.where(distances(x) > 0, 1 / distances(x), 0))


PAIR = 4 * np.array([[1.0, -1], [-1, 1]])
STAYING = {
    "a diagonal added": (lambda x: np.sum(1 / (distances(x) + AXES)), [0, 1], PAIR),
    "a mask multiplied": (lambda x: np.sum((1 - AXES) * distances(x) ** 2), [0, 1], PAIR),
    "no mask": (lambda x: np.sum(distances(x) ** 2), [0, 1], PAIR),
    "where": (masked, [0, 1], PAIR),
    "where, on padding": (masked, [0, 0], 0 * PAIR),
    "length scales": (
        lambda x: np.sum(la.norm(np.array([[0, 0], [1, 2]]) * x, axis=1) ** 2),
        [1, 1],
        [[2, 0], [0, 8]],
    ),
}


@pytest.mark.filterwarnings("ignore:divide by zero", "error::autodiff.GradientWarning")
@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", STAYING)
def test_distances_that_stay_0_or_are_discarded_do_no_harm(name, route):
    f, x, wanted = STAYING[name]
    np.testing.assert_allclose(ROUTES[route](f)(np.array(x, float)), wanted, atol=1e-12)
