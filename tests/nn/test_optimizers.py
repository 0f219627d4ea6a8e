import copy
import pickle

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.cases import OPTIMIZERS, normal


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_compiled_float32_updates_equal_plain_ones_and_never_recompile(name, options):
    def step(w, optimizer):
        return optimizer.minimize(lambda: np.sin(w).sum())

    w = ad.variable(normal(5), dtype=np.float32)
    schedule = nn.WarmupSchedule(4, nn.CosineSchedule(9) if options else nn.StepSchedule(2, 0.5))
    plain = w, getattr(nn, name)([w], **options, schedule=schedule, clip_norm=1.0)
    twin, compiled = copy.deepcopy(plain), ad.jit(step, strict=True)
    for _ in range(10):
        step(*plain), compiled(*twin)
        plain[1].lr = twin[1].lr = plain[1].lr * 0.9
    assert len(compiled.executables) == 1
    np.testing.assert_allclose(twin[0].numpy(), w.numpy(), rtol=1e-5)


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_float32_is_updated_in_float32(name, options):
    w = ad.variable(normal(3), dtype=np.float32)
    optimizer = getattr(nn, name)([w], **options)
    (group,) = optimizer.param_groups
    state = map(ad.state.read, group.members[0][1])
    results = optimizer.update(group, np.float64(0.1), w.numpy(), w.numpy(), *state)
    assert {result.dtype for result in results if result.ndim} == {np.dtype(np.float32)}


def test_minimize_returns_the_loss_and_leaves_grad_alone():
    a, b = ad.variable(3.0), ad.variable(1.0)
    (a * 100).backward()
    loss = nn.SGD([a], lr=0.5).minimize(lambda: a * a * b)
    assert (loss.item(), loss.requires_grad) == (9, False)
    assert (a.item(), b.item(), a.grad.item(), b.grad) == (0, 1, 100, None)


def test_without_params_it_trains_what_the_loss_depends_on():
    a, b, optimizer = ad.variable(3.0), ad.variable(1.0), nn.SGD(lr=1.0, momentum=0.5)
    optimizer.minimize(a * 1)
    optimizer.minimize(a + b)
    assert (a.item(), b.item()) == (0.5, 0)
    with pytest.raises(ValueError, match=r"nn.SGD\(model.parameters\(\).*minimize"):
        optimizer.step()


def test_apply_gradients():
    a, b = ad.variable([1.0, 2.0]), ad.variable(1.0)
    optimizer = nn.SGD([a, b], lr=0.5)
    optimizer.apply_gradients({a: [2, 4], b: b * 4})
    assert (a.tolist(), b.item(), b.is_leaf) == ([0, 0], -1, True)
    with pytest.raises(ValueError, match="has a gradient of shape"):
        optimizer.apply_gradients({a: [1.0]})


def test_a_gradient_is_applied_once():
    a = ad.variable(0.0)
    optimizer = nn.SGD([a], lr=1.0)
    for _ in range(2):
        (a * 1).backward()
        (a * 2).backward()
        optimizer.step()
        nn.clip_grad_norm_([a], 10)
        optimizer.step()
    assert (a.item(), a.grad.item()) == (-6, 3)
    optimizer.step(lambda: (a * 4).backward())
    assert a.item() == -10
    optimizer.zero_grad()
    assert a.grad is None


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(("bad", "message"), [(np.nan, "test_optimizers.py"), (1e30, "updating 'b'")])
def test_a_non_finite_update_changes_nothing(jit, listed, bad, message):
    a, b = ad.variable([1.0], "a", np.float32), ad.variable([2.0], "b", np.float32)
    optimizer = nn.Adam([a, b] if listed else None, schedule=nn.CosineSchedule(9))

    def step(x):
        return optimizer.minimize(lambda: (a + b * x).sum())

    step = ad.jit(step) if jit else step
    for _ in range(5 * jit):
        step(np.float32([1]))
    before = pickle.dumps((a, b, optimizer))
    with pytest.raises(FloatingPointError, match=message):
        step(np.float32([bad]))
    assert pickle.dumps((a, b, optimizer)) == before


def test_step_refuses_a_non_finite_gradient_once():
    a = ad.variable(0.0)
    optimizer = nn.SGD([a], lr=1.0, clip_value=1.0)
    with pytest.warns(ad.GradientWarning):
        np.sqrt(a).backward()
    with pytest.raises(FloatingPointError, match="sqrt"):
        optimizer.step()
    (a * 0.5).backward()
    optimizer.step()
    assert a.item() == -0.5


def test_clipping_a_gradient_whose_square_overflows():
    w = ad.variable([0, 0], dtype=np.float32)
    nn.SGD(lr=1.0, clip_norm=5).minimize((w * np.float32([3e30, 4e30])).sum())
    np.testing.assert_allclose(w.numpy(), [-3, -4], rtol=1e-6)


def test_groups_keep_their_proportions_and_can_be_changed():
    a, b, c = (ad.variable(0.0) for _ in range(3))
    optimizer = nn.SGD([{"params": a}, {"params": [b], "lr": 4.0}], lr=1.0)
    optimizer.add_param_group({"params": c, "lr": 2.0})
    optimizer.lr = 0
    optimizer.lr = 0.5
    optimizer.param_groups[2]["momentum"] = 0.5
    for _ in range(2):
        optimizer.minimize(a + b + c)
    assert (a.item(), b.item(), c.item(), optimizer.lr) == (-1, -4, -2.5, 0.5)
    with pytest.raises(AttributeError, match=r"param_groups\[0\]\['momentum'\]"):
        optimizer.momentum = 0.9


def test_schedules():
    schedule = nn.WarmupSchedule(2, then=nn.CosineSchedule(2, final=0.5))
    a, optimizer, rates = ad.variable(1.0), nn.SGD(lr=4.0, schedule=schedule), []
    for _ in range(6):
        rates.append(optimizer.current_lr)
        optimizer.minimize(a * 1)
    assert rates == pytest.approx([2, 4, 4, 3, 2, 2]) and optimizer.lr == 4


def test_state_dict():
    a, b = ad.variable([1.0, 2.0]), ad.variable([0.0, 0.0])
    first, second = nn.Adam([a], lr=0.1), nn.Adam([b])
    first.minimize(a.square().sum())
    b.assign(a)
    second.load_state_dict(first.state_dict())
    first.minimize(a.exp().sum())
    second.minimize(b.exp().sum())
    assert a.tolist() == b.tolist()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: nn.SGD(0.1), "the learning rate as lr="),
        (lambda a: nn.SGD([np.ones(2)]), "must hold variables"),
        (lambda a: nn.SGD([]), "params is empty"),
        (lambda a: nn.SGD([ad.Tensor(1.0)]).step(), "none of this optimizer's params asks for a gradient"),
        (lambda a: nn.SGD([a]).step(lambda: a * 2), "the closure left no gradient"),
        (lambda a: nn.SGD([a * 2]), "result of an operation"),
        (lambda a: nn.SGD([a], lr=-1), "SGD: lr must be"),
        (lambda a: nn.SGD([a], learning_rate=1), "SGD: has no option 'learning_rate'"),
        (lambda a: nn.SGD([a], lr=nn.CosineSchedule(3)), "schedule="),
        (lambda a: nn.SGD([a], nesterov=True), "needs a momentum"),
        (lambda a: nn.Adam([a], betas=(0.9, 1)), "betas must be"),
        (lambda a: nn.Adam([{"params": a}, {"params": a}]), "two groups"),
        (lambda a: nn.Adam([{"params": a, "momentum": 1}]), "no option 'momentum'"),
        (lambda a: setattr(nn.Adam(), "lr", np.nan), "Adam: lr must be"),
        (lambda a: nn.SGD([a]).minimize(ad.variable(1.0) * 2), "depends on none"),
        (lambda a: nn.SGD([a]).minimize(lambda: a.item()), "must be a Tensor"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(ad.variable(1.0))
