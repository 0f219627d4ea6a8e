"""How a distribution function changes with a shape parameter, which SciPy has no function for.

That slope is the mass of a tail times the tail's mean score. The mean is a quadrature in plain NumPy
calls, in a variable in which the log density is concave, so it can be differentiated again.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sp

from autodiff.ops.activation import softmax
from autodiff.ops.conversion import detach
from autodiff.ops.registry import operand
from autodiff.ops.scientific.matrices import widened
from autodiff.ops.scientific.special.gamma import psi_step

_STEPS = np.arange(-3.75, 12, 1 / 8)
# The trapezoidal rule on (0, inf), after a substitution that makes both ends die off doubly exponentially.
_NODES = np.exp(_STEPS - np.exp(-_STEPS))
_LOG_WEIGHTS = np.log(_NODES * (1 + np.exp(-_STEPS)))


def _columns(*values: Any) -> list[Any]:
    """In double precision, with a last axis for the nodes."""
    return [widened(operand(value))[..., None] for value in values]


def _offsets(lower: Any, rate: Any) -> Any:
    """The nodes for a tail whose log density falls at about this rate."""
    return np.where(lower, -1, 1) / detach(rate) * _NODES


def _mean(score: Any, log_density: Any) -> Any:
    return np.sum(softmax(log_density + _LOG_WEIGHTS) * score, -1, keepdims=True)


def gamma_slope(a: Any, x: Any) -> Any:
    """Of `gammainc(a, x)` in `a`. The variable is log x."""
    a, x = _columns(a, x)
    end = (x == 0) | (x == np.inf)
    x = np.where(end, 1, x)
    lower = x < a + 1
    y = _offsets(lower, abs(a - x) + np.sqrt(x))
    score = np.log(x) - sp.psi(a) + _mean(y, a * y - x * np.expm1(np.minimum(y, 50)))
    return np.where(end, 0, np.where(lower, sp.gammainc(a, x), -sp.gammaincc(a, x)) * score)[..., 0]


def beta_slope(a: Any, b: Any, x: Any, rest: Any) -> Any:
    """Of `betainc(a, b, x)` in `a`, where `rest` is 1 - x to full precision. The variable is logit x."""
    a, b, x, rest = _columns(a, b, x, rest)
    end = (x == 0) | (rest == 0)
    x, rest = np.where(end, 0.5, x), np.where(end, 0.5, rest)
    lower = x * (b + 1) < rest * (a + 1)
    y = np.log(x / rest) + _offsets(lower, abs(a * rest - b * x) + np.sqrt((a + b + 1) * x * rest))
    log = sp.log_expit(y)
    score = psi_step(a, b, order=0) + _mean(log, a * log + b * sp.log_expit(-y))
    return np.where(end, 0, np.where(lower, sp.betainc(a, b, x), -sp.betainc(b, a, rest)) * score)[..., 0]


def student_slope(df: Any, t: Any) -> Any:
    """Of `stdtr(df, t)` in `df`. The variable is arcsinh(t / sqrt(df)), whose density is a power of cosh."""
    df, t = _columns(df, t)
    end = np.isinf(t)
    t = np.where(end, 0, t)
    lower, start = t < 0, np.arcsinh(t / np.sqrt(df))
    y = start + _offsets(lower, df * abs(np.tanh(start)) + np.sqrt(df + 1))
    near = np.clip(y, -20, 20)  # beyond which log cosh is a straight line
    log = -np.log1p(2 * np.sinh(near / 2) ** 2) - abs(y - near)
    score = psi_step(df / 2, 0.5, order=0) / 2 + _mean(log, df * log)
    side = np.where(lower, 1, -1)
    slope = side * sp.stdtr(df, side * t) * score - student_density(df, t) * t / (2 * df)
    return np.where(end, 0, slope)[..., 0]


def student_density(df: Any, t: Any) -> Any:
    """Of Student's t."""
    return np.exp(-0.5 * (df + 1.0) * np.log1p(t / df * t)) * sp.poch(df / 2, 0.5) / np.sqrt(math.pi * df)
