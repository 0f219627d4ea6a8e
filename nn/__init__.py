"""Neural networks on autodiff: layers, losses, optimizers, training and checkpoints."""

from typing import TYPE_CHECKING, NoReturn

from nn import init, optim
from nn.activations import (
    ELU,
    GELU,
    Identity,
    LeakyReLU,
    LogSoftmax,
    ReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softplus,
    Tanh,
    elu,
    gelu,
    leaky_relu,
    silu,
)
from nn.attention import MultiheadAttention
from nn.checkpoints import load, save
from nn.containers import Sequential
from nn.convolution import Conv1d, Conv2d, ConvTranspose1d, ConvTranspose2d
from nn.distributed.optimizer import Distributed
from nn.history import History
from nn.layers import Dense, Dropout, Embedding, Flatten, dropout
from nn.losses import (
    accuracy,
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    cross_entropy,
    huber,
    mae,
    mse,
)
from nn.module import Module
from nn.normalization import BatchNorm, BatchNorm1d, BatchNorm2d, LayerNorm
from nn.optim import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    AdamW,
    CosineSchedule,
    Optimizer,
    RMSprop,
    StepSchedule,
    WarmupSchedule,
    clip_grad_norm_,
    clip_grad_value_,
)
from nn.pooling import AdaptiveAvgPool1d, AdaptiveAvgPool2d, AvgPool1d, AvgPool2d, MaxPool1d, MaxPool2d
from nn.recurrent import GRU, LSTM, RNN
from nn.training import fit, train_step

__all__ = [
    "ELU",
    "GELU",
    "GRU",
    "LSTM",
    "RNN",
    "SGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AvgPool1d",
    "AvgPool2d",
    "BatchNorm",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv1d",
    "Conv2d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "CosineSchedule",
    "Dense",
    "Distributed",
    "Dropout",
    "Embedding",
    "Flatten",
    "History",
    "Identity",
    "LayerNorm",
    "LeakyReLU",
    "LogSoftmax",
    "MaxPool1d",
    "MaxPool2d",
    "Module",
    "MultiheadAttention",
    "Optimizer",
    "RMSprop",
    "ReLU",
    "Sequential",
    "SiLU",
    "Sigmoid",
    "Softmax",
    "Softplus",
    "StepSchedule",
    "Tanh",
    "WarmupSchedule",
    "accuracy",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "clip_grad_norm_",
    "clip_grad_value_",
    "cross_entropy",
    "dropout",
    "elu",
    "fit",
    "gelu",
    "huber",
    "init",
    "leaky_relu",
    "load",
    "mae",
    "mse",
    "optim",
    "save",
    "silu",
    "train_step",
]

_OUR_SPELLING = {
    "Linear": "nn.Dense(n_in, n_out), whose weight has shape (n_in, n_out)",
    "Parameter": "ad.variable(data)",
    **dict.fromkeys(["ModuleList", "ParameterList"], "a plain list"),
    **dict.fromkeys(["ModuleDict", "ParameterDict"], "a plain dict"),
    **dict.fromkeys(["MSELoss", "mse_loss"], "the function nn.mse(prediction, target)"),
    **dict.fromkeys(["L1Loss", "l1_loss"], "the function nn.mae(prediction, target)"),
    **dict.fromkeys(["HuberLoss", "SmoothL1Loss"], "the function nn.huber(prediction, target)"),
    **dict.fromkeys(
        ["CrossEntropyLoss", "NLLLoss", "nll_loss"], "the function nn.cross_entropy(logits, target)"
    ),
    "BCELoss": "the function nn.binary_cross_entropy(prediction, target)",
    "BCEWithLogitsLoss": "the function nn.binary_cross_entropy_with_logits(logits, target)",
    "functional": "the functions of nn and autodiff themselves, such as nn.cross_entropy and ad.relu",
    **{name: f"ad.{name}" for name in ("relu", "sigmoid", "tanh", "softmax", "log_softmax", "softplus")},
    **dict.fromkeys(
        ["parallel", "DataParallel", "DistributedDataParallel"],
        "nn.fit(..., distributed=True), or nn.Distributed(optimizer, model)",
    ),
    "max_pool2d": "the layer nn.MaxPool2d",
    "avg_pool2d": "the layer nn.AvgPool2d",
    "utils": "nn.clip_grad_norm_, or the optimizer's clip_norm=",
    **dict.fromkeys(["StepLR", "lr_scheduler"], "the optimizer's schedule=nn.StepSchedule(step_size, gamma)"),
    "CosineAnnealingLR": "the optimizer's schedule=nn.CosineSchedule(steps)",
    "LinearLR": "the optimizer's schedule=nn.WarmupSchedule(steps)",
}


def _missing(name: str) -> NoReturn:
    advice = f". Use {_OUR_SPELLING[name]}." if name in _OUR_SPELLING else ""
    raise AttributeError(f"module 'nn' has no attribute {name!r}{advice}")


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name
    __getattr__ = _missing
