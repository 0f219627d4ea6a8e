"""The native entry point holds Python objects by hand, and reuses results that nobody else holds."""

import gc
import signal
import sys
import tracemalloc
import weakref
from contextlib import nullcontext, suppress

import numpy as np
import pytest

from autodiff.core.primitive import Kind, Primitive
from tests.compiler.helpers import compiled, low_thresholds, python

HOLDS = {
    "itself": lambda y: y,
    "a slice": lambda y: y[1:],
    "a slice of a reshaped view": lambda y: y.reshape(2, -1)[0],
    "a view as bytes": lambda y: y.view(np.uint8),
    "a broadcast": lambda y: np.broadcast_to(y, (2, *y.shape)),
    "a memoryview": memoryview,
    "an array over its buffer": np.frombuffer,
    "a DLPack export": np.from_dlpack,
    "an iterator": lambda y: y.flat,
    "its base": lambda y: y if y.base is None else y.base,
}


@pytest.mark.parametrize("size", [4, 4096])
@pytest.mark.parametrize("hold", HOLDS)
def test_a_result_that_is_held_is_never_overwritten(hold, size):
    run, _ = compiled(lambda x: x + 1, np.zeros(size))
    held = HOLDS[hold](run(np.zeros(size))[0])
    before = np.array(held).tobytes()
    for i in range(1, 5):
        assert (run(np.full(size, float(i)))[0] == i + 1).all()
    assert np.array(held).tobytes() == before


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("rows", [2, 64])
@pytest.mark.parametrize(
    "spoil",
    [
        lambda y: setattr(y, "shape", (-1,)),
        lambda y: setattr(y, "dtype", np.int64),
        lambda y: setattr(y, "strides", y.strides[::-1]),
        lambda y: y.setflags(write=False),
        lambda y: y.resize((1, 1), refcheck=False) if y.base is None else None,
        lambda y: y.fill(np.nan),
    ],
)
def test_a_result_that_was_changed_and_dropped_does_no_harm(spoil, rows):
    x = np.arange(rows * rows * 1.0).reshape(rows, rows)
    run, _ = compiled(lambda x: x + 1, x)
    for _ in range(4):
        (y,) = run(x)
        np.testing.assert_array_equal(y, x + 1, strict=True)
        assert y.flags.writeable
        spoil(y)
        del y


def test_results_can_be_fed_back():
    state = (np.arange(50.0),)
    run, _ = compiled(lambda x: x[::-1] + 1, *state)
    for _ in range(6):
        state = run(*state)
    np.testing.assert_array_equal(state[0], np.arange(50.0) + 6)


def test_a_dropped_result_is_reused():
    x = np.zeros(5000)
    run, _ = compiled(lambda x: x + 1, x)
    first = weakref.ref(run(x)[0])
    assert run(x)[0] is first()


def hooked(hook):
    """A program with a NumPy step that calls `hook` with its argument once the program is compiled."""
    armed = []

    def forward(x):
        if armed:
            hook(x)
        return x * 2

    own = Primitive("own", forward, kind=Kind.OPAQUE, register=False)
    run, _ = compiled(lambda x: own(x + 1) + 1, np.zeros(100))
    armed.append(True)
    return run


@pytest.mark.parametrize("thresholds", [nullcontext, low_thresholds])
class TestNumpyStep:
    def test_an_error_gives_none_and_the_next_call_works(self, thresholds):
        with thresholds():
            run = hooked(lambda x: 1 / int(x[0]))
        assert run(np.full(100, -1.0)) is None
        assert (run(np.zeros(100))[0] == 3).all()

    def test_ctrl_c_comes_through_and_the_next_call_works(self, thresholds):
        with thresholds():
            run = hooked(lambda x: x[0] or signal.raise_signal(signal.SIGINT))
        (held,) = run(np.ones(100))
        previous = signal.signal(signal.SIGINT, signal.default_int_handler)
        with pytest.raises(KeyboardInterrupt):
            run(np.full(100, -1.0))
        signal.signal(signal.SIGINT, previous)
        assert (run(np.zeros(100))[0] == 3).all() and (held == 5).all()

    def test_it_may_call_the_program_again(self, thresholds):
        with thresholds():
            run = hooked(lambda x: x[0] > 3 or run(x))
        assert (run(np.zeros(100))[0] == 3).all()

    def test_what_it_keeps_stays_as_it_was(self, thresholds):
        kept = []
        with thresholds():
            run = hooked(kept.append)
        run(np.zeros(100)), run(np.ones(100))
        del run
        assert [set(x) for x in kept] == [{1}, {2}]


def test_no_way_through_the_entry_point_leaks():
    def hook(x):
        if x[0] > 1:
            raise KeyboardInterrupt if x[0] == 2 else ValueError

    run, (lookup, _) = hooked(hook), compiled(lambda at: at[at], np.array([0]))
    arguments = [
        np.zeros(100),
        np.zeros(200)[::2],
        np.ones(100),
        np.full(100, 2.0),
        np.zeros(3),
        np.zeros(100, "f4"),
    ]
    watched = [*arguments, None, True, False, np.dtype(float), run]

    def calls(count):
        for _ in range(count):
            held = [run(arguments[0]) for _ in range(3)], lookup(np.array([5])), run()
            for x in arguments:
                with suppress(KeyboardInterrupt):
                    run(x)
        del held
        gc.collect()
        return np.array([tracemalloc.get_traced_memory()[0], *map(sys.getrefcount, watched)])

    tracemalloc.start()
    try:
        before, after = calls(50), calls(500)
    finally:
        tracemalloc.stop()
    assert after[0] - before[0] < 5000
    assert np.abs(after - before)[1:].max() < 50


def test_a_program_is_freed_without_the_garbage_collector():
    x = np.zeros(5000)
    run, _ = compiled(lambda x: np.sort(x + 1), x)
    references = [weakref.ref(run), weakref.ref(run(x[::-1])[0])]
    del run
    assert [reference() for reference in references] == [None, None]


def test_throw_away_programs_leave_no_memory_behind():
    pytest.importorskip("psutil")
    script = """
import numpy as np, psutil
from tests.compiler.helpers import compiled
for n in range(40, 700):
    if n == 400:  # by now the bounded caches are full
        before = psutil.Process().memory_info().rss
    x = np.ones(n)
    assert compiled(lambda x: (x * n).sum(), x)[0](x)[0] == n * n
print(psutil.Process().memory_info().rss - before)"""
    assert int(python("-c", script)) < 300 * 10_000
