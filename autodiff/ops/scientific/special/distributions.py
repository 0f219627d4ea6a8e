"""Distribution functions, their complements and their inverses, in every argument."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special as sp

from autodiff.core.primitive import Rule
from autodiff.ops.scientific.special.declaring import declare
from autodiff.ops.scientific.special.tails import beta_slope, gamma_slope, student_density, student_slope

Slope = Callable[..., Any]  # a partial derivative of a distribution function, given the same arguments


def _gamma_density(a: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) - x - sp.gammaln(a))


def _beta_density(a: Any, b: Any, x: Any) -> Any:
    return np.exp(sp.xlogy(a - 1, x) + sp.xlog1py(b - 1, -x) - sp.betaln(a, b))


def _as_beta(slope: Slope) -> Slope:
    """A slope of `fdtr`, from one in terms of the arguments that it gives to `betainc`."""
    return lambda m, n, f: slope(m / 2, n / 2, m * f / (m * f + n), n / (m * f + n))


def _logit_density(a: Any, b: Any, x: Any, rest: Any) -> Any:
    return np.exp(sp.xlogy(a, x) + sp.xlogy(b, rest) - sp.betaln(a, b))


def _f_density(m: Any, n: Any, f: Any) -> Any:
    return _beta_density(m / 2, n / 2, m * f / (m * f + n)) * (m / n / (1 + m * f / n) ** 2)


def _forwards(slope: Slope, sign: int) -> Rule:
    return lambda g, out, *args: sign * g * slope(*args)


def _backwards(slope: Slope | None, density: Slope, sign: int) -> Rule:
    """For an inverse, by implicit differentiation: in a parameter with this slope, or in the probability."""

    def rule(g: Any, out: Any, *args: Any) -> Any:
        return g * ((sign if slope is None else -slope(*args[:-1], out)) / density(*args[:-1], out))

    return rule


def _family(slopes: list[Slope], functions: dict[np.ufunc, int], inverses: dict[np.ufunc, int]) -> None:
    """Each ufunc comes with a sign, which is -1 for the complement."""
    for ufunc, sign in functions.items():
        declare(ufunc, *[_forwards(slope, sign) for slope in slopes])
    for ufunc, sign in inverses.items():
        declare(ufunc, *[_backwards(slope, slopes[-1], sign) for slope in [*slopes[:-1], None]])


_family(
    [gamma_slope, _gamma_density],
    {sp.gammainc: 1, sp.gammaincc: -1},
    {sp.gammaincinv: 1, sp.gammainccinv: -1},
)
_family(
    [lambda a, b, x: beta_slope(a, b, x, 1 - x), lambda a, b, x: -beta_slope(b, a, 1 - x, x), _beta_density],
    {sp.betainc: 1, sp.betaincc: -1},
    {sp.betaincinv: 1, sp.betainccinv: -1},
)
_family(
    [lambda df, x: gamma_slope(df / 2, x / 2) / 2, lambda df, x: _gamma_density(df / 2, x / 2) / 2],
    {sp.chdtr: 1, sp.chdtrc: -1},
    {sp.chdtri: -1},
)
_family([student_slope, student_density], {sp.stdtr: 1}, {sp.stdtrit: 1})
_family(
    [
        _as_beta(lambda a, b, x, rest: (beta_slope(a, b, x, rest) + _logit_density(a, b, x, rest) / a) / 2),
        _as_beta(lambda a, b, x, rest: (beta_slope(b, a, rest, x) + _logit_density(a, b, x, rest) / b) / -2),
        _f_density,
    ],
    {sp.fdtr: 1, sp.fdtrc: -1},
    {sp.fdtri: 1},
)
# Poisson's is a step function of the count.
declare(sp.pdtr, None, lambda g, out, k, rate: -g * _gamma_density(np.floor(k) + 1.0, rate))
declare(sp.pdtrc, None, lambda g, out, k, rate: g * _gamma_density(np.floor(k) + 1.0, rate))
