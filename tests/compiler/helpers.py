import numpy as np

from autodiff.compiler.pipeline import compile_natively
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
    return compile_natively(simplify(record(function, *arrays)), target)


def plain(function, *arrays):
    with np.errstate(all="ignore"):
        result = function(*[wrap(np.array(array)) for array in arrays])
    return [np.asarray(getattr(leaf, "_data", leaf)) for leaf in flatten(result)[0]]
