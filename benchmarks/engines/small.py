"""The two pure-Python engines, which only the suites about overhead use."""

from __future__ import annotations

from functools import partial

import autograd
import autograd.numpy as anp
from micrograd.engine import Value

from benchmarks.engines import Engine, Job, argnums
from benchmarks.workload import Workload


class Autograd(Engine):
    xp = anp

    def gradient(self, work: Workload) -> Job:
        return Job(partial(autograd.value_and_grad(work.f, argnums(work.params)), *work.params, *work.data))


class Micrograd(Engine):
    variable = Value
