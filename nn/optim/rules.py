"""The optimizers, each a rule for one parameter, with PyTorch's options and arithmetic.

See `Optimizer` for `params` and for the keywords that all take: schedule, clip_norm, clip_value, maximize.
Rates and step counts are float64, and are cast before they meet an array, which would otherwise widen.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import float64

from nn.optim.bundles import elementwise
from nn.optim.optimizer import Optimizer


def _decayed(group: Any, value: Any, gradient: Any) -> Any:
    return gradient + value * group.weight_decay if group.weight_decay else gradient


def _cast(number: Any, like: Any) -> Any:
    """A Python float takes the dtype of what it meets."""
    return float(number) if type(number) is float64 else number.astype(like.dtype)


def _average(old: Any, new: Any, memory: float) -> Any:
    return old * memory + new * (1 - memory)


class SGD(Optimizer):
    """Gradient descent, with optional momentum, plain or Nesterov's."""

    def __init__(
        self,
        params: Any = None,
        lr: float = 1e-3,
        momentum: float = 0.0,
        dampening: float = 0.0,
        weight_decay: float = 0.0,
        nesterov: bool = False,
        **common: Any,
    ) -> None:
        options = dict(lr=lr, momentum=momentum, dampening=dampening, weight_decay=weight_decay)
        super().__init__(params, options | {"nesterov": nesterov}, **common)

    @staticmethod
    def slots(group: Any) -> dict[str, float]:
        if group.nesterov and (group.dampening or not group.momentum):
            raise ValueError("SGD: nesterov needs a momentum and no dampening.")
        return {"momentum_buffer": 0, "step": 0} if group.momentum else {}

    @elementwise
    def update(self, group: Any, lr: Any, value: Any, gradient: Any, *state: Any) -> tuple[Any, ...]:
        gradient = _decayed(group, value, gradient)
        if state:
            velocity, step = state
            push = gradient
            if group.dampening:  # the first gradient is taken whole
                push = gradient * _cast(1 - np.sign(step) * group.dampening, value)
            velocity = velocity * group.momentum + push
            gradient = gradient + velocity * group.momentum if group.nesterov else velocity
            state = velocity, step + 1
        return value - _cast(lr, value) * gradient, *state


class Adam(Optimizer):
    """Steps scaled by running means of the gradient and its square. `amsgrad` uses the largest so far."""

    def __init__(
        self,
        params: Any = None,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        amsgrad: bool = False,
        *,
        decoupled_weight_decay: bool = False,
        **common: Any,
    ) -> None:
        options = dict(lr=lr, betas=betas, eps=eps, weight_decay=weight_decay, amsgrad=amsgrad)
        super().__init__(params, options | {"decoupled_weight_decay": decoupled_weight_decay}, **common)

    @staticmethod
    def slots(group: Any) -> dict[str, float]:
        return dict.fromkeys(["step", "exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * group.amsgrad, 0)

    @elementwise
    def update(self, group: Any, lr: Any, value: Any, gradient: Any, *state: Any) -> tuple[Any, ...]:
        step, mean, square, *peak = state
        beta1, beta2 = group.betas
        if group.weight_decay and group.decoupled_weight_decay:
            value = value * _cast(1 - lr * group.weight_decay, value)
        else:
            gradient = _decayed(group, value, gradient)
        step = step + 1
        mean = _average(mean, gradient, beta1)
        spread = square = _average(square, gradient * gradient, beta2)
        if peak:
            spread = peak[0] = np.maximum(peak[0], square)
        # Both corrections for the zero start go into two scalars, which saves a pass over the arrays.
        correction = np.sqrt(1 - beta2**step)
        size, eps = _cast(lr * correction / (1 - beta1**step), value), _cast(correction * group.eps, value)
        return value - size * (mean / (np.sqrt(spread) + eps)), step, mean, square, *peak


class AdamW(Adam):
    """Adam whose weight decay shrinks the weights directly, not through the gradient."""

    def __init__(
        self,
        params: Any = None,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        **common: Any,
    ) -> None:
        super().__init__(params, lr, betas, eps, weight_decay, amsgrad, decoupled_weight_decay=True, **common)


class RMSprop(Optimizer):
    """Steps divided by the gradient's running root mean square, or if `centered` its standard deviation."""

    def __init__(
        self,
        params: Any = None,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        momentum: float = 0.0,
        centered: bool = False,
        **common: Any,
    ) -> None:
        options = dict(lr=lr, alpha=alpha, eps=eps, weight_decay=weight_decay, momentum=momentum)
        super().__init__(params, options | {"centered": centered}, **common)

    @staticmethod
    def slots(group: Any) -> dict[str, float]:
        extra = ["grad_avg"] * group.centered + ["momentum_buffer"] * bool(group.momentum)
        return dict.fromkeys(["square_avg", *extra], 0)

    @elementwise
    def update(self, group: Any, lr: Any, value: Any, gradient: Any, *state: Any) -> tuple[Any, ...]:
        gradient, new = _decayed(group, value, gradient), list(state)
        spread = new[0] = _average(new[0], gradient * gradient, group.alpha)
        if group.centered:
            new[1] = _average(new[1], gradient, group.alpha)
            spread = np.maximum(spread - new[1] * new[1], 0)  # rounding can take a variance below 0
        move = gradient / (np.sqrt(spread) + group.eps)
        if group.momentum:
            move = new[-1] = new[-1] * group.momentum + move
        return value - _cast(lr, value) * move, *new


class Adagrad(Optimizer):
    """Steps divided by the root of the sum of all squared gradients so far."""

    def __init__(
        self,
        params: Any = None,
        lr: float = 1e-2,
        lr_decay: float = 0.0,
        weight_decay: float = 0.0,
        initial_accumulator_value: float = 0.0,
        eps: float = 1e-10,
        **common: Any,
    ) -> None:
        options = dict(lr=lr, lr_decay=lr_decay, weight_decay=weight_decay, eps=eps)
        super().__init__(params, options | {"initial_accumulator_value": initial_accumulator_value}, **common)

    @staticmethod
    def slots(group: Any) -> dict[str, float]:
        return {"step": 0, "sum": group.initial_accumulator_value}

    @elementwise
    def update(self, group: Any, lr: Any, value: Any, gradient: Any, *state: Any) -> tuple[Any, ...]:
        gradient, (step, total) = _decayed(group, value, gradient), state
        total = total + gradient * gradient
        size = _cast(lr / (1 + step * group.lr_decay), value)
        return value - size * (gradient / (np.sqrt(total) + group.eps)), step + 1, total


class Adadelta(Optimizer):
    """Steps scaled by the ratio of the recent steps' size to the recent gradients'."""

    def __init__(
        self,
        params: Any = None,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0.0,
        **common: Any,
    ) -> None:
        super().__init__(params, dict(lr=lr, rho=rho, eps=eps, weight_decay=weight_decay), **common)

    @staticmethod
    def slots(group: Any) -> dict[str, float]:
        return {"square_avg": 0, "acc_delta": 0}

    @elementwise
    def update(self, group: Any, lr: Any, value: Any, gradient: Any, *state: Any) -> tuple[Any, ...]:
        gradient, (square, moved) = _decayed(group, value, gradient), state
        square = _average(square, gradient * gradient, group.rho)
        move = np.sqrt(moved + group.eps) / np.sqrt(square + group.eps) * gradient
        return value - _cast(lr, value) * move, square, _average(moved, move * move, group.rho)
