import hashlib
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest

from autodiff.compiler.native.threads import thread_count
from tests.compiler.helpers import compiled, low_thresholds, plain, python, whole


def step(x, w):
    h = np.tanh(x @ w)
    return h.sum(), h.sum(0), x.T @ h, h.T


def digest():
    """Of the results of a program whose every step is large enough for threads."""
    rng = np.random.default_rng(0)
    x, w = rng.standard_normal((5000, 64), np.float32), rng.standard_normal((64, 100), np.float32)
    run, _ = compiled(step, x, w)
    (only,) = {hashlib.sha1(b"".join(y.tobytes() for y in run(x, w))).hexdigest() for _ in range(5)}
    return only


@pytest.mark.parametrize("threads", ["1", "2", "3"])
def test_results_are_the_same_for_any_number_of_threads(threads):
    script = f"from {__name__} import *; print(thread_count(), digest())"
    assert python("-c", script, env=os.environ | {"OMP_NUM_THREADS": threads}).split() == [threads, digest()]


@pytest.mark.parametrize(("setting", "count"), [("0", 1), ("3,2", 3), ("1000", 16)])
def test_odd_thread_settings(setting, count, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", setting)
    assert thread_count() == count


def mixed(x, at):
    return np.sort((x @ x.T)[at] * 2, 0).sum(1) + x.sum()


@pytest.mark.parametrize("thresholds", [nullcontext, low_thresholds])
def test_python_threads_share_one_program(thresholds):
    with thresholds():
        run, _ = compiled(mixed, whole(40, 30), np.arange(40))

    def work(seed):
        x, at = whole(30, 40, seed=seed).T if seed % 2 else whole(40, 30, seed=seed), np.arange(40)
        (expected,) = plain(mixed, x, at)
        return all((run(x, at)[0] == expected).all() and run(x, at + 1) is None for _ in range(300))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_python_threads_compile_at_once():
    def work(n):
        x, at = whole(n, 9), np.arange(n)
        return (compiled(mixed, x, at)[0](x, at)[0] == plain(mixed, x, at)[0]).all()

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(5, 17)))


_FORK = f"""
import os, signal, threading, time
from {__name__} import *

def in_child(work):
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(not work())
    assert os.waitpid(child, 0)[1] == 0
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
class TestFork:
    def test_after_the_pool_started_and_while_it_is_busy(self):
        script = """
before, x = digest(), np.ones(500_000)
run, _ = compiled(lambda x: np.sqrt(x).sum(), x)
threading.Thread(target=lambda: [run(x) for _ in iter(int, 1)], daemon=True).start()
for _ in range(3):
    in_child(lambda: run(x)[0] == x.size and digest() == before)
print(digest() == before)"""
        assert python("-c", _FORK + script) == "True\n"

    def test_while_another_thread_compiles(self):
        script = """
from autodiff.compiler import pipeline
real, inside, x = pipeline.fuse, threading.Event(), np.ones(3)
pipeline.fuse = lambda tasks: (inside.set(), time.sleep(0.2), real(tasks))[-1]
threading.Thread(target=compiled, args=(np.exp, x)).start()
inside.wait()
in_child(lambda: compiled(np.sum, x)[0](x)[0] == 3)
print("done")"""
        assert python("-c", _FORK + script) == "done\n"
