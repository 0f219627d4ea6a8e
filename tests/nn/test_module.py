from concurrent.futures import ThreadPoolExecutor
from dataclasses import make_dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.cases import normal


class Mixed(nn.Module):
    def __init__(self):  # with no call of super().__init__, which is optional
        self.stack = [nn.Dense(2, 2), (nn.Dense(2, 2, bias=False),)]
        self.heads = {"again": self.stack[0]}
        self.heads["gain"] = ad.variable(2.0)
        self.offset, self._table = ad.Tensor([1.0, 2.0]), ad.Tensor([3.0])
        self.stack[0].owner = self

    def forward(self, x):
        self.seen = self.stack[1][0](self.stack[0](x))
        return self.heads["again"](self.seen) * self.heads["gain"] + self.offset


def test_layers_in_lists_and_dicts_count_once():
    model = Mixed()
    keys = ["heads.gain", "stack.0.weight", "stack.0.bias", "stack.1.0.weight"]
    assert [key for key, _ in model.named_parameters()] == keys
    assert len(model.modules()) == 3
    model(normal(3, 2))
    model.predict(normal(3, 2))
    assert set(model.state_dict()) == {*keys, "heads.again.weight", "heads.again.bias", "offset"}
    assert not any(module.training for module in model.eval().modules())


def test_layers_in_dataclasses_count():
    model = nn.Module()
    model.parts = make_dataclass("Parts", ["first", "rest"])(
        nn.Dense(1, 1), SimpleNamespace(gain=ad.variable(1))
    )
    assert set(model.state_dict()) == {"parts.first.weight", "parts.first.bias", "parts.rest.gain"}


def test_a_scaled_variable_is_not_mistaken_for_a_parameter():
    class Scaled(nn.Module):
        def __init__(self):
            self.weight = ad.variable(normal(2, 2)) * 0.1

    with pytest.raises(ValueError, match="Scaled: weight is the result of an operation"):
        Scaled()


def test_a_shared_parameter_is_updated_once():
    layer = nn.Dense(1, 1, bias=False, init=np.ones)
    optimizer = nn.SGD(nn.Sequential(layer, layer).parameters() + layer.parameters(), lr=0.25)
    optimizer.minimize(layer(layer([1.0])).sum())
    assert layer.weight.item() == 1 - 0.25 * 2


def test_freezing():
    model, x = nn.Sequential(nn.Dense(2, 2), nn.BatchNorm1d(2), nn.Dense(2, 1)), normal(4, 2)
    model[0].freeze()
    model[2].weight.requires_grad = False
    optimizer = nn.SGD(model.parameters(), lr=0.1, weight_decay=0.1)

    def moved():
        before = model.state_dict()
        optimizer.minimize((model(x) - 1).square().sum())
        return {key for key, p in model.named_parameters() if (p != before[key]).any()}

    assert moved() == {"1.weight", "1.bias", "2.bias"}
    assert "13 parameters, 5 trainable" in model.summary()
    model.unfreeze()
    assert moved() >= {"0.weight", "2.weight"} and not model[1].running_mean.requires_grad


def test_state_dict_is_a_snapshot_and_loading_copies():
    layer = nn.Dense(2, 1, init=np.ones)
    state, given = layer.state_dict(), {"weight": np.float32([[2], [3]]), "bias": [4]}
    layer.load_state_dict(given)
    given["weight"][:] = 9
    assert state["weight"].tolist() == [[1], [1]] and layer([1, 1]).item() == 9
    layer.load_state_dict({"bias": [0], "other": 1}, strict=False)
    assert layer([1, 1]).item() == 5


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"extra": 1}, "no place for 'extra'"),
        ({"offset": np.zeros(3)}, r"'offset' has shape \(2,\)"),
        ({"offset": ["a", "b"]}, "'offset' holds float64"),
        ({"heads.again.bias": np.ones(2)}, "one shared Tensor"),
    ],
)
def test_a_mismatched_state_changes_nothing(change, message):
    model = Mixed()
    before = model.stack[0].weight.tolist()
    with pytest.raises(ValueError, match=message):
        model.load_state_dict(Mixed().state_dict() | change)
    assert model.stack[0].weight.tolist() == before


def test_sequential_indexing():
    first, last = nn.Dense(2, 3, name="in"), nn.Dense(3, 1)
    model = nn.Sequential(first, ad.relu).append(last)
    assert model["in"] is model[0] is first and model[-1] is last and list(model[1:]) == [ad.relu, last]
    model["in"] = nn.Dense(2, 3)
    assert list(model.state_dict()) == ["in.weight", "in.bias", "2.weight", "2.bias"]
    with pytest.raises(KeyError, match="The layers are in, 1, 2"):
        model["out"]
    with pytest.raises(ValueError, match="two layers have the name 'in'"):
        model.append(first)
    with pytest.raises(TypeError, match=r"Write ReLU\(\)"):
        nn.Sequential(nn.ReLU)
    with pytest.raises(TypeError, match=r"nn.Sequential\(\*layers\)"):
        nn.Sequential([first, last])


def test_predict_evaluates_and_puts_the_modes_back():
    model, x = nn.Sequential(nn.Dropout(), nn.BatchNorm1d(2).eval()), normal(5, 2)
    y = model.predict(x, batch_size=2)
    assert type(y) is np.ndarray and np.allclose(y, x, atol=1e-4)
    with pytest.raises(ValueError, match="expects an input"):
        model.predict(normal(5, 3))
    assert [module.training for module in model.modules()] == [True, True, False]


def test_predict_from_two_threads():
    model, x = nn.Sequential(*[nn.Dropout() for _ in range(30)], np.sort, nn.Dropout()), np.ones(20_000)
    with ThreadPoolExecutor(2) as pool:
        assert all(np.array_equal(y, x) for y in pool.map(model.predict, [x] * 40))


def test_printing_and_pictures_use_the_layers_names():
    class Net(nn.Module):
        def __init__(self):
            self.encoder = nn.Sequential(nn.Dense(2, 3, "relu", name="wide"), nn.Dropout(0.1))

        def forward(self, x):
            return self.encoder(x)

    model = Net()
    assert repr(model).splitlines() == [
        "Net()",
        "  encoder: Sequential()",
        "    wide: Dense(2, 3, relu, name='wide')",
        "    1: Dropout(p=0.1)",
    ]
    assert "weight (2, 3), bias (3,)" in model.summary() and "[0. 0. 0.]" in model.summary(weights=True)
    source = ad.draw(model(normal(1, 2))).source
    assert all(word in source for word in ("encoder", "wide", "Dropout"))


@pytest.mark.parametrize(
    ("theirs", "ours"), [("Linear", "nn.Dense"), ("Parameter", "ad.variable"), ("MSELoss", "nn.mse")]
)
def test_other_libraries_names_give_ours(theirs, ours):
    with pytest.raises(AttributeError, match=ours):
        getattr(nn, theirs)


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.GRU(2, 3, batch_first=True),  # its last state has the batch on axis 1
        lambda: nn.GRU(2, 3, num_layers=2, batch_first=True),
        lambda: nn.Sequential(nn.GRU(2, 3), lambda out: out[0]),  # axis 0 is time
    ],
)
def test_predict_refuses_to_cut_what_is_not_a_batch(make):
    with pytest.raises(ValueError, match="batch_size"):
        make().predict(np.ones((4, 2, 2)), batch_size=2)


def test_predict_cuts_a_batch_that_is_moved_inside_or_squeezed():
    x = np.random.default_rng(0).normal(size=(5, 4, 2))
    layers = (lambda x: x.swapaxes(0, 1), nn.GRU(2, 1), lambda out: out[0][-1].squeeze())
    model = nn.Sequential(*layers)
    np.testing.assert_allclose(model.predict(x, batch_size=2), model.predict(x), atol=1e-6)


@pytest.mark.parametrize("p", [-1.0, 50, np.nan])
def test_dropout_refuses_what_is_no_probability(p):
    with pytest.raises(ValueError, match="from 0 to 1"):
        nn.dropout(np.ones(3), p)
