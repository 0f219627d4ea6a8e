"""Memory, graphs and objects that the plain call shares, or keeps apart, are the same under jit."""

import copy
import pickle

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.jitting.twins import compare, compiled_calls, scripts

X = np.array([1.0, -2.0, 3.0, 4.0])


def views_of_an_argument_and_a_captured_array(jit):
    given, captured = X.copy(), X.copy()
    f = jit(lambda x: (x.reshape(2, 2).T[0], *np.split(x, 2), captured[1:]))
    for k in range(8):
        f(given)[k % 4][-1] = k
        yield given, captured


def reshape_that_is_a_view_of_some_layouts(jit):
    f = jit(lambda x: x.reshape(-1))
    for order in "FFFCFC":
        x = np.ones((2, 3), order=order)
        f(x)[0] = 5
        yield x


def results_that_overlap(jit):
    def f(x):
        y = x * 2
        return y[1:], y, y[:3], x * 2

    f = jit(f)
    for k in range(4):
        results = f(X)
        results[k][1] = 9
        yield results


def tensor_results_that_overlap(jit):
    w = ad.variable(X)

    def f(x):
        y = w * x
        return y[:2], y, w[1:]

    f = jit(f)
    for _ in range(4):
        head, whole, tail = f(X)
        whole[0] = 7
        (head * tail[:2]).sum().backward()
        with ad.no_grad():
            w -= w.grad
        yield head, whole, tail, w.grad


def views_of_a_variable_before_and_after_assign(jit):
    w = ad.variable(X)

    def f():
        before = w[:2]
        w.assign(w * 2)
        after = w[1:]
        after.sum().backward()
        return before, after

    f = jit(f)
    for _ in range(4):
        views = f()
        yield np.asarray(views[1])  # allowed only once its graph is spent
        with ad.no_grad():
            w -= 1
        yield views


def returned_at_a_varying_index(jit):
    f, x = jit(lambda x, i: (x[i], x[i : i + 2, 1:])), np.zeros((40, 2))
    for i in range(40):
        row, window = f(x, i)
        row[0], window[0] = i, -i
        yield x


def written_at_a_varying_index(jit):
    def f(x, i):
        y = x * 2
        row, window = y[i], y[i : i + 2]
        row += x[0]
        y *= x[1] + 1
        return y, window * 1

    f = jit(f)
    for x in (np.zeros((4, 2)), np.ones((4, 2))):  # zeros hide a lost write from the rehearsal's check
        for i in (0, 1, 2) * 4:
            yield f(x, i)


def a_backward_pass_for_each_result(jit):
    v, w = ad.variable(X), ad.variable(X)

    def f(a, b):
        shared = b * w
        return a.sum(), shared.sum(), (w**3).sum(), shared.max()

    f = jit(f)
    for _ in range(4):
        first, second, third, fourth = f(v * v, v * 3)
        for loss in (first, second + fourth, third):
            loss.backward()
        yield v.grad, w.grad


class Wrapped(nn.Module):
    def __init__(self, jit):
        self.layer = jit(nn.Dense(4, 2))
        self.quick = jit(self.forward)

    def forward(self, x):
        return self.layer(x) * 2


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_a_model_calls_its_own_jitted_parts(clone):
    def script(jit):
        model = Wrapped(jit)
        yield [model.quick(X) for _ in range(3)], model.state_dict()
        other = clone(model)
        other.layer.bias = ad.variable(np.ones(2, np.float32))
        yield [(other.quick(X), other.layer(X), model.quick(X)) for _ in range(3)], other.parameters()

    run = compare(script)
    assert not run.warnings and run.compiled_calls


def test_a_write_through_a_reshape_reaches_the_argument_when_numpys_would():
    def script(jit):
        def f(x, k):
            flat = x.reshape(-1)
            flat += k
            return flat.sum()

        f = jit(f)
        for order in "FFFCF":
            x = np.ones((2, 3), order=order)
            yield f(x, 1.0), x

    assert compare(script).compiled_calls


def test_sharing_that_cannot_be_repeated_runs_plainly():
    x, f = X.copy(), ad.jit(lambda x: x.conj())
    with pytest.warns(ad.CompileWarning, match="shares memory"):
        assert all(f(x) is x for _ in range(3))


@pytest.mark.parametrize("script", scripts(globals()))
def test_stays_right_and_compiled(script):
    run = compare(script)
    assert not run.warnings
    assert all(map(compiled_calls, run.functions)), run.explain()
