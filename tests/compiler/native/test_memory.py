import itertools
import random

import numpy as np

from autodiff.compiler.expression import Buffer
from autodiff.compiler.memory import plan_memory
from autodiff.compiler.native.machine import host
from autodiff.compiler.pipeline import plan
from autodiff.compiler.steps import Step
from autodiff.program.simplify import simplify
from tests.compiler.helpers import record


def workspace(function, *arrays):
    return plan_memory(plan(simplify(record(function, *arrays)), host()))[1]


def test_inputs_outputs_constants_and_fused_values_take_no_room():
    x = np.arange(1000.0)
    assert workspace(lambda y: (np.exp(y) * x + np.exp(y), y.sum()), x) == 0


def test_room_does_not_grow_with_depth():
    def layers(x):
        for _ in range(30):
            x = np.tanh(x @ x)
        return x

    x = np.eye(32)
    assert workspace(layers, x) == 2 * x.nbytes


def test_buffers_that_live_at_the_same_time_never_overlap():
    for r in map(random.Random, range(100)):
        steps, lives = [], {}
        for now in range(25):
            reads = r.sample(list(lives)[-6:], min(len(lives), r.randint(0, 3)))
            writes = [
                Buffer(r.choice([0, 1, 9, 64, 500]), np.dtype(r.choice("?fd")))
                for _ in range(r.randint(1, 2))
            ]
            steps.append(Step(None, reads, writes))
            for buffer in (*reads, *writes):
                lives[buffer] = lives.get(buffer, (now,))[0], now
        offsets, size = plan_memory(steps)
        ends = {buffer: offsets[buffer] + buffer.size * buffer.dtype.itemsize for buffer in lives}
        assert max(ends.values()) <= size and not any(offset % 64 for offset in offsets.values())
        for a, b in itertools.combinations(lives, 2):
            if lives[b][0] <= lives[a][1]:
                assert ends[a] <= offsets[b] or ends[b] <= offsets[a]
