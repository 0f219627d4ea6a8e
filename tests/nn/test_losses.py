import math

import numpy as np
import pytest

import autodiff as ad
import nn
from tests.nn.cases import LOSSES, mixed, normal

ELEMENTWISE = [nn.mse, nn.mae, nn.huber, nn.binary_cross_entropy, nn.binary_cross_entropy_with_logits]


@pytest.fixture(params=["plain", "jit"])
def value_and_grad(request):
    def run(function, *args):
        both = ad.value_and_grad(function)
        if request.param == "jit":
            both = ad.jit(both, strict=True)
            for _ in range(3):
                both(*args)
            assert both.executables
        return both(*args)

    return run


@pytest.mark.parametrize(("name", "_", "prediction", "target", "options"), LOSSES)
def test_gradcheck_and_dtype(name, _, prediction, target, options):
    loss = getattr(nn, name)
    for reduction in "mean", "none":
        ad.gradcheck(lambda x, r=reduction: mixed(loss(x, target, r, **options)), prediction)
    if target.dtype.kind == "f" and 0 < target.min() <= target.max() < 1:
        ad.gradcheck(lambda t: loss(prediction, t, **options), target)
    assert loss(prediction.astype(np.float32), target, **options).dtype == np.float32


@pytest.mark.parametrize("loss", [*ELEMENTWISE, nn.accuracy])
def test_a_column_is_matched_row_by_row(loss):
    p, t = np.array([0.2, 0.7, 0.9]), np.array([0, 1, 0])
    assert loss(p[:, None], t).item() == loss(p, t[:, None]).item() == loss(p, t).item()


@pytest.mark.parametrize("loss", ELEMENTWISE)
@pytest.mark.parametrize("shapes", [((3, 1), (1, 3)), ((3, 3), (3,)), ((3, 2), (3, 1)), ((3,), ())])
def test_other_mismatches_are_errors(loss, shapes):
    with pytest.raises(ValueError, match=f"^{loss.__name__}: the prediction has shape"):
        loss(np.zeros(shapes[0]), np.zeros(shapes[1]))


@pytest.mark.parametrize("target", [[1, 0, 0], [[1.0, 0.0, 0.0]], 0, [0], [[0]], [0.0]])
def test_cross_entropy_with_an_impossible_class(value_and_grad, target):
    logits = np.array([0, 0, -np.inf])
    logits = logits if target in ([1, 0, 0], 0) else logits[None]
    value, gradient = value_and_grad(nn.cross_entropy, logits, np.array(target))
    assert value == pytest.approx(math.log(2)) and gradient.ravel().tolist() == [-0.5, 0.5, 0]


@pytest.mark.parametrize(("dtype", "column"), [(np.float32, ad.Tensor.flatten), (float, lambda p: p[:, 0])])
def test_a_saturated_sigmoid_keeps_its_loss_and_gradient(value_and_grad, dtype, column):
    def loss(z, t):
        return nn.binary_cross_entropy(column(ad.sigmoid(z)), t, "sum")

    z, t = np.array([[40], [-900], [900], [np.inf]], dtype), np.array([0, 1, 1, 1])
    value, gradient = value_and_grad(loss, z, t)
    assert value == 940 and gradient.ravel().tolist() == [1, -1, 0, 0]


def test_certain_probabilities_stay_finite(value_and_grad):
    p, t = np.float32([0, 1, 0, 1]), np.array([0, 1, 1, 0])
    value, gradient = value_and_grad(lambda p, t: nn.binary_cross_entropy(p, t, "sum"), p, t)
    assert value == 200 and np.isfinite(gradient).all() and np.sign(gradient).tolist() == [1, -1, -1, 1]


def test_float16_does_not_overflow():
    assert nn.mse(np.ones(100_000, np.float16), np.zeros(100_000)).item() == 1
    assert nn.binary_cross_entropy(np.float16([0]), [1]).item() == 100


def test_huber_of_a_huge_error():
    assert ad.value_and_grad(nn.huber)(np.float32([2.0**100]), [0])[0] == 2.0**100


@pytest.mark.parametrize("label", [-1, -100, 3, 0.5, np.nan])
@pytest.mark.parametrize("function", [nn.cross_entropy, nn.accuracy])
def test_a_label_outside_the_classes(function, label):
    with pytest.raises(ValueError, match=f"^{function.__name__}: the label {label} is not one of the 3"):
        function(normal(2, 3), np.array([0, label]))


def test_bytes_as_indices_and_labels(value_and_grad):
    table, codes = nn.Embedding(256, 300), np.uint8([0, 255])

    def loss(scale, codes):
        return nn.cross_entropy(table(codes) * scale, codes, ignore_index=-100)

    with ad.no_grad():
        assert value_and_grad(loss, np.float32(0), codes)[0] == pytest.approx(math.log(300))


def test_a_bad_label_is_caught_in_compiled_code():
    loss, logits = ad.jit(nn.cross_entropy, strict=True), normal(2, 3)
    for _ in range(4):
        loss(logits, np.array([0, 2]))
    assert loss.executables
    with pytest.raises(ValueError, match="the label -1"):
        loss(logits, np.array([0, -1]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.binary_cross_entropy([0.5, 0.5], [1, -1]), "targets must be from 0 to 1, but one is -1"),
        (lambda: nn.binary_cross_entropy_with_logits([0.5], [2]), "targets must be from 0 to 1"),
        (lambda: nn.binary_cross_entropy([1.5], [1]), "binary_cross_entropy_with_logits"),
        (lambda: nn.binary_cross_entropy([0.5], [1], weight=[1, 2]), "must broadcast"),
        (lambda: nn.cross_entropy(normal(2, 4, 3), np.zeros((2, 4), int)), "pass axis=-1"),
        (lambda: nn.cross_entropy(normal(2, 3), [0, 1], weight=[1, 2]), "each of 3 classes"),
        (lambda: nn.cross_entropy(normal(2, 1), [0, 1]), "not one of the 1 classes"),
        (lambda: nn.cross_entropy(normal(1, 3), [[0, 2, 1]]), "probabilities"),
        (lambda: nn.mse([1.0], [1.0], "average"), "reduction must be"),
        (lambda: nn.accuracy(normal(1, 3), [[1, 0, 1]]), "independent labels"),
        (lambda: nn.mse([], []), "empty"),
    ],
)
def test_clear_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_accuracy():
    scores = np.array([[2, 1, 0], [0, 3, 1], [0, 1, 2], [5, 1, 0]])
    labels = np.array([0, 1, 0, 0])
    assert nn.accuracy(scores, labels).item() == nn.accuracy(scores, np.eye(3)[labels]).item() == 0.75
    assert nn.accuracy([[0.2], [0.6], [0.7], [0.4]], [0, 1, 1, 1]).item() == 0.75
    assert nn.accuracy([-1, 0.2], [False, True]).item() == 1
    assert nn.accuracy([0.1, 0.3], [0, 1], threshold=0.2).item() == 1
