import asyncio
import copy
import gc
import math
import pickle
import threading
import weakref

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autodiff as ad


def test_a_tensor_owns_a_copy_with_numpys_dtype():
    source = np.arange(3)
    t = ad.Tensor(source)
    source[0] = 9
    assert t.tolist() == [0, 1, 2] and t.dtype == source.dtype
    assert ad.variable(source).dtype == np.float64
    assert (ad.variable(1, dtype=np.float32) * 2.0).dtype == np.float32
    with pytest.raises(TypeError, match="holds numbers"):
        ad.Tensor(["a"])


def test_pandas_on_either_side():
    w, column = ad.variable([1.0, 2.0]), pd.Series([3.0, 4.0])
    (column * w + w * column).sum().backward()
    assert w.grad.tolist() == [6, 8]


def add_into_array(t):
    array = np.zeros(())
    array += t


@pytest.mark.parametrize("convert", [np.asarray, float, math.sin, add_into_array, np.spacing, ad.Tensor])
def test_no_gradient_is_dropped_silently(convert):
    y = ad.variable(2.0) * 3
    with pytest.raises(TypeError, match=r"gradient|ad\.primitive"):
        convert(y)
    with ad.no_grad():
        convert(y)
    y.backward()
    convert(y)
    assert float(y / 2) == 3


def test_storing_into_an_ndarray_chains_our_error():
    with pytest.raises((ValueError, TypeError)) as caught:
        np.zeros(2)[0] = ad.variable(1.0)
    assert "drop the gradient" in str(caught.value.__cause__ or caught.value)


def test_printing():
    w = ad.variable([1.5, 2], name="w", dtype=np.float32)
    assert repr(w) == "Tensor([1.5, 2. ], dtype=float32, name='w', requires_grad=True)"
    assert f"{w.sum():.2f}" == "3.50"


def test_the_gradient_is_that_of_the_computation_that_ran():
    x, c = ad.variable([1.0, 2.0]), np.array([3.0, 4.0])
    y = (x * x * c).sum()
    c[:] = 0
    x.assign([7, 7])
    y.backward()
    assert x.grad.tolist() == [6, 16]


def test_a_value_handed_out_never_changes():
    x = ad.variable([1.0, 2.0])
    (x * x).sum().backward()
    array, data, grad = x.numpy(), x.data, x.grad
    (x * x).sum().backward()
    x.grad *= 2
    with ad.no_grad():
        x -= 1
        x[0] = 5
    assert (array.tolist(), data.tolist(), grad.tolist()) == ([1, 2], [1, 2], [2, 4])
    assert (x.tolist(), x.grad.tolist()) == ([5, 1], [8, 16])


def test_gradients_add_up_until_they_are_applied():
    x = ad.variable(1.0)
    (x * 2).backward()
    (x * 3).backward()
    x.assign(4)
    assert x.grad.item() == 5
    (x * 7).backward()
    assert x.grad.item() == 7
    x.grad = 0
    (x * 2).backward()
    assert x.grad.item() == 2


def test_a_second_backward_needs_retain_graph():
    x = ad.variable(3.0)
    y = x * x
    y.backward(retain_graph=True)
    y.backward()
    with pytest.raises(RuntimeError, match="retain_graph"):
        y.backward()
    assert x.grad.item() == 12


def test_habits_from_other_libraries_get_our_spelling():
    p = ad.variable([1.0, 2.0])
    p.sum().backward()
    with pytest.raises(ValueError, match="assign"):
        p.data -= 0.1 * p.grad
    with pytest.raises(RuntimeError, match="no_grad"):
        p -= 1
    with pytest.raises(RuntimeError, match=r"ad\.variable"):
        ad.Tensor(1.0).backward()
    with pytest.raises(TypeError, match="axis="):
        p.sum(dim=0)
    with pytest.raises(ValueError, match=r"t\.grad ="):
        p.grad[0] = 0


@pytest.mark.parametrize(("name", "combine"), [("add", lambda a, b: a + b), ("matmul", lambda a, b: a @ b)])
def test_a_shape_error_gives_the_operation_and_both_shapes(name, combine):
    with pytest.raises(ValueError, match=rf"{name}.*\(2, 3\) and \(4, 5\)"):
        combine(ad.ones((2, 3)), ad.ones((4, 5)))


def test_graphs_hold_no_cycles_and_backward_frees_large_arrays():
    gc.collect()
    gc.disable()
    try:
        x = ad.variable(np.ones(1000))
        hidden = np.exp(x)
        saved, loss = weakref.ref(hidden._data), (hidden[:10] * hidden.sigmoid().mean()).sum()
        del hidden
        loss.backward()
        assert saved() is None
        del x, loss
        assert gc.collect() == 0
    finally:
        gc.enable()


def test_depth_is_limited_by_memory_alone():
    y = x = ad.variable(1.0)
    for _ in range(100_000):
        y = y + x
    y.backward()
    assert x.grad.item() == 100_001


def test_no_grad_belongs_to_one_thread_or_task():
    x, seen = ad.variable(1.0), []
    with ad.no_grad():
        thread = threading.Thread(target=lambda: seen.append((x * 2).requires_grad))
        thread.start()
        thread.join()

    async def quiet():
        with ad.no_grad():
            await asyncio.sleep(0)
            seen.append((x * 2).requires_grad)

    async def loud():
        seen.append((x * 2).requires_grad)

    async def both():
        await asyncio.gather(quiet(), loud())

    asyncio.run(both())
    assert seen == [True, True, False]
    assert not ad.no_grad()(lambda: x * 2)().requires_grad


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda t: pickle.loads(pickle.dumps(t))])
def test_variables_pickle_and_copy(clone):
    x = ad.variable([1.0, 2.0], name="x")
    x.sum().backward()
    twin = clone(x)
    (twin * 2).sum().backward()
    assert (twin.name, twin.grad.tolist(), x.grad.tolist()) == ("x", [3, 3], [1, 1])


def test_a_primitive_of_ones_own():
    scaled = ad.primitive(lambda x, k: k * x**3, lambda g, out, x, k: 3 * k * x**2 * g, None)
    x = ad.variable([1.0, 2.0])
    scaled(x, 2).sum().backward()
    assert x.grad.tolist() == [6, 24]
    with pytest.raises(TypeError, match="one rule"):
        scaled(x)
    with pytest.raises(ValueError, match="returned shape"):
        ad.primitive(np.exp, lambda g, out, x: np.ones(3))(x).sum().backward()


def test_logit_undoes_a_saturated_sigmoid():
    x = ad.variable([[40.0], [-800.0]])
    assert_array_equal(ad.logit(ad.sigmoid(x)[:, 0]).numpy(), [40, -800])
    assert_allclose(ad.logit(0.75).item(), math.log(3))


def test_the_random_stream_repeats_and_has_the_right_moments():
    ad.seed(3)
    first = ad.random.normal(1, 2, 50_000).numpy()
    ad.seed(3)
    assert_array_equal(ad.random.normal(1, 2, 50_000).numpy(), first)
    assert_allclose([first.mean(), first.std()], [1, 2], atol=0.04)
    assert_allclose(ad.random.uniform(2, 4, 50_000).mean().item(), 3, atol=0.02)
    assert_allclose(ad.random.bernoulli(0.2, 50_000).mean().item(), 0.2, atol=0.01)
