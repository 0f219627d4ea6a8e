"""pandas objects compile while they only supply arrays, and run plainly once pandas computes."""

import types

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.jitting.twins import compare, outcome, scripts

pd = pytest.importorskip("pandas")
X = np.array([1.0, -2.0, 3.0])


def frame():
    return pd.DataFrame(np.random.default_rng(0).normal(size=(12, 3)), columns=list("abc"))


def batches_for_a_model(jit):
    model, data = nn.Dense(3, 1), frame()
    optimizer = nn.SGD(model.parameters(), lr=0.1)
    step = jit(lambda x, y: optimizer.minimize(nn.mse(model(x), y)))
    for i in range(11):
        yield step(data.iloc[i : i + 4], data.a.iloc[i : i + 4])


def columns_beside_text(jit):
    w, data = ad.variable(X), frame().assign(label="text")

    def f(rows):
        assert isinstance(rows, pd.DataFrame)
        first = np.asarray(rows[["a", "b"]])[0] + rows["c"].to_numpy(np.float32)[:2] + rows.a.values[1]
        return (rows.b - w * rows["a"]) / len(rows), first, rows.c[rows.shape[1]]

    f = jit(f)
    for _ in range(4):
        yield f(data.iloc[2:5]), f(data.iloc[4:1:-1, ::-1])
        data.loc[4, "c"] += 1
    yield outcome(f, data.iloc[:3]), outcome(f, data.iloc[2:5].drop(columns="b"))


def captured_and_changed(jit):
    held = types.SimpleNamespace(data=frame())
    f = jit(ad.grad(lambda p: np.sum((p[0] * held.data["a"] - held.data.b) ** 2)))
    for k in range(4):
        yield f(X), f(X)
        held.data.loc[k, "a"] = k
        yield f(X)
        held.data = held.data * 2


@pytest.mark.parametrize("script", scripts(globals()))
def test_stays_right_and_compiled(script):
    run = compare(script)
    assert not run.warnings
    assert run.compiled_calls >= 0.5 * len(run.values), run.explain()


@pytest.mark.parametrize(
    "f",
    [
        lambda s, t: np.sum(s),
        lambda s, t: np.asarray(s + t),
        lambda s, t: np.asarray(np.add(s, t)),
        lambda s, t: s.iloc[0],
        lambda s, t: np.asarray(s[1:]),
        lambda s, t: np.asarray(s.index),
    ],
)
def test_what_pandas_computes_runs_plainly(f):
    def script(jit):
        g = jit(f)
        for _ in range(3):  # data on which NumPy would agree
            yield g(pd.Series(X), pd.Series(X))
        yield g(pd.Series([1, np.nan, 3], index=[2, 0, 1]), pd.Series(X))

    (warning,) = compare(script).warnings
    assert "pandas" in warning and "test_tables.py" in warning
