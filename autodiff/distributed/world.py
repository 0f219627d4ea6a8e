"""The link to the other ranks, on which no wait can last for ever.

MPI's own waits hang if a rank has died or is in another call, and Ctrl-C cannot break them. So each
collective is started without blocking and then polled, beside the notes that ranks send when they leave or
are kept waiting.
"""

from __future__ import annotations

import atexit
import functools
import importlib.util
import os
import signal
import sys
import time
import traceback
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np

_EAGER = 0.05  # seconds of a wait that are spent polling, before it sleeps between polls
_LONG = 1.0  # seconds after which a rank tells its neighbour what it is waiting in
GRACE = 10.0  # seconds for the others to notice a failure and tidy up, before they are killed
_COUNTS = ("PMI_SIZE", "OMPI_COMM_WORLD_SIZE")  # where launchers say how many ranks they started


class RankError(RuntimeError):
    """Another rank has left, or is making other calls than this one. The ranks cannot go on together."""


class World:
    """This process's place among several. Only one thread may use it."""

    def __init__(self, mpi: Any) -> None:
        self.mpi = mpi
        # A communicator for each kind of call, so that none can be mistaken for another, or for the user's.
        self._sums, self._gathers, self._notes = (mpi.COMM_WORLD.Dup() for _ in range(3))
        self.rank, self.size = self._notes.rank, self._notes.size
        self.others = [rank for rank in range(self.size) if rank != self.rank]
        self.calls = 0  # the collectives that this rank has finished
        self.interrupted = False  # by a Ctrl-C that waits for the next collective
        self.left: dict[int, tuple[int, str]] = {}  # by rank: its `calls` at the end, and its error
        self.news: deque[tuple[int, Any]] = deque()  # from rank 0, each with its `calls` at the time
        self._neighbour = (-1, "")  # the last call that the rank before this one waited long in
        self.unfinished: Any = None  # the buffers of a collective under way, which MPI may yet write to
        self._sending: list[Any] = []
        atexit.register(self._leave)

    def add(self, array: Any, caller: str) -> None:
        """Sum a contiguous array over the ranks, in place."""
        self._finish(caller, self._sums.Iallreduce, self.mpi.IN_PLACE, array)

    def gather(self, content: bytes, caller: str) -> list[Any]:
        """Each rank's bytes."""
        lengths = np.empty(self.size, np.int64)
        self._finish(caller, self._gathers.Iallgather, np.array([len(content)], np.int64), lengths)
        joined = np.empty(lengths.sum(), np.uint8)
        self._finish(caller, self._gathers.Iallgatherv, np.frombuffer(content, np.uint8), (joined, lengths))
        return np.split(joined, lengths.cumsum()[:-1])

    def _finish(self, caller: str, start: Callable[..., Any], *buffers: Any) -> None:
        if self.unfinished is not None:
            raise RankError(f"{caller}: an earlier wait for the other ranks was cut short. Start them again.")
        self.unfinished = buffers  # first, in case of Ctrl-C
        request = start(*buffers)
        try:
            if not self.wait(request.Test, _EAGER, 0):
                self._wait_long(request, caller, f"the {start.__name__[1:]} of {caller}")
        except self.mpi.Exception as error:
            raise RankError(f"{caller}: the ranks' calls do not match, or the network failed.") from error
        self.unfinished = None
        self.calls += 1

    def _wait_long(self, request: Any, caller: str, place: str) -> None:
        before, after = (self.rank - 1) % self.size, (self.rank + 1) % self.size

        def finished() -> bool:
            self.listen()
            for rank, (calls, error) in self.left.items():
                if calls <= self.calls:
                    advice = error or "Every rank must make the same calls, even one with no data."
                    raise RankError(f"{caller}: rank {rank} has stopped. {advice}")
            calls, other = self._neighbour
            if calls == self.calls and other != place:
                raise RankError(
                    f"{caller}: rank {before} is waiting in {other}. Every rank must make the same calls in "
                    "the same order, even one with no data."
                )
            return request.Test()

        if not self.wait(finished, _LONG):
            self.tell([after], "waiting", place)  # if all are stuck, some two neighbours differ
            self.wait(finished)

    @staticmethod
    def wait(done: Callable[[], Any], seconds: float = np.inf, pause: float = 1e-4) -> bool:
        """Poll until `done()`, or give up after `seconds`."""
        end = time.monotonic() + seconds
        while not done():
            if time.monotonic() > end:
                return False
            if pause:
                time.sleep(pause)
            else:
                _yield_core()
        return True

    def tell(self, ranks: list[int], kind: str, detail: Any) -> None:
        """Send a note, without waiting for it to be read."""
        self._sending = [request for request in self._sending if not request.Test()]
        self._sending += [self._notes.isend((kind, self.rank, self.calls, detail), rank) for rank in ranks]

    def listen(self) -> None:
        """Take in the notes that have come."""
        while (message := self._notes.improbe()) is not None:
            kind, rank, calls, detail = message.recv()
            if kind == "left":
                self.left[rank] = calls, detail
            elif kind == "waiting":
                self._neighbour = calls, detail
            else:
                self.news.append((calls, detail))

    def _leave(self) -> None:
        if self.mpi.Is_finalized():
            return
        error = getattr(sys, "last_value", None)  # set by an exception that nothing caught
        self.tell(
            self.others, "left", "".join(traceback.format_exception_only(error))[:2000] if error else ""
        )

        def all_left() -> bool:
            self.listen()
            return len(self.left) == len(self.others)

        sys.stdout.flush()
        # MPI cannot be finalised in the middle of a collective.
        if not self.wait(all_left, GRACE if error else np.inf, 1e-3) or self.unfinished:
            time.sleep(0.2)  # for mpiexec to pass on what the ranks last printed
            self.mpi.COMM_WORLD.Abort(1)
        self.mpi.Request.Waitall(self._sending)


_yield_core = getattr(os, "sched_yield", int)  # to a rank that shares it; Windows has no such call


def _launched() -> int:
    return max(int(os.environ.get(name, 1)) for name in _COUNTS)


@atexit.register
def _end_unjoined() -> None:
    """The others would wait for ever for a rank that fails before joining. Only a signal alerts mpiexec."""
    if hasattr(sys, "last_value") and _launched() > 1 and not world.cache_info().currsize:
        sys.stdout.flush()
        signal.raise_signal(signal.SIGTERM)


@functools.cache
def world() -> World | None:
    """Join the other ranks. None if there are none."""
    launched = _launched()
    if importlib.util.find_spec("mpi4py") is None:
        if launched > 1 or "PMIX_RANK" in os.environ:
            raise ImportError("distributed: several ranks need mpi4py. In a clone: pip install '.[mpi]'.")
        return None
    from mpi4py import MPI

    if MPI.COMM_WORLD.size < launched:
        raise RankError(
            f"distributed: {launched} processes were started, but each is alone. Use the mpiexec of the MPI "
            f"that mpi4py loaded, which is {MPI.get_vendor()[0]}."
        )
    if MPI.COMM_WORLD.size == 1:
        return None
    _divide_cores(MPI)
    return World(MPI)


def _divide_cores(mpi: Any) -> None:
    """Ranks that each start a thread for every core of one machine are many times slower."""
    from threadpoolctl import ThreadpoolController

    cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))
    machine = mpi.COMM_WORLD.Split_type(mpi.COMM_TYPE_SHARED)
    threads = max(len(cores) // sum(bool(cores & theirs) for theirs in machine.allgather(cores)), 1)
    machine.Free()
    if "OMP_NUM_THREADS" not in os.environ:
        os.environ["OMP_NUM_THREADS"] = str(threads)  # for compiled code, and libraries that load later
        for library in ThreadpoolController().lib_controllers:
            library.set_num_threads(min(library.num_threads, threads))
