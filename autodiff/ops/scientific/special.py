"""The ufuncs of `scipy.special`. Rules avoid the textbook forms that cancel in the tails."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special as sp

from autodiff.core.primitive import Kind, Primitive, Rule
from autodiff.ops.activation import logistic
from autodiff.ops.registry import NUMPY, OPERATIONS, Unsupported, operation

_SLOPE = 2 / math.sqrt(math.pi)  # of erf at 0
_ROOT_2, _ROOT_2PI = math.sqrt(2), math.sqrt(2 * math.pi)


def _declare(ufunc: np.ufunc, *rules: Rule | None) -> None:
    """The prefix keeps these apart from the operations of the same name, such as `logit`."""
    name = f"special.{ufunc.__name__}"

    def forward(*args: Any) -> Any:
        out = ufunc(*args)
        if out.dtype.kind == "c":
            raise TypeError(
                f"{name}: takes real Tensors only. ad.primitive can give it a complex derivative."
            )
        return out

    primitive = Primitive(name, forward, *rules, kind=Kind.ELEMENTWISE)
    public = NUMPY[ufunc] = OPERATIONS[name] = operation(lambda *args: primitive(*args), name)
    public.primitive = primitive  # type: ignore[attr-defined]


def _refuse(what: str) -> Rule:
    """In place of None, which would drop the gradient in silence."""

    def rule(*values: Any) -> Any:
        raise Unsupported(f"scipy.special: there is no derivative with respect to {what}")

    return rule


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


def _hazard_rule(g: Any, out: Any, x: Any) -> Any:
    z = np.where(x < 0, x / -_ROOT_2, 0)
    return g * out * np.where(x < 0, erfcx_derivative(z, order=1) / (_ROOT_2 * sp.erfcx(z)), -(x + out))


erfcx_derivative: Primitive = Primitive(
    "erfcx_derivative",
    _erfcx_derivative,
    lambda g, out, x, order: g * erfcx_derivative(x, order=order + 1),
    kind=Kind.ELEMENTWISE,
)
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
# The normal density over the normal distribution function.
hazard = Primitive(
    "normal_hazard", lambda x: (2 / _ROOT_2PI) / sp.erfcx(x / -_ROOT_2), _hazard_rule, kind=Kind.ELEMENTWISE
)

_declare(sp.erf, lambda g, out, x: g * (_SLOPE * np.exp(-x * x)))
_declare(sp.erfc, lambda g, out, x: g * (-_SLOPE * np.exp(-x * x)))
_declare(sp.erfcx, lambda g, out, x: g * erfcx_derivative(x, order=1))
_declare(sp.erfinv, lambda g, out, x: g * (np.exp(out * out) / _SLOPE))
_declare(sp.erfcinv, lambda g, out, x: g * (np.exp(out * out) / -_SLOPE))
_declare(sp.ndtr, lambda g, out, x: g * (np.exp(-0.5 * x * x) / _ROOT_2PI))
_declare(sp.log_ndtr, lambda g, out, x: g * hazard(x))
_declare(sp.ndtri, lambda g, out, p: g * (np.exp(0.5 * out * out) * _ROOT_2PI))
_declare(sp.ndtri_exp, lambda g, out, y: g / hazard(out))

_declare(sp.expit, lambda g, out, x: g * (out * logistic(-x)))
_declare(sp.log_expit, lambda g, out, x: g * logistic(-x))
_declare(sp.logit, lambda g, out, p: g / (p * (1 - p)))
_declare(sp.expm1, lambda g, out, x: g * np.exp(x))
_declare(sp.log1p, lambda g, out, x: g / (1 + x))


def _over(x: Any, y: Any) -> Any:
    """x / y, with 0 / 0 as 0: these functions are constant in y while x is 0."""
    return x / np.where((x == 0) & (y == 0), 1, y)


_declare(sp.xlogy, lambda g, out, x, y: g * np.log(y), lambda g, out, x, y: g * _over(x, y))
_declare(sp.xlog1py, lambda g, out, x, y: g * np.log1p(y), lambda g, out, x, y: g * _over(x, 1 + y))
_declare(sp.entr, lambda g, out, x: g * (-1 - np.log(x)))
_declare(
    sp.rel_entr, lambda g, out, x, y: g * (1 + np.log(x) - np.log(y)), lambda g, out, x, y: -g * _over(x, y)
)
_declare(
    sp.kl_div, lambda g, out, x, y: g * (np.log(x) - np.log(y)), lambda g, out, x, y: g * (1 - _over(x, y))
)


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


_SHAPE = _refuse("a shape parameter of an incomplete gamma or beta function")
_declare(sp.gamma, lambda g, out, x: g * (out * sp.psi(x)))
_declare(sp.gammaln, lambda g, out, x: g * sp.psi(x))
_declare(sp.loggamma, lambda g, out, x: g * sp.psi(x))
_declare(sp.gammasgn)
_declare(sp.psi, lambda g, out, x: g * polygamma(x, order=1))
_declare(
    sp.betaln,
    lambda g, out, a, b: -g * psi_step(a, b, order=0),
    lambda g, out, a, b: -g * psi_step(b, a, order=0),
)
_declare(
    sp.beta,
    lambda g, out, a, b: -g * (out * psi_step(a, b, order=0)),
    lambda g, out, a, b: -g * (out * psi_step(b, a, order=0)),
)
_declare(sp.gammainc, _SHAPE, lambda g, out, a, x: g * _gamma_density(a, x))
_declare(sp.gammaincc, _SHAPE, lambda g, out, a, x: -g * _gamma_density(a, x))
_declare(sp.gammaincinv, _SHAPE, lambda g, out, a, p: g / _gamma_density(a, out))
_declare(sp.betainc, _SHAPE, _SHAPE, lambda g, out, a, b, x: g * _beta_density(a, b, x))
_declare(sp.betaincinv, _SHAPE, _SHAPE, lambda g, out, a, b, p: g / _beta_density(a, b, out))

_ORDER = _refuse("the order of a Bessel function")
_declare(sp.jv, _ORDER, lambda g, out, v, x: g * (0.5 * (sp.jv(v - 1.0, x) - sp.jv(v + 1.0, x))))
_declare(sp.yv, _ORDER, lambda g, out, v, x: g * (0.5 * (sp.yv(v - 1.0, x) - sp.yv(v + 1.0, x))))
_declare(sp.iv, _ORDER, lambda g, out, v, x: g * (0.5 * (sp.iv(v - 1.0, x) + sp.iv(v + 1.0, x))))
_declare(sp.kv, _ORDER, lambda g, out, v, x: g * (-sp.kv(v - 1.0, x) - v / x * out))
_declare(sp.kve, _ORDER, lambda g, out, v, x: g * (out - sp.kve(v - 1.0, x) - v / x * out))
_declare(sp.j0, lambda g, out, x: -g * sp.j1(x))
_declare(sp.j1, lambda g, out, x: g * (0.5 * (sp.j0(x) - sp.jv(2.0, x))))
_declare(sp.y0, lambda g, out, x: -g * sp.y1(x))
_declare(sp.y1, lambda g, out, x: g * (sp.y0(x) - out / x))
_declare(sp.i0, lambda g, out, x: g * sp.i1(x))
_declare(sp.i1, lambda g, out, x: g * (0.5 * (sp.i0(x) + sp.iv(2.0, x))))
_declare(sp.k0, lambda g, out, x: -g * sp.k1(x))
_declare(sp.k1, lambda g, out, x: -g * (sp.k0(x) + out / x))
_declare(sp.i0e, lambda g, out, x: g * (sp.i1e(x) - np.sign(x) * out))
_declare(sp.i1e, lambda g, out, x: g * (0.5 * (sp.i0e(x) + sp.ive(2.0, x)) - np.sign(x) * out))
_declare(
    sp.ive,
    _ORDER,
    lambda g, out, v, x: g * (0.5 * (sp.ive(v - 1.0, x) + sp.ive(v + 1.0, x)) - np.sign(x) * out),
)
