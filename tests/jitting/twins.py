"""Running one script twice, with `ad.jit` and without, and comparing all that it yields."""

import contextlib
import dataclasses
import inspect
import io
import random
import warnings

import numpy as np
import pytest

import autodiff as ad


def frozen(value):
    """A description of a value that later changes do not reach."""
    if isinstance(value, ad.Tensor):
        return ("Tensor", value.requires_grad, value.numpy())
    if isinstance(value, np.ndarray | np.generic | float | complex):
        return (type(value).__name__, np.array(value))
    if dataclasses.is_dataclass(value):
        return (type(value).__name__, frozen(vars(value)))
    if isinstance(value, dict):
        return (type(value).__name__, *map(frozen, value.items()))
    if isinstance(value, list | tuple):
        return (type(value).__name__, *map(frozen, value))
    return (type(value).__name__, value)


def assert_same(got, wanted):
    assert type(got) is type(wanted)
    if isinstance(wanted, tuple):
        assert len(got) == len(wanted)
        for a, b in zip(got, wanted):
            assert_same(a, b)
    elif isinstance(wanted, np.ndarray) and wanted.dtype.kind in "fc":
        rounding = 1000 * np.finfo(wanted.dtype).eps
        np.testing.assert_allclose(got, wanted, rtol=rounding, atol=rounding, strict=True)
    elif isinstance(wanted, np.ndarray):
        np.testing.assert_array_equal(got, wanted, strict=True)
    else:
        assert got == wanted


def outcome(function, *args, **kwargs):
    """The result of a call, or the type of its error."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return type(error).__name__


def compiled_calls(function):
    return int(function.explain().split(", ")[1].split()[0])


@dataclasses.dataclass
class Run:
    values: tuple
    printed: str
    warnings: list
    functions: list

    @property
    def compiled_calls(self):
        return sum(map(compiled_calls, self.functions))

    def explain(self):
        return "\n".join(function.explain() for function in self.functions)


def run(script, wrapper):
    functions = []

    def jit(function):
        functions.append(wrapper(function))
        return functions[-1]

    ad.seed(0)
    np.random.seed(0)
    random.seed(0)
    with warnings.catch_warnings(record=True) as caught, contextlib.redirect_stdout(io.StringIO()) as printed:
        warnings.simplefilter("always")
        values = tuple(map(frozen, script(jit)))
    return Run(values, printed.getvalue(), caught, functions)


def compare(script):
    """The jitted run of `script(jit)`, having checked that it yields, prints and warns as the plain one."""
    plain, jitted = run(script, lambda function: function), run(script, ad.jit)
    assert plain.values
    assert_same(jitted.values, plain.values)
    assert jitted.printed == plain.printed
    counts = [sum(w.category is ad.GradientWarning for w in each.warnings) for each in (plain, jitted)]
    assert counts[0] == counts[1]
    jitted.warnings = [str(w.message) for w in jitted.warnings if w.category is ad.CompileWarning]
    return jitted


def scripts(namespace):
    """The generator functions of a module, as pytest parameters."""
    return [
        pytest.param(value, id=name)
        for name, value in namespace.items()
        if inspect.isgeneratorfunction(value) and list(inspect.signature(value).parameters) == ["jit"]
    ]
