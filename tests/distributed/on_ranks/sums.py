import warnings

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import distributed
from autodiff.distributed import sharded_sum, total
from tests.distributed.on_ranks.common import X, Y, assert_close, is_last, network, uneven

W = np.array([0.3, -0.2, 0.5])


def misfit(w, x, y):
    return np.sum((np.tanh(x @ w) - y[:, 0]) ** 2)


def whole(w):
    return np.log(misfit(w, X, Y)) + w @ w


def sharded(w):
    """With a replicated term, which must count once, and a function of the sum."""
    return np.log(sharded_sum(misfit)(w, uneven(X), uneven(Y))) + w @ w


def check_shares_cover_the_rows_in_order():
    for rows in range(8):
        for least in (1, 2):
            shares = distributed.allgather(distributed.shard(list(range(rows)), least))
            assert [row for share in shares for row in share] == list(range(rows))
            used = [len(share) for share in shares if share] or [0]
            assert max(used) - min(used) <= 1 and min(used) >= min(least, rows)


def check_total_keeps_types_and_large_integers():
    n = distributed.size()
    assert total(np.uint64(2**63 * is_last())) == 2**63
    found = total({"a": np.float32([1, 2]), "b": [2**55 + 1, True, 0.1], "c": ad.Tensor(1j)})
    assert_close(found, {"a": np.float32([n, 2 * n]), "b": [n * (2**55 + 1), n, 0.1 * n], "c": n * 1j})
    assert found["b"][0] == n * (2**55 + 1)
    with pytest.raises(TypeError, match="would drop a gradient"):
        total(ad.variable(1.0) if is_last() else 1.0)


def check_derivatives_to_third_order():
    for transform in (
        lambda f: f,
        ad.value_and_grad,
        ad.hessian,
        lambda f: lambda w: ad.hvp(f, w, W[::-1]),
        lambda f: lambda w: ad.jvp(f, (w,), (W[::-1],)),
        lambda f: ad.jacobian(ad.hessian(f)),
    ):
        assert_close(transform(sharded)(W), transform(whole)(W))
    assert ad.gradcheck(sharded, W, order=2)


def check_containers_and_mixed_dtypes():
    def terms(p, x):
        z = np.exp(x[:, 0] * p["z"]) * p["s"][0]
        return {"z": np.sum(z * z), "v": np.sum(x * p["s"][1] ** 2, 0), "n": len(x)}

    def outer(f, x):
        def loss(p):
            found = f(p, x=x)
            return (abs(found["z"] - 1j) + np.sum(found["v"] ** 2)) / found["n"]

        return loss

    p = {"z": 0.1 + 0.3j, "s": (np.float32(0.5), W), "unused": 1.0}
    ours, theirs = outer(sharded_sum(terms), uneven(X)), outer(terms, X)
    assert_close(ad.grad(ours)(p), ad.grad(theirs)(p), 1e-5)
    assert_close(ad.hvp(ours, p, p), ad.hvp(theirs, p, p), 1e-5)


def check_backward_reaches_a_model_and_related_arguments():
    found = []
    for wrap, x, y in (sharded_sum, uneven(X), uneven(Y)), (lambda f: f, X, Y):
        model, a = network(0), ad.variable(0.7)

        def loss(_, a, b, c, model=model, x=x, y=y):
            return np.sum((model(x) * a - y * b) ** 2) * c

        wrap(loss)(model.parameters(), a, a * 2, a).backward()
        found.append([p.grad for p in (a, *model.parameters())])
    assert_close(*found)


def check_the_gradient_is_of_the_data_that_was_summed():
    w, x = ad.variable(W), uneven(X).copy()
    value = sharded_sum(lambda w: misfit(w, x, uneven(Y)))(w)
    x[:] = 0
    value.backward()
    assert_close(w.grad, ad.grad(misfit)(W, X, Y))


def check_scipy_finds_the_same_optimum():
    from scipy.optimize import minimize

    ours, theirs = (
        minimize(ad.value_and_grad(f), W, jac=True, hess=ad.hessian(f), method="trust-exact")
        for f in (sharded, whole)
    )
    assert ours.success and ours.nit == theirs.nit
    assert_close(ours.x, theirs.x, 1e-9)


def check_jit_inside_compiles_and_outside_runs_plainly():
    inside, outside = ad.jit(ad.value_and_grad(misfit), strict=True), ad.jit(ad.value_and_grad(sharded))
    with warnings.catch_warnings(record=True, action="always") as caught:
        for w in np.outer(np.arange(1, 9), W):
            assert_close(total(inside(w, uneven(X), uneven(Y))), ad.value_and_grad(misfit)(w, X, Y))
            assert_close(outside(w), ad.value_and_grad(whole)(w))
    assert len(caught) == 1 and "other ranks" in str(caught[0].message), [str(w) for w in caught]
    with pytest.raises(TypeError, match="sharded_sum: waits for the other ranks"):
        ad.vmap(sharded)(np.stack([W, W]))


def check_an_error_on_one_rank_is_raised_on_all():
    def broken_rule(g, out, x):
        raise KeyError("no rule")

    broken = ad.primitive(np.sum, broken_rule) if is_last() else np.sum
    with pytest.raises(IndexError, match="out of bounds"):
        sharded_sum(lambda w: w[3 * is_last()])(W)
    with pytest.raises(KeyError, match="no rule"):
        ad.grad(sharded_sum(broken))(W)

    class Unpicklable(Exception):
        pass

    with pytest.raises((Unpicklable, RuntimeError), match="my words"), distributed.together():
        if is_last():
            raise Unpicklable("my words")
        distributed.barrier()
    assert_close(sharded(W), whole(W))


def check_a_nan_on_one_rank_stops_every_optimizer():
    w = ad.variable(W)
    loss = sharded_sum(lambda w: np.sqrt(np.sum(w) * (0.0 if is_last() else 1.0)))
    with pytest.raises(FloatingPointError), warnings.catch_warnings(record=True, action="always") as caught:
        nn.SGD([w]).minimize(lambda: loss(w))
    assert any("sqrt" in str(each.message) for each in caught) == is_last()
    assert_close(w, W, 0)


def check_what_would_give_a_wrong_gradient_is_refused():
    captured = ad.variable(1.0)
    with pytest.raises(TypeError, match="Pass it as an argument"):
        sharded_sum(lambda w: np.sum(w) * captured)(W)
    if distributed.size() > 1:
        with pytest.raises(ValueError, match="differ in the differentiated arguments"):
            ad.grad(sharded)(W + distributed.rank())
        with pytest.raises(ValueError, match="differ in the gradient of the sum"):
            ad.grad(lambda w: sharded(w) * (1 + distributed.rank()))(W)
        with pytest.raises(ValueError, match="differ in the result"):
            sharded_sum(np.square)(uneven(X))
        with pytest.raises(distributed.RankError, match="must make the same calls"):
            distributed.barrier() if is_last() else distributed.broadcast(1)
