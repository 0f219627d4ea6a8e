"""The error function and the normal distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sp

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.scientific.special.declaring import declare

_SLOPE = 2 / math.sqrt(math.pi)  # of erf at 0
_ROOT_2, _ROOT_2PI = math.sqrt(2), math.sqrt(2 * math.pi)


def _erfcx_derivative(x: Any, order: int) -> Any:
    """By y[n + 1] = 2 x y[n] + 2 n y[n - 1]: upwards, or where that cancels as a continued fraction."""
    wide = np.array(x, np.float64, ndmin=1)
    value = before = sp.erfcx(wide)
    out = 2 * wide * value - _SLOPE
    for n in range(1, order):
        before, out = out, 2 * wide * out + 2 * n * before
    far = wide > 4
    if far.any():
        twice, step, total = 2 * wide[far], np.zeros(1), value[far]
        for n in range(order + 30, 0, -1):
            step = 2 * n / (step - twice)
            total = total * step if n <= order else total
        out[far] = total
    return out.reshape(np.shape(x)).astype(np.result_type(x, 1.0))


def _hazard_rule(g: Any, out: Any, x: Any) -> Any:
    z = np.where(x < 0, x / -_ROOT_2, 0)
    return g * out * np.where(x < 0, erfcx_derivative(z, order=1) / (_ROOT_2 * sp.erfcx(z)), -(x + out))


erfcx_derivative: Primitive = Primitive(
    "erfcx_derivative",
    _erfcx_derivative,
    lambda g, out, x, order: g * erfcx_derivative(x, order=order + 1),
    kind=Kind.ELEMENTWISE,
)
# The normal density over the normal distribution function.
hazard = Primitive(
    "normal_hazard", lambda x: (2 / _ROOT_2PI) / sp.erfcx(x / -_ROOT_2), _hazard_rule, kind=Kind.ELEMENTWISE
)

declare(sp.erf, lambda g, out, x: g * (_SLOPE * np.exp(-x * x)))
declare(sp.erfc, lambda g, out, x: g * (-_SLOPE * np.exp(-x * x)))
declare(sp.erfcx, lambda g, out, x: g * erfcx_derivative(x, order=1))
declare(sp.erfinv, lambda g, out, x: g * (np.exp(out * out) / _SLOPE))
declare(sp.erfcinv, lambda g, out, x: g * (np.exp(out * out) / -_SLOPE))
declare(sp.ndtr, lambda g, out, x: g * (np.exp(-0.5 * x * x) / _ROOT_2PI))
declare(sp.log_ndtr, lambda g, out, x: g * hazard(x))
declare(sp.ndtri, lambda g, out, p: g * (np.exp(0.5 * out * out) * _ROOT_2PI))
declare(sp.ndtri_exp, lambda g, out, y: g / hazard(out))

declare(
    sp.owens_t,
    lambda g, out, h, a: g * (np.exp(-0.5 * h * h) * sp.erf(a * h / _ROOT_2) / (-2 * _ROOT_2PI)),
    lambda g, out, h, a: g * (np.exp(-0.5 * h * h * (1 + a * a)) / (2 * math.pi * (1 + a * a))),
)
