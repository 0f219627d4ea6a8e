"""What the ranks do together. Each call also spreads a failure, so that all raise it at the same place."""

from __future__ import annotations

import contextlib
import pickle
import signal
import threading
import traceback
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from autodiff.core.mode import current_mode
from autodiff.distributed.world import GRACE, RankError, World, world

_RAISED_ON = "It was raised on rank"


def rank() -> int:
    """This process's number, from 0."""
    return 0 if (ranks := world()) is None else ranks.rank


def size() -> int:
    """The number of processes."""
    return 1 if (ranks := world()) is None else ranks.size


def shard(data: Any, least: int = 1) -> Any:
    """This rank's rows of an array, a table or a sequence. The shares are in order, and as even as can be.

    None has fewer than `least` rows unless it is empty, and rank 0's is the last to be empty.
    """
    parts = max(min(size(), len(data) // least), 1)
    each, extra = divmod(len(data), parts)
    start, stop = (min(i * each + min(i, extra), len(data)) for i in (rank(), rank() + 1))
    return getattr(data, "iloc", data)[start:stop]


def require_plain(caller: str) -> None:
    """Refuse to be recorded: a replay on one rank would wait for calls that the others do not make."""
    if (tracer := current_mode().tracer) is None:
        return
    from autodiff.program.record import Recorder
    from autodiff.transforms.batcher import Batcher

    if isinstance(tracer, Recorder | Batcher):  # gradcheck's tracer only watches
        raise TypeError(
            f"{caller}: waits for the other ranks, which cannot be done inside jit, vmap or checkpoint. "
            "Apply those to the rank's own work."
        )


def allgather(value: Any, caller: str = "allgather", failure: BaseException | None = None) -> list[Any]:
    """Each rank's `value`, which may be anything that pickles. If any has a `failure`, all raise it."""
    require_plain(caller)
    _raise_if_settled(ranks := world(), failure)
    if ranks is None:
        return [value]
    failure = _with_interrupt(ranks, failure)
    try:
        content = pickle.dumps((caller, value, failure and _portable(failure)))
    except Exception as error:
        content, failure = pickle.dumps((caller, None, _portable(error))), error
    callers, values, failures = zip(*map(pickle.loads, ranks.gather(content, caller)))
    if failed := [i for i, each in enumerate(failures) if each is not None]:
        first = min(failed, key=lambda i: not isinstance(failures[i], KeyboardInterrupt))
        ranks.interrupted = False
        raised: Any = failure if first == ranks.rank else failures[first]
        raised.add_note(f"{_RAISED_ON} {first} of {ranks.size}.")
        raise raised
    if (odd := next((i for i, each in enumerate(callers) if each != caller), None)) is not None:
        raise RankError(f"{caller}: rank {odd} called {callers[odd]}. Every rank must make the same calls.")
    return list(values)


def _raise_if_settled(ranks: World | None, failure: BaseException | None) -> None:
    """Raise a failure that nobody needs telling of, or that nobody can be told of."""
    if failure is not None:
        spread = any(note.startswith(_RAISED_ON) for note in getattr(failure, "__notes__", ()))
        if ranks is None or ranks.unfinished or spread or isinstance(failure, RankError):
            raise failure


def _with_interrupt(ranks: World, failure: BaseException | None) -> BaseException | None:
    return KeyboardInterrupt() if ranks.interrupted else failure


def _portable(error: BaseException) -> BaseException:
    """The error itself if it survives pickling, and otherwise its message."""
    with contextlib.suppress(Exception):
        if str(pickle.loads(pickle.dumps(error))) == str(error):
            return error
    return RuntimeError("".join(traceback.format_exception_only(error)).strip())


def broadcast(value: Any, caller: str = "broadcast") -> Any:
    """Rank 0's `value`."""
    return allgather(None if rank() else value, caller)[0]


def barrier() -> None:
    """Wait until every rank is here."""
    allgather(None, "barrier")


def allreduce(buffer: Any, caller: str = "allreduce", failure: BaseException | None = None) -> None:
    """Sum a flat ndarray over the ranks, in place and in one call of MPI, with no check of its size.

    Its last element is overwritten: it tells of a `failure` on any rank, which all then raise.
    """
    require_plain(caller)
    _raise_if_settled(ranks := world(), failure)
    if ranks is not None:
        buffer[-1] = _with_interrupt(ranks, failure) is not None
        ranks.add(buffer, caller)
        if buffer[-1]:
            allgather(None, caller, failure)


@contextlib.contextmanager
def together(caller: str = "together") -> Iterator[None]:
    """A block that all ranks leave together: if it raises on one, it raises on all."""
    require_plain(caller)
    try:
        yield
    except Exception as error:
        allgather(None, caller, error)
    else:
        allgather(None, caller)


def checksum(arrays: Iterable[Any]) -> list[tuple[Any, ...]]:
    """A short description of ndarrays, which differs if they do."""
    return [(a.shape, a.dtype.name, zlib.crc32(np.ravel(a).view(np.uint8).data)) for a in arrays]


def require_same(caller: str, values: dict[str, Any], advice: str) -> None:
    """Raise a ValueError on all ranks unless they have equal `values`. The keys name them in the message."""
    first, *others = allgather(values, caller)
    for other, theirs in enumerate(others, 1):
        for name in first:
            if theirs.get(name) != first[name]:
                raise ValueError(f"{caller}: ranks 0 and {other} differ in {name}. {advice}")


@contextlib.contextmanager
def lockstep() -> Iterator[None]:
    """Hold Ctrl-C back until the next collective, where all ranks raise it. A second one acts at once."""
    ranks = world()
    main = threading.current_thread() is threading.main_thread()
    if ranks is None or not main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return

    def hold(*_: object) -> None:
        if ranks.interrupted:
            raise KeyboardInterrupt
        ranks.interrupted = True

    signal.signal(signal.SIGINT, hold)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        held, ranks.interrupted = ranks.interrupted, False
    if held:
        raise KeyboardInterrupt


def once(job: Any, action: Callable[[], object]) -> None:
    """Have rank 0 alone run `action`, while the others wait for it to finish.

    Any set of ranks may call this. One whose `job` is not equal to rank 0's, or that hears nothing from
    rank 0 for ten seconds, or that hears of a failure, runs its own `action`.
    """
    if (ranks := world()) is None:
        action()
    elif ranks.rank == 0:
        ranks.tell(ranks.others, "news", "begun")
        done = None
        try:
            action()
            done = [job]
        finally:
            ranks.tell(ranks.others, "news", done)
    elif _news(ranks, GRACE) != "begun" or _news(ranks, np.inf) != [job]:
        action()


def _news(ranks: World, seconds: float) -> Any:
    """What rank 0 says next, of all that it has said since the last collective."""

    def heard() -> bool:
        ranks.listen()
        while ranks.news and ranks.news[0][0] < ranks.calls:
            ranks.news.popleft()
        return bool(ranks.news) or 0 in ranks.left

    ranks.wait(heard, seconds)
    return ranks.news.popleft()[1] if ranks.news else None
