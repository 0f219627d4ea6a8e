"""Relatives of exp and log: the logistic function, entropies and the Box-Cox transform."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import special as sp

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.activation import logistic
from autodiff.ops.scientific.special.declaring import declare

declare(sp.expit, lambda g, out, x: g * (out * logistic(-x)))
declare(sp.log_expit, lambda g, out, x: g * logistic(-x))
declare(sp.logit, lambda g, out, p: g / (p * (1 - p)))
declare(sp.expm1, lambda g, out, x: g * np.exp(x))
declare(sp.log1p, lambda g, out, x: g / (1 + x))


def _over(x: Any, y: Any) -> Any:
    """x / y, with 0 / 0 as 0: these functions are constant in y while x is 0."""
    return x / np.where((x == 0) & (y == 0), 1, y)


declare(sp.xlogy, lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _over(x, y))
declare(sp.xlog1py, lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _over(x, 1 + y))
declare(sp.entr, lambda g, out, x: g * (-1 - np.log(x)))
declare(
    sp.rel_entr, lambda g, out, x, y: g * (1 + np.log(x) - np.log(y)), lambda g, out, x, y: -g * _over(x, y)
)
declare(
    sp.kl_div, lambda g, out, x, y: g * (np.log(x) - np.log(y)), lambda g, out, x, y: g * (1 - _over(x, y))
)


def _exprel_derivative(x: Any, order: int) -> Any:
    return (sp.hyp1f1(order + 1.0, order + 2.0, x) / (order + 1)).astype(np.result_type(x, 1.0))


def _boxcox_slope(log: Any, power: Any) -> Any:
    """In the power, of `log * exprel(power * log)`. At a log of -inf that is -1 / power."""
    floor = log == -np.inf
    log = np.where(floor, 0, log)
    return np.where(
        floor, np.where(floor, power, 1.0) ** -2, log * log * exprel_derivative(power * log, order=1)
    )


exprel_derivative: Primitive = Primitive(
    "exprel_derivative",
    _exprel_derivative,
    lambda g, out, x, order: g * exprel_derivative(x, order=order + 1),
    kind=Kind.ELEMENTWISE,
)
declare(sp.exprel, lambda g, out, x: g * exprel_derivative(x, order=1))
declare(sp.exp1, lambda g, out, x: -g * (np.exp(-x) / x))
declare(sp.expi, lambda g, out, x: g * (np.exp(x) / x))
declare(
    sp.boxcox,
    lambda g, out, x, p: g * np.power(x, p - 1.0),
    lambda g, out, x, p: g * _boxcox_slope(np.log(x), p),
)
declare(
    sp.boxcox1p,
    lambda g, out, x, p: g * np.power(1.0 + x, p - 1.0),
    lambda g, out, x, p: g * _boxcox_slope(np.log1p(x), p),
)
declare(
    sp.inv_boxcox,
    lambda g, out, y, p: g * out ** (1.0 - p),
    lambda g, out, y, p: -g * (out ** (1.0 - p) * _boxcox_slope(np.log(out), p)),
)
declare(
    sp.inv_boxcox1p,
    lambda g, out, y, p: g * (1 + out) ** (1.0 - p),
    lambda g, out, y, p: -g * ((1 + out) ** (1.0 - p) * _boxcox_slope(np.log1p(out), p)),
)
