"""Random programs, run natively and plainly. `python -m tests.compiler.random_programs COUNT [FIRST]` runs many.

Native code may add in another order and round functions differently, and a comparison or a cancellation
can blow that up without limit. So each step is judged on its own: the plain run is given the native
values of a step's arguments. Further compilations keep only some results, so that the others fuse away,
and must then agree with the first.
"""

import random
import sys

import numpy as np

import autodiff as ad
from autodiff.ops.assignment import updated
from autodiff.ops.indexing import assemble, scatter_add
from tests.compiler.helpers import compiled, plain

DTYPES = ["f8", "f8", "f8", "f4", "f4", "f4", "i8", "i4", "u1", "u8", "i1", "?", "f2", "c16"]
LENGTHS = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33]
SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-30, 1e30, 0.5]


def named(names):
    return [getattr(np, name) for name in names.split()]


UNARY = [
    *named("negative absolute square sqrt exp expm1 log log1p tanh sin cos sign floor rint isfinite isnan"),
    *named("logical_not invert reciprocal arctan cosh"),
    ad.relu,
    ad.sigmoid,
    ad.softplus,
]
BINARY = named(
    "add add subtract subtract multiply multiply divide maximum minimum less greater_equal equal not_equal "
    "logical_and bitwise_or bitwise_xor floor_divide remainder right_shift left_shift logaddexp power"
)


def random_shape(r):
    shape = [r.choice(LENGTHS) for _ in range(r.choice([0, 1, 1, 2, 2, 2, 3, 3]))]
    if shape and r.random() < 0.1:
        shape[r.randrange(len(shape))] = r.choice([0, 70, 300, 2100 if len(shape) < 3 else 100])
    return tuple(shape)


def random_array(rng, shape, dtype, wild):
    values = rng.normal(size=shape) * 3
    if wild and np.dtype(dtype).kind == "f":
        values = np.where(rng.random(shape) < 0.1, rng.choice(SPECIAL, shape), values)
    with np.errstate(all="ignore"):
        return np.asarray(values.round().astype(int) if np.dtype(dtype).kind in "biu" else values).astype(
            dtype
        )


def random_key(r, shape):
    key = []
    for n in shape[: r.randint(0, len(shape))]:
        if r.random() < 0.1:
            key.append(None)
        if n and r.random() < 0.25:
            key.append(r.randrange(-n, n))
        else:
            ends = [r.choice([None, None, 1, 2]), r.choice([None, None, -1, -2])]
            step = r.choice([1, 1, 1, 1, 2, 3, 6, -1, -2])
            key.append(slice(*ends[:: np.sign(step)], step))
    return tuple(key)


class Builder:
    """Grows a program: a list of inputs, and of steps that are each a function and its arguments' numbers."""

    def __init__(self, r):
        self.r, self.rng, self.wild = r, np.random.default_rng(r.randrange(2**32)), r.random() < 0.4
        self.dtype = r.choice(["f4", "f8"])
        self.values, self.inputs, self.steps = [], [], {}
        self.new(random_shape(r))
        for _ in range(r.randint(1, 12)):
            x = r.choice([len(self.values) - 1, r.randrange(len(self.values))])
            try:
                step = getattr(self, r.choice(self.MOVES))(x, self.values[x].shape)
                (value,) = plain(step[0], *[self.values[i] for i in step[1:]])
            except (TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError):
                continue  # not a valid step for this value
            if value.size < 200_000:
                self.steps[len(self.values)] = step
                self.values.append(value)

    def new(self, shape, value=None):
        dtype = self.r.choice([self.dtype, self.dtype, self.r.choice(DTYPES)])
        self.inputs.append(len(self.values))
        self.values.append(random_array(self.rng, shape, dtype, self.wild) if value is None else value)
        return self.inputs[-1]

    def like(self, shape):
        old = [i for i, value in enumerate(self.values) if value.shape == shape]
        return self.r.choice(old) if old and self.r.random() < 0.7 else self.new(shape)

    def partner(self, shape):
        if self.r.random() < 0.5:
            return self.like(shape)
        return self.like(tuple(self.r.choice([1, n]) for n in shape)[self.r.randint(0, len(shape)) :])

    def index(self, n, shape):
        return self.new(shape, self.rng.integers(-n, n, shape))

    def axes(self, shape):
        return tuple(self.r.sample(range(len(shape)), self.r.randint(1, len(shape))))

    MOVES = (
        *["unary", "binary", "binary", "number", "reduce", "slice"] * 2,
        *["where", "cast", "normalise", "position", "transpose", "reshape", "spread", "join", "matmul"],
        *["matmul", "gather", "scatter_add", "assemble", "assemble", "put", "scatter", "other"],
    )

    def unary(self, x, shape):
        return self.r.choice(UNARY), x

    def binary(self, x, shape):
        return self.r.choice(BINARY), *self.r.sample([x, self.partner(shape)], 2)

    def number(self, x, shape):
        f, k = (
            self.r.choice([*BINARY, *[np.power] * 5]),
            self.r.choice([0, 1, 2, 3, -1, -2, 0.5, 1.5, -1.5, 0.3, True]),
        )
        return (lambda a: f(a, k)) if self.r.random() < 0.7 else (lambda a: f(k, a)), x

    def where(self, x, shape):
        return np.where, self.partner(shape), x, self.partner(shape)

    def cast(self, x, shape):
        dtype = self.r.choice(["f4", "f8", "?"] if self.values[x].dtype.kind in "fc" else DTYPES)
        return (lambda a: a.real.astype(dtype)), x

    def reduce(self, x, shape):
        f, axes, keep = (
            self.r.choice(named("sum sum sum max min any all")),
            self.axes(shape),
            self.r.random() < 0.5,
        )
        return (lambda a: f(a, axes, keepdims=keep)), x

    def normalise(self, x, shape):
        f, axes = self.r.choice([ad.softmax, ad.log_softmax, ad.logsumexp]), self.axes(shape)
        return (lambda a: f(a, axes)), x

    def position(self, x, shape):
        f, axis = self.r.choice([np.argmax, np.argmin]), self.axes(shape)[0]
        return (lambda a: f(a, axis)), x

    def slice(self, x, shape):
        key = random_key(self.r, shape)
        return (lambda a: a[key]), x

    def transpose(self, x, shape):
        axes = self.r.sample(range(len(shape)), len(shape))
        return (lambda a: a.transpose(axes)), x

    def reshape(self, x, shape):
        new = self.r.choice([(-1,), (-1, 2), (3, -1), (1, *shape), shape[::-1], (*shape[:1], -1)])
        return (lambda a: a.reshape(new)), x

    def spread(self, x, shape):
        new = tuple(self.r.choice(LENGTHS) if n == 1 else n for n in (1, *shape)[-3:])
        return (lambda a: np.broadcast_to(a, new)), x

    def join(self, x, shape):
        f, axis = self.r.choice([np.concatenate, np.stack]), self.r.randrange(len(shape) or 1)
        return (lambda *parts: f(parts, axis)), x, *[self.like(shape) for _ in range(self.r.randint(1, 2))]

    def matmul(self, x, shape):
        n, flip = self.r.choice([*LENGTHS, 70]), self.r.random() < 0.5
        other = self.like((*shape[:-2][: self.r.choice([0, 1])], *(shape[-1], n)[:: -1 if flip else 1]))
        return self.r.choice([lambda a, b: a @ b.mT, lambda a, b: b @ a.mT]) if flip else np.matmul, x, other

    def gather(self, x, shape):
        size, skip = random_shape(self.r)[:2], self.r.randrange(len(shape))
        indices = [self.index(n, size) for n in shape[skip : skip + self.r.randint(1, 2)]]
        return (lambda a, *at: a[(*[slice(None)] * skip, *at)]), x, *indices

    def scatter_add(self, x, shape):
        n, lead = self.r.choice(LENGTHS), self.r.randint(0, len(shape))
        return (lambda a, at: scatter_add(a, at, shape=(n, *shape[lead:]))), x, self.index(n, shape[:lead])

    def assemble(self, x, shape):
        keys = tuple(random_key(self.r, shape) for _ in range(self.r.randint(1, 3)))
        return (lambda a: assemble(*[a[key] for key in keys], keys=keys, shape=shape)), x

    def put(self, x, shape):
        key = random_key(self.r, shape)
        value = self.partner(self.values[x][key].shape)
        if not np.can_cast(self.values[value].dtype, self.values[x].dtype, "same_kind"):
            raise TypeError
        return (lambda a, b: updated(a, key, b)), x, value

    def scatter(self, x, shape):
        value = self.new((), random_array(self.rng, (5, *shape[1:]), self.values[x].dtype, self.wild))
        return updated, x, self.index(shape[0], (5,)), value

    def other(self, x, shape):
        return (lambda a: np.cumsum(a, 0)), x

    def function(self, kept):
        def run(*inputs):
            values = dict(zip(self.inputs, inputs))
            for number, (step, *args) in self.steps.items():
                values[number] = step(*[values[i] for i in args])
            return [values[number] for number in kept]

        return run


def rounding(step, args, expected):
    """How far from `expected` rounding may take a step: a few units, and more where it adds terms up."""
    if expected.dtype.kind not in "fc":
        return 0
    eps, size = np.finfo(expected.dtype).eps, np.abs(expected)
    if step not in UNARY and (step not in BINARY or step is np.logaddexp):
        finite = [np.abs(np.nan_to_num(arg * 1.0, posinf=0, neginf=0)) for arg in args]
        terms = max(arg.size for arg in args) / max(expected.size, 1)
        size = size + np.prod([float(arg.max(initial=1)) for arg in finite]) * (4 + terms)
    return 8 * eps * size + np.finfo(expected.dtype).tiny


def assert_close(actual, expected, allowed, what):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), what
    same = (actual == expected) | ((actual != actual) & (expected != expected))
    if expected.dtype.kind in "fc":
        same |= np.abs(actual - expected) <= np.where(np.isfinite(expected), allowed, 0)
    assert same.all(), f"{what}: {actual[~same][:4]} against {expected[~same][:4]}"


def strided(r, array):
    """The same values, lying in memory in some other way."""
    if array.ndim == 0:
        return r.choice([array, array[()]])
    return r.choice(
        [array, np.asfortranarray(array), np.repeat(array, 2, -1)[..., ::2], array[::-1].copy()[::-1]]
    )


def check(r, target=None, place=strided):
    """Build one program from the random source `r`, and compare."""
    program = Builder(r)
    inputs, every = [program.values[i] for i in program.inputs], list(program.steps)
    run, _ = compiled(program.function(every), *inputs, target=target)
    native = dict(zip(program.inputs, inputs))
    results = run(*[place(r, array) for array in inputs])
    assert results is not None, "the native run gave up"
    native |= zip(every, results)
    exact = set(program.inputs)  # the values that depend on no sum, whose order fusion may change
    with np.errstate(all="ignore"):
        for number, (step, *args) in program.steps.items():
            given = [native[i] for i in args]
            (expected,) = plain(step, *given)
            name = getattr(step, "__qualname__", step.__name__)
            what = f"step {number}, {name} of {[(a.shape, a.dtype.name) for a in given]}"
            assert_close(native[number], expected, rounding(step, given, expected), what)
            adds = any(word in name for word in ("reduce", "normalise", "matmul"))
            if exact.issuperset(args) and not adds:
                exact.add(number)
        # A sum of exact values is kept too, and may differ by its own rounding alone.
        comparable = [number for number in every if exact.issuperset(program.steps[number][1:])]
        kept = [number for number in comparable[:-1] if r.random() < 0.2] + comparable[-1:]
        run, _ = compiled(program.function(kept), *inputs, target=target)
        for number, value in zip(kept, run(*[place(r, array) for array in inputs]), strict=True):
            step, *args = program.steps[number]
            allowed = 0 if number in exact else rounding(step, [native[i] for i in args], native[number])
            assert_close(value, native[number], allowed, f"step {number}, fused")
    return program


if __name__ == "__main__":
    count, first = int(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 0
    failures = 0
    for seed in range(first, first + count):
        try:
            check(random.Random(seed))
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:400]}", flush=True)
    print(f"{count - failures} passed, {failures} failed")
    sys.exit(failures > 0)
