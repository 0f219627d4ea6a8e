import gc
import sys
import threading
import tracemalloc
from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
from autodiff.core.mode import current_mode
from autodiff.core.origin import current_scope, is_library

X = np.array([0.5, -1.0, 2.0])
Pair = namedtuple("Pair", "a b")


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def test_scipy_takes_value_and_grad_as_it_stands():
    optimize = pytest.importorskip("scipy.optimize")
    found = optimize.minimize(ad.value_and_grad(rosenbrock), np.zeros(5), jac=True)
    assert_allclose(found.x, 1, atol=1e-5)
    assert_allclose(ad.hessian(rosenbrock)(X), optimize.rosen_hess(X))
    assert_allclose(ad.hvp(rosenbrock, X, X), optimize.rosen_hess_prod(X, X))


def test_containers_keep_their_structure_and_unused_leaves_get_zeros():
    tree = {"pair": Pair(2, [X, None]), "unused": np.ones((2, 1), np.float32)}
    found = ad.grad(lambda t: (t["pair"].a * t["pair"].b[0]).sum())(tree)
    assert type(found["pair"]) is Pair
    assert found["pair"].a == X.sum()
    assert found["pair"].b[0].tolist() == [2, 2, 2]
    assert found["pair"].b[1] is None
    np.testing.assert_array_equal(found["unused"], np.zeros((2, 1), np.float32), strict=True)


def test_argnums_and_keywords():
    def f(a, label, b, *, scale):
        return a * b * b * scale

    assert ad.grad(f, (2, 0))(2.0, "text", 3.0, scale=10) == (120, 90)
    assert ad.grad(f, -1)(2.0, "text", 3.0, scale=10) == 120


def test_one_tensor_passed_twice_has_two_gradients():
    v = ad.variable(3.0)
    assert [g.item() for g in ad.grad(lambda a, b: a * b * b * v, (0, 1))(v, v)] == [27, 54]
    assert v.grad is None


def test_aux_comes_back_as_numpy():
    (value, aux), g = ad.value_and_grad(lambda x: (x @ x, {"twice": 2 * x, "note": "hi"}), has_aux=True)(X)
    assert (type(value), type(aux["twice"]), aux["note"]) == (np.float64, np.ndarray, "hi")
    assert_allclose(g, aux["twice"])


def test_aux_keeps_an_outer_gradient():
    assert ad.grad(lambda a: ad.grad(lambda x: (x, x * a * a), has_aux=True)(2.0)[1])(3.0) == 12


def test_a_constant_function_has_zero_gradient():
    assert ad.value_and_grad(lambda x: x if x > 0 else 0)(-1.0) == (0, 0)


@pytest.mark.parametrize("size", [3, 100_000])
def test_results_belong_to_the_caller(size):
    x = np.ones(size)
    value, pullback = ad.vjp(lambda a, b: [np.exp(a + b), a], x, x)
    results = [*value, *pullback([x, 0 * x]), *ad.grad(lambda a, b: ((a + b) ** 2).sum(), (0, 1))(x, x)]
    results += [ad.grad(np.sum)(x), *ad.jvp(lambda a: a, (x,), (x,)), *ad.vmap(lambda a: (a, a, 1.0))(x)]
    for i, result in enumerate(results):
        assert not any(np.shares_memory(result, other) for other in [x, *results[:i]])
        result[:] = 0
    assert_allclose(pullback([x, 0 * x])[0], np.exp(2))


def test_a_fresh_gradient_is_not_copied():
    x = np.ones(1_000_000)
    gradient = ad.grad(lambda x: x[0])
    tracemalloc.start()
    gradient(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * x.nbytes  # the argument's copy, and the result


def test_large_values_that_no_rule_reads_are_not_kept():
    def f(x):
        for _ in range(20):
            x = 0.5 * (x + 1)
        return np.sum(x * x)

    x = np.ones(100_000)
    tracemalloc.start()
    found = ad.hvp(f, x, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes
    assert_allclose(found, 2 * 0.25**20)


def test_tensors_in_give_tensors_out():
    w = ad.variable(2.0)
    assert not ad.grad(np.sin)(ad.Tensor(1.0)).requires_grad
    assert isinstance(ad.grad(lambda x, c: x * c)(1.0, ad.Tensor(2.0)), ad.Tensor)
    assert ad.grad(lambda x: x * x * w)(1.0).requires_grad
    assert isinstance(ad.jvp(np.sin, (1.0,), (ad.Tensor(1.0),))[1], ad.Tensor)


def test_a_derivative_inside_a_loss_trains_what_it_closes_over():
    w = ad.variable(2.0)
    slopes = ad.vmap(ad.grad(lambda x: np.sin(w * x)))(X)
    assert w.grad is None
    slopes.sum().backward()
    assert_allclose(w.grad.item(), np.sum(np.cos(2 * X) - 2 * X * np.sin(2 * X)))


def test_under_no_grad():
    w = ad.variable(2.0)
    with ad.no_grad():
        found = ad.hessian(lambda x: w * x**3)(w)
    assert (found.item(), found.requires_grad) == (24, False)


def test_what_leaks_from_a_finished_call_tracks_nothing():
    seen = []
    ad.grad(lambda x: seen.append(x * 2) or x)(1.0)
    assert float(seen[0]) == 2


def test_the_argument_can_be_written_to():
    def f(x):
        x[0] = x[1] * x[2]
        return x.sum()

    x = X.copy()
    assert ad.grad(f)(x).tolist() == [0, 3, 0]
    assert x.tolist() == X.tolist()


def test_a_pullback_is_differentiable_at_a_zero_cotangent():
    pullback = ad.vjp(np.sin, X)[1]
    assert_allclose(ad.grad(lambda v: pullback(v)[0].sum())(np.zeros(3)), np.cos(X))


def test_tangents_match_dicts_by_key():
    _, tangent = ad.jvp(lambda p: [p["a"] * p["b"], 1.0], ({"a": 2.0, "b": 3.0},), ({"b": 1, "a": 0},))
    assert tangent == [2, 0]


def test_complex_conventions():
    z = np.array([1 + 2j, 3j])
    assert_allclose(ad.grad(lambda z: np.sum(np.abs(z) ** 2))(z), 2 * z)
    assert_allclose(ad.jvp(np.exp, (z,), (1j * z,))[1], np.exp(z) * 1j * z)
    assert_allclose(ad.jacobian(np.exp)(z), np.diag(np.exp(z)))
    assert_allclose(ad.jacobian(np.abs)(z), np.diag(z / abs(z)))
    assert_allclose(ad.jacobian(lambda x: np.exp(1j * x).sum())(X), 1j * np.exp(1j * X))


@pytest.mark.parametrize("shape", [(), (2,), (4, 5), (0,)])
def test_jacobian_in_both_directions(shape):
    weights = np.random.default_rng(0).normal(size=(*shape, 3))
    assert_allclose(ad.jacobian(lambda x: weights @ np.sin(x))(X), weights * np.cos(X), strict=True)


def test_jacobian_of_containers():
    found = ad.jacobian(lambda p, s: {"y": p[0] * s, "n": p[0] > 0}, (0, 1))([X], 2.0)
    assert_allclose(found["y"][0][0], 2 * np.eye(3))
    assert_allclose(found["y"][1], X)
    assert_allclose(found["n"][0][0], np.zeros((3, 3)), strict=True)


def test_hessian_of_a_vector_and_of_two_arguments():
    assert_allclose(ad.hessian(lambda x: x**3)(X), 6 * X * np.eye(3) * np.eye(3)[:, :, None])
    assert ad.hessian(lambda a, b: a * a * b, (0, 1))(2.0, 3.0) == ((6, 4), (4, 0))


def test_jacobian_takes_the_cheaper_direction():
    t = np.linspace(0, 1, 200_000)  # the other direction would need 200,000 sweeps
    assert_allclose(ad.jacobian(lambda a: a * t)(2.0), t)
    assert_allclose(ad.jacobian(lambda x: np.stack([x.sum(), x @ t]))(t)[1], t)


def test_jacobian_memory_is_bounded():
    x, t = np.linspace(0, 1, 100), np.linspace(0, 1, 1000)
    tracemalloc.start()
    found = ad.jacobian(lambda x: np.sin(x[:, None] * t).sum(1) * x.sum())(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40e6  # all 100 rows at once would take 80 MB an array
    own = np.diag(np.cos(x[:, None] * t) @ t * x.sum())
    assert_allclose(found, own + np.sin(x[:, None] * t).sum(1)[:, None])


def test_transforms_leave_no_cycles():
    w = ad.variable(2.0)
    f = ad.checkpoint(lambda x: np.sum(np.sin(x * w)[1:]))
    calls = [lambda: ad.hessian(f)(X), lambda: ad.vmap(ad.grad(np.sin))(X), lambda: ad.jvp(f, (X,), (X,))]
    for call in calls:
        call()
    gc.collect()
    gc.disable()
    try:
        for call in calls:
            call()
        assert gc.collect() == 0
    finally:
        gc.enable()


@pytest.mark.parametrize("turn", range(1, 16))
def test_an_interrupt_at_the_end_of_any_block_leaves_no_mode_behind(turn):
    hessian, exits, tracer = ad.hessian(ad.checkpoint(lambda x: np.sum(x**3))), [], sys.gettrace()

    def interrupt(frame, event, _):
        if frame.f_code.co_name == "__exit__" and is_library(frame.f_code):
            exits.append(event)
            if len(exits) == turn:
                raise InterruptedError

    sys.settrace(interrupt)
    try:
        with pytest.raises(InterruptedError):
            hessian(X)
    finally:
        sys.settrace(tracer)
    assert (current_mode().grad, current_mode().tracer, current_scope()) == (True, None, None)


def test_threads_do_not_see_each_others_transforms():
    inside, results = threading.Barrier(2), {}

    def work(power):
        def f(x):
            inside.wait(5)
            return x**power

        results[power] = ad.vmap(ad.grad(f))(X)

    threads = [threading.Thread(target=work, args=(power,)) for power in (2, 3)]
    for action in threading.Thread.start, threading.Thread.join:
        list(map(action, threads))
    assert_allclose([results[2], results[3]], [2 * X, 3 * X**2])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ad.grad(np.sin)(X), ValueError, r"grad: .* not shape \(3,\).*ad.jacobian"),
        (lambda: ad.grad(lambda x: x * 1j)(1.0), ValueError, "grad: .* real number"),
        (lambda: ad.grad(lambda x: (x, x))(1.0), TypeError, "grad: .*has_aux=True"),
        (lambda: ad.grad(lambda x: None)(1.0), TypeError, "grad: .*NoneType"),
        (lambda: ad.grad(np.sin, has_aux=True)(1.0), TypeError, r"grad: .*\(value, aux\)"),
        (lambda: ad.grad(np.sin, 1)(1.0), TypeError, "grad: argnums=1"),
        (lambda: ad.grad(np.add, (0, -2))(1.0, 1.0), ValueError, "grad: .* twice"),
        (lambda: ad.grad(np.sin)("one"), TypeError, "grad: the arguments"),
        (lambda: ad.grad(ad.variable(1.0)), TypeError, "grad: takes a function"),
        (lambda: ad.jvp(np.sin, X, X), TypeError, "jvp: .*tuples"),
        (lambda: ad.jvp(np.sin, (X,), (1.0,)), ValueError, r"jvp: the tangent\[0\] has shape \(\)"),
        (lambda: ad.jvp(np.add, (X, X), (X,)), ValueError, "jvp: the tangent must be a tuple with 2"),
        (lambda: ad.vjp(np.sin, X)[1](1j * X), TypeError, "vjp: .*complex"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()
