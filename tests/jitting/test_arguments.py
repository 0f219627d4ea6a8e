"""Arguments and results of every kind behave as in the plain call, and the function stays compiled."""

import collections
import dataclasses
import math

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.jitting.twins import compare, outcome, scripts

X = np.array([1.0, -2.0, 3.0])
Pair = collections.namedtuple("Pair", "x y")


@dataclasses.dataclass
class Batch:
    x: np.ndarray
    weight: float = 1.0


def each(f, *calls, times=5):
    """`f` on each tuple of arguments, several times, and then on all in turn."""
    for args in [args for args in calls for _ in range(times)] + list(calls):
        yield outcome(f, *args)


def one_then_one_point_zero_then_true(jit):
    f = jit(lambda x, k: (x * k, k))
    yield from each(f, *[(np.array([1, 2], np.int8), k) for k in (1, 1.0, True, np.float32(1), 1j)])


def one_tensor_passed_twice(jit):
    def f(a, b):
        a += 1
        return a * b

    a, b = ad.Tensor(X), ad.Tensor(X)
    yield from each(jit(f), (a, b), (a, a), (b, a))
    yield a, b


def argument_that_is_also_captured(jit):
    w, v = ad.variable(X), ad.variable(X * 2)

    def f(p):
        (p * w).sum().backward()
        p.assign(p - 0.1 * p.grad)
        return w.detach()

    yield from each(jit(f), (v,), (w,))
    yield w, v


def identity_of_arrays(jit):
    f = jit(lambda a, b: a + 1 if a is b else a - b)
    yield from each(f, (X, X.copy()), (X, X))


def layouts_dtypes_and_a_short_batch(jit):
    a = np.arange(36.0).reshape(6, 6)
    arrays = a, a.T, a[::-1], a[:, ::2], a[:2], a.astype(np.float32), a.astype(int), a[:0], np.array(2.0)
    yield from each(jit(lambda x: (x * 2).sum(0) if x.ndim else x + 1), *zip(arrays))


def arrays_and_tensors(jit):
    f = jit(lambda x: np.exp(x).sum())
    yield from each(f, (X,), (ad.Tensor(X),), (ad.variable(X),), (np.float64(2),), (2.0,), ([1.0, 2.0],))


def shape_alone_is_read(jit):
    yield from each(jit(lambda t: np.ones(len(t))), (ad.Tensor(X),), (ad.zeros(5),), (X,), (np.ones(2),))


def nested_containers_and_keywords(jit):
    f = jit(lambda p, scale=1: {"sum": p["a"].x + p["b"][0] * scale, "rest": [Pair(p["a"].y, None), "text"]})
    for i in range(20):
        yield f({"a": Pair(X * i, ad.Tensor(X)), "b": [X + i]}, **({"scale": i / 2} if i > 6 else {}))


def dataclasses_in_and_out(jit):
    f = jit(lambda batch: Batch(batch.x * batch.weight, 2.0))
    for i in range(20):
        yield f(Batch(X + i, i / 2))


def float_that_keeps_changing(jit):
    f = jit(lambda x, lr: (x * lr, x * (1 - lr) ** 2, lr / 2, np.exp(lr), math.sqrt(lr), max(lr, 0.5)))
    for i in range(1, 60):
        yield f(X.astype(np.float32), i / 20)


def float_errors_are_pythons(jit):
    f = jit(lambda x, a: x / a + 1 / a + (a + 1) ** 0.5 + 7 % (a - 2))
    for a in [*np.linspace(3, 4, 20).tolist(), 0.0, -3.0, 2.0]:
        yield outcome(f, X, a)


def int_as_index_and_slice_start(jit):
    data, tensor = np.arange(200.0).reshape(100, 2), ad.Tensor(np.arange(100.0))
    f = jit(lambda i: (data[i] * 2, data[i : i + 8].sum(0), tensor[i : i + 8].mean(), data[i : i + 8, 1] + 1))
    for i in [*range(0, 100, 2), 98, 100]:
        yield outcome(f, i)


def numpy_int_as_batch_number(jit):
    f = jit(lambda data, i: data[4 * i : 4 * (i + 1)] + 1)
    for i in np.random.permutation(30):
        yield f(np.arange(120.0), i)


def step_number_in_arithmetic(jit):
    f = jit(lambda x, t: x / (1 - 0.9**t) * math.cos(t / 10) + t // 3 + (t > 20) + (t > 30))
    for t in range(1, 60):
        yield f(X.astype(np.float32), t)


def ints_do_not_wrap_around(jit):
    f = jit(lambda x, n: x + n * n * n)
    for n in [*range(30), 2**30, 2**70]:
        yield outcome(f, X, n)


def captured_array_indexed_by_an_argument(jit):
    class Trainer:
        def __init__(self):
            self.data = {"x": np.random.randn(30, 2)}

        @jit
        def batch(self, rows):
            return self.data["x"][rows].sum(0)

    trainer = Trainer()
    for _ in range(20):
        yield trainer.batch(np.random.randint(30, size=4))
        trainer.data["x"][0] += 1
    yield outcome(trainer.batch, np.array([0, 1, 2, 30]))


def int_as_key(jit):
    table = {3: 10.0}
    f = jit(lambda x, k: x + table.get(k[0], 0))
    yield from each(f, (X, np.array([1])), (X, np.array([3])))


def branch_on_a_value(jit):
    f = jit(lambda x: x if x > 0 else -x)
    yield from each(f, *[(ad.Tensor(v),) for v in (2.0, -2.0, 3.0, 0.0)], *zip(np.array([2.0, -2.0])))


def loop_until_a_value(jit):
    def f(x):
        while x.sum() < 10:
            x = x * 2
        return x

    yield from each(jit(f), (X,), (X * 3,), (X * 1.01,))


def conversions(jit):
    w = ad.variable(X)

    def f(x):
        x = np.asarray(x, dtype=float)
        loss = (w * x).square().sum()
        loss.backward()
        w.assign(w.numpy() - 0.01 * w.grad.numpy())
        return loss, loss.item(), float(loss) / 2, (x > 0).sum().item(), np.array([x[0], 1.0])

    f = jit(f)
    for i in range(10):
        yield f(np.array([i, 1, -1]))
    yield float(f(np.array([1, 1, -1]))[0]), outcome(f(np.array([1, 1, -1]))[0].backward)


def new_arrays_indexed_and_filled(jit):
    w = ad.variable(X)

    def f(x, labels):
        out = np.empty(3)
        for i in range(3):
            out[i] = x[i] ** 2
        out += w.data
        return out, np.eye(3)[labels]

    f = jit(f)
    for i in range(10):
        yield f(X + i, np.array([i % 3, 1]))
        w.assign(w + 1)


def type_checks(jit):
    def f(x, k):
        x = ad.Tensor(x) + 1 if isinstance(x, np.ndarray) else x
        return x * k if isinstance(k, float) else x

    f = jit(f)
    for i in range(20):
        yield f(X, i / 2), f(ad.Tensor(X), i / 2)


def local_arrays_written_in_place(jit):
    def f(x):
        y = x * 2
        row = y[:2]
        row += 1
        y[2] = y[0]
        return y, row.copy(), np.zeros(2)

    f = jit(f)
    for i in range(10):
        result = f(X + i)
        yield result
        result[2][0] = 5


def results_keep_their_identities(jit):
    w = ad.Tensor(X)

    def f(x, items):
        y = x + 1
        return x, items, w, y, y, y.copy()

    f = jit(f)
    for _ in range(8):
        x, items = X.copy(), [X + 1]
        r = f(x, items)
        yield r[0] is x, r[1] is items, r[2] is w, r[3] is r[4], np.shares_memory(r[3], r[5])


def earlier_results_are_kept(jit):
    w = ad.variable(X)
    optimizer = nn.SGD([w], lr=0.1)
    f = jit(lambda: (optimizer.minimize(w.square().sum()), w.detach(), w.numpy()))
    kept = []
    for _ in range(10):
        kept.append(f())
        kept[-1][2][0] = 99
    yield kept, w


def method_on_two_instances(jit):
    class Model:
        def __init__(self, k):
            self.k, self.w = k, ad.Tensor(X * k)

        @jit
        def step(self, x):
            self.w.assign(self.w + x * self.k)
            return self.w.sum()

    a, b = Model(1), Model(2)
    for _ in range(8):
        yield a.step(X), b.step(X)


def models_and_methods_as_arguments(jit):
    a, b = nn.Dense(3, 1), nn.Dense(3, 1)
    f = jit(lambda model, x: model(x).detach())
    for _ in range(8):
        yield f(a, X), f(b, X), f(a.forward, X)


def parameters_as_arguments(jit):
    def step(params, x):
        sum((p * x).square().sum() for p in params).backward()
        with ad.no_grad():
            for p in params:
                p -= 0.01 * p.grad

    step, sets = jit(step), [[ad.variable(X + i + j) for i in range(3)] for j in range(2)]
    for i in range(12):
        yield step(sets[i % 2], X), sets, sets[0][0].grad


def saturated_sigmoid_out_and_in(jit):
    w = ad.variable(40.0)
    forward = jit(lambda: ad.sigmoid(w * np.ones(1)))
    loss = jit(lambda p: nn.binary_cross_entropy(p, np.zeros(1)))
    for _ in range(8):
        w.grad = None
        value = loss(forward())
        value.backward()
        yield value, w.grad


def column_of_a_saturated_sigmoid(jit):
    w = ad.variable(40.0)
    forward = jit(lambda: ad.sigmoid(w * np.ones((1, 1)))[:, 0])
    for _ in range(8):
        yield nn.binary_cross_entropy(forward(), np.zeros(1))


def learning_rate_set_inside(jit):
    w = ad.variable(X)
    optimizer = nn.SGD([w], lr=0.1)

    def step(lr):
        optimizer.lr = lr
        return optimizer.minimize(w.square().sum())

    step = jit(step)
    for i in range(30):
        yield step(0.1 / (1 + i)), optimizer.lr


def overflow_is_kept(jit):
    yield from each(jit(lambda x: np.log(np.exp(x))), (X,), (X + 800,))


def index_out_of_range(jit):
    yield from each(jit(lambda x, i: x[i] * 2), (X, np.array([0, -3])), (X, np.array([0, 3])), times=3)
    yield from each(jit(lambda x, i: x[i].shape), (X, np.array([0, -3])), times=20)


def full_of_a_changing_number(jit):
    f = jit(lambda k, i: (np.full(3, k), np.full((2, 3), fill_value=i), np.full(2, math.atan(k), np.float32)))
    for i in range(40):
        yield f(i / 2, i)


def predict_and_random_draws(jit):
    model = nn.Sequential(nn.Dense(3, 4), nn.Dropout(0.5))
    f = jit(lambda x: model.predict(x) + ad.random.normal(size=4))
    yield from each(f, (X[None],), times=10)


@pytest.mark.parametrize("script", scripts(globals()))
def test_stays_right_and_compiled(script):
    run = compare(script)
    assert not run.warnings
    assert run.compiled_calls >= 0.5 * len(run.values), run.explain()
