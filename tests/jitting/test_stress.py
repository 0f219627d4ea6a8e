"""Threads, processes, interrupts, memory, and a long random interleaving of steps and changes."""

import cProfile
import functools
import gc
import multiprocessing
import signal
import sys
import time
import timeit
import tracemalloc
import types
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

import autodiff as ad
import nn
from autodiff.jitting.cache import MAX_PROGRAMS
from tests.jitting.twins import assert_same, compiled_calls, frozen, outcome

X = np.array([1.0, -2.0, 3.0])
pytestmark = pytest.mark.filterwarnings("error::autodiff.CompileWarning")


class World:
    """A model, and everything that a notebook might change around its step."""

    def __init__(self, wrapper):
        ad.seed(1)
        dense = functools.partial(nn.Dense, dtype=float)
        self.layers = [dense(3, 4, "tanh"), nn.Dropout(0.25), dense(4, 1)]
        self.model = nn.Module()
        self.model.layers = self.layers
        self.optimizer = nn.Adam(lr=0.01)
        self.config = types.SimpleNamespace(k=1.0, log=False)
        self.offsets, self.table, self.log = np.zeros(3), {"shift": 0}, []
        self.saved, self.stream, self.results = self.model.state_dict(), ad.random.stream.numpy(), []
        self.step = wrapper(self.update)

    def update(self, x, scale, rows):
        x = x[rows] + self.offsets
        x = x if x.sum() > 0 else -x
        for layer in self.layers:
            x = layer(x)
        loss = (x * scale - self.table["shift"]).square().mean() * self.config.k
        if self.config.log:
            self.log.append(loss.item())
        return self.optimizer.minimize(loss)

    def do(self, action):
        ad.random.stream.assign(self.stream)
        self.results.append(outcome(action, self))
        self.stream = ad.random.stream.numpy()


CHANGES = [
    lambda w, n: setattr(w.config, "k", [1, 1.0, True, 0.5][n]),
    lambda w, n: setattr(w.config, "log", n == 3),
    lambda w, n: setattr(w, "config", types.SimpleNamespace(k=n, log=False)),
    lambda w, n: setattr(w.optimizer, "lr", n / 100),
    lambda w, n: w.offsets.__setitem__(n % 3, n),
    lambda w, n: w.table.update(shift=n),
    lambda w, n: w.model.train(n > 1) and None,
    lambda w, n: w.layers[0].requires_grad_(n > 1) and None,
    lambda w, n: w.layers.__setitem__(2, nn.Dense(4, 1, dtype=float)),
    lambda w, n: setattr(w.layers[1], "p", n / 8),
    lambda w, n: w.model.load_state_dict(w.saved),
]


class Twins(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.worlds = World(ad.jit), World(lambda function: function)

    def both(self, action):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            for world in self.worlds:
                world.do(action)

    @rule(
        seed=st.integers(0, 9),
        scale=st.sampled_from([1, 1.0, 0.5, 0.25, np.nan]),
        rows=st.sampled_from([(0, 1), (1, 0), (2,), (0, 7)]),
        layout=st.sampled_from([np.asarray, np.asfortranarray, ad.Tensor]),
        change=st.sampled_from(CHANGES),
        n=st.integers(0, 3),
    )
    def steps_around_a_change(self, seed, scale, rows, layout, change, n):
        x = np.random.default_rng(seed).normal(size=(3, 3))
        for turn in range(5):
            self.both(lambda world: world.step(layout(x), scale, np.array(rows)))
            if turn == 2:
                self.both(lambda world: change(world, n))

    @rule(change=st.sampled_from(CHANGES), n=st.integers(0, 3))
    def change(self, change, n):
        self.both(lambda world: change(world, n))

    @invariant()
    def agree(self):
        jitted, plain = (frozen((w.results, w.log, w.stream, w.model.state_dict())) for w in self.worlds)
        assert_same(jitted, plain)
        for world in self.worlds:  # the latest few stay, to show that later calls leave them alone
            del world.results[:-12]


TestTwins = Twins.TestCase
TestTwins.settings = settings(max_examples=10, stateful_step_count=12)


def trained(seed, wrapper=ad.jit):
    w = ad.variable(X + seed)
    optimizer = nn.Adam([w], lr=0.1)
    step = wrapper(lambda x: optimizer.minimize((np.tanh(w) * x - 0.5).square().sum()))
    for _ in range(50):
        step(X)
    assert wrapper is not ad.jit or compiled_calls(step) > 40
    return w.numpy()


@pytest.fixture
def restless():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_threads_train_separate_models(restless):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(trained, range(4)))
    np.testing.assert_allclose(results, [trained(seed, lambda f: f) for seed in range(4)])


def test_threads_call_one_function(restless):
    weights = np.arange(3000.0)
    f = ad.jit(lambda x, k: (x * weights[: len(x)] + k).sum())

    def work(n):
        x = np.full(n, 1.0)
        return all(f(x, k / 2) == weights[:n].sum() + n * k / 2 for k in range(500))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, [5, 3000, 5, 3000]))
    for _ in range(2):
        work(5)
    assert compiled_calls(f) > 900


def test_threads_share_the_random_stream(restless):
    def work(_):
        f = ad.jit(lambda: ad.random.uniform(size=50).mean())
        return [f().item() for _ in range(30)], compiled_calls(f)

    with ThreadPoolExecutor(3) as pool:
        for means, compiled in pool.map(work, range(3)):
            assert compiled and len(set(means)) > 20


@ad.jit
def doubled(x):
    return x * 2


def in_a_worker(function):
    return [function(X).tolist() for _ in range(4)][-1], trained(0)


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "method", [m for m in ("fork", "spawn") if m in multiprocessing.get_all_start_methods()]
)
def test_a_worker_process_after_the_parent_compiled(method):
    expected = in_a_worker(doubled)
    with multiprocessing.get_context(method).Pool(1) as pool:
        result = pool.apply_async(in_a_worker, (doubled,)).get(60)
    assert result[0] == expected[0]
    np.testing.assert_allclose(result[1], expected[1])


def step_until_interrupted(step, seconds):
    signal.setitimer(signal.ITIMER_REAL, seconds)
    while signal.getitimer(signal.ITIMER_REAL)[0]:
        step()
    time.sleep(0.1)  # in case the signal is still on its way


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs interval timers")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_leaves_all_old_or_all_new():
    variables = [ad.variable(0.0) for _ in range(40)]
    optimizer = nn.SGD(variables, lr=1.0, momentum=0.5)
    step = ad.jit(lambda: optimizer.minimize(-sum(variables)))
    for _ in range(4):
        step()
    duration = min(timeit.repeat(step, number=1)) + 5e-5  # so that interrupts fall all over a step
    interrupts, previous = 0, signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for i in range(300):
            try:
                step_until_interrupted(step, duration * (1 + i / 100))
            except KeyboardInterrupt:
                interrupts += 1
            assert len({v.item() for v in variables}) == 1
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert compiled_calls(step) > 20 and interrupts > 250


def test_an_interrupt_while_compiling_leaves_the_calls_own_update(monkeypatch):
    def interrupt(program):
        raise KeyboardInterrupt

    count = ad.Tensor(0)
    step = ad.jit(lambda: count.assign(count + 1))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("autodiff.jitting.compiled.build", interrupt)
        step()
    assert count.item() == 1 and gc.isenabled()
    assert [step().item() for _ in range(3)] == [2, 3, 4] and step.executables


def test_an_error_in_a_compiled_step_changes_nothing():
    w = ad.variable(X)
    optimizer = nn.Adam([w])
    step = ad.jit(lambda rows: optimizer.minimize(w[rows].sum()))
    for _ in range(4):
        step(np.array([0, 1]))
    before = frozen((w, optimizer.state_dict()))
    with pytest.raises(IndexError):
        step(np.array([0, 3]))
    assert_same(frozen((w, optimizer.state_dict())), before)


def test_a_throw_away_function_frees_its_model_without_the_collector():
    def train():
        model = nn.Dense(3, 1)
        optimizer = nn.SGD(model.parameters(), lr=0.01)
        step = ad.jit(lambda x: optimizer.minimize(model(x).sum()))
        for _ in range(4):
            step(X)
        return weakref.ref(model.weight), weakref.ref(step.executables[0])

    gc.collect()
    gc.disable()
    try:
        assert [ref() for ref in train()] == [None, None]
    finally:
        gc.enable()


def test_memory_is_flat_and_kept_losses_keep_nothing_else():
    w, x = ad.variable(np.ones(20_000)), np.ones(20_000)

    @ad.jit
    def step(x):
        loss = np.tanh(w * x).sum()
        loss.backward()
        w.assign(w - 1e-3 * w.grad)
        return loss

    losses = [step(x) for _ in range(10)]
    tracemalloc.start()
    losses += [step(x) for _ in range(500)]
    used, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert used < 8 * x.nbytes and compiled_calls(step) > 500


def test_the_cache_is_bounded():
    f = ad.jit(lambda x: x + 1)
    for n in range(MAX_PROGRAMS + 4):
        for _ in range(25):
            assert f(np.ones(n)).sum() == 2 * n
    assert len(f.executables) == MAX_PROGRAMS


def test_the_environment_variable_turns_it_off(monkeypatch):
    monkeypatch.setenv("AUTODIFF_JIT", "0")
    f = ad.jit(lambda x: x + np.random.rand() * 0, strict=True)
    assert [f(X)[0] for _ in range(4)] == [1] * 4
    assert not f.executables and "AUTODIFF_JIT=0" in f.explain()


def test_a_debugger_keeps_its_trace_function_and_a_profiler_is_no_obstacle():
    entered = []
    f, previous = ad.jit(lambda x: x + 1), sys.gettrace()
    sys.settrace(lambda frame, event, arg: entered.append(frame.f_code))
    try:
        f(X), f(X), f(X)
    finally:
        sys.settrace(previous)
    assert entered.count(f.__wrapped__.__code__) == 3 and not f.executables
    with cProfile.Profile():
        f(X)
    assert f.executables


def test_explain_tells_the_programs_their_kernels_and_their_reasons():
    config, matrix = types.SimpleNamespace(name="a"), np.eye(3)
    mystery = ad.primitive(lambda x: x + 1, None, name="mystery")
    f = ad.jit(lambda x: mystery(ad.exp(x @ matrix)) * len(config.name))
    for x, config.name in [(X, "a"), (X, "bb"), (np.stack([X, X]), "bb")]:
        for _ in range(3):
            f(x)
    text = f.explain()
    for part in (
        "3 program(s)",
        "first call",
        "`config.name` changed",
        "`x` is float64[2, 3]",
        "compares `matrix`",
    ):
        assert part in text
    assert "exp" in text and "calls NumPy [3]: mystery" in text


def test_the_first_call_of_a_shape_rounds_as_the_later_ones():
    def weights(restart):
        ad.seed(0)
        model = nn.Sequential(nn.Dense(3, 40, "tanh"), nn.Dropout(0.1), nn.Dense(40, 1))
        optimizer, x = nn.Adam(model.parameters()), np.random.default_rng(0).normal(size=(50, 3))
        for epoch in range(4):
            if restart or not epoch:
                step = ad.jit(lambda x: optimizer.minimize(model(x).square().mean()))
            step(x), step(x[:7])
        return model[0].weight.tolist()

    assert weights(restart=True) == weights(restart=False)


def test_it_looks_like_the_function_and_refuses_what_is_not_one():
    assert (doubled.__name__, doubled.__wrapped__(2)) == ("doubled", 4)
    with pytest.raises(TypeError, match="jit: takes a function"):
        ad.jit(X)
