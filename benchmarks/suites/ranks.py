"""A data-parallel step on two ranks beside an ordinary one, each process with one thread."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import sysconfig
from functools import partial

import numpy as np

from benchmarks.case import JIT, Case
from benchmarks.measure import BATCHES, fingerprint, seconds

ROWS_TIMED = 32_768  # in each timed batch of steps. Ranks must agree on the count, so no clock can choose it.


def measure(batch, engine):
    command = [sys.executable, "-m", __name__, str(batch), engine.variant]
    if engine.variant == "two":
        mpiexec = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or "mpiexec"
        command = [mpiexec, "-n", "2", "-bind-to", "core", *command]
    environment = os.environ | dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    return json.loads(subprocess.check_output(command, env=environment, timeout=300))


def warm_step(batch, shared, dtype):
    """The step, its first six losses, and how far those steps moved each parameter."""
    import autodiff as ad
    import nn
    from autodiff.distributed import shard

    ad.seed(0)
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((batch, 784), dtype), rng.integers(10, size=batch)
    model = nn.Sequential(nn.Dense(784, 256, "relu", dtype=dtype), nn.Dense(256, 10, dtype=dtype))
    optimizer = nn.Adam(model.parameters(), lr=1e-4)

    def loss(x, y):
        return nn.cross_entropy(model(x), y)

    if shared:
        step = partial(nn.Distributed(optimizer, model).jit(loss, strict=True), shard(x), shard(y))
    else:
        step = partial(ad.jit(lambda x, y: optimizer.minimize(loss(x, y)), strict=True), x, y)
    first = [p.numpy() for p in model.parameters()]
    losses = np.array([step().item() for _ in range(6)], dtype)
    return step, losses, [p.numpy() - start for p, start in zip(model.parameters(), first)]


def main(batch, shared):
    from autodiff.distributed import allreduce, rank

    def timed(call):
        return statistics.median(seconds(call, ROWS_TIMED // batch) for _ in range(BATCHES))

    step, losses, moved = warm_step(batch, shared, np.float32)
    cell = {"seconds": timed(step)}
    if shared:
        cell["allreduce"] = timed(partial(allreduce, np.zeros(sum(m.size for m in moved), np.float32)))
    # The weights are compared in float64: in float32, Adam magnifies the rounding of a gradient near 0.
    cell["fingerprint"] = fingerprint([losses, *warm_step(batch, shared, np.float64)[2]])
    if not (shared and rank()):
        print(json.dumps(cell))


CASES = [
    Case(f"mlp-batch-{batch}", (f"{JIT}:two", f"{JIT}:one"), partial(measure, batch))
    for batch in (128, 1024, 8192)
]

if __name__ == "__main__":
    main(int(sys.argv[1]), sys.argv[2] == "two")
