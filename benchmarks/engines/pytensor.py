"""PyTensor: Numba mode, static shapes, shared variables updated in place, `scan`, and `trust_input`."""

from __future__ import annotations

from functools import partial
from typing import Any

import pytensor
import pytensor.tensor as pt
from pytensor.graph import vectorize_graph

from benchmarks.engines import Engine, Job, namespace
from benchmarks.workload import Jacobian, Step, Workload


def _cross_entropy(logits: Any, labels: Any) -> Any:
    return -pt.special.log_softmax(logits, axis=-1)[pt.arange(labels.shape[0]), labels].mean()


def _cross(a: Any, b: Any) -> Any:
    return pt.stack([a[:, i] * b[:, j] - a[:, j] * b[:, i] for i, j in ((1, 2), (2, 0), (0, 1))], axis=1)


def _segment_sum(values: Any, rows: Any, count: int) -> Any:
    return pt.zeros((count, *values.shape[1:]), values.dtype)[rows].inc(values)


def _scan(body: Any, carry: Any, xs: Any, unroll: int = 1) -> Any:
    several = isinstance(carry, tuple)
    states = pytensor.scan(
        lambda x, *carry: body(carry if several else carry[0], x),
        sequences=[xs],
        outputs_info=list(carry) if several else [carry],
        return_updates=False,
    )
    return tuple(state[-1] for state in states) if several else states[-1]


def _symbols(arrays: Any) -> list[Any]:
    return [pt.tensor(dtype=x.dtype.name, shape=x.shape) for x in arrays]


class Numba(Engine):
    xp = namespace(
        pt,
        relu=lambda x: pt.maximum(x, 0),
        softmax=pt.special.softmax,
        cross_entropy=_cross_entropy,
        cross=_cross,
        amax=pt.max,
        segment_sum=_segment_sum,
        norm=lambda x, axis: pt.sqrt(pt.sum(x**2, axis)),  # the gradient of its own raises a TypeError
        solve_lower=partial(pt.linalg.solve_triangular, lower=True, check_finite=False),
        scan=_scan,
        special=lambda: pt,
    )
    isolated = False

    def array(self, x: Any) -> Any:
        if x.dtype.kind == "f":
            pytensor.config.floatX = x.dtype.name  # or Python's floats would widen a float32 workload
        return x

    def step(self, work: Step) -> Job:
        params, state = (
            [pytensor.shared(x, shape=x.shape) for x in arrays]
            for arrays in (work.params, work.optimizer.start(work.params))
        )
        data = _symbols(work.data)
        loss = work.f(*params, *data)
        new_params, new_state = work.optimizer.update(pt, params, pt.grad(loss, params), state)
        step = self._compile(data, loss, updates=list(zip(params + state, new_params + new_state)))
        return Job(partial(step, *work.data), lambda: [p.get_value() for p in params])

    def gradient(self, work: Workload) -> Job:
        params, data = _symbols(work.params), _symbols(work.data)
        value = work.f(*params, *data)
        return self._job(params + data, [value, *pt.grad(value, params)], work)

    def jacobian(self, work: Jacobian) -> Job:
        inputs = _symbols([*work.params, *work.data])
        x, y = inputs[0], work.f(*inputs)
        if not work.forward:
            return self._job(inputs, [pytensor.gradient.jacobian(y, x, vectorize=True)], work)
        tangent, basis = x.type(), pt.eye(work.params[0].size, dtype=x.dtype).reshape((-1, *x.type.shape))
        columns = vectorize_graph(pytensor.gradient.pushforward(y, x, tangent), {tangent: basis})
        return self._job(inputs, [columns.T], work)

    def per_sample(self, work: Workload) -> Job:
        params, data, row = _symbols(work.params), _symbols(work.data), _symbols(x[0] for x in work.data)
        grads = vectorize_graph(pt.grad(work.f(*params, *row), params), dict(zip(row, data)))
        return self._job(params + data, grads, work)

    def _job(self, inputs: Any, outputs: Any, work: Workload) -> Job:
        return Job(partial(self._compile(inputs, outputs), *work.params, *work.data))

    def _compile(self, inputs: Any, outputs: Any, **options: Any) -> Any:
        return pytensor.function(inputs, outputs, mode="NUMBA", trust_input=True, **options)
