"""Random functions of a matrix, written once for every library.

A function is a chain: an entry, some smooth stages around one operation with a hand-written rule, a head,
and an exit. An awkwardness sets the point, the entry and the exit. A fault spoils the rule.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

import autodiff as ad

from .libraries import Library, ours

SHAPES = [(1, 1), (1, 5), (3, 3), (4, 6), (6, 6), (12, 12), (25, 40)]
SMALLEST_FAULT = 5e-5  # as a share of the largest element of the true gradient


class Case(NamedTuple):
    seed: tuple[int, ...]
    awkwardness: str
    fault: str | None


class Kit:
    """Random choices, as constants of one library."""

    def __init__(
        self, library: Library, rng: np.random.Generator, shape: tuple[int, int], dtype: Any
    ) -> None:
        self.library, self.xp, self.rng, self.shape, self.dtype = library, library.xp, rng, shape, dtype

    def constant(self, value: Any) -> Any:
        return self.library.constant(np.asarray(value, self.dtype))

    def normal(self, *shape: int) -> Any:
        return self.constant(self.rng.normal(size=shape or self.shape))

    def square(self) -> Any:
        return self.normal(self.shape[1], self.shape[1]) / self.shape[1] ** 0.5

    def power(self, low: float, high: float) -> float:
        return float(10 ** self.rng.uniform(low, high))

    def pick(self, options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def some(self) -> Any:
        """A mask of about a third of the elements, and at least one."""
        draws = self.rng.random(self.shape)
        return draws <= max(1 / 3, draws.min())


def stage(k: Kit) -> Callable[[Any], Any]:
    xp, c, a = k.xp, k.normal(), k.square()
    return k.pick([
        xp.tanh,
        lambda x: xp.sin(x + c),
        lambda x: x * c + 0.5,
        lambda x: x @ a,
        lambda x: x + xp.exp(-x * x),
        lambda x: xp.log(1 + x * x) + c,
        lambda x: x / xp.sqrt(1 + xp.mean(x * x, axis=1, keepdims=True)),
        lambda x: x / (1 + xp.exp(-x)),
        lambda x: x + xp.cos(xp.mean(x, axis=0, keepdims=True)),
    ])  # fmt: skip


def head(k: Kit) -> Callable[[Any], Any]:
    xp, c = k.xp, k.normal()
    return k.pick([
        lambda x: x,
        lambda x: xp.sum(x * c, axis=1),
        lambda x: xp.sum(x * c),
        lambda x: xp.mean((x - c) ** 2),
        lambda x: xp.log(xp.sum(xp.exp(xp.tanh(x) + c))),
    ])  # fmt: skip


def operation(k: Kit, fault: str | None, hidden: float) -> Callable[[Any], Any]:
    """The operation with a hand-written rule. It adds and takes away `hidden`, which loses digits."""
    xp, a = k.xp, k.square()
    forward, rule = k.pick([
        (xp.sin, lambda g, x: g * xp.cos(x)),
        (xp.tanh, lambda g, x: g * (1 - xp.tanh(x) ** 2)),
        (lambda x: x * xp.cos(x), lambda g, x: g * (xp.cos(x) - x * xp.sin(x))),
        (lambda x: xp.sqrt(1 + x * x), lambda g, x: g * x / xp.sqrt(1 + x * x)),
        (lambda x: xp.sin(x) @ a, lambda g, x: (g @ a.T) * xp.cos(x)),
    ])  # fmt: skip
    factor = 1 + k.pick([-1, 1]) * k.power(-4, -1)
    one = k.constant(np.arange(np.prod(k.shape)).reshape(k.shape) == k.rng.integers(np.prod(k.shape)))
    shift, slip = k.constant(np.roll(np.eye(k.shape[1]), 1, 0)), k.power(-3, -1)
    spoilt = {
        "constant factor": lambda g, x: rule(g, x) * factor,
        "sign": lambda g, x: -rule(g, x),
        "one element": lambda g, x: rule(g, x) * (1 + slip * one),
        "NaN": lambda g, x: xp.where(one > 0, np.nan, rule(g, x)),
        "zero": lambda g, x: rule(g, x) * 0,
        "transposed": lambda g, x: rule(g, x).T.reshape(k.shape),
        "off by one": lambda g, x: rule(g, x) @ shift,
        "wrong point": lambda g, x: rule(g, x + slip),
        "extra term": lambda g, x: rule(g, x) + slip * g,
        "one branch": lambda g, x: xp.where(x < -0.5, rule(g, x) / 2, rule(g, x)),
        "sign of g lost": lambda g, x: rule(xp.abs(g), x),
    }.get(fault or "", rule)
    total = (lambda g: g[:1]) if fault == "missing sum" else (lambda g: xp.sum(g, axis=0, keepdims=True))
    custom = k.library.custom(
        lambda x, b: forward(x) + hidden - hidden + b, lambda g, x, b: (spoilt(g, x), total(g))
    )
    return lambda x: custom(x, x[:1] / 2)


FAULTS = [
    "constant factor", "sign", "one element", "NaN", "zero", "transposed", "off by one", "wrong point",
    "extra term", "one branch", "sign of g lost", "missing sum",
]  # fmt: skip
AWKWARDNESS = [
    "tiny or huge output", "tiny or huge input", "mixed scales", "far from the origin", "large offset",
    "cancellation", "hidden rounding", "near a kink", "on a kink", "ties", "near a pole", "oscillation",
    "saturation", "stationary point", "float32",
]  # fmt: skip


def setting(k: Kit, awkwardness: str) -> tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]:
    """The point, the entry and the exit."""
    xp, x, same = k.xp, k.rng.normal(size=k.shape), lambda x: x
    match awkwardness:
        case "tiny or huge output":
            scale = k.power(4, 14) ** k.pick([-1, 1])
            return x, same, lambda y: y * scale
        case "tiny or huge input":
            scale = k.power(4, 14) ** k.pick([-1, 1])
            return x * scale, lambda x: x / scale, same
        case "mixed scales":
            scales = 10 ** k.rng.uniform(-6, 6, k.shape)
            return x * scales, lambda x: x / k.constant(scales), same
        case "far from the origin":
            centre = k.power(2, 8)
            return x + centre, lambda x: x - centre, same
        case "large offset" | "cancellation":
            offset = k.power(4, 11)
            return x, same, lambda y: y + offset - (offset if awkwardness == "cancellation" else 0)
        case "near a kink" | "on a kink":
            corner = k.constant(place := k.pick([0.0, k.rng.normal()]))
            distance = k.power(-11, -4) * (awkwardness == "near a kink")
            bend = k.pick([
                lambda x: xp.maximum(x, corner),
                lambda x: xp.abs(x - corner),
                lambda x: xp.where(x > corner, x - corner, (x - corner) / 10),
            ])  # fmt: skip
            return np.where(k.some(), place + distance * x, x), bend, same
        case "ties":
            axis = k.pick([0, 1])
            return np.round(x), lambda x: x / 2 + xp.amax(x, axis=axis, keepdims=True), same
        case "near a pole":
            pole, distance = k.pick([0.0, 1.0]), k.power(-9, -3)
            steep = k.pick([xp.log, xp.sqrt, lambda x: distance / x])
            return pole + (np.abs(x) + 0.1) * np.where(k.some(), distance, 1), lambda x: steep(x - pole), same
        case "oscillation":
            frequency = k.power(2, 7)
            return x, lambda x: xp.sin(frequency * x), same
        case "saturation":
            gain = k.power(0.7, 2)
            return x, lambda x: xp.tanh(gain * x), same
        case "stationary point":
            return x, lambda y: (y - k.constant(x)) ** 2, same
    return x.astype(k.dtype), same, same


def build(case: Case, library: Library) -> tuple[Callable[[Any], Any], Any]:
    """The function in a library's terms, and the point. The random choices do not depend on the fault."""
    rng = np.random.default_rng(case.seed)
    dtype = np.float32 if case.awkwardness == "float32" else np.float64
    k = Kit(library, rng, SHAPES[rng.integers(len(SHAPES))], dtype)
    x, entry, exit = setting(k, case.awkwardness)
    hidden = k.power(2, 7) if case.awkwardness == "hidden rounding" else 0.0
    before, after = ([stage(k) for _ in range(rng.integers(3))] for _ in range(2))
    chain = [entry, *before, operation(k, case.fault, hidden), *after, head(k), exit]

    def function(x: Any) -> Any:
        for link in chain:
            x = link(x)
        return x

    return function, x


def _gradient(case: Case) -> Any:
    function, point = build(case, ours())
    x = ad.variable(point, dtype=np.float64)
    y = function(x)
    y.backward(np.random.default_rng(0).normal(size=y.shape))
    return x.grad.numpy()


def matters(case: Case) -> bool:
    """Whether the fault changes the gradient: transposing one row, say, does not. No checker is asked."""
    true = _gradient(case._replace(fault=None))
    return not np.abs(_gradient(case) - true).max() <= SMALLEST_FAULT * np.abs(true).max()


def generate(seed: int, faulty: bool, awkward: bool) -> Iterator[Case]:
    """Cases without end, with the fault and the awkwardness drawn evenly."""
    rng = np.random.default_rng([seed, faulty, awkward])
    for n in itertools.count():
        awkwardness = str(rng.choice(AWKWARDNESS)) if awkward else "none"
        case = Case((seed, faulty, awkward, n), awkwardness, str(rng.choice(FAULTS)) if faulty else None)
        if not faulty or matters(case):
            yield case
