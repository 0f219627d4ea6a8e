"""What cannot be compiled runs plainly, with one warning that names the reason and the line."""

import functools
import io
import itertools
import logging
import math
import os
import random
import re
import sys
import time
import types

import numpy as np
import pytest

import autodiff as ad
import nn
from autodiff.jitting import recording, watch
from tests.jitting.twins import compare, outcome, scripts

X = np.array([1.0, -2.0, 3.0])
CALLS = 0


def because(reason):
    def mark(script):
        script.reason = reason
        return script

    return mark


def calls(f, count=12):
    for i in range(count):
        yield outcome(f, X + i)


@because("np.random")
def numpy_draws(jit):
    yield from calls(jit(lambda x: x + np.random.rand(3)))


@because("`rng` is of type numpy.random")
def rare_draws_in_a_helper(jit):
    rng = np.random.default_rng(0)

    def maybe(x):
        return -x if rng.random() < 0.05 else x

    yield from calls(jit(lambda x: maybe(x) * 2), 100)


@because("draw")
def draws_through_a_bound_method(jit):
    draw = random.random
    yield from calls(jit(lambda x: x * draw()))


@because("cannot be guarded")
def draws_in_a_layer(jit):
    class Noise(nn.Module):
        rng = np.random.default_rng(0)

        def forward(self, x):
            return x + self.rng.normal()

    yield from calls(jit(nn.Sequential(Noise())))


@because("np.random")
def draws_in_a_primitive(jit):
    noisy = ad.primitive(lambda x: x + np.random.rand(), lambda g, out, x: g)
    yield from calls(jit(lambda x: noisy(ad.Tensor(x))))


@because("changes `CALLS`")
def counts_its_calls_and_changes_at_the_hundredth(jit):
    global CALLS
    CALLS = 0

    def f(x):
        global CALLS
        CALLS += 1
        return x if CALLS < 100 else -x

    yield from calls(jit(f), 110)
    yield CALLS


@because("changes `state.n`")
def counts_in_an_attribute(jit):
    state = types.SimpleNamespace(n=0)

    def f(x):
        state.n += 1
        return x

    yield from calls(jit(f))
    yield state.n


@because("changes `.*(Counter|counter)")
def counts_in_a_method_that_a_helper_calls(jit):
    class Counter:
        def tick(self):
            type(self).n = getattr(self, "n", 0) + 1

    counter = Counter()

    def helper():
        counter.tick()

    yield from calls(jit(lambda x: helper()))
    yield counter.n


@because("changes `w.n`")
def counts_on_a_tensor(jit):
    w = ad.Tensor(X)

    def f(x):
        w.n = getattr(w, "n", 0) + 1

    yield from calls(jit(f))
    yield w.n


@because("changes `count`")
def counts_in_an_array(jit):
    count = np.zeros(1)
    yield from calls(jit(lambda x: x + np.add(count, 1, out=count)))


@because("itertools.count")
def takes_from_an_iterator(jit):
    ticks = itertools.count()
    yield from calls(jit(lambda x: x + next(ticks)))


@because("time.perf_counter")
def reads_the_clock(jit):
    start = time.perf_counter()
    yield from calls(jit(lambda x: x + (time.perf_counter() > start)))


@because("os.environ")
def reads_the_environment(jit):
    yield from calls(jit(lambda x: x + len(os.environ.get("NO_SUCH_SETTING", ""))))


@because("changes `log`")
def appends(jit):
    log = []
    yield from calls(jit(lambda x: log.append(x.mean())))
    yield log


@because("changes `log`")
def appends_rarely(jit):
    log = []

    def f(x):
        if x[0] % 10 == 9:
            log.append(x.sum())
        return x * 2

    yield from calls(jit(f), 60)
    yield log


@because("stores a value")
def stores_the_same_argument(jit):
    class state:
        last = None

    def f(x):
        state.last = x
        return x * 2

    f = jit(f)
    for x in [X] * 8 + [X + 1]:
        yield f(x), state.last is x


@because("changes `items`")
def changes_its_argument(jit):
    f = jit(lambda items: items.pop() * 2)
    for i in range(8):
        items = [X, X + i]
        yield f(items), items


@because("`x`|writes into")
def writes_into_its_argument(jit):
    def f(x):
        x[x > 5] = 0
        return x.sum()

    f = jit(f)
    for i in range(12):
        x = X + i / 2
        yield f(x), x


@because("`print`")
def prints(jit):
    yield from calls(jit(lambda x: print("sum", x.sum())))


@because("`print`")
def prints_rarely(jit):
    def f(x, step):
        if step % 25 == 24:
            print(step)
        return x * 2

    f = jit(f)
    for step in range(100):
        yield f(X, step)


@because("cannot be guarded")
def logs(jit):
    logger, text = logging.Logger("steps"), io.StringIO()
    logger.addHandler(logging.StreamHandler(text))
    yield from calls(jit(lambda x: logger.info("step")))
    yield text.getvalue()


@because("cannot be guarded")
def reads_a_cache(jit):
    config = types.SimpleNamespace(k=1)
    factor = functools.cache(lambda: config.k)
    f = jit(lambda x: x * factor())
    yield from calls(f)
    config.k = 2
    factor.cache_clear()
    yield from calls(f)


@because("under another name")
def reads_attributes_through_an_alias(jit):
    config, lookup = types.SimpleNamespace(k=1), getattr
    f = jit(lambda x: x * lookup(config, "k"))
    for config.k in range(6):
        yield f(X)


@because("reads a Tensor")
def takes_a_view_of_a_saturated_sigmoid(jit):
    f = jit(lambda p: ad.logit(p))
    for p in [ad.Tensor(X / 9 + 0.5)] * 4 + [ad.sigmoid(X * 40)] * 6:
        yield f(p[:2])


@because("`eval`")
def evaluates_text(jit):
    yield from calls(jit(lambda x: eval("x * 2")))


@because("leaves the compiled code")
def formats_a_value(jit):
    yield from calls(jit(lambda x: f"{x.sum():.1f}"))


@because("leaves the compiled code")
def fills_an_ndarray(jit):
    def f(x):
        out = np.arange(3.0)
        out[:] = x
        return out

    yield from calls(jit(f))


@because("fails when its arrays and numbers are Tensors .AttributeError")
def asks_for_the_layout(jit):
    f = jit(lambda x: x * x.flags.c_contiguous)
    for x in X, X, X, X[::-1]:
        yield f(x)


@because("reads a Tensor")
def writes_into_a_view(jit):
    def f(t):
        t += 1

    f, base = jit(f), ad.Tensor(X)
    for t in [ad.Tensor(X[:2])] * 3 + [base[:2]] * 4:
        yield f(t), t, base


@because("primitive that it defines")
def returns_the_result_of_its_own_primitive(jit):
    w = ad.variable(X)
    f = jit(lambda x: ad.primitive(lambda y: y + 1, lambda g, out, y: g * x)(w).sum())
    for result in calls(f):
        yield result.backward(), w.grad


@because("goes another way")
def asks_for_the_type(jit):
    yield from calls(jit(lambda x: np.minimum(x, 10) if type(x) is np.ndarray else x))


@because("raises LinAlgError|another way")
def catches_an_error(jit):
    def f(a):
        try:
            return np.linalg.inv(a)
        except np.linalg.LinAlgError:
            return a

    f = jit(f)
    for k in [0.0] * 6 + [2.0] * 6 + [0.0]:
        yield f(np.eye(2) * k)


@because("set to raise")
def has_numpy_raise(jit):
    def f(x):
        with np.errstate(all="raise"):
            return 1 / (x - 9)

    yield from calls(jit(f))


@because("primitive reads")
def primitive_closes_over_a_value(jit):
    def f(x):
        return ad.primitive(lambda y: y * x, lambda g, out, y: g * x)(ad.ones(3))

    yield from calls(jit(f))


@because("before the call")
def backward_through_an_argument(jit):
    w = ad.variable(X)
    f = jit(lambda h: h.sum().backward())
    for i in range(8):
        yield f(w * i), w.grad


@because("new variable")
def returns_a_variable(jit):
    yield from calls(jit(lambda x: ad.variable(x)))


@because("returns a `function`")
def returns_a_closure(jit):
    for made in calls(jit(lambda x: lambda: x * 2)):
        yield made()


@because("keeps needing new programs, lately because a check failed|keeps needing new programs")
def selects_by_a_mask(jit):
    f = jit(lambda x: x[x > 0].sum())
    for _ in range(60):
        yield f(np.random.randn(30))


@because("keeps needing new programs")
def loops_a_changing_number_of_times(jit):
    f = jit(lambda x, n: sum(x for _ in range(n)))
    for n in range(1, 40):
        yield f(X, n)


@because("new shapes")
def always_a_new_shape(jit):
    f = jit(np.sum)
    for n in range(300):
        yield f(np.ones(n))


@because(r"through tolist\(\)")
def lets_a_value_out_in_a_with_block(jit):
    def f(x):
        with ad.no_grad():
            return x.tolist()

    yield from calls(jit(f))
    yield repr(sys.exception())


@because(r"`k` changed.*test_refusals.py:\d+ a value leaves")
def needs_a_changing_float_as_a_number(jit):
    f = jit(lambda k: X * math.gamma(k))
    yield from map(f, np.arange(1, 5, 0.125).tolist())


@because("floating-point errors")
def numpy_is_later_set_to_raise(jit):
    f = jit(lambda x: np.log(x))
    with np.errstate(invalid="ignore"):
        yield from calls(f)
    with np.errstate(invalid="raise"):
        yield from calls(f)


@pytest.mark.parametrize("script", scripts(globals()))
def test_runs_plainly_and_says_why_once(script):
    run = compare(script)
    assert len(run.warnings) == 1, run.explain()
    assert re.search(script.reason, run.warnings[0])
    assert re.search(r"\.py:\d+", run.warnings[0])
    assert re.search(f"ran plainly: .*({script.reason})", run.explain())


def test_the_warning_names_the_line():
    def f(x):
        y = x + 1
        return y + np.random.rand()

    with pytest.warns(ad.CompileWarning, match=f"test_refusals.py:{f.__code__.co_firstlineno + 2}"):
        ad.jit(f)(X)


@pytest.mark.parametrize("f", [lambda x: x + np.random.rand(), lambda x: print(x), lambda x: x.tolist()])
def test_strict_raises_at_the_first_call_and_at_every_one(f):
    f = ad.jit(f, strict=True)
    for _ in range(3):
        with pytest.raises(ad.CompileError, match="jit: cannot compile <lambda>"):
            f(X)


def test_strict_allows_lazy_initialisation_but_not_a_second_change():
    state, log = {}, []
    lazy = ad.jit(lambda x: x * state.setdefault("k", 2), strict=True)
    assert [lazy(X)[0] for _ in range(4)] == [2] * 4 and lazy.executables
    logging = ad.jit(strict=True)(lambda x: log.append(1))
    logging(X)
    with pytest.raises(ad.CompileError, match="changes `log`"):
        logging(X)


def test_loading_a_file_is_not_compiled(tmp_path):
    model, path = nn.Dense(3, 1), str(tmp_path / "model.safetensors")
    load = ad.jit(lambda: nn.load(path, model))
    with pytest.warns(ad.CompileWarning):
        for k in range(5):
            model.bias.assign(k)
            nn.save(path, model)
            model.bias.assign(-1)
            load()
            assert model.bias.item() == k


@pytest.mark.parametrize("module, limit", [(recording, "MAX_OPERATIONS"), (watch, "MAX_INSTRUCTIONS")])
def test_a_recording_past_the_limit_runs_plainly(monkeypatch, module, limit):
    def f(x):
        for _ in range(200):
            x = x + 1
        return x

    monkeypatch.setattr(module, limit, 100)
    with pytest.warns(ad.CompileWarning, match="more than 100 "):
        assert ad.jit(f)(X)[0] == 201
