import copy
import signal

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.cases import normal

pytestmark = pytest.mark.filterwarnings("error::autodiff.CompileWarning")
X = normal(41, 3)
Y = X @ [1.0, -2.0, 0.5]


def fit(model, x=X, y=Y, **options):
    defaults = {"loss": nn.mse, "optimizer": nn.SGD(lr=0.1), "epochs": 3, "progress": False, "jit": False}
    return nn.fit(model, x, y, **defaults | options)


class Spy(nn.Module):
    """Notes the first column of each batch, and the mode that it came in."""

    def __init__(self):
        self.layer, self.calls = nn.Dense(3, 1, dtype=np.float64), []

    def forward(self, x):
        self.calls.append((self.training, x[:, 0].tolist()))
        return self.layer(x)


def test_a_users_model_compiles_and_trains_as_it_does_plainly():
    class Net(nn.Module):
        def __init__(self):
            self.layers = [
                nn.Dense(3, 8, dtype=np.float64),
                nn.BatchNorm1d(8, dtype=np.float64),
                nn.Dropout(),
            ]
            self.out = ad.variable(np.zeros(8))

        def forward(self, x, scale):
            for layer in self.layers:
                x = layer(x)
            return x @ self.out * scale

    def run(jit):
        ad.seed(1)
        x, options = (X, np.ones(len(X))), {"batch_size": 10, "validation": 0.25, "metrics": ["mae"]}
        return fit(Net(), x, optimizer=nn.SGD(lr=0.02), epochs=12, jit=jit, **options)

    plain, compiled = run(False), run(True)
    assert list(plain) == ["loss", "mae", "val_loss", "val_mae"] and plain["val_loss"][-1] < Y.var() / 4
    np.testing.assert_allclose(list(compiled.values()), list(plain.values()), rtol=1e-9)


def test_an_impure_model_warns_and_runs_once_a_batch():
    model = Spy()
    with pytest.warns(ad.CompileWarning):
        fit(model, batch_size=5, jit=True)
    assert len(model.calls) == 3 * 9


def test_each_epoch_takes_every_row_once_in_a_new_order():
    model = Spy().eval()
    fit(model, epochs=2, batch_size=16)
    assert [(mode, len(rows)) for mode, rows in model.calls] == [(True, 16), (True, 16), (True, 9)] * 2
    first, second = ([v for _, rows in model.calls[i : i + 3] for v in rows] for i in (0, 3))
    assert first != second and sorted(first) == sorted(second) == sorted(X[:, 0])
    assert not model.training


def test_held_out_rows_are_never_trained_on():
    model = Spy()
    for _ in range(2):
        fit(model, validation=0.25)
    trained, held = (
        {v for mode, rows in model.calls if mode is wanted for v in rows} for wanted in (True, False)
    )
    assert (len(trained), len(held), trained & held) == (31, 10, set())


def test_losses_and_metrics_cover_the_whole_epoch():
    def worst(prediction, target):
        return np.abs(prediction[:, 0] - target).max()

    model = nn.Dense(3, 1, dtype=np.float64)
    history = fit(model, optimizer=nn.SGD(lr=0), batch_size=16, metrics=[worst], validation=(X[:20], Y[:20]))
    errors = np.abs(model.predict(X)[:, 0] - Y)
    expected = [np.mean(errors**2), errors.max(), np.mean(errors[:20] ** 2), errors[:20].max()]
    assert [values[0] for values in history.values()] == pytest.approx(expected)


def test_a_model_with_two_outputs():
    def first(prediction, target):
        return nn.mse(prediction[0], target)

    model = nn.Sequential(nn.Dense(3, 1), lambda y: (y, y * 2))
    history = fit(model, loss=first, metrics=[first], batch_size=16, jit=True)
    assert history["first"] == pytest.approx(history["loss"])
    assert [y.shape for y in model.predict(X, batch_size=16)] == [(41, 1)] * 2


def test_batch_norm_gets_no_batch_of_one_and_a_frozen_one_stays_frozen():
    model = nn.Sequential(nn.BatchNorm1d(3).eval(), nn.BatchNorm1d(3), nn.Dense(3, 1))
    fit(model, batch_size=10)
    assert [layer.num_batches_tracked.item() for layer in model[:2]] == [0, 12]


@pytest.mark.parametrize("jit", [False, True])
def test_early_stopping_restores_the_best_weights(jit):
    model = nn.Dense(3, 1, init=np.zeros)
    history = fit(model, optimizer=nn.SGD(lr=0.05), epochs=100, validation=(X, Y / 2), patience=4, jit=jit)
    losses = history["val_loss"]
    assert 2 < history.best_epoch == np.argmin(losses) == len(losses) - 5
    assert nn.mse(model(X), Y / 2).item() == pytest.approx(min(losses))


def test_the_callback_sees_each_epoch_and_can_stop():
    seen = []
    history = fit(nn.Dense(3, 1), epochs=9, callback=lambda *call: seen.append(call) or call[0] == 1)
    assert seen == [(0, {"loss": history["loss"][0]}), (1, {"loss": history["loss"][1]})]


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
@pytest.mark.parametrize("jit", [False, True])
def test_ctrl_c_leaves_a_whole_number_of_steps(jit):
    def arm(epoch, values):
        if epoch == 4:
            signal.setitimer(signal.ITIMER_REAL, 0.003)

    model = nn.Sequential(nn.Dense(3, 4, "tanh", dtype=np.float64), nn.Dense(4, 1, dtype=np.float64)).eval()
    twin, optimizer = copy.deepcopy(model), nn.Adam(model)
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        for _ in range(2 if jit else 10):
            with pytest.raises(KeyboardInterrupt):
                fit(model, optimizer=optimizer, epochs=10**6, callback=arm, jit=jit)
    finally:
        signal.signal(signal.SIGALRM, previous)
    (steps,) = {t.item() for key, t in optimizer.state_dict()["state"].items() if key.endswith("/step")}
    fit(twin, optimizer=nn.Adam(), epochs=int(steps))
    np.testing.assert_allclose(model.predict(X), twin.predict(X), atol=1e-9)
    assert not model.training


def test_the_bar_and_the_plot(capsys):
    pytest.importorskip("matplotlib").use("agg")
    history = fit(nn.Dense(3, 1), batch_size=16, progress=True, validation=0.2, metrics={"off": nn.mae})
    assert "epoch 3/3: 100%" in capsys.readouterr().err
    losses, metric = history.plot().axes
    assert list(losses.lines[1].get_ydata()) == history["val_loss"] and metric.get_ylabel() == "off"


def test_train_step_is_one_update():
    model, optimizer = nn.Dense(3, 1), nn.SGD(lr=0.1)
    expected = fit(copy.deepcopy(model), epochs=6)["loss"]
    step = ad.jit(nn.train_step, strict=True)
    losses = [step(model, X, Y, loss=nn.mse, optimizer=optimizer).item() for _ in range(6)]
    assert losses == pytest.approx(expected, rel=1e-5) and step.executables


def test_pandas():
    pd = pytest.importorskip("pandas")
    table = pd.DataFrame({"a": X[:3, 0], "b": pd.array([1, 2, 3], "Int64"), "c": [True, False, True]})
    table.index = ["p", "q", "r"]
    y, model = pd.Series(Y[:3], table.index, name="price"), nn.Dense(3, 1)
    plain = table.to_numpy(float)
    assert fit(copy.deepcopy(model), table, y) == fit(model, plain, Y[:3])
    assert np.array_equal(model.predict(table), model.predict(plain))
    for change, message in [
        ({"a": [1, np.nan, 2]}, r"x has a missing value in row 1 \(index q\), column 'a'"),
        ({"b": pd.array([1, 2, None], "Int64")}, "missing value in row 2 .*column 'b'"),
        ({"c": ["u", "v", "w"]}, "x has 'u' in row 0 .*column 'c'"),
        ({"c": pd.Categorical(["u", "v", "w"])}, "column 'c'"),
        ({"b": pd.date_range("2020", periods=3)}, "column 'b'"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(model, table.assign(**change), y)
    with pytest.raises(ValueError, match=r"y has 'cat' in row 0 .*column 'price'"):
        fit(model, table, y.map(lambda _: "cat"))
    with pytest.raises(ValueError, match="has the columns"):
        fit(model, table, y, validation=(table[["b", "a", "c"]], y))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": [[1, 2, 3], [4, None, 6]], "y": [1, 2]}, "x has a missing value in row 1, column 1"),
        ({"x": [[1, 2, 3], [4, 5, "six"]], "y": [1, 2]}, "x has 'six' in row 1, column 2"),
        ({"x": np.ma.masked_equal(np.eye(3), 1), "y": [1, 2, 3]}, "missing value in row 0, column 0"),
        ({"validation": (X[:2], [0, np.inf])}, "validation y has inf in row 1"),
        ({"y": Y[1:]}, "x has 41 and y has 40"),
        ({"x": X[:0]}, "x has no rows"),
        ({"validation": 1.0}, "leaves one side empty"),
        ({"batch_size": 0}, "batch_size must be"),
        ({"loss": "mse"}, "such as nn.mse"),
        ({"optimizer": nn.Adam}, "must be an instance"),
        ({"metrics": ["f1"]}, "one of accuracy"),
        ({"metrics": [lambda p, t: 0, lambda p, t: 1]}, "two metrics have one name"),
    ],
)
def test_clear_errors(options, message):
    with pytest.raises((ValueError, TypeError), match=f"^fit: .*{message}"):
        fit(nn.Dense(3, 1), **options)
