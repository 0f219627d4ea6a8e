"""The gamma function and its relatives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sp

from autodiff.core.primitive import Kind, Primitive
from autodiff.ops.scientific.special.declaring import declare, refuse


def _polygamma(x: Any, order: int) -> Any:
    return sp.zeta(order + 1.0, x) * ((-1) ** (order + 1) * float(math.factorial(order)))


def _psi_step(x: Any, h: Any, order: int) -> Any:
    """polygamma(order, x + h) - polygamma(order, x), by Gauss's rule where the difference would cancel."""
    dtype = np.result_type(x, h, 1.0)
    x, h = np.broadcast_arrays(np.asarray(x, np.float64), np.asarray(h, np.float64))
    out = np.array(_polygamma(x + h, order) - _polygamma(x, order) if order else sp.psi(x + h) - sp.psi(x))
    near = abs(h) < 1e-3 * x
    if near.any():
        x, h = x[near], h[near]
        out[near] = h / 2 * sum(_polygamma(x + h * (0.5 + side / 12**0.5), order + 1) for side in (-1, 1))
    return out.astype(dtype, copy=False)


def _rgamma_rule(g: Any, out: Any, x: Any) -> Any:
    """On the left by reflection, since at a pole of gamma this function is 0 and psi is infinite."""
    left = x < 0.5
    z, whole = np.where(left, 1 - x, x), np.rint(x)
    angle, psi = math.pi * (x - whole), sp.psi(z)
    reflected = (1 - 2 * (whole % 2)) * (np.cos(angle) - psi * np.sin(angle) / math.pi)
    return g * np.where(left, sp.gamma(np.where(left, z, 1)) * reflected, -out * psi)


class _Probe:
    """`sp.zeta` is a Python function. Given one of these, it returns the ufunc that it calls."""

    def __array_ufunc__(self, ufunc: np.ufunc, *args: Any, **kwargs: Any) -> np.ufunc:
        return ufunc


polygamma: Primitive = Primitive(
    "polygamma", _polygamma, lambda g, out, x, order: g * polygamma(x, order=order + 1), kind=Kind.ELEMENTWISE
)
psi_step: Primitive = Primitive(
    "psi_step",
    _psi_step,
    lambda g, out, x, h, order: g * psi_step(x, h, order=order + 1),
    lambda g, out, x, h, order: g * polygamma(x + h, order=order + 1),
    kind=Kind.ELEMENTWISE,
)

declare(sp.gamma, lambda g, out, x: g * (out * sp.psi(x)))
declare(sp.gammaln, lambda g, out, x: g * sp.psi(x))
declare(sp.loggamma, lambda g, out, x: g * sp.psi(x))
declare(sp.gammasgn)
declare(sp.psi, lambda g, out, x: g * polygamma(x, order=1))
declare(
    sp.betaln,
    lambda g, out, a, b: -g * psi_step(a, b, order=0),
    lambda g, out, a, b: -g * psi_step(b, a, order=0),
)
declare(
    sp.beta,
    lambda g, out, a, b: -g * (out * psi_step(a, b, order=0)),
    lambda g, out, a, b: -g * (out * psi_step(b, a, order=0)),
)
declare(sp.rgamma, _rgamma_rule)
declare(
    sp.poch,
    lambda g, out, z, m: g * (out * psi_step(z, m, order=0)),
    lambda g, out, z, m: g * (out * sp.psi(z + m)),
)
declare(
    sp.binom,
    lambda g, out, n, k: g * (out * psi_step(n + 1.0 - k, k, order=0)),
    lambda g, out, n, k: g * (out * (sp.psi(n + 1.0 - k) - sp.psi(k + 1.0))),
)
declare(
    sp.zeta(_Probe(), 1), refuse("the exponent of zeta"), lambda g, out, s, q: -g * (s * sp.zeta(s + 1.0, q))
)
