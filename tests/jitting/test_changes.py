"""Something that the function reads changes between calls. It stays compiled, and never goes stale."""

import argparse
import collections
import contextlib
import dataclasses
import enum
import functools
import math
import operator
import sys
import types

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.jitting.twins import compare, compiled_calls, scripts

X = np.array([1.0, -2.0, 3.0])
SCALE = 2.0


def around(f, *changes, args=(X,)):
    """Calls of `f` before and after each change."""
    for change in (lambda: None, *changes):
        change()
        for _ in range(5):
            yield f(*args)


def setting(owner, name, *values):
    return [functools.partial(setattr, owner, name, value) for value in values]


def module_of(source):
    module = types.ModuleType("settings")
    exec(compile(source, "settings.py", "exec"), vars(module))
    return module


def rebound_global(jit):
    yield from around(jit(lambda x: x * SCALE), *setting(sys.modules[__name__], "SCALE", 3.0, 1, True, 2.0))


def global_read_by_a_helper_in_another_module(jit):
    other = module_of("K = 2\ndef inner(x): return x * K\ndef outer(x): return inner(x) + 1")
    yield from around(
        jit(lambda x: other.outer(x)), *setting(other, "K", 5), *setting(other, "inner", np.sin)
    )


def module_attribute(jit):
    config = module_of("k = 2.0")
    yield from around(jit(lambda x: x * config.k), *setting(config, "k", 4.0))


def module_held_by_an_object(jit):
    holder = types.SimpleNamespace(config=module_of("k = 2.0"))
    yield from around(jit(lambda x: x * holder.config.k), *setting(holder.config, "k", 4.0))


def module_imported_inside(jit):
    sys.modules["jit_settings"] = config = module_of("k = 2.0")

    def f(x):
        from jit_settings import k

        return x * k

    yield from around(jit(f), *setting(config, "k", 4.0))
    del sys.modules["jit_settings"]


def builtin_shadowed_later(jit):
    other = module_of("def f(x): return abs(x)")
    yield from around(jit(other.f), *setting(other, "abs", np.square))


def closure_variable(jit):
    k = 0.0
    f = jit(lambda x: x * math.copysign(2, k))
    for k in (0.0, -0.0, 2, 2.5):  # noqa: B007
        yield from around(f)


def namespace_attribute(jit):
    config = argparse.Namespace(k=2, inner=types.SimpleNamespace(b=1.0))
    f = jit(lambda x: x * config.k + config.inner.b)
    yield from around(f, *setting(config, "k", 3), *setting(config.inner, "b", 7.0))


def class_attribute_then_instance_attribute(jit):
    class Base:
        k = 2.0

    class Config(Base):
        pass

    c = Config()
    f = jit(lambda x: x * c.k)
    changes = *setting(Base, "k", 3.0), *setting(Config, "k", 4.0), *setting(c, "k", 5.0)
    yield from around(f, *changes, lambda: delattr(c, "k"))


def slots_and_properties(jit):
    class Config:
        __slots__ = ("_k",)

        @property
        def k(self):
            return self._k + 1

    c = Config()
    c._k = 1
    yield from around(jit(lambda x: x * c.k), *setting(c, "_k", 5), *setting(Config, "k", 9))


def dataclass_settings(jit):
    @dataclasses.dataclass
    class Config:
        k: float = 2.0

    c = Config()
    yield from around(jit(lambda x: x * dataclasses.asdict(c)["k"]), *setting(c, "k", 3.0))


def attribute_by_computed_name(jit):
    c = types.SimpleNamespace(k1=2.0)
    f = jit(lambda x: x * getattr(c, "k" + str(1)) + getattr(c, "bias", 0))
    yield from around(f, *setting(c, "k1", 3.0), *setting(c, "bias", 3.0))


def attribute_dict(jit):
    class Options(dict):
        __getattr__ = dict.__getitem__

    options = Options(k=2.0)
    yield from around(jit(lambda x: x * options.k), lambda: options.update(k=3.0))


def replaced_method_and_class(jit):
    class A:
        def __call__(self, x):
            return self.go(x)

        def go(self, x):
            return x + 1

    class B(A):
        def __call__(self, x):
            return self.go(x) * 3

    a = A()
    changes = setting(A, "go", lambda self, x: x + 2) + setting(a, "go", np.cos) + setting(a, "__class__", B)
    yield from around(jit(lambda x: a(x)), *changes)


def special_method_overridden_later(jit):
    class A:
        def __mul__(self, x):
            return x + 1

    class B(A):
        pass

    b = B()
    yield from around(jit(lambda x: b * x), *setting(B, "__mul__", lambda self, x: x - 1))


def reloaded_code_and_defaults(jit):
    def helper(x, k=2, *, b=1):
        return x * k + b

    changes = setting(helper, "__defaults__", (3,)) + setting(helper, "__kwdefaults__", {"b": 4})
    changes += setting(helper, "__code__", (lambda x, k, *, b: x - k - b).__code__)
    yield from around(jit(lambda x: helper(x)), *changes)


def function_attribute(jit):
    def helper(x):
        return x * helper.k

    helper.k = 2
    yield from around(jit(helper), *setting(helper, "k", 3))


def array_changed_in_place(jit):
    for w in np.ones(3), np.ones((4000, 3)), np.ones((3, 200)).T, np.ones((6, 6))[::2, ::2]:
        f = jit(lambda x, w=w: (x * w).sum())
        yield from around(f, functools.partial(w.__setitem__, -1, 5), functools.partial(w.fill, 2))


def array_used_by_numpy_alone(jit):
    w = np.eye(60)
    yield from around(jit(lambda x: x * np.linalg.matrix_rank(w)), lambda: w.__setitem__(0, 0))


def array_rebound_at_every_call(jit):
    batch = None
    f = jit(lambda: np.tanh(batch).sum())
    for i in range(40):
        batch = X * i
        yield f()


def tensor_rebound_at_every_call(jit):
    batch = None
    f = jit(lambda: batch.tanh().sum())
    for i in range(40):
        batch = ad.Tensor(X * i)
        yield f()


def attribute_annealed_at_every_call(jit):
    class Scaled(nn.Module):
        def forward(self, x):
            return x / self.temperature

    model = nn.Sequential(nn.Dense(3, 2), Scaled())
    optimizer = nn.SGD(model.parameters(), lr=0.01)
    f = jit(lambda x: optimizer.minimize(lambda: model(x).square().sum()))
    for i in range(40):
        model[1].temperature = 1 + i / 10
        yield f(X)


def entry_annealed_at_every_call(jit):
    config = {"beta": 0.0, "log": [], "rng": np.random.default_rng(0)}
    f = jit(lambda x: x * config["beta"])
    for i in range(40):
        config["beta"] = i / 10
        config["log"].append(i)
        yield f(X)


def containers_changed_in_place(jit):
    short, long, table = [1.0, [2.0]], list(range(50)), {"a": 1}
    chosen, queue = {1}, collections.deque([1])
    f = jit(lambda x: x * short[1][0] + sum(long) + sum(table.values()) + (2 in chosen) + len(queue))
    yield from around(
        f,
        lambda: short[1].__setitem__(0, 3.0),
        lambda: long.__setitem__(40, 0),
        lambda: table.update(b=2),
        lambda: chosen.add(2),
        lambda: queue.append(0),
    )


def bound_method_of_a_container(jit):
    table = {"k": 2}
    get = table.get
    yield from around(jit(lambda x: x * get("k")), lambda: table.update(k=3))


def partials_and_reduce(jit):
    weights = [1, 2]
    scaled = functools.partial(lambda w, x: x * functools.reduce(operator.add, w) * math.pi, weights)
    yield from around(jit(scaled), lambda: weights.append(4))


def generators_and_context_managers(jit):
    config = types.SimpleNamespace(a=1, b=2)

    @contextlib.contextmanager
    def factor():
        yield config.a

    def terms(x):
        yield x
        yield x * config.b

    def f(x):
        with factor() as k:
            return k * sum(term for term in terms(x))

    yield from around(jit(f), *setting(config, "a", 3), *setting(config, "b", 5))


def enums_and_match(jit):
    class Mode(enum.Enum):
        A = 1
        B = 2

    config = types.SimpleNamespace(mode=Mode.A)

    def f(x):
        match config:
            case types.SimpleNamespace(mode=Mode.A):
                return x + config.mode.value
        return -x

    yield from around(jit(f), *setting(config, "mode", Mode.B))


def read_under_a_transform(jit):
    config = types.SimpleNamespace(k=2)
    yield from around(jit(ad.grad(lambda x: (x**config.k).sum())), *setting(config, "k", 3))


def read_by_an_inner_jitted_function(jit):
    config = types.SimpleNamespace(k=2)
    inner = jit(lambda x: x * config.k)
    yield from around(inner)
    yield from around(jit(lambda x: inner(x) + 1), *setting(config, "k", 3))


def read_by_a_primitive(jit):
    config = types.SimpleNamespace(k=2, slope=2)
    scale = ad.primitive(lambda x: x * config.k, lambda g, out, x: g * config.slope)
    f = jit(ad.value_and_grad(lambda x: scale(x).sum()))
    yield from around(f, *setting(config, "k", 3), *setting(config, "slope", 3))


def attribute_of_a_tensor(jit):
    w = ad.Tensor(X)
    w.k = 2
    yield from around(jit(lambda x: x * w * w.k), *setting(w, "k", 3), lambda: w.assign(X + 1))


def impure_code_that_does_not_run(jit):
    config = types.SimpleNamespace(noisy=False)
    yield from around(jit(lambda x: x + np.random.rand() if config.noisy else x + 1))


def class_made_by_exec(jit):
    namespace = {}
    exec("class Config: k = 2", namespace)
    config = namespace["Config"]
    yield from around(jit(lambda x: x * config.k), *setting(config, "k", 3))


def missing_attribute_caught(jit):
    class Config:
        pass

    config = Config()

    def f(x):
        try:
            return x * config.k
        except Exception:
            return x

    yield from around(jit(f), *setting(Config, "k", 3), *setting(config, "k", 4))


def unused_branch_that_leads_far(jit):
    far, w = [[i] for i in range(11_000)], ad.Tensor(X)
    config = types.SimpleNamespace(inner=types.SimpleNamespace(inner=types.SimpleNamespace(w=w)))
    yield from around(jit(lambda x: far if x is None else x * config.inner.inner.w), lambda: w.assign(0))


def training(jit, optimizer=nn.Adam):
    model = nn.Sequential(nn.Dense(3, 4, "tanh"), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.Dense(4, 1))
    optimizer = optimizer(model.parameters(), lr=0.01)
    x, y = np.random.randn(8, 3), np.random.randn(8, 1)
    return model, optimizer, jit(lambda: optimizer.minimize(lambda: nn.mse(model(x), y)))


def learning_rate_and_modes(jit):
    model, optimizer, step = training(jit, nn.SGD)
    yield from around(step, *setting(optimizer, "lr", 0.1, 0.0, 0.01), model.eval, model.train, args=())
    yield model.state_dict()


def checkpoint_loaded_and_layers_frozen(jit):
    model, _, step = training(jit, nn.SGD)
    saved = model.state_dict()
    yield from around(step, lambda: model.load_state_dict(saved), model[0].freeze, model.unfreeze, args=())
    yield model.state_dict()


def layer_replaced(jit):
    class Net(nn.Module):
        def __init__(self):
            self.layers = [nn.Dense(3, 3), nn.Dense(3, 2)]
            self.rng = np.random.default_rng(0)

        def forward(self, x):
            for layer in self.layers:
                x = layer(x)
            return x

    net, optimizer = Net(), nn.SGD(lr=0.01)
    f = jit(lambda x: optimizer.minimize(net(x).sum() + sum(p.square().sum() for p in net.parameters())))
    yield from around(
        f,
        lambda: net.layers.__setitem__(0, nn.Dense(3, 3, "relu")),
        *setting(net.layers[1], "activation", np.sin),
        *setting(net.layers[1], "forward", lambda x: x * 2),
        *setting(net, "extra", ad.variable(X, dtype=np.float32)),
    )
    yield net.state_dict()


def mode_set_inside_the_step(jit):
    model = nn.Sequential(nn.Dense(3, 8), nn.Dropout(0.5))

    def f(x):
        model.train()
        return model(x).detach()

    yield from around(jit(f), model.eval)
    yield model.training


def grad_mode(jit):
    w = ad.variable(X)
    f = jit(lambda x: x * w)
    yield from around(f)
    with ad.no_grad():
        yield from around(f)
    yield from around(f, *setting(w, "requires_grad", False, True))


def gradients_accumulated_and_cleared(jit):
    w = ad.variable(X)

    def f(x):
        (w * w * x).sum().backward()
        return w.grad

    yield from around(jit(f), *setting(w, "grad", None, 0, X), lambda: w.assign(X * 2))


def numpy_and_nn_patched(jit):
    layer, forward = nn.Dense(3, 3), nn.Dense.forward
    f = jit(lambda x: nn.mse(layer(np.cbrt(x)), x))
    with pytest.MonkeyPatch.context() as patch:
        yield from around(
            f,
            lambda: patch.setattr(nn, "mse", nn.mae),
            lambda: patch.setattr(np, "cbrt", np.sin),
            lambda: patch.setattr(nn.Dense, "forward", lambda self, x: forward(self, x) * 2),
        )


def attribute_that_nn_finds_by_a_computed_name(jit):
    group = nn.SGD([ad.variable(X)], lr=0.1).param_groups[0]
    f = jit(lambda x: x * group["weight_decay"])
    yield from around(f, lambda: operator.setitem(group, "weight_decay", 0.5))


def attribute_of_an_enum_member(jit):
    member = enum.Enum("Mode", "A").A
    member.k = 1
    yield from around(jit(lambda x: x * member.k), *setting(member, "k", 2))


def sparse_matrix(jit):
    matrix = pytest.importorskip("scipy.sparse").csr_array(np.eye(3))
    f = jit(ad.grad(lambda x: np.sum(np.matmul(matrix, x) ** 2)))
    yield from around(
        f, lambda: matrix.data.fill(3), *setting(matrix, "indices", matrix.indices[::-1].copy())
    )


def updates_by_hand_and_a_target_network(jit):
    model, target = nn.Dense(3, 1), nn.Dense(3, 1)

    def f(x):
        (model(x) - target(x) * 2).square().sum().backward()
        with ad.no_grad():
            model.weight -= 0.01 * model.weight.grad
        target.load_state_dict(model.state_dict())
        return target.weight

    yield from around(jit(f), lambda: model.bias.assign(1))


def a_bad_batch_that_the_step_skips(jit):
    w = ad.variable(X)
    optimizer = nn.SGD([w], lr=0.01)

    def f(x):
        try:
            return optimizer.minimize((w * x).square().sum())
        except FloatingPointError:
            return None

    f = jit(f)
    for x in (X, X * np.nan, X, X):
        yield from around(f, args=(x,))


def view_taken_later(jit):
    w = ad.Tensor(X)

    def f():
        w[0] += 1

    f = jit(f)
    yield from around(f, args=())
    view = w[:2]
    yield f(), view, w
    del view
    yield from around(f, args=())
    yield w


@pytest.mark.parametrize("script", scripts(globals()))
def test_stays_right_and_compiled(script):
    run = compare(script)
    assert not run.warnings or script is view_taken_later
    assert all(map(compiled_calls, run.functions))
    assert run.compiled_calls >= 0.4 * len(run.values), run.explain()
