"""Activations, as functions and as layers."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor
from nn.inputs import as_float
from nn.module import Module


@ad.operation
def leaky_relu(x: Any, negative_slope: float = 0.01) -> Tensor:
    """x where it is positive, and otherwise `negative_slope * x`."""
    x = as_float(x)
    return ad.where(x > 0, x, x * negative_slope)


@ad.operation
def elu(x: Any, alpha: float = 1.0) -> Tensor:
    """x where it is positive, and otherwise `alpha * (exp(x) - 1)`."""
    x = as_float(x)
    positive = x > 0
    return ad.where(positive, x, np.expm1(ad.where(positive, 0, x)) * alpha)


@ad.operation
def silu(x: Any) -> Tensor:
    """x * sigmoid(x), also called swish."""
    x = as_float(x)
    return x * ad.sigmoid(x)


@ad.operation
def gelu(x: Any, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, which needs SciPy; `approximate="tanh"` does not."""
    x = as_float(x)
    if approximate == "tanh":
        return x * ad.sigmoid(x * (x * x * 0.044715 + 1) * math.sqrt(8 / math.pi))  # (1 + tanh(u / 2)) / 2
    if approximate != "none":
        raise ValueError(f"gelu: approximate must be 'none' or 'tanh', not {approximate!r}.")
    from scipy.special import erf

    return x * (erf(x * math.sqrt(0.5)) + 1) * 0.5


BY_NAME: dict[str, Callable[..., Tensor]] = {
    "elu": elu,
    "gelu": gelu,
    "leaky_relu": leaky_relu,
    "log_softmax": ad.log_softmax,
    "relu": ad.relu,
    "sigmoid": ad.sigmoid,
    "silu": silu,
    "softmax": ad.softmax,
    "softplus": ad.softplus,
    "tanh": ad.tanh,
}


class Identity(Module):
    """Returns its input: a stand-in for a layer that was taken out."""

    def forward(self, x: Any) -> Any:
        return x


class ReLU(Module):
    """max(x, 0), with slope 0 at 0."""

    def forward(self, x: Any) -> Tensor:
        return ad.relu(x)


class Sigmoid(Module):
    """1 / (1 + exp(-x))."""

    def forward(self, x: Any) -> Tensor:
        return ad.sigmoid(x)


class Tanh(Module):
    """The hyperbolic tangent."""

    def forward(self, x: Any) -> Tensor:
        return ad.tanh(x)


class Softplus(Module):
    """log(1 + exp(x))."""

    def forward(self, x: Any) -> Tensor:
        return ad.softplus(x)


class SiLU(Module):
    """x * sigmoid(x)."""

    def forward(self, x: Any) -> Tensor:
        return silu(x)


class LeakyReLU(Module):
    """x where it is positive, and otherwise `negative_slope * x`."""

    def __init__(self, negative_slope: float = 0.01, name: str | None = None) -> None:
        super().__init__(name)
        self.negative_slope = float(negative_slope)

    def forward(self, x: Any) -> Tensor:
        return leaky_relu(x, self.negative_slope)


class ELU(Module):
    """x where it is positive, and otherwise `alpha * (exp(x) - 1)`."""

    def __init__(self, alpha: float = 1.0, name: str | None = None) -> None:
        super().__init__(name)
        self.alpha = float(alpha)

    def forward(self, x: Any) -> Tensor:
        return elu(x, self.alpha)


class GELU(Module):
    """x times the normal distribution function of x, which needs SciPy; `approximate="tanh"` does not."""

    def __init__(self, approximate: str = "none", name: str | None = None) -> None:
        super().__init__(name)
        self.approximate = approximate

    def forward(self, x: Any) -> Tensor:
        return gelu(x, self.approximate)


class Softmax(Module):
    """exp(x), scaled to sum to 1 along `axis`. PyTorch's `dim` means the same."""

    def __init__(self, axis: int = -1, name: str | None = None, *, dim: int | None = None) -> None:
        super().__init__(name)
        self.axis = axis if dim is None else dim

    def forward(self, x: Any) -> Tensor:
        return ad.softmax(x, self.axis)


class LogSoftmax(Softmax):
    """The logarithm of Softmax, accurate where that underflows."""

    def forward(self, x: Any) -> Tensor:
        return ad.log_softmax(x, self.axis)
