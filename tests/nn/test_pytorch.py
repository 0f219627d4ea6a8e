"""Values, gradients and updates equal PyTorch's to 1e-9 in float64."""

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.cases import LAYERS, LOSSES, OPTIMIZERS, Layer, as_variables, leaves, mixed, normal

torch = pytest.importorskip("torch")


def close(ours, theirs):
    theirs = theirs.detach().numpy()
    assert ours.shape == theirs.shape
    np.testing.assert_allclose(ours.numpy(), theirs, rtol=1e-9, atol=1e-9)


def to_torch(options):
    return {key: torch.tensor(v) if isinstance(v, np.ndarray) else v for key, v in options.items()}


@pytest.mark.parametrize("case", [*LAYERS, Layer("Embedding", (5, 3, 4), [np.array([0, 4, 4, 1])])], ids=str)
def test_layer(case):
    ours = case.build()
    theirs = getattr(torch.nn, case.name.replace("Dense", "Linear"))(*case.args, **case.options).double()
    theirs.load_state_dict({key: torch.tensor(v.numpy()) for key, v in ours.state_dict("torch").items()})
    assert [key for key, _ in ours.named_parameters()] == [key for key, _ in theirs.named_parameters()]
    for training in True, True, False:
        ours.train(training).zero_grad()
        theirs.train(training).zero_grad()
        x = as_variables(case.inputs)
        x_torch = ad.tree.map_leaves(lambda t: torch.tensor(t.numpy(), requires_grad=t.requires_grad), x)
        y, y_torch = ours(*x, **case.call), theirs(*x_torch, **to_torch(case.call))
        for a, b in zip(leaves(y), leaves(y_torch), strict=True):
            close(a, b)
        mixed(y).backward()
        mixed(y_torch, torch.tensor).backward()
        for a, b in zip(leaves(x) + ours.parameters(), [*leaves(x_torch), *theirs.parameters()], strict=True):
            if a.requires_grad:
                close(a.grad.T if case.name == "Dense" and a is ours.weight else a.grad, b.grad)
        for key, value in ours.state_dict("torch").items():
            close(value, theirs.state_dict()[key])


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("name", "their_name", "prediction", "target", "options"), LOSSES)
def test_loss(name, their_name, prediction, target, options, reduction):
    x, x_torch = ad.variable(prediction), torch.tensor(prediction, requires_grad=True)
    function = getattr(torch.nn.functional, their_name or name)
    ours = getattr(nn, name)(x, target, reduction, **options)
    theirs = function(x_torch, torch.tensor(target), reduction=reduction, **to_torch(options))
    close(ours, theirs)
    mixed(ours).backward()
    mixed(theirs, torch.tensor).backward()
    close(x.grad, x_torch.grad)


def run_both(ours, theirs, after_backward=lambda: None, after_step=lambda: None):
    pairs = [
        pair
        for a, b in zip(ours.param_groups, theirs.param_groups, strict=True)
        for pair in zip(a["params"], b["params"], strict=True)
    ]
    rng = np.random.default_rng(1)
    for step in range(100):
        for i, (a, b) in enumerate(pairs):
            gradient = rng.normal(size=a.shape) + (1j * rng.normal() if a.dtype.kind == "c" else 0)
            absent = i == 1 and step % 3 == 0
            a.grad, b.grad = (None, None) if absent else (gradient, torch.tensor(gradient))
        after_backward()
        ours.step()
        theirs.step()
        after_step()
    for a, b in pairs:
        close(a, b)


def both(*values):
    return [ad.variable(v) for v in values], [torch.tensor(v, requires_grad=True) for v in values]


@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_optimizer(name, options):
    def build(module, params):
        return getattr(module, name)([{"params": params[:2]}, {"params": params[2:], "lr": 0.02}], **options)

    ours, theirs = both(normal(3, 2), normal(4), normal(), normal(2) + 1j * normal(2))
    run_both(build(nn, ours), build(torch.optim, theirs))


@pytest.mark.parametrize(
    ("schedule", "name", "arguments"),
    [
        (nn.StepSchedule(7, 0.5), "StepLR", (7, 0.5)),
        (nn.CosineSchedule(100, final=0.1), "CosineAnnealingLR", (100, 0.01)),
        (nn.WarmupSchedule(10), "LinearLR", (0.1, 1.0, 9)),
    ],
)
def test_schedule(schedule, name, arguments):
    ours, theirs = both(normal(3))
    optimizer = torch.optim.SGD(theirs, 0.1)
    scheduler = getattr(torch.optim.lr_scheduler, name)(optimizer, *arguments)
    run_both(nn.SGD(ours, 0.1, schedule=schedule), optimizer, after_step=scheduler.step)


@pytest.mark.parametrize("as_option", [True, False])
@pytest.mark.parametrize(("kind", "limit"), [("norm", 2.5), ("value", 0.5)])
def test_clipping(kind, limit, as_option):
    ours, theirs = both(normal(3, 2), normal(4))

    def clip():
        getattr(torch.nn.utils, f"clip_grad_{kind}_")(theirs, limit)
        if not as_option:
            getattr(nn, f"clip_grad_{kind}_")(ours, limit)

    options = {f"clip_{kind}": limit} if as_option else {}
    run_both(nn.SGD(ours, 0.1, **options), torch.optim.SGD(theirs, 0.1), after_backward=clip)


def test_a_pytorch_models_weights_load():
    def build(module, dense):
        return module.Sequential(module.Conv2d(1, 2, 3), module.BatchNorm2d(2), module.Flatten(), dense(8, 8))

    ours, theirs = build(nn, nn.Dense), build(torch.nn, torch.nn.Linear).eval()
    ours.load_state_dict(theirs.state_dict(), layout="torch")
    x = normal(3, 1, 4, 4).astype(np.float32)
    np.testing.assert_allclose(ours.predict(x), theirs(torch.tensor(x)).detach().numpy(), atol=1e-6)
