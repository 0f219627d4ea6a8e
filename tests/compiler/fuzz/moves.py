"""The steps that a random program is made of.

A move takes the growing program `p`, its random source, the number of one of its values and that value's
shape. It gives a function and the numbers of its arguments, or raises an error if it does not apply.
"""

import functools

import numpy as np

import autodiff as ad
from autodiff.ops.assignment import updated
from autodiff.ops.indexing import assemble, scatter_add
from tests.compiler.fuzz.arrays import DTYPES, LENGTHS, random_key, random_shape

MOVES = []


def move(weight):
    def register(function):
        MOVES.extend([function] * weight)
        return function

    return register


def _named(names):
    return [getattr(np, name) for name in names.split()]


_UNARY = [
    *_named("negative absolute square sqrt exp expm1 log log1p tanh sin cos sign floor ceil trunc rint"),
    *_named("isfinite isnan isinf logical_not invert reciprocal arctan cosh log2 fabs"),
    *(ad.relu, ad.sigmoid, ad.softplus),
]
_BINARY = [
    *_named("add add subtract multiply multiply divide maximum minimum") * 2,
    *_named("less less_equal greater greater_equal equal not_equal logical_and logical_or logical_xor"),
    *_named("bitwise_and bitwise_or bitwise_xor floor_divide remainder right_shift left_shift"),
    *_named("logaddexp power hypot"),
]


def _axes(r, shape):
    return tuple(r.sample(range(len(shape)), r.randint(1, len(shape))))


@move(3)
def unary(p, r, x, shape):
    return r.choice(_UNARY), x


@move(6)
def binary(p, r, x, shape):
    return r.choice(_BINARY), *r.sample([x, p.partner(shape)], 2)


@move(2)
def number(p, r, x, shape):
    f = r.choice([*_BINARY, *[np.power] * 8])
    k = r.choice([2, 0, 1, 3, -1, -2, 0.5, -0.5, 1.5, -1.5, 0.3, -0.0, 300, True])
    return r.choice([lambda a: f(a, k), lambda a: f(a, k), lambda a: f(k, a)]), x


@move(1)
def where(p, r, x, shape):
    return np.where, p.partner(shape), x, p.partner(shape)


@move(1)
def cast(p, r, x, shape):
    dtype = np.dtype(r.choice(DTYPES))
    if p.values[x].dtype.kind in "fc" and dtype.kind in "iu":  # out of range, the platform decides
        low = -100 if dtype.kind == "i" else 0
        return (lambda a: np.where((a.real > low) & (a.real < 100), a.real, 0).astype(dtype)), x
    return (lambda a: a.real.astype(dtype)), x


@move(3)
def reduce(p, r, x, shape):
    f, axes = r.choice(_named("sum sum sum sum mean max min any all prod")), _axes(r, shape)
    keep = r.random() < 0.5
    return (lambda a: f(a, axes, keepdims=keep)), x


@move(2)
def centre(p, r, x, shape):
    """A reduction whose user runs over the same elements."""
    f, axes = r.choice([np.sum, np.sum, np.max]), _axes(r, shape)
    return (lambda a: a - f(a, axes, keepdims=True)), x


@move(1)
def normalise(p, r, x, shape):
    f, axes = r.choice([ad.softmax, ad.log_softmax, ad.logsumexp]), _axes(r, shape)
    return (lambda a: f(a, axes)), x


@move(1)
def position(p, r, x, shape):
    f, axis = r.choice([np.argmax, np.argmin]), _axes(r, shape)[0]
    return (lambda a: f(a, axis)), x


@move(3)
def part(p, r, x, shape):
    key = random_key(r, shape)
    return (lambda a: a[key]), x


@move(1)
def stencil(p, r, x, shape):
    before = [slice(None)] * r.randrange(len(shape))
    return (lambda a: a[(*before, slice(1, None))] * a[(*before, slice(-1))]), x


@move(2)
def transpose(p, r, x, shape):
    axes = r.sample(range(len(shape)), len(shape))
    return (lambda a: a.transpose(axes)), x


@move(1)
def reshape(p, r, x, shape):
    new = r.choice([(-1,), (-1, 2), (3, -1), (1, *shape), shape[::-1], (*shape[:1], -1)])
    return (lambda a: a.reshape(new)), x


@move(1)
def spread(p, r, x, shape):
    new = tuple(r.choice(LENGTHS) if n == 1 else n for n in (1, *shape)[-3:])
    return (lambda a: np.broadcast_to(a, new)), x


@move(1)
def join(p, r, x, shape):
    f, axis = r.choice([np.concatenate, np.stack]), r.randrange(len(shape) or 1)
    return (lambda *parts: f(parts, axis)), x, *[p.like(shape) for _ in range(r.randint(1, 2))]


@move(2)
def roll(p, r, x, shape):
    shift, axis = r.choice([1, -1, 2, 9]), r.randrange(len(shape))
    return (lambda a: np.roll(a, shift, axis)), x


@move(3)
def matmul(p, r, x, shape):
    batch, k, n = shape[:-2][: r.randint(0, 1)], shape[-1], r.choice([*LENGTHS, 70])
    if r.random() < 0.5:
        return np.matmul, x, p.like((*batch, k, n))
    return r.choice([lambda a, b: a @ b.mT, lambda a, b: b @ a.mT]), x, p.like((*batch, n, k))


@move(2)
def layers(p, r, x, shape):
    """Products that are thick enough for tiles, whatever the shape of x."""
    m, n = r.randint(5, 40), r.randint(5, 40)
    k = shape[-1] if len(shape) > 1 and r.random() < 0.5 else r.randint(5, 40)
    left = x if shape[-1:] == (k,) else p.like((m, k))
    return (
        r.choice([lambda a, w, b: a @ w + b, lambda a, w, b: (a @ w * b).mT]),
        left,
        p.like((k, n)),
        p.like((n,)),
    )


@move(1)
def thin_products(p, r, x, shape):
    """A sum of products that is long enough to be stacked."""
    k, other = r.randint(1, 2), p.like((shape[-1], r.choice(LENGTHS)))
    parts = [slice(i, i + k) for i in range(0, shape[-1], k)][: r.randint(4, 7)]
    return (lambda a, b: functools.reduce(np.add, [a[..., part] @ b[part] for part in parts])), x, other


@move(1)
def recur(p, r, x, shape):
    """A weight that is used at every turn, whose gradient is a sum of products."""
    turns, squash = r.randint(2, 5), r.choice([np.negative, np.tanh])

    def run(state, weight):
        for _ in range(turns):
            state = squash(state @ weight)
        return state

    return run, x, p.like((shape[-1], shape[-1]))


@move(1)
def scalars(p, r, x, shape):
    """A Python loop over single elements."""
    places = [tuple(r.randrange(n) for n in shape) for _ in range(r.randint(2, 12))]
    f = r.choice([np.multiply, np.subtract, np.maximum])

    def run(a):
        total = a[places[0]]
        for place in places:
            total = f(total, a[place]) + total
            a = updated(a, place, total)
        return a

    return run, x


@move(2)
def gather(p, r, x, shape):
    size, skip = random_shape(r)[:2], r.randrange(len(shape))
    indices = [p.index(n, size[r.randint(0, 1) :]) for n in shape[skip : skip + r.randint(1, 2)]]
    return (lambda a, *at: a[(*[slice(None)] * skip, *at)]), x, *indices


@move(1)
def add_at(p, r, x, shape):
    n, lead = r.choice(LENGTHS), r.randint(0, len(shape))
    at = p.index(n, shape[:lead], may_stray=lead == len(shape))  # rows are only ever added where gathered
    return (lambda a, at: scatter_add(a, at, shape=(n, *shape[lead:]))), x, at


@move(2)
def pieces(p, r, x, shape):
    keys = tuple(random_key(r, shape) for _ in range(r.randint(1, 3)))
    return (lambda a: assemble(*[a[key] for key in keys], keys=keys, shape=shape)), x


@move(2)
def put(p, r, x, shape):
    key, dtype = random_key(r, shape), p.values[x].dtype
    value = p.partner(p.values[x][key].shape)
    if not np.can_cast(p.values[value].dtype, dtype, "same_kind"):
        raise TypeError
    return (lambda a, b: updated(a, key, b)), x, value


@move(1)
def scatter(p, r, x, shape):
    return updated, x, p.index(shape[0], (5,)), p.new((5, *shape[1:]), p.values[x].dtype)


@move(1)
def branch(p, r, x, shape):
    test = r.choice([lambda a: a[(0,) * a.ndim] > 0, lambda a: (a > 5).any(), lambda a: (a > -5).all()])
    return (lambda a: a + 1 if test(a) else a * 2), x


@move(1)
def left_to_numpy(p, r, x, shape):
    return r.choice([lambda a: np.cumsum(a, 0), lambda a: np.round(a, 1)]), x
