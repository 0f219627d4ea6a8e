"""Random programs of indexing, views and writes, run on ndarrays and on Tensors side by side."""

import os
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autodiff as ad
from tests.ops.cases.arrangement import key
from tests.ops.harness import Array, Draw, plain
from tests.ops.properties import assert_near_slope, assert_same, backward, slope

EXAMPLES = int(os.environ.get("EXAMPLES", 6)) * 25
DERIVED = (
    "a[key]", "a[key]", "a[key]", "a.T", "a.reshape(-1)", "a.reshape(a.shape[::-1])", "a.ravel()",
    "a.flatten()", "a.ravel('F')", "a.copy()", "np.copy(a)", "a * 2", "a.astype(float)",
    "a.astype(float, copy=False)", "a[::2]", "a[..., 0]", "a.squeeze()", "np.expand_dims(a, 0)",
    "np.flip(a)", "np.rot90(a)", "a.swapaxes(0, -1)", "a.real", "a.diagonal()", "np.diag(a)",
    "np.einsum('ii->i', a)", "np.einsum('...i->i...', a)", "np.atleast_2d(a)",
    "np.broadcast_to(a, (2, *a.shape))", "np.array_split(a, 2)[1]", "np.unstack(a)[0]",
    "np.tile(a[:1].copy(), 2)", "np.roll(a, 0)", "np.sort(a.copy())", "np.concatenate([a])",
    "np.full_like(a.ravel(), b.sum())", "+a", "a.sum(())",
    "np.lib.stride_tricks.sliding_window_view(a, 1, 0)",
)  # fmt: skip
WRITES = (
    "a[key] = 7", "a[key] = b.sum()", "a[key] = np.tanh(a[key])", "a[key] += b.mean()", "a[...] = b",
    "a[0][0] = 5", "a += b", "a *= np.tanh(a)", "a -= a.T", "a[::-1] = a", "a[a > 0.1] *= -2",
    "a[a < 0.1] = b.sum()", "a.fill(3)", "a.flat[::2] += b.sum()", "np.add(a, b, out=a)",
    "np.fill_diagonal(a, +b)", "np.add.at(a, [0, 0], b.sum())", "np.cumsum(a, 0, out=a)",
    "a[0], a[-1] = a[-1], a[0]",
)  # fmt: skip


CODE = {line: compile(line, line, "exec" if line in WRITES else "eval") for line in DERIVED + WRITES}


def run(step, pool):
    statement, i, j, index = step
    scope = {"np": np, "a": pool[i], "b": pool[j], "key": index}
    if statement in WRITES:
        exec(CODE[statement], scope)
    elif (result := eval(CODE[statement], scope)).ndim and result.size:
        pool.append(result)


def replay(steps, x):
    pool = [x * 1]
    for step in steps:
        run(step, pool)
    return pool


def total(pool):
    return sum(np.sum(a * np.cos(np.arange(a.size)).reshape(a.shape)) for a in pool)


def check_program(d):
    rng = np.random.default_rng(0)
    x = Array(d.choice((3, 3), (4,), (2, 3, 2), (2, 4))).sample(rng, float)
    steps, theirs, ours = [], [x * 1], [ad.variable(x) * 1]
    for _ in range(14):
        i, j = (len(theirs) - 1 - d.choice(0, 0, d.integer(0, len(theirs) - 1)) for _ in range(2))
        index = ad.tree.map_leaves(lambda e: e.sample(rng, int) if type(e) is Array else e, key(d, theirs[i]))
        step = d.choice(*d.choice(DERIVED, WRITES)), i, j, index
        try:
            run(step, replay(steps, x))
        except (ValueError, IndexError, TypeError) as error:
            if "read-only" in str(error):
                with pytest.raises((ValueError, IndexError)):
                    run(step, ours)
            continue
        if step[0] in WRITES and not theirs[i].flags.writeable:  # add.at overlooks this in NumPy
            continue
        steps.append(step)
        run(step, theirs)
        run(step, ours)
        for a, b in zip(ours, theirs, strict=True):
            assert a.shape == b.shape and np.allclose(plain(a), b, rtol=1e-9), steps
    direction = rng.normal(size=x.shape)
    (grad,) = backward(lambda x: total(replay(steps, x)), [x])
    (estimate,) = slope(lambda x: [total(replay(steps, x))], [x], [direction])
    assert_near_slope(np.sum(grad * direction), estimate, sum(np.abs(a).sum() for a in theirs), slack=1)
    return steps, x


@settings(max_examples=EXAMPLES)
@given(st.integers())
def test_statements_do_what_they_do_in_numpy(seed):
    check_program(Draw(random.Random(seed).randrange))


def as_function(steps, x):
    """The program as a plain function, since jit refuses one that calls `exec`."""
    lines, pool = ["def f(x):", "v0 = x * 1"], [x * 1]
    for n, (statement, i, j, _) in enumerate(steps):
        count = len(pool)
        run(steps[n], pool)
        lines += f"a, b, key = v{i}, v{j}, keys[{n}]", f"v{count} = " * (len(pool) > count) + statement
    lines.append(f"return [{', '.join(f'v{i}' for i in range(len(pool)))}]")
    scope = {"np": np, "keys": [step[3] for step in steps]}
    exec("\n    ".join(lines), scope)
    return scope["f"]


@pytest.mark.parametrize("seed", range(EXAMPLES // 10))
def test_statements_do_the_same_under_vmap_and_jit(seed):
    steps, x = check_program(Draw(random.Random(seed).randrange))
    f = as_function([step for step in steps if "*= -2" not in step[0]], x)  # its shapes depend on values
    xs = x + np.random.default_rng(seed).normal(size=(4, *x.shape))
    assert_same(ad.vmap(f)(xs), [np.stack(each) for each in zip(*map(f, xs))], slack=100)
    compiled = ad.jit(f, strict=True)
    for x in xs:
        assert_same(compiled(ad.Tensor(x)), f(x), slack=100)
