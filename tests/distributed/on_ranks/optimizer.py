import warnings

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff import distributed
from tests.distributed.on_ranks.common import (
    X,
    Y,
    assert_close,
    assert_same_everywhere,
    expecting_calls,
    is_last,
    network,
    uneven,
    values,
)


def adam(model):
    return nn.Adam(model.parameters(), lr=0.05, weight_decay=0.1, clip_norm=0.5)


def pair(make=adam):
    """A model that starts differently on each rank, and rank 0's to train alone."""
    model, alone = network(distributed.rank()), network(0)
    return model, nn.Distributed(make(model), model), alone, make(alone)


def check_every_form_of_step_matches_one_process_in_one_allreduce():
    model, optimizer, alone, reference = pair()
    x, y = uneven(X), uneven(Y)

    def loss(x=x, y=y):
        return nn.mse(model(x), y)

    def backward():
        if len(x):
            loss().backward()
        optimizer.step(rows=len(x))

    def given():
        optimizer.apply_gradients(ad.state.loss_gradients(loss()) if len(x) else {}, len(x))

    step = optimizer.jit(loss, strict=True)
    forms = [
        lambda: step(x, y),
        lambda: optimizer.minimize(loss, len(x)),
        lambda: optimizer.minimize(loss() if len(x) else None, rows=len(x)),
        lambda: nn.train_step(model, x, y, loss=nn.mse, optimizer=optimizer),
        backward,
        given,
    ]
    for form in forms * 4:
        optimizer.lr *= 0.9
        reference.lr *= 0.9
        with expecting_calls(1):
            value = form()
        expected = reference.minimize(nn.mse(alone(X), Y))
        assert_close(values(model), values(alone))
        if form not in (backward, given):
            assert_close(value, expected)
    assert_same_everywhere(values(model))
    text = step.explain()
    assert "update_half: 1 program" in text and "ran plainly" not in text, text
    assert not len(x) or "gradient_half: 1 program" in text, text


def check_ranks_that_compile_at_different_steps():
    model, optimizer, alone, reference = pair(lambda _: nn.SGD(lr=0.1, momentum=0.9))
    step = optimizer.jit(lambda x, y: nn.mse(model(x), y))
    for rows in 6, 6, 7, 1, 6, 2, 7, 8:
        with expecting_calls(1):
            step(distributed.shard(X[:rows]), distributed.shard(Y[:rows]))
        reference.minimize(nn.mse(alone(X[:rows]), Y[:rows]))
    assert_close(values(model), values(alone))


def check_a_users_own_jit_runs_plainly():
    model, optimizer, alone, reference = pair()
    step = ad.jit(lambda x, y: optimizer.minimize(lambda: nn.mse(model(x), y), len(x)))
    with warnings.catch_warnings(record=True, action="always") as caught, expecting_calls(10):
        for _ in range(10):
            assert_close(step(uneven(X), uneven(Y)), reference.minimize(nn.mse(alone(X), Y)))
    assert [each.category for each in caught] == [ad.CompileWarning]
    assert "other ranks" in str(caught[0].message), caught[0].message
    assert_close(values(model), values(alone))


def check_parameters_that_few_ranks_or_none_reach():
    def variables():
        return [ad.variable(np.float32([1, 2])), ad.variable(1 + 2j), ad.variable(3.0)]

    def loss(params, x):
        return np.mean(x) * params[0].square().sum() + (abs(params[1] - 1j) if len(x) != 30 else 0)

    ours, theirs = variables(), variables()
    optimizer, reference = nn.Distributed(nn.AdamW(ours, lr=0.1)), nn.AdamW(theirs, lr=0.1)
    step, shares = optimizer.jit(lambda x: loss(ours, x)), distributed.allgather(uneven(X))
    for i in range(6):
        ours[0].requires_grad = theirs[0].requires_grad = i < 4
        step(uneven(X))
        reference.minimize(sum(loss(theirs, x) * len(x) / 37 for x in shares if len(x)))
    assert_close(ours, theirs, 1e-6)
    assert ours[2].item() == 3  # not even decayed


def check_a_failure_on_one_rank_changes_nothing_on_any():
    model = network(0, nn.BatchNorm(5, dtype=float), nn.Dropout(0.5))
    optimizer = nn.Distributed(adam(model), model)
    step = optimizer.jit(lambda x, y, k: np.sqrt(nn.mse(model(x), y) * k))
    x, y, one = distributed.shard(X), distributed.shard(Y), np.ones(())

    def state():
        return values(model), optimizer.state_dict()["state"], ad.random.stream.item()

    for _ in range(3):
        step(x, y, one)
        before = state()
        with pytest.raises(FloatingPointError, match=r"sqrt at .*optimizer\.py") as caught:
            step(x, y, np.zeros(()) if is_last() else one)
        with pytest.raises(ValueError, match="mse: the prediction has shape"):
            step(x, y[1:] if is_last() else y, one)
        with pytest.raises(TypeError, match=r"pass rows=len\(x\)"):
            optimizer.step(rows=None if is_last() else 1)
        assert_close(state(), before, 0)
    if (n := distributed.size()) > 1:
        assert caught.value.__notes__ == [f"It was raised on rank {n - 1} of {n}."]


def check_running_statistics_are_averaged_and_constants_kept():
    layer = nn.BatchNorm(3, momentum=1.0, dtype=float)
    layer.register_buffer("table", constant := np.array([0.1, 1 / 3, -np.inf, 1e308]))
    optimizer, x = nn.Distributed(nn.SGD(), layer), uneven(X)
    optimizer.minimize(lambda: layer(x).sum(), len(x))
    assert_close(layer.running_mean, X.mean(0))
    optimizer.minimize(layer(2 * x).sum() if len(x) else None, len(x))
    assert_close(layer.running_mean, 2 * X.mean(0))
    assert layer.num_batches_tracked.item() == 2 and (layer.table.numpy() == constant).all()
    assert_same_everywhere(values(layer))


def check_each_share_draws_its_own_numbers():
    w, draws = ad.variable(1.0), []
    ad.seed(distributed.rank())
    optimizer = nn.Distributed(nn.SGD([w]))
    for _ in range(5):
        optimizer.minimize(lambda: draws.append(ad.random.uniform().item()) or w * 2, 1)
        assert_same_everywhere(ad.random.stream.item())
    assert len(set(np.ravel(distributed.allgather(draws)))) == 5 * distributed.size()


def check_ranks_that_differ_are_told_so():
    if distributed.size() == 1:
        return
    with pytest.raises(ValueError, match=r"differ in the Tensor '1\.weight'"):
        nn.Distributed(nn.SGD(), network(0, outputs=1 + is_last()))
    model, optimizer, *_ = pair()
    if is_last():
        model.load_state_dict(network(5).state_dict() | {"1.bias": np.ones(1)})
    with pytest.raises(RuntimeError, match="weights have come to differ"):
        optimizer.minimize(nn.mse(model(X), Y), 1)
    optimizer.synchronise()
    optimizer.minimize(nn.mse(model(X), Y), 1)
    assert_same_everywhere(values(model))
