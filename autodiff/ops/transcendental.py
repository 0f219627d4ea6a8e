"""Roots, exponentials, logarithms and trigonometry."""

from __future__ import annotations

import numpy as np

from autodiff.ops.registry import elementwise

sqrt = elementwise(np.sqrt, lambda g, out, x: g / (2 * out))
exp = elementwise(np.exp, lambda g, out, x: g * out)
expm1 = elementwise(np.expm1, lambda g, out, x: g * np.exp(x))  # out + 1 would round to 0 far to the left
log = elementwise(np.log, lambda g, out, x: g / x)
log1p = elementwise(np.log1p, lambda g, out, x: g / (1 + x))
sin = elementwise(np.sin, lambda g, out, x: g * np.cos(x))
cos = elementwise(np.cos, lambda g, out, x: -g * np.sin(x))
tanh = elementwise(np.tanh, lambda g, out, x: g * (1 - out * out))
