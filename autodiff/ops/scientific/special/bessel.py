"""Bessel functions."""

from __future__ import annotations

import numpy as np
from scipy import special as sp

from autodiff.ops.scientific.special.declaring import declare, refuse

_ORDER = refuse("the order of a Bessel function")
declare(sp.jv, _ORDER, lambda g, out, v, x: g * (0.5 * (sp.jv(v - 1.0, x) - sp.jv(v + 1.0, x))))
declare(sp.yv, _ORDER, lambda g, out, v, x: g * (0.5 * (sp.yv(v - 1.0, x) - sp.yv(v + 1.0, x))))
declare(sp.iv, _ORDER, lambda g, out, v, x: g * (0.5 * (sp.iv(v - 1.0, x) + sp.iv(v + 1.0, x))))
declare(sp.kv, _ORDER, lambda g, out, v, x: g * (-sp.kv(v - 1.0, x) - v / x * out))
declare(sp.kve, _ORDER, lambda g, out, v, x: g * (out - sp.kve(v - 1.0, x) - v / x * out))
declare(sp.j0, lambda g, out, x: -g * sp.j1(x))
declare(sp.j1, lambda g, out, x: g * (0.5 * (sp.j0(x) - sp.jv(2.0, x))))
declare(sp.y0, lambda g, out, x: -g * sp.y1(x))
declare(sp.y1, lambda g, out, x: g * (sp.y0(x) - out / x))
declare(sp.i0, lambda g, out, x: g * sp.i1(x))
declare(sp.i1, lambda g, out, x: g * (0.5 * (sp.i0(x) + sp.iv(2.0, x))))
declare(sp.k0, lambda g, out, x: -g * sp.k1(x))
declare(sp.k1, lambda g, out, x: -g * (sp.k0(x) + out / x))
declare(sp.i0e, lambda g, out, x: g * (sp.i1e(x) - np.sign(x) * out))
declare(sp.i1e, lambda g, out, x: g * (0.5 * (sp.i0e(x) + sp.ive(2.0, x)) - np.sign(x) * out))
declare(
    sp.ive,
    _ORDER,
    lambda g, out, v, x: g * (0.5 * (sp.ive(v - 1.0, x) + sp.ive(v + 1.0, x)) - np.sign(x) * out),
)
