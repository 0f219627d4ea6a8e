"""The engines, each set up as its own experts would. A worker process imports just one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from operator import getitem
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

ENGINES = {
    "autodiff-jit": "ours.Jitted",
    "autodiff": "ours.Plain",
    "pytorch": "pytorch.Eager",
    "torch.compile": "pytorch.Compiled",
    "jax": "jax.Jitted",
    "pytensor": "pytensor.Numba",
    "autograd": "small.Autograd",
    "micrograd": "small.Micrograd",
}


class Job(NamedTuple):
    """The call to time and, for a training step, a way to read the weights that it changes."""

    call: Callable[[], Any]
    weights: Callable[[], Sequence[Any]] = list


class Engine:
    """What the suites need of an engine, beside one method for each kind of workload that it runs."""

    xp: Any
    variant = ""
    calls_to_compile = 1
    # Each case gets a fresh process, so that it pays all one-time costs and has its own peak memory.
    # The compilers that take many seconds to start share one, which can only flatter them.
    isolated = True

    def choose(self, variant: str) -> None:
        """Take up the variant that follows the colon in a column's name."""
        self.variant = variant

    def array(self, x: Any) -> Any:
        """An ndarray, as the engine's users would hold their data."""
        return x

    def numpy(self, x: Any) -> Any:
        """A copy, as an ndarray."""
        return np.array(x)


def load(name: str) -> Engine:
    """Import the engine called `name`."""
    module, _, kind = ENGINES[name].partition(".")
    return getattr(import_module(f"benchmarks.engines.{module}"), kind)()


def namespace(base: ModuleType, **own: Any) -> Any:
    """The module `base`, with the following names, each the engine's `own` or else a plain formula.

    relu, sigmoid, softplus, softmax(x, axis), logsumexp(x, axis), cross_entropy(logits, labels),
    dense(x, weight, bias), attend(q, k, v), lookup(table, rows), segment_sum(values, rows, count),
    solve_lower(triangle, vector or matrix), norm(x, axis), special(), the module that has gammaln,
    and scan(body, carry, xs, unroll=1), a loop that returns its last carry. Only JAX has a use for `unroll`.
    """
    xp: Any = ModuleType("xp")

    def attend(q: Any, k: Any, v: Any) -> Any:
        return xp.softmax(q @ xp.swapaxes(k, -1, -2), -1) @ v

    public = {name: value for name, value in vars(base).items() if not name.startswith("_")}
    vars(xp).update(public | {"dense": _dense, "attend": attend, "lookup": getitem, "scan": _scan} | own)
    return xp


def _dense(x: Any, weight: Any, bias: Any) -> Any:
    return x @ weight + bias


def _scan(body: Callable[[Any, Any], Any], carry: Any, xs: Any, unroll: int = 1) -> Any:
    for x in xs:
        carry = body(carry, x)
    return carry


def argnums(params: Sequence[Any]) -> int | tuple[int, ...]:
    """The positions of `params` among a workload's arguments."""
    return 0 if len(params) == 1 else tuple(range(len(params)))


def sample_axes(work: Any) -> tuple[int | None, ...]:
    """The axes to map over for per-sample gradients."""
    return (None,) * len(work.params) + (0,) * len(work.data)
