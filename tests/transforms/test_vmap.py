import numpy as np
import pytest
from numpy.testing import assert_allclose

import autodiff as ad
import nn
from autodiff.core.graph import ancestry

RNG = np.random.default_rng(0)
A, B = RNG.normal(size=(2, 4, 3, 3))
INDEX = RNG.integers(-3, 3, size=(4, 2))


def written(a, b, i):
    out = ad.zeros((3, 3))
    out[1] = a[0]
    out[i] = b[:2]
    out[:, 0] += a[2]
    return out


FUNCTIONS = {
    "broadcast": lambda a, b, i: a[0, 0] * b + a[1],
    "matmul": lambda a, b, i: a @ b[:, :2],
    "matrix times vector": lambda a, b, i: a @ b[0],
    "stacked matmul": lambda a, b, i: np.stack([a, b]) @ b,
    "reductions": lambda a, b, i: a.max(1) + b.sum((0, 1)) + ad.softmax(a, 0)[b.argmax(0), 0],
    "shapes": lambda a, b, i: np.concatenate([a.T.reshape(1, 9), np.broadcast_to(b.ravel(), (2, 9))]),
    "slices": lambda a, b, i: a[..., None, ::-1][1:] * b[-1],
    "gather": lambda a, b, i: a[i] * b[i, i][:, None] + a[:, i[0]] + b[i[:, None], i].sum(),
    "assignment": written,
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("axes", [(0, 0, 0), (0, None, None), (None, 0, None), (None, None, 0)], ids=str)
def test_values_and_gradients_match_a_loop(name, axes):
    def f(a, b, i):
        return FUNCTIONS[name](ad.tensor(a), ad.tensor(b), ad.tensor(i))

    def loop(function):
        return lambda *args: np.stack(
            [function(*[x if axis is None else x[k] for x, axis in zip(args, axes)]) for k in range(4)]
        )

    def gradient(function):
        return lambda *args: np.stack(ad.grad(lambda *xs: np.sin(function(*xs)).sum(), (0, 1))(*args)[:1])

    args = [x if axis == 0 else x[0] for x, axis in zip((A, B, INDEX), axes)]
    assert_allclose(ad.vmap(f, axes)(*args), loop(f)(*args))
    assert_allclose(ad.vmap(gradient(f), axes)(*args), loop(gradient(f))(*args))
    assert_allclose(gradient(ad.vmap(f, axes))(*args), gradient(loop(f))(*args))
    empty = [x[:0] if axis == 0 else x for x, axis in zip(args, axes)]
    assert ad.vmap(gradient(f), axes)(*empty).shape == (0, 1, 3, 3)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_work_does_not_grow_with_the_batch(name):
    def nodes(copies):
        a, b, i = (np.concatenate([x] * copies) for x in (A, B, INDEX))
        gradient = ad.grad(lambda *args: np.sin(FUNCTIONS[name](*args)).sum())
        return len(ancestry([ad.vmap(gradient)(ad.variable(a), b, i)._node]))

    assert nodes(1) == nodes(5)


def test_axes_in_and_out_of_containers():
    def f(p, c):
        return {"sum": p["a"] + p["b"], "same": c}

    mapped = ad.vmap(f, ({"b": -1, "a": 0}, None), {"same": None, "sum": 1})
    found = mapped({"a": A[0], "b": B[0]}, 5.0)
    assert_allclose(found["sum"], A[0].T + B[0])
    assert found["same"] == 5


def test_keywords_are_mapped_and_nesting_gives_an_outer_product():
    x, y = A[0, 0], B[:, 0, 0]
    assert_allclose(ad.vmap(lambda a: ad.vmap(lambda b: a * b)(b=y))(x), np.outer(x, y))


def test_float32_stays_float32():
    assert ad.vmap(ad.grad(lambda x: (x * 2.0).sum()))(A.astype(np.float32)).dtype == np.float32


def test_per_sample_gradients_of_a_layer():
    w, xs = A[0], B[:, 0]
    found = ad.vmap(ad.grad(lambda w, x: np.tanh(x @ w).sum()), (None, 0))(w, xs)
    assert type(found) is np.ndarray
    assert_allclose(found, xs[:, :, None] * (1 - np.tanh(xs @ w) ** 2)[:, None])


def test_a_module_trains_through_vmap():
    layer, xs = nn.Dense(3, 2, "tanh", dtype=np.float64), B[:, 0]
    ad.vmap(layer)(xs).sum().backward()
    mapped, layer.weight.grad = layer.weight.grad, None
    layer(xs).sum().backward()
    assert_allclose(mapped, layer.weight.grad)


def test_a_variable_in_the_closure_gives_a_tensor_even_with_no_gradient():
    w = ad.variable(A[0])
    assert isinstance(ad.vmap(lambda x: (w @ x).argmax())(B[:, 0]), ad.Tensor)
    with ad.no_grad():
        assert isinstance(ad.vmap(lambda x: w @ x)(B[:, 0]), ad.Tensor)


def test_a_saturated_sigmoid_keeps_its_logit():
    def loss(x):
        return nn.binary_cross_entropy(ad.vmap(ad.sigmoid)(x), np.zeros(2), "sum")

    assert ad.grad(loss)(np.array([40.0, 0.0])).tolist() == [1, 0.5]


def test_each_sample_draws_its_own_numbers():
    draw = ad.vmap(ad.vmap(lambda x: ad.random.uniform(size=2)))
    first, second = draw(A[:, 0]), draw(A[:, 0])
    ad.seed(0)
    assert_allclose([first, second], ad.random.uniform(size=(2, 4, 3, 2)))


def test_shared_values_may_be_branched_on_and_written():
    count = ad.Tensor(1.0)

    def f(x):
        count.assign(count + 1)
        return x * count.item() if count > 1 else x

    assert_allclose(ad.vmap(f)(A), 2 * A)
    assert count.item() == 2


def test_a_branch_on_which_all_samples_agree_is_taken_and_guarded():
    mapped = ad.jit(ad.vmap(lambda x: x if x > 0 else -2 * x), strict=True)
    for sign in [1.0] * 4 + [-1.0] * 4:
        assert mapped(sign * np.array([1.0, 2.0])).tolist() == ([1, 2] if sign > 0 else [2, 4])
    with pytest.raises(TypeError, match="differs between samples"):
        mapped(np.array([1.0, -2.0]))


def test_printing_shows_every_sample():
    texts = []
    ad.vmap(lambda x: texts.extend([str(x), f"{x:.1f}"]) or x)(np.array([1.0, 2.0]))
    assert texts == ["Tensor(shape=(), samples=[1., 2.])", "[1.0, 2.0]"]


def test_a_sample_that_is_kept_cannot_pass_for_the_batch():
    kept = []

    def f(x):
        kept.extend([x * 2, ad.zeros(3)])
        kept[1][0] = x[0, 0]

    ad.vmap(f)(A)
    for sample in kept:
        with pytest.raises(RuntimeError, match=r"vmap: .*kept"):
            sample + 1


def test_a_batched_write_to_the_outside_changes_nothing():
    total = ad.zeros((3, 3))
    with pytest.raises(RuntimeError, match=r"vmap: .*from outside"):
        ad.vmap(total.assign)(A)
    assert not total.numpy().any()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ad.vmap(lambda x: x if x.sum() > 0 else -x)(A), TypeError, "vmap: .*test_vmap.*np.where"),
        (lambda: ad.vmap(lambda x: x[x > 0])(A), TypeError, "vmap: .*mask"),
        (lambda: ad.vmap(np.asarray)(A), TypeError, "vmap: conversion"),
        (lambda: ad.vmap(lambda x: ad.vmap(lambda y: x.numpy())(B))(A), TypeError, r"vmap: numpy\(\)"),
        (lambda: ad.vmap(lambda x: x.sum().backward())(ad.variable(A)), RuntimeError, "vmap: backward"),
        (lambda: ad.vmap(np.add)(A, B[0]), ValueError, r"vmap: .*4 in argument \[0\], 3 in argument \[1\]"),
        (lambda: ad.vmap(np.add)(A, 1.0), ValueError, r"vmap: argument \[1\] has shape \(\)"),
        (lambda: ad.vmap(np.sin, None)(A), ValueError, "vmap: .*none"),
        (lambda: ad.vmap(np.sin, (0, 0))(A), ValueError, "vmap: .*in_axes"),
        (lambda: ad.vmap(np.sin, "rows")(A), TypeError, "vmap: in_axes holds integers"),
        (lambda: ad.vmap(np.sin, 0, None)(A), ValueError, "vmap: out_axes is None"),
        (lambda: ad.vmap(np.sin, 0, 3)(A), ValueError, "vmap: out_axes=3"),
        (lambda: ad.vmap(lambda x: x + np.ones(4))(A), ValueError, r"add: .*\(3, 3\) and \(4,\)"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call()
