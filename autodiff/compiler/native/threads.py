"""Worker threads that share a large kernel's chunks.

The chunks are fixed when a program is compiled, so results do not depend on how many threads there are.
The calling thread takes chunks too and never waits for a worker to wake. An idle worker spins briefly,
since the next kernel usually follows at once, and then sleeps on a lock.
"""

from __future__ import annotations

import ctypes
import functools
import os
from typing import Any

import numpy as np

from autodiff.compiler.native.builder import INT64, Function, Pointer, Value
from autodiff.compiler.native.kernel import MOST_CHUNKS
from autodiff.compiler.native.machine import Loaded, Target, host, load

_SPINS = 20_000  # about a third of a millisecond
_PATIENCE, _FOREVER = 512, 2**62
# The pool's words. FREE has a bit for each chunk that nobody has claimed. Each worker adds two words: whether
# it sleeps, and its lock.
_FREE, _KERNEL, _WORDS, _TABLE, _CHUNKS, _DONE, _FAILED, _IN_USE, _THREADS, _SLEEPERS = (
    0,
    1,
    2,
    3,
    4,
    8,
    9,
    16,
    17,
    24,
)


def python_api(name: str) -> int:
    """The address of a function of the interpreter."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def thread_count() -> int:
    """OMP_NUM_THREADS, or else the number of processors that this process may use."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return max(min(int(wanted) if wanted.isdigit() else available, MOST_CHUNKS // 4), 1)


def _atomic(operation: str, at: Pointer, value: Any) -> Value:
    return at.code.emit(f"atomicrmw {operation} {at}, {at.code.number(value, INT64)} seq_cst", INT64)


def _peek(at: Pointer) -> Value:
    return at.code.emit(f"load atomic i64, {at} acquire, align 8", INT64)


def _pause(code: Function, turn: Value, target: Target) -> None:
    """One turn of waiting. Now and then it offers the core to whatever else is waiting for one."""
    if target.triple.startswith("x86"):
        code.call("llvm.x86.sse2.pause", [], None)
    with code.when((turn % _PATIENCE).equals(_PATIENCE - 1)):
        code.call("SwitchToThread" if "windows" in target.triple else "sched_yield", [], None)


def _take_chunks(code: Function, pool: Pointer, thread: Value | int) -> None:
    """Run chunks until none is free, starting at this thread's own part so that its cache stays useful."""
    with code.repeat() as leave_if:
        free = _peek(pool + _FREE)
        leave_if(free.equals(0))
        start = (pool + _CHUNKS).load() * thread / (pool + _THREADS).load()
        turned = free.intrinsic("fshr", free, start)
        chunk = (code.call("llvm.cttz.i64", [turned, "i1 false"], INT64) + start) & 63
        bit = code.number(1, INT64) << chunk
        # The job is read only after the claim, which keeps it from finishing and being replaced.
        with code.when((_atomic("and", pool + _FREE, ~bit) & bit).differs(0)):
            kernel, words, table = ((pool + word).load() for word in (_KERNEL, _WORDS, _TABLE))
            with code.when(code.call(code.pointer(kernel), [words, table, chunk], INT64).differs(0)):
                _atomic("or", pool + _FAILED, 1)
            _atomic("add", pool + _DONE, 1)


def _worker(address: int, target: Target) -> Function:
    code = Function(1)
    pool, thread = code.pointer(address), code.parameters[0]
    sleeper = pool + _SLEEPERS + 2 * thread
    with code.repeat():
        with code.loop(0, _SPINS) as loop:
            _pause(code, loop.index, target)
            found = _peek(pool + _FREE).differs(0)
            with code.when(found):
                _take_chunks(code, pool, thread)
            loop.index = found.select(0, loop.index)
        _atomic("xchg", sleeper, 1)
        code.call(code.pointer(python_api("PyThread_acquire_lock")), [(sleeper + 1).load(), 1], None)
    return code.close(0)


def _run_chunks(address: int, target: Target) -> Function:
    code = Function(4)
    pool, (kernel, words, table, chunks) = code.pointer(address), code.parameters
    with code.when(_atomic("xchg", pool + _IN_USE, 1).differs(0)):  # by another Python thread: work alone
        with code.loop(0, chunks) as loop:
            failed = code.call(code.pointer(kernel), [words, table, loop.index], INT64)
            with code.when(failed.differs(0)):
                code.finish(1)
        code.finish(0)
    for word, value in {
        _KERNEL: kernel,
        _WORDS: words,
        _TABLE: table,
        _CHUNKS: chunks,
        _DONE: 0,
        _FAILED: 0,
    }.items():
        (pool + word).store(code.number(value, INT64))
    _atomic("xchg", pool + _FREE, ~(code.number(-2, INT64) << (chunks - 1)))
    with code.loop(1, (pool + _THREADS).load().intrinsic("smin", chunks)) as loop:
        sleeper = pool + _SLEEPERS + 2 * loop.index
        with code.when(_atomic("xchg", sleeper, 0).differs(0)):
            code.call(code.pointer(python_api("PyThread_release_lock")), [(sleeper + 1).load()], None)
    _take_chunks(code, pool, 0)
    with code.loop(0, _FOREVER) as loop:
        with code.when(waiting := _peek(pool + _DONE).differs(chunks)):
            _pause(code, loop.index, target)
        loop.index = waiting.select(loop.index, _FOREVER)
    failed = (pool + _FAILED).load()
    _atomic("xchg", pool + _IN_USE, 0)
    return code.close(failed)


def pool_functions(address: int, target: Target) -> list[Function]:
    """`run_chunks(kernel, words, table, chunks)` and the workers' loop, for the pool at `address`."""
    return [_run_chunks(address, target), _worker(address, target)]


def _start_workers(pool: Any, worker: Loaded) -> None:
    word = ctypes.c_int64

    def call(name: str, *arguments: int) -> int:
        return ctypes.PYFUNCTYPE(word, *[word] * len(arguments))(python_api(name))(*arguments)

    pool[:] = 0
    pool[_THREADS] = thread_count()
    for thread in range(1, pool[_THREADS]):
        lock = pool[_SLEEPERS + 2 * thread + 1] = call("PyThread_allocate_lock")
        call("PyThread_acquire_lock", lock, 1)
        call("PyThread_start_new_thread", worker.address, thread)


@functools.cache
def run_chunks() -> Loaded:
    """Start the pool, and return the function that runs a kernel's chunks on it."""
    pool = np.zeros(_SLEEPERS + 2 * MOST_CHUNKS, np.int64)
    run, worker = load(pool_functions(pool.ctypes.data, host()), host(), level=0)  # they mostly wait
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((pool, worker)))  # workers outlive the interpreter's clean-up
    _start_workers(pool, worker)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=lambda: _start_workers(pool, worker))
    return run
