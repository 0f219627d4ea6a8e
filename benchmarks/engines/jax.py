"""JAX: jitted with the optimizer, buffers donated, `scan` for loops, and waiting for each result."""

from __future__ import annotations

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy import linalg, special

from benchmarks.engines import Engine, Job, argnums, namespace, sample_axes
from benchmarks.workload import Jacobian, Step, Workload

jax.config.update("jax_platforms", "cpu")
jax.config.update("jax_enable_x64", True)


def _cross_entropy(logits: Any, labels: Any) -> Any:
    return -jnp.take_along_axis(jax.nn.log_softmax(logits), labels[:, None], 1).mean()


def _scan(body: Any, carry: Any, xs: Any, unroll: int = 1) -> Any:
    return jax.lax.scan(lambda carry, x: (body(carry, x), None), carry, xs, unroll=unroll)[0]


class Jitted(Engine):
    xp = namespace(
        jnp,
        relu=jax.nn.relu,
        sigmoid=jax.nn.sigmoid,
        softplus=jax.nn.softplus,
        softmax=jax.nn.softmax,
        logsumexp=jax.nn.logsumexp,
        cross_entropy=_cross_entropy,
        segment_sum=jax.ops.segment_sum,
        norm=jnp.linalg.norm,
        solve_lower=partial(linalg.solve_triangular, lower=True),
        scan=_scan,
        special=lambda: special,
    )

    def choose(self, variant: str) -> None:
        # Synchronous dispatch spares a small step a hand-over between threads, but can slow a large one.
        jax.config.update("jax_cpu_enable_async_dispatch", variant != "synchronous")

    def array(self, x: Any) -> Any:
        return jax.device_put(x)

    def step(self, work: Step) -> Job:
        params, data = list(work.params), work.data
        state = jax.device_put(work.optimizer.start([self.numpy(p) for p in params]))

        def update(params: Any, state: Any, *data: Any) -> Any:
            loss, grads = jax.value_and_grad(lambda params: work.f(*params, *data))(params)
            return loss, *work.optimizer.update(jnp, params, grads, state)

        compiled = jax.jit(update, donate_argnums=(0, 1))

        def step() -> Any:
            nonlocal params, state
            loss, params, state = compiled(params, state, *data)
            return loss.block_until_ready()

        return Job(step, lambda: params)

    def gradient(self, work: Workload) -> Job:
        return self._job(jax.value_and_grad(work.f, argnums(work.params)), work)

    def jacobian(self, work: Jacobian) -> Job:
        return self._job((jax.jacfwd if work.forward else jax.jacrev)(work.f), work)

    def per_sample(self, work: Workload) -> Job:
        return self._job(jax.vmap(jax.grad(work.f, argnums(work.params)), sample_axes(work)), work)

    def _job(self, f: Any, work: Workload) -> Job:
        compiled, args = jax.jit(lambda *args: jax.tree.leaves(f(*args))), (*work.params, *work.data)

        def call() -> Any:
            results = compiled(*args)
            results[0].block_until_ready()  # one program makes them all
            return results

        return Job(call)
