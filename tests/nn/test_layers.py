import copy
import pickle

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.cases import LAYERS, Layer, as_variables, leaves, mixed, normal

ONE_OF_EACH = [*{case.name: case for case in LAYERS}.values(), Layer("GELU", (), [normal(4)])]


def test_every_layer_has_a_case():
    exported = {
        name for name, kind in vars(nn).items() if isinstance(kind, type) and issubclass(kind, nn.Module)
    }
    assert exported - {case.name for case in LAYERS} == {"Module", "Sequential", "BatchNorm"}


@pytest.mark.parametrize("case", LAYERS, ids=str)
def test_gradcheck(case):
    layer, x = case.build(np.float32), as_variables(case.inputs)
    before = {key: (t.dtype, t.tolist()) for key, t in layer.state_dict().items()}
    variables = [t for t in leaves(x) if t.requires_grad] + layer.parameters()
    ad.gradcheck(lambda: mixed(layer(*x, **case.call)), wrt=variables)
    assert {key: (t.dtype, t.tolist()) for key, t in layer.state_dict().items()} == before


@pytest.mark.parametrize("case", LAYERS, ids=str)
def test_float32_stays_float32_and_layers_pickle(case):
    layer = pickle.loads(pickle.dumps(case.build(np.float32)))
    inputs = case.inputs
    if not layer.parameters():
        inputs = [x.astype(np.float32) for x in inputs]
    assert {y.dtype for y in leaves(layer(*inputs, **case.call))} == {np.dtype(np.float32)}


@pytest.mark.parametrize("case", ONE_OF_EACH, ids=str)
def test_a_compiled_step_equals_the_plain_one(case):
    def step(layer, x, optimizer):
        return optimizer.minimize(lambda: mixed(layer(*x, **case.call)))

    plain = case.build(), as_variables(case.inputs), nn.SGD(lr=0.05)
    twin, compiled = copy.deepcopy(plain), ad.jit(step, strict=True)
    for _ in range(5):
        assert compiled(*twin).item() == pytest.approx(step(*plain).item(), rel=1e-9)
    assert compiled.executables
    for ours, theirs in zip(*(leaves([side[0].state_dict(), side[1]]) for side in (plain, twin))):
        np.testing.assert_allclose(ours.numpy(), theirs.numpy(), rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("case", [case for case in ONE_OF_EACH if case.build().parameters()], ids=str)
def test_compiled_code_sees_a_replaced_parameter(case):
    layer = case.build()

    def total():
        return mixed(layer(*case.inputs, **case.call)).detach()

    compiled = ad.jit(total, strict=True)
    before = [compiled().item() for _ in range(3)][-1]
    key, old = layer.named_parameters()[0]
    setattr(layer, key, ad.variable(old * 2))
    assert compiled().item() == pytest.approx(total().item()) != before


def test_per_example_gradients():
    model = nn.Sequential(
        nn.Embedding(5, 4), nn.Conv1d(3, 2, 2), nn.LayerNorm(3), nn.Flatten(0), nn.Dense(6, 3)
    )
    codes, labels, shift = np.array([[0, 1, 4], [2, 2, 3]]), np.array([2, 0]), np.float32([1, 2, 3])
    gradient = ad.grad(lambda shift, x, y: nn.cross_entropy(model(x) * shift, y))
    with ad.no_grad():
        together = np.array(ad.vmap(gradient, (None, 0, 0))(shift, codes, labels))
        np.testing.assert_allclose(
            together, [gradient(shift, *pair) for pair in zip(codes, labels)], atol=1e-5
        )


def test_dense_takes_activations_by_name_function_or_layer():
    x = normal(3, 2)
    for activation in "tanh", np.tanh, nn.Tanh(), nn.Tanh:
        layer = nn.Dense(2, 4, activation, dtype=np.float64)
        np.testing.assert_allclose(layer(x).numpy(), np.tanh(x @ layer.weight.numpy()))


@pytest.mark.parametrize(
    ("init", "variance"),
    [
        ("glorot_uniform", 2 / 900),
        ("glorot_normal", 2 / 900),
        ("he_uniform", 2 / 300),
        ("he_normal", 2 / 300),
    ],
)
def test_initialisers(init, variance):
    function = getattr(nn.init, init)
    for layer in nn.Dense(300, 600, init=function), nn.Conv1d(100, 200, 3, init=function):
        assert np.mean(layer.weight.numpy() ** 2) == pytest.approx(variance, rel=0.03)


def test_dropout():
    layer, x = nn.Dropout(0.25), ad.variable(np.ones(20_000))
    y = layer(x)
    y.sum().backward()
    assert set(y.tolist()) == {0, 4 / 3} and y.mean().item() == pytest.approx(1, abs=0.02)
    assert x.grad.tolist() == y.tolist() != layer(x).tolist()
    assert (layer.eval()(x) == 1).all() and (nn.Dropout(1.0)(x) == 0).all()


@pytest.mark.parametrize("layer", [nn.GRU(4, 3, 2, dropout=0.5), nn.MultiheadAttention(4, 2, dropout=0.5)])
def test_inner_dropout_acts_in_training_only(layer):
    x = normal(5, 2, 4)
    assert not np.array_equal(layer(x)[0].numpy(), layer(x)[0].numpy())
    assert np.array_equal(layer.predict(x)[0], layer.predict(x)[0])


def test_batch_norm_survives_a_bad_batch_and_a_large_mean():
    layer, x = nn.BatchNorm(1), np.float32([[10_000], [10_002]])
    np.testing.assert_allclose(layer(x).numpy(), [[-1], [1]], rtol=1e-4)
    before = pickle.dumps(layer)
    layer(x * np.nan)
    assert pickle.dumps(layer) == before


def test_attention_with_every_key_barred_is_finite():
    layer, x = nn.MultiheadAttention(4, 2, batch_first=True), ad.variable(normal(1, 3, 4))
    output, weights = layer(x, key_padding_mask=np.array([[True, False, False]]), is_causal=True)
    output.sum().backward()
    assert weights[0, :2].tolist() == [[0, 0, 0], [0, 1, 0]]
    assert np.isfinite(output).all() and np.isfinite(x.grad).all()


def test_is_causal_equals_its_mask():
    layer, x = nn.MultiheadAttention(4, 2), normal(3, 2, 4)
    masked = layer(x, x, x, attn_mask=np.triu(np.ones((3, 3), bool), 1))[0]
    np.testing.assert_allclose(layer(x, is_causal=True)[0].numpy(), masked.numpy())


def test_activations_at_extremes():
    for function in nn.elu, nn.silu, nn.gelu, nn.leaky_relu, lambda x: nn.gelu(x, "tanh"):
        slopes = ad.grad(lambda x, f=function: f(x).sum())(np.float32([-1e4, 1e4]))
        np.testing.assert_allclose(slopes, [0, 1], atol=0.011)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Dense(3, 2, name="top")(normal(4, 5)), r"Dense 'top': .* \(\.\.\., 3\), not \(4, 5\)"),
        (lambda: nn.Dense(3, "relu"), "Dense: n_out must be a whole number"),
        (lambda: nn.Dense(3, 2, "rellu"), "Dense: activation must be .* relu"),
        (lambda: nn.Dense(3, 2, init=lambda shape: 0.0), r"Dense: init gave shape \(\)"),
        (lambda: nn.Dense(3, 2, dtype=int), "must be a float"),
        (lambda: nn.ReLU(True), "ReLU: name must be text"),
        (lambda: nn.Dropout(1.5), "Dropout: p must be a number from 0 to 1"),
        (lambda: nn.Conv2d(3, 4, 3)(normal(2, 8, 8, 3)), r"\(batch, 3, height, width\)"),
        (lambda: nn.Conv2d(1, 4, 5)(normal(2, 1, 4, 4)), "Conv2d: the window"),
        (lambda: nn.Conv2d(3, 4, 3, groups=2), "must divide"),
        (lambda: nn.Conv2d(3, 4, (3, 3, 3)), "kernel_size must be one number or 2"),
        (lambda: nn.Conv1d(3, 4, 3, 2, "same"), "needs a stride of 1"),
        (lambda: nn.ConvTranspose2d(3, 4, 3, output_padding=1), "output_padding must be less"),
        (lambda: nn.MaxPool2d(2, padding=2), "at most half"),
        (lambda: nn.Embedding(3, 2)([0, -1]), "Embedding: index -1"),
        (lambda: nn.Embedding(3, 2)([0.0]), "Embedding: indices must be integers"),
        (lambda: nn.BatchNorm1d(3)(normal(1, 3)), "two values or more"),
        (lambda: nn.BatchNorm2d(3)(normal(4, 3)), r"\(batch, 3, height, width\)"),
        (lambda: nn.LayerNorm(3)(normal(3, 1)), r"\(\.\.\., 3\)"),
        (lambda: nn.LSTM(3, 2)(normal(4, 1, 3), normal(1, 1, 2)), r"a pair \(h, c\)"),
        (lambda: nn.GRU(3, 2)(normal(4, 5, 3), normal(1, 1, 2)), r"of shape \(1, 5, 2\)"),
        (lambda: nn.MultiheadAttention(4, 3), "must divide"),
        (lambda: nn.MultiheadAttention(4, 2)(normal(3, 2, 4), normal(3, 1, 4)), "one batch size"),
        (lambda: nn.MultiheadAttention(4, 2)(normal(3, 4), attn_mask=np.eye(3, dtype=int)), "boolean"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises((ValueError, TypeError, IndexError), match=message):
        call()
