"""autodiff, with its defaults: the data are ndarrays, and every safety check is on."""

from __future__ import annotations

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import autodiff as ad
import nn
from benchmarks.engines import Engine, Job, argnums, namespace, sample_axes
from benchmarks.workload import Adam, Step, Workload


def _segment_sum(values: Any, rows: Any, count: int) -> Any:
    totals = np.zeros_like(values, shape=(count, *values.shape[1:]))
    np.add.at(totals, rows, values)
    return totals


class Plain(Engine):
    xp = namespace(
        np,
        fft=np.fft,  # NumPy loads it on first use
        relu=ad.relu,
        sigmoid=ad.sigmoid,
        softplus=ad.softplus,
        softmax=ad.softmax,
        logsumexp=ad.logsumexp,
        cross_entropy=nn.cross_entropy,
        segment_sum=_segment_sum,
        norm=np.linalg.norm,
        solve_lower=np.linalg.solve,  # NumPy has no triangular solve, and SciPy's takes no Tensors
        special=partial(import_module, "scipy.special"),  # so that no other case runs with SciPy loaded
    )
    nn = nn
    variable = staticmethod(ad.variable)

    def compile(self, f: Any) -> Any:
        return f

    def numpy(self, x: Any) -> Any:
        return x.numpy() if isinstance(x, ad.Tensor) else np.array(x)

    def step(self, work: Step) -> Job:
        loss, params = work.f, [ad.variable(p) for p in work.params]
        optimizer = (nn.Adam if isinstance(work.optimizer, Adam) else nn.SGD)(params, lr=work.optimizer.lr)

        def step(*data: Any) -> Any:
            return optimizer.minimize(lambda: loss(*params, *data))

        return Job(partial(self.compile(step), *work.data), lambda: params)

    def state_dict(self, model: Any) -> dict[str, Any]:
        return model.state_dict(layout="torch")

    def load_state_dict(self, model: Any, weights: dict[str, Any]) -> None:
        model.load_state_dict(weights, layout="torch")

    def train(self, model: Any, x: Any, labels: Any) -> Any:
        optimizer = nn.Adam(model.parameters())

        def step(x: Any, labels: Any) -> Any:
            return optimizer.minimize(lambda: nn.cross_entropy(model(x), labels))

        return partial(self.compile(step), x, labels)

    def fit(self, model: Any, x: Any, labels: Any, epochs: int, batch_size: int) -> None:
        options = {"epochs": epochs, "batch_size": batch_size, "progress": False}
        nn.fit(model, x, labels, loss=nn.cross_entropy, optimizer=nn.Adam(), **options)

    def gradient(self, work: Workload) -> Job:
        return self._job(ad.value_and_grad(work.f, argnums(work.params)), work)

    def jacobian(self, work: Workload) -> Job:
        return self._job(ad.jacobian(work.f), work)

    def per_sample(self, work: Workload) -> Job:
        return self._job(ad.vmap(ad.grad(work.f, argnums(work.params)), sample_axes(work)), work)

    def _job(self, f: Any, work: Workload) -> Job:
        return Job(partial(self.compile(f), *work.params, *work.data))


class Jitted(Plain):
    calls_to_compile = 3  # it usually compiles in the first, but a step that sets something up takes more

    def compile(self, f: Any) -> Any:
        return ad.jit(f, strict=True)
