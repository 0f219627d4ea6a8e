"""Workloads whose mathematics is written once, and run by every engine in its own best way.

A workload is a function of `xp` and a seeded generator, and returns a `Step`, `Gradient`, `Jacobian` or
`PerSample`. `xp` is the engine's NumPy-like module (for autodiff, NumPy itself) with the names of
`benchmarks.engines.namespace` added.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from time import perf_counter
from typing import Any, ClassVar

import numpy as np

from benchmarks.case import JIT, PEERS, PLAIN, Case, Cell
from benchmarks.measure import fingerprint, peak_mb, steady

CHECKED_CALLS = 6  # more than any engine takes to compile, so that compiled code is what gets checked


@dataclass(frozen=True)
class SGD:
    """Plain gradient descent. `start` and `update` are for the engines that bring no optimizer."""

    lr: float

    def start(self, params: Sequence[Any]) -> list[Any]:
        return []

    def update(self, xp: Any, params: Any, grads: Any, state: Any) -> tuple[list[Any], list[Any]]:
        return [p - self.lr * g for p, g in zip(params, grads)], []


@dataclass(frozen=True)
class Adam:
    """Adam with PyTorch's defaults. Its state is the step count, the means, then the mean squares."""

    lr: float = 1e-3

    def start(self, params: Sequence[Any]) -> list[Any]:
        return [np.zeros((), params[0].dtype), *(np.zeros_like(p) for p in [*params, *params])]

    def update(self, xp: Any, params: Any, grads: Any, state: Any) -> tuple[list[Any], list[Any]]:
        count = state[0] + 1
        means = [0.9 * m + 0.1 * g for m, g in zip(state[1:], grads)]
        squares = [0.999 * v + 0.001 * g * g for v, g in zip(state[1 + len(params) :], grads)]
        rate, scale = self.lr / (1 - 0.9**count), 1 / xp.sqrt(1 - 0.999**count)
        params = [p - rate * m / (xp.sqrt(v) * scale + 1e-8) for p, m, v in zip(params, means, squares)]
        return params, [count, *means, *squares]


@dataclass(frozen=True)
class Workload:
    """`f(*params, *data)`, to be differentiated with respect to `params`."""

    kind: ClassVar[str]  # the engines' method that builds it
    f: Callable[..., Any]
    params: Sequence[Any]
    data: Sequence[Any] = ()


@dataclass(frozen=True)
class Step(Workload):
    """Forward, backward and the update."""

    kind = "step"
    optimizer: SGD | Adam = Adam()


class Gradient(Workload):
    """The value and the gradient."""

    kind = "gradient"


@dataclass(frozen=True)
class Jacobian(Workload):
    """The Jacobian of a vector with respect to a vector."""

    kind = "jacobian"
    forward: bool = True  # the direction for the peers, which do not choose: False if the output is shorter


class PerSample(Workload):
    """The gradient for each row of the data. `f` sees one row."""

    kind = "per_sample"


def workload(name: str, define: Callable[..., Workload], engines: Any = None, **sizes: int) -> Case:
    """The case for `define(xp, rng, **sizes)`, by default on every engine."""
    return Case(name, engines or (JIT, PLAIN, *PEERS), partial(_measure, partial(define, **sizes)))


def _measure(define: Callable[..., Workload], engine: Any) -> Cell:
    work = define(engine.xp, np.random.default_rng(0))
    params, data = ([engine.array(np.asarray(x)) for x in arrays] for arrays in (work.params, work.data))
    return run(engine, partial(getattr(engine, work.kind), replace(work, params=params, data=data)))


def run(engine: Any, build: Callable[[], Any], weights_within: float | None = None) -> Cell:
    """Measure the `Job` that `build` makes: its start-up, its results, its steady time and its memory."""
    before = peak_mb()
    start = perf_counter()
    call, weights = build()
    startup = perf_counter() - start
    initial = [engine.numpy(w) for w in weights()]
    losses = []
    for number in range(CHECKED_CALLS):
        start = perf_counter()
        result = call()
        startup += (perf_counter() - start) * (number < engine.calls_to_compile)
        if initial:
            losses.append(engine.numpy(result))
        del result
    # A step is judged by how far the weights moved, which a wrong gradient changes far more than the loss.
    final = [engine.numpy(w) for w in weights()]
    cell = steady(call) | {"startup": startup, "peak_mb": peak_mb(), "added_mb": peak_mb() - before}
    if initial:
        results = [losses, np.concatenate([(new - old).ravel() for new, old in zip(final, initial)])]
    else:
        results = [engine.numpy(leaf) for leaf in _leaves(call())]
    cell["fingerprint"] = fingerprint(results)
    if weights_within:
        cell["fingerprint"][-1]["tolerance"] = weights_within
    return cell


def _leaves(tree: Any) -> list[Any]:
    return [leaf for child in tree for leaf in _leaves(child)] if isinstance(tree, list | tuple) else [tree]
