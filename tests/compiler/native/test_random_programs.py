import os
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from autodiff.compiler import chunks, fusion, memory
from autodiff.compiler.expression import Formula, constant
from autodiff.compiler.lowering import products, routing
from autodiff.compiler.tasks import Tasks
from autodiff.program import simplify
from tests.compiler.fuzz import moves, programs
from tests.compiler.helpers import python
from tests.compiler.random_programs import check


@settings(max_examples=150, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=False))
def test_native_code_agrees_with_the_plain_run(r):
    check(r)


@pytest.mark.skipif(os.name != "posix", reason="needs mprotect")
class TestGuardPages:
    def test_native_code_stays_inside_its_buffers(self):
        assert "250 passed" in python("-m", "tests.compiler.random_programs", "250", "--guards")

    def test_short_strided_rows_are_read_no_further_than_their_end(self):
        script = """
import itertools, random, numpy as np
from tests.compiler.fuzz.guards import guarded_copy
from tests.compiler.helpers import compiled, runnable_targets
r = random.Random(0)
for target, n, stride in itertools.product(runnable_targets().values(), (3, 5, 6, 7), (2, 3, 4)):
    x = np.ones((3, n, stride), "f4")
    run, _ = compiled(lambda a, b: np.minimum(np.logaddexp(a, 300), b), x, x, target=target)
    assert all((run(guarded_copy(r, x), guarded_copy(r, x))[0] == 1).all() for _ in range(12))
print("done")"""
        assert python("-c", script) == "done\n"

    def test_the_unused_half_of_a_last_vector_of_indices_is_not_read(self):
        script = """
import random, numpy as np
from autodiff.ops.indexing import assemble
from tests.compiler.fuzz.guards import guarded_buffers
from tests.compiler.helpers import compiled, runnable_targets
def shifted(x, index):
    rows, keys = x[index], ((slice(None, -1),), (slice(1, None),))
    return assemble(rows[1:], rows[:-1], keys=keys, shape=index.shape)
x, index, r = np.ones(3, "f4"), np.zeros((12, 300), int), random.Random(0)
for target in [*runnable_targets().values()] * 8:
    with guarded_buffers(r):
        assert compiled(shifted, x, index, target=target)[0](x, index)[0].sum() == 22 * 300
print("done")"""
        assert python("-c", script) == "done\n"

    def test_the_guards_stop_a_loop_that_forgets_its_mask(self):
        script = """
from autodiff.compiler.native.loop_kernel import _Emitter
from tests.compiler.random_programs import main
_Emitter.mask_at = lambda self, column: None
main()"""
        command = [sys.executable, "-c", script, "30", "--guards"]
        done = subprocess.run(command, cwd=Path(__file__).parents[3], capture_output=True)
        assert done.returncode in (-signal.SIGSEGV, -signal.SIGBUS)


def _overlapping_buffers(real):
    return lambda heap, size: 0 * real(heap, size)


def _last_partial_result_lost(real):
    def faulty(step, kernel, target):
        after = real(step, kernel, target)
        step.chunks -= bool(after)
        return after

    return faulty


def _checks_dropped(real):
    return lambda tasks, op, *args: None if op == "check" else real(tasks, op, *args)


def _last_term_lost(real):
    return lambda tasks, a, b, batch: real(
        tasks, a.slice([..., slice(-1)]), b.slice([..., slice(-1), slice(None)]), batch
    )


def _slightly_off(real):
    def faulty(tasks, a, b, batch):
        product = real(tasks, a, b, batch)
        factor = constant(1 + 1e-12, product.expr.dtype)
        return Formula(products.combine("multiply", product.expr, factor), product.shape)

    return faulty


FAULTS = {
    "a reduction is fused with its user": (fusion._Fuser, "has_all", lambda real: lambda *args: True),
    "buffers overlap": (memory._Heap, "take", _overlapping_buffers),
    "a chunk's partial result is lost": (chunks, "_combine_partials", _last_partial_result_lost),
    "checks are dropped": (Tasks, "add", _checks_dropped),
    "a product loses a term": (products, "_as_kernel", _last_term_lost),
    "a product is off in the twelfth digit": (products, "_as_loop", _slightly_off),
    "slices are taken to cover the whole": (
        routing,
        "_zeros",
        lambda real: lambda t, op: t.empty(op.out.shape, op.out.dtype),
    ),
    "settings are ignored in sharing": (simplify, "_fingerprint", lambda real: lambda setting: None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(fault, monkeypatch):
    owner, name, spoil = FAULTS[fault]
    # A spoilt index could be followed anywhere, so these programs have none.
    monkeypatch.setattr(
        programs, "MOVES", [m for m in moves.MOVES if m not in (moves.gather, moves.add_at, moves.scatter)]
    )
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, spoil(getattr(owner, name)))
        for seed in range(300):
            try:
                check(random.Random(seed))
            except AssertionError:
                break
        else:
            pytest.fail("no program noticed")
    check(random.Random(seed))
