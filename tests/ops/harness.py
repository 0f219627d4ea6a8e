"""How to describe the calls of an operation, so that `properties` can check them.

    Case("sum", lambda d: call(x := d.array(), axis=d.axes(x), keepdims=d.flag()))

The lambda makes its choices through `d`, which Hypothesis drives. An `Array` stands for data that is
filled in later, in several dtypes and afresh for each batch element or compiled call.
"""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

import numpy as np

import autodiff as ad
from autodiff.tree import flatten, unflatten

FLOATS = ("float64", "float32")
REAL = (*FLOATS, "int64")
INEXACT = (*FLOATS, "complex128")
NUMBERS = (*REAL, "complex128")
EVERY = (*NUMBERS, "bool", "uint8")
INTEGERS = ("int64", "uint8", "bool")


@dataclass(frozen=True)
class Array:
    """Uniform data between `low` and `high`, passed through `make`. A `dtype` holds it to that one."""

    shape: tuple[int, ...]
    low: float = -2
    high: float = 2
    make: Callable | None = None
    dtype: str | None = None

    @property
    def ndim(self):
        return len(self.shape)

    def sample(self, rng, dtype):
        dtype = np.dtype(self.dtype or dtype)
        if dtype.kind == "b":
            values = rng.random(self.shape) < 0.5
        elif dtype.kind in "iu":
            low = int(np.ceil(max(self.low, 0) if dtype.kind == "u" else self.low))
            values = rng.integers(low, max(low, int(self.high)), self.shape, endpoint=True)
        else:
            values = rng.uniform(self.low, self.high, self.shape)
            if dtype.kind == "c":
                values = values + 1j * rng.uniform(self.low, self.high, self.shape)
        values = np.asarray(values)
        return np.asarray(self.make(values) if self.make else values).astype(dtype)


class Draw:
    """The choices of one example. Hypothesis starts from, and shrinks towards, the first of each."""

    def __init__(self, index):
        self._index = index  # a number below its argument

    def choice(self, *options):
        return options[self._index(len(options))]

    def flag(self):
        return self.choice(False, True)

    def integer(self, low, high):
        """From `low` to `high`, both included."""
        return low + self._index(high - low + 1)

    def length(self, least=0):
        return self.choice(*[n for n in (3, 2, 4, 1, 5, 2, 3, 0) if n >= least] or [least])

    def shape(self, min_dims=0, max_dims=3, least=0):
        """Each axis has at least `least` elements."""
        ndim = self.choice(*[n for n in (2, 1, 3, 0, 4) if min_dims <= n <= max_dims])
        return tuple(self.length(least) for _ in range(ndim))

    def array(self, min_dims=0, max_dims=3, least=0, **values):
        return Array(self.shape(min_dims, max_dims, least), **values)

    def within(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.integer(0, len(shape)) :]
        return tuple(self.choice(n, n, 1) for n in kept)

    def broadcastable(self, count, **limits):
        shape = self.shape(**limits)
        return [self.within(shape) for _ in range(count)]

    def axis(self, x):
        """One axis of `x`, which may be counted from the end."""
        return self.integer(-x.ndim, x.ndim - 1) if x.ndim else None

    def axis_or_none(self, x):
        return self.choice(self.axis(x), self.axis(x), None)

    def axes(self, x):
        """None, one axis or a tuple of them."""
        several = tuple(i - x.ndim * self.flag() for i in self.permutation(x.ndim) if not self.flag())
        return self.choice(self.axis(x), None, several)

    def permutation(self, n):
        left = list(range(n))[::-1]
        return tuple(left.pop(self._index(len(left))) for _ in range(n))

    def indices(self, shape, n):
        """Integers that index an axis of length `n`."""
        return Array(shape, -n, n - 1, dtype="int64")


def call(*args, **kwargs):
    """The arguments of one call. Arrays may sit inside lists and tuples."""
    return args, kwargs


def elementwise(*ranges):
    """Calls with one broadcasting argument for each `(low, high)`."""
    return lambda d: call(*(Array(s, *r) for s, r in zip(d.broadcastable(len(ranges)), ranges)))


@dataclass(frozen=True)
class Case:
    """The calls of the operation registered as `name`, such as "sum", "linalg.solve" or "add.reduce".

    `function` is what is called, by default NumPy's of that name. `reference` gives the right answer from
    plain arrays, by default `function` again. Where the reference raises, the operation must too.
    """

    name: str
    calls: Callable[[Draw], tuple]
    dtypes: tuple[str, ...] = NUMBERS
    function: Callable | None = None
    reference: Callable | None = None
    label: str = ""  # tells cases of one name apart
    order: int = 2  # how many derivatives finite differences can confirm
    static: bool = True  # False if the result's shape depends on the values, which rules out vmap and jit
    slack: float = 1  # scales the tolerances, for an ill-conditioned operation

    def __str__(self):
        return f"{self.name}-{self.label}" if self.label else self.name


def _of_arrays(function, call):
    """`function` as one that takes the data for each `Array` in `call`, and returns a flat list."""
    leaves, structure = flatten(call)
    slots = [i for i, leaf in enumerate(leaves) if isinstance(leaf, Array)]
    fixed = [None if i in slots else leaf for i, leaf in enumerate(leaves)]

    def run(*values):
        given = dict(zip(slots, values, strict=True))
        args, kwargs = unflatten(structure, [given.get(i, leaf) for i, leaf in enumerate(fixed)])
        return flatten(function(*args, **kwargs))[0]

    return run


class Example:
    """One call of a case, as a function of its arrays alone."""

    def __init__(self, case, draw):
        self.case, self.draw = case, draw
        self.call = case.calls(draw)
        self.rng = np.random.default_rng(draw.integer(0, 2**16))
        self.arrays = [leaf for leaf in flatten(self.call)[0] if isinstance(leaf, Array)]
        function = case.function or reduce(getattr, case.name.split("."), np)
        self.ours = _of_arrays(function, self.call)
        self._reference = _of_arrays(case.reference or function, self.call)

    def __repr__(self):
        return f"{self.case}{self.call}"

    def sample(self, dtype):
        return [array.sample(self.rng, dtype) for array in self.arrays]

    def reference(self, *values):
        return self._reference(*[value.copy() for value in values])

    def accepts(self, values):
        try:
            self.reference(*values)
        except (ValueError, TypeError, IndexError, ZeroDivisionError):
            return False
        return True


def seeded_examples(case, count):
    """Examples that NumPy accepts and that have no empty array, for checks too slow for Hypothesis."""
    source, found = random.Random(str(case)), []
    for _ in range(50 * count):
        example = Example(case, Draw(source.randrange))
        values = example.sample(case.dtypes[0])
        if all(value.size for value in values) and example.accepts(values):
            found.append(example)
        if len(found) == count:
            return found
    raise AssertionError(f"{case}: the reference rejects nearly every call")


def plain(value):
    return value.numpy() if isinstance(value, ad.Tensor) else np.asarray(value)
