"""Judging a native run of a program, operation by operation.

Native code may add in another order or round a function another way, and a comparison or a cancellation
can blow that up without limit. So the results of such "loose" operations are made outputs. The reference
run checks each against a bound on its own rounding, and carries on from the native value. Everything else,
fused away or not, must then agree to the last bit.
"""

import functools

import numpy as np

from autodiff.program.ir import Diverged, Var
from tests.compiler.helpers import compiled

_SUMS = {"sum", "matmul", "scatter_add", "assemble"}
_VECTOR_MATH = {"exp", "expm1", "log", "log1p", "tanh", "sin", "cos", "logaddexp"}
_EXTREMES = {"max", "min", "maximum", "minimum"}
_MOVING = {
    "reshape",
    "transpose",
    "broadcast_to",
    "slice",
    "concatenate",
    "gather",
    "put",
    "scatter",
    "where",
}
_ROUNDED_EXACTLY = {
    *(
        "add",
        "subtract",
        "multiply",
        "divide",
        "negative",
        "absolute",
        "fabs",
        "square",
        "sqrt",
        "reciprocal",
    ),
    *("sign", "floor", "ceil", "trunc", "rint", "astype", "cumsum", "round", "floor_divide", "remainder"),
}
_BLOCK = 1024


def forward(op, args):
    return np.asarray(op.primitive.forward(*args, **op.params))


def evaluate(program, inputs, step=forward):
    """The value of every Var, or None if an operation raises an error."""
    values = program.constants | dict(zip(program.inputs, inputs))
    for op in program.ops:
        try:
            values[op.out] = step(op, _arguments(op, values))
        except (IndexError, ValueError, Diverged):
            return None
    return values


def _arguments(op, values):
    return [values[arg] if type(arg) is Var else arg for arg in op.args]


def _is_vector_math(op):
    native = all(var.dtype.char not in "eD" for var in (op.out, *op.inputs))
    return native and op.primitive.name in _VECTOR_MATH


def _magnitude(op, args):
    """What a sum would come to if nothing cancelled, leaving out what is not finite."""
    sizes = [np.abs(arg * np.float64(1)) for arg in args]
    sizes = [np.where(np.isfinite(size), size, 0) for size in sizes]
    return forward(op, [sizes[0], *args[1:]] if op.primitive.name == "scatter_add" else sizes)


def _is_settled(op, args):
    """Whether these very arguments leave a loose operation no freedom."""
    name = op.primitive.name
    if name in _EXTREMES:  # either zero may be taken for the larger
        return not any((np.signbit(arg) & (arg == 0)).any() for arg in args)
    if name in ("sum", "matmul") and all((arg == np.rint(arg * 1.0)).all() for arg in args):
        return _magnitude(op, args).max(initial=0) * np.finfo(op.out.dtype).eps < 1
    return False


def loose_operations(program, runs):
    """The operations whose results may differ from NumPy's. `runs` are the values of plain runs."""
    loose, unsure = [], set()
    for op in program.ops:
        name, doubtful = op.primitive.name, not unsure.isdisjoint(op.inputs)
        real = all(var.dtype.kind != "c" for var in (op.out, *op.inputs))
        exact = op.out.dtype.kind not in "fc" or name in _MOVING or (real and name in _ROUNDED_EXACTLY)
        if not exact and not _is_vector_math(op):
            exact = real and not doubtful and all(_is_settled(op, _arguments(op, values)) for values in runs)
            if not exact:
                loose.append(op)
        if doubtful or not exact:
            unsure.add(op.out)
    return loose


def rounding(op, args, expected):
    """How far from `expected` a loose operation may end up. Infinite where it may overflow on the way."""
    name, limits = op.primitive.name, np.finfo(expected.dtype)
    eps, size = float(limits.eps), np.where(np.isfinite(expected), np.abs(expected * np.float64(1)), 0)
    if name in _EXTREMES:
        return 0
    if name in _SUMS:
        size = _magnitude(op, args)
        terms = _magnitude(
            op, [np.ones_like(a) if name != "scatter_add" or a is args[0] else a for a in args]
        )
        return np.where(size < limits.max, terms * (eps * size + float(limits.smallest_subnormal)), np.inf)
    if name == "prod":
        sizes = np.abs(args[0] * np.float64(1))
        sizes = np.where(np.isfinite(sizes) & (sizes > 0), sizes, 1)
        high, low = (forward(op, [f(sizes, 1)]) for f in (np.maximum, np.minimum))
        terms = args[0].size / max(expected.size, 1)
        return np.where((high < limits.max) & (low > limits.tiny), 2 * terms * eps * size, np.inf)
    return 6 * eps * size + 4 * float(limits.smallest_subnormal)


def assert_same(actual, expected, what, allowed=None):
    """Equal, down to the sign of zero; or within `allowed`."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    same = actual == expected
    if allowed is not None:
        unbounded = np.equal(allowed, np.inf)
        near = np.isfinite(expected) & (np.abs(actual - expected) <= allowed)
        same |= near | unbounded
    elif expected.dtype.kind == "f":
        same &= np.signbit(actual) == np.signbit(expected)
    if expected.dtype.kind == "c":  # NumPy's own loops differ on which parts are infinite and which NaN
        same |= ~np.isfinite(actual) & ~np.isfinite(expected)
    same |= (actual != actual) & (expected != expected)
    assert same.all(), f"{what}: {actual[~same][:4]} against {expected[~same][:4]}"


@functools.cache
def _vector_function(ufunc, dtype, target):
    return compiled(ufunc, *[np.ones(_BLOCK, dtype)] * ufunc.nin, target=target)[0]


def _vector_math(op, args, target):
    """The native function on its own, whose accuracy has its own tests."""
    run, size = _vector_function(op.primitive.forward, op.out.dtype, target), int(np.prod(op.out.shape))
    rows = np.zeros((len(args), size // _BLOCK + 1, _BLOCK), op.out.dtype)
    for row, arg in zip(rows, args):
        row.reshape(-1)[:size] = np.broadcast_to(arg, op.out.shape).ravel()
    return np.concatenate([run(*blocks)[0] for blocks in zip(*rows)])[:size].reshape(op.out.shape)


def describe(op):
    args = [f"{arg.dtype}{list(arg.shape)}" if type(arg) is Var else repr(arg) for arg in op.args]
    return f"{op.primitive.name}({', '.join(args)}) {op.params or ''}"


def reference(program, inputs, native, target):
    """Like `evaluate`, but checking and adopting the `native` values of the loose operations."""

    def step(op, args):
        expected = _vector_math(op, args, target) if _is_vector_math(op) else forward(op, args)
        if op.out not in native:
            return expected
        assert_same(native[op.out], expected, describe(op), rounding(op, args, expected))
        return native[op.out]

    return evaluate(program, inputs, step)
