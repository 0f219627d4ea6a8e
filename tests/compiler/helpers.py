import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from autodiff.core.mode import using
from autodiff.core.tensor import wrap
from autodiff.program.record import Recorder
from autodiff.program.simplify import simplify
from autodiff.tree import flatten


def record(function, *arrays):
    """The program of a function of Tensors."""
    recorder = Recorder()
    with using(tracer=recorder), np.errstate(all="ignore"):
        result = function(*[wrap(recorder.input(np.array(array))[0]) for array in arrays])
        recorder.program.outputs = [recorder.var(leaf) for leaf in flatten(result)[0]]
    return recorder.program


def compiled(function, *arrays, target=None):
    """Its native function, and the summaries of its steps."""
    from autodiff.compiler.pipeline import compile_natively

    return compile_natively(simplify(record(function, *arrays)), target)


def plain(function, *arrays):
    with np.errstate(all="ignore"):
        result = function(*[wrap(np.array(array)) for array in arrays])
    return [np.asarray(getattr(leaf, "_data", leaf)) for leaf in flatten(result)[0]]


def checked(function, *arrays, target=None):
    """The summaries of a function's steps, once it has given exactly the plain results."""
    run, steps = compiled(function, *arrays, target=target)
    for actual, expected in zip(run(*arrays), plain(function, *arrays), strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)
    return steps


def whole(*shape, dtype="f8", seed=0):
    """Small whole numbers, whose sums are the same in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def runnable_targets():
    """This processor, and the older ones whose code it can run, by name."""
    from autodiff.compiler.native.machine import host

    targets = {"host": host()}
    if host().triple.startswith("x86_64"):
        targets["sse2"] = replace(host(), cpu="x86-64", features="+sse2")
        if {"+avx2", "+fma"} <= set(host().features.split(",")):
            targets["avx2"] = replace(host(), cpu="x86-64", features="+avx,+avx2,+fma")
    return targets


@contextmanager
def low_thresholds():
    """Compile small programs as large ones are compiled: in chunks, in parts and without the GIL."""
    settings = {
        "chunks": {"_ALONE": 30, "_FOLLOWING": 10, "_CHUNK": 60},
        "link": {"_LONG": 100},
        "lowering.products": {"_TINY": 8, "_DEEP": 4},
        "native.interior": {"_WORTH_IT": 1},
        "native.matmul_kernel": {"_CACHED": 512},
    }
    with ExitStack() as stack:
        for module, values in settings.items():
            stack.enter_context(mock.patch.multiple(f"autodiff.compiler.{module}", **values))
        yield


def python(*arguments, env=None):
    """What a fresh interpreter prints. It must end well."""
    done = subprocess.run(
        [sys.executable, "-X", "faulthandler", *arguments],
        cwd=Path(__file__).parents[2],
        env=env,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, f"exit status {done.returncode}\n{done.stdout}\n{done.stderr[-3000:]}"
    return done.stdout
