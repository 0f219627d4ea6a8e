"""Every layer and loss, with the arguments that PyTorch's of the same name takes too."""

import inspect
from dataclasses import dataclass, field

import numpy as np

import autodiff as ad
import nn

rng = np.random.default_rng(0)


def normal(*shape):
    return rng.normal(size=shape)


@dataclass
class Layer:
    name: str
    args: tuple
    inputs: list
    options: dict = field(default_factory=dict)
    call: dict = field(default_factory=dict)

    def build(self, dtype=np.float64):
        kind = getattr(nn, self.name)
        typed = "dtype" in inspect.signature(kind).parameters or kind is nn.RNN
        layer = kind(*self.args, **self.options, **({"dtype": dtype} if typed else {}))
        for parameter in layer.parameters():  # away from zeros and ones, which hide mistakes
            parameter.assign(parameter + ad.random.normal(0.0, 0.3, parameter.shape))
        return layer

    def __str__(self):
        return "-".join([self.name, *map(str, self.args), *self.options, *self.call])


image, signal, steps = normal(2, 4, 7, 6), normal(2, 4, 9), normal(4, 2, 3)
tokens, memory = normal(3, 2, 4), normal(5, 2, 4)
barred = np.triu(np.ones((3, 5), bool), 2)

LAYERS = [
    Layer("Dense", (4, 4), [tokens]),
    Layer("Dense", (9, 2), [normal(9)], {"bias": False}),
    *(Layer(name, (), [tokens]) for name in ("ReLU", "Sigmoid", "Tanh", "Softplus", "SiLU", "GELU")),
    Layer("Identity", (), [tokens]),
    Layer("GELU", ("tanh",), [tokens]),
    Layer("LeakyReLU", (0.2,), [tokens]),
    Layer("ELU", (0.7,), [tokens]),
    Layer("Softmax", (), [tokens], {"dim": 1}),
    Layer("LogSoftmax", (-1,), [tokens]),
    Layer("Flatten", (), [tokens]),
    Layer("Flatten", (0, 1), [tokens]),
    Layer("Dropout", (0.0,), [tokens]),
    Layer("Embedding", (5, 3), [np.array([[0, 4, 4], [2, 1, 0]])]),
    Layer("Conv1d", (4, 3, 3), [signal]),
    Layer("Conv1d", (4, 6, 2, 2, 1, 3, 2), [signal]),
    Layer("Conv1d", (4, 2, 4), [signal[0]], {"padding": "same", "padding_mode": "reflect"}),
    Layer("Conv1d", (4, 2, 3), [signal], {"padding": 2, "padding_mode": "circular"}),
    Layer("Conv2d", (4, 3, 3), [image], {"padding": 1}),
    Layer("Conv2d", (3, 2, (2, 3), 2, 1), [image[:, :3]]),
    Layer("Conv2d", (2, 4, 2), [image[:, :2]], {"groups": 2}),
    Layer("Conv2d", (4, 2, 1), [image[0]], {"bias": False, "padding": "valid"}),
    Layer("Conv2d", (4, 6, (2, 3), (2, 1), (0, 2), (1, 2), 2), [image]),
    Layer("Conv2d", (4, 4, (3, 2), 2), [image], {"groups": 4, "padding": 1, "padding_mode": "replicate"}),
    Layer("ConvTranspose1d", (4, 2, 3, 2), [signal[0]]),
    Layer("ConvTranspose2d", (4, 3, 4, 2, 1), [normal(2, 4, 3, 2)]),
    Layer("ConvTranspose2d", (4, 6, (2, 3), (3, 1), (1, 0), (2, 1), 2, False, (1, 2)), [normal(2, 4, 2, 3)]),
    Layer("MaxPool1d", (3, 2, 1, 2), [signal]),
    Layer("MaxPool2d", (2,), [image]),
    Layer("MaxPool2d", (2,), [normal(2, 3, 4, 6)]),
    Layer("MaxPool2d", (3, 2, 1), [image], {"ceil_mode": True}),
    Layer("MaxPool2d", (2, 3, 1), [image[0]], {"ceil_mode": True}),
    Layer("AvgPool1d", (3,), [signal]),
    Layer("AvgPool2d", (3, 2, 1), [image]),
    Layer("AvgPool2d", (3, 2, 1, True), [image]),
    Layer("AvgPool2d", (2, 2, 1, True, False), [image]),
    Layer("AdaptiveAvgPool1d", (4,), [signal]),
    Layer("AdaptiveAvgPool2d", ((3, 1),), [image]),
    Layer("BatchNorm1d", (3,), [normal(5, 3)]),
    Layer("BatchNorm1d", (4,), [signal], {"momentum": None, "affine": False}),
    Layer("BatchNorm2d", (4, 1e-3, 0.3), [normal(2, 4, 3, 2)]),
    Layer("BatchNorm2d", (4,), [normal(2, 4, 3, 2)], {"track_running_stats": False}),
    Layer("LayerNorm", (4,), [tokens]),
    Layer("LayerNorm", ((2, 4),), [tokens], {"bias": False}),
    Layer("LayerNorm", (4,), [tokens], {"elementwise_affine": False}),
    Layer("RNN", (3, 2), [steps]),
    Layer("RNN", (3, 2, 2, "relu", False, True), [steps, normal(2, 4, 2)]),
    Layer("GRU", (3, 2), [steps[:, 0], normal(1, 2)], {"batch_first": True}),
    Layer("GRU", (3, 1, 2), [steps[:3]], {"bidirectional": True}),
    Layer("LSTM", (3, 2), [steps], {"batch_first": True}),
    Layer("LSTM", (3, 1, 2), [steps[:2], (normal(4, 2, 1), normal(4, 2, 1))], {"bidirectional": True}),
    Layer("MultiheadAttention", (4, 2), [tokens, memory, memory], call={"attn_mask": barred}),
    Layer("MultiheadAttention", (4, 2), [tokens[:, 0]] * 3, {"batch_first": True}),
    Layer("MultiheadAttention", (4, 1), [tokens] * 3, {"batch_first": True, "bias": False}),
    Layer(
        "MultiheadAttention",
        (4, 2),
        [tokens, normal(5, 2, 3), normal(5, 2, 2)],
        {"kdim": 3, "vdim": 2},
        {
            "attn_mask": normal(4, 3, 5),
            "key_padding_mask": np.array([[0, 0, 0, -np.inf, 0], [0, 1, 0, 0, -np.inf]]),
            "average_attn_weights": False,
        },
    ),
]

scores, shares, chances = normal(6, 3), rng.dirichlet(np.ones(3), 6), rng.uniform(0.05, 0.95, (6, 3))
labels, weight = np.array([0, 2, 1, 1, 2, 2]), np.array([0.5, 2.0, 1.0])

# Our name, PyTorch's, the prediction, the target and the options.
LOSSES = [
    ("mse", "mse_loss", scores, shares, {}),
    ("mae", "l1_loss", scores, shares, {}),
    ("huber", "huber_loss", scores, shares, {"delta": 0.7}),
    ("binary_cross_entropy", None, chances, shares, {}),
    ("binary_cross_entropy", None, chances, shares.round(), {"weight": weight}),
    ("binary_cross_entropy_with_logits", None, scores, shares, {}),
    ("binary_cross_entropy_with_logits", None, scores, shares, {"weight": chances, "pos_weight": weight}),
    ("cross_entropy", None, scores, labels, {}),
    ("cross_entropy", None, scores[0], np.array(2), {}),
    ("cross_entropy", None, normal(2, 3, 3), labels.reshape(2, 3), {}),
    ("cross_entropy", None, scores, labels, {"weight": weight}),
    ("cross_entropy", None, scores, labels, {"label_smoothing": 0.2}),
    ("cross_entropy", None, scores, labels, {"weight": weight, "label_smoothing": 0.2, "ignore_index": 1}),
    ("cross_entropy", None, scores, np.where(labels == 1, -100, labels), {"ignore_index": -100}),
    ("cross_entropy", None, scores, shares, {}),
    ("cross_entropy", None, scores, shares, {"weight": weight, "label_smoothing": 0.2}),
]

OPTIMIZERS = [
    ("SGD", {"lr": 0.1}),
    ("SGD", {"momentum": 0.9, "dampening": 0.3, "weight_decay": 0.1}),
    ("SGD", {"momentum": 0.8, "nesterov": True, "maximize": True}),
    ("Adam", {}),
    ("Adam", {"lr": 0.05, "betas": (0.5, 0.9), "eps": 1e-3, "weight_decay": 0.1, "amsgrad": True}),
    ("Adam", {"betas": (0.0, 0.0)}),
    ("AdamW", {}),
    ("AdamW", {"lr": 0.05, "weight_decay": 0.3, "amsgrad": True, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"alpha": 0.9, "weight_decay": 0.1, "momentum": 0.5, "centered": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.1, "weight_decay": 0.1, "initial_accumulator_value": 0.5}),
    ("Adadelta", {}),
    ("Adadelta", {"lr": 0.5, "rho": 0.8, "weight_decay": 0.1}),
]


def leaves(tree):
    return ad.tree.flatten(tree)[0]


def as_variables(inputs):
    return ad.tree.map_leaves(lambda x: ad.Tensor(x, requires_grad=x.dtype.kind == "f"), inputs)


def mixed(outputs, convert=lambda array: array):
    """One number that depends on every output in its own way."""
    arrays = leaves(outputs)
    weights = [np.sin(np.arange(1.0, np.prod(y.shape) + 1)).reshape(tuple(y.shape)) for y in arrays]
    return sum((y * convert(w)).sum() for y, w in zip(arrays, weights))
