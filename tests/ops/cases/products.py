from itertools import pairwise

import numpy as np

from tests.ops.harness import EVERY, FLOATS, INEXACT, NUMBERS, REAL, Array, Case, call

SUBSCRIPTS = (
    "ij,jk->ik", "ii", "ii->i", "ji", "ij->", "i,i", "i,j", "ij,ij->i", "bij,bjk->bik", "...ij,...jk",
    "i...,i...->...", "iji->j", "ij,kj,kl->li", "i,ij,j", ",ij->ji", "bi,ijk,bj->bk", "ab,bc,cd,da->",
    "iij,jk->ki", "Ab,ba",
)  # fmt: skip


def subscripted(d):
    subscripts, lengths, dots = d.choice(*SUBSCRIPTS), {}, d.shape(0, 2)
    arrays = []
    for term in subscripts.partition("->")[0].replace("...", ".").split(","):
        shape = []
        for label in term:
            n = lengths.setdefault(label, d.length())
            shape += d.within(dots) if label == "." else [d.choice(n, n, n, n, 1)]
        arrays.append(Array(tuple(shape)))
    return call(subscripts, *arrays)


def multiplying(d):
    k, (left, right) = d.length(), d.broadcastable(2, max_dims=2)
    return call(Array(d.choice((*left, d.length(), k), (k,))), Array(d.choice((*right, k, d.length()), (k,))))


def vectors(d, n=None):
    n = n or d.length()
    return call(*(Array((*shape, n)) for shape in d.broadcastable(2, max_dims=2)))


def contracting(d):
    m, n = d.length(), d.length()
    a, b = Array((*d.shape(0, 1), m, n)), Array((m, n, *d.shape(0, 1)))
    return call(a, b, axes=d.choice(2, 0, ([-1, -2], [1, 0]), (-1, 1)))


def chain(d):
    sizes = [d.length() for _ in range(d.choice(4, 5, 3))]
    shapes = list(pairwise(sizes))
    shapes[0], shapes[-1] = shapes[0][d.flag() :], shapes[-1][: 2 - d.flag()]
    return call([Array(shape) for shape in shapes])


def pair(d):
    return call(d.array(0, 2), d.array(0, 2))


def vector(d, least=1):
    return d.array(1, 1, least)


def rising(n):
    return Array((n,), 0.3, 1, make=lambda steps: np.cumsum(steps) - 2)


def sampled(d):
    y = d.array(1, least=3)
    axis = d.axis(y)
    return y, d.choice(rising(y.shape[axis]), Array((), 1, 2), 0.5), axis


def slopes(d):
    y, spacing, axis = sampled(d)
    options = d.choice({"axis": axis}, {"axis": axis}, {})
    return call(y, *[spacing][: len(options)], edge_order=d.choice(1, 2), **options)


def areas(d):
    y, spacing, axis = sampled(d)
    return call(y, **{"x" if getattr(spacing, "ndim", 0) else "dx": spacing}, axis=axis)


def interpolating(d):
    n = d.length(1)
    return call(d.array(), rising(n), Array((n,)), **d.choice({}, {"left": 3.0, "right": -1}, {"period": 7}))


def spaced(d, low=-2, **options):
    start, stop = (Array(shape, low, 3) for shape in d.broadcastable(2, max_dims=2))
    return call(start, d.choice(stop, 2), d.length(), endpoint=not d.flag(), axis=d.choice(0, -1), **options)


def fitting(d):
    return call(
        rising(6), Array((6, *d.shape(0, 1, 1))), d.choice(2, 1, 0), w=d.choice(None, Array((6,), 1, 2))
    )


def each(names, calls, dtypes=NUMBERS, **options):
    return [Case(name, calls, dtypes, **options) for name in names.split() if name in dir(np) or "." in name]


CASES = [
    *each("matmul linalg.matmul dot", multiplying, EVERY),
    Case("dot", lambda d: call(d.array(), Array(())), label="scalar"),
    *each("inner vecdot linalg.vecdot", vectors),
    *each("matvec", lambda d: call(Array((*d.shape(0, 1), d.length(), n := d.length())), Array((n,)))),
    *each("vecmat", lambda d: call(Array((*d.shape(0, 1), n := d.length())), Array((n, d.length())))),
    Case("vdot", lambda d: call(x := d.array(), Array(x.shape[::-1]))),
    *each("outer kron", pair, EVERY),
    Case("linalg.outer", lambda d: call(vector(d, 0), vector(d, 0))),
    *each("tensordot linalg.tensordot", contracting),
    *each("cross linalg.cross", lambda d: vectors(d, 3)),
    Case(
        "cross", lambda d: call(Array((d.choice(3, 2), 4)), Array((d.choice(2, 3), 1)), axis=0), label="axis"
    ),
    Case("linalg.multi_dot", chain),
    Case("einsum", subscripted, EVERY),
    Case("einsum", lambda d: call("ij,ji->i", Array((2, 70)), Array((70, 2))), EVERY, label="long"),
    Case(
        "einsum",
        lambda d: call(Array((2, 3)), [0, 1], Array((3, 2)), [1, ...], *d.choice([], [[..., 0]])),
        label="lists",
    ),
    Case(
        "diff",
        lambda d: call(
            x := d.array(1), d.choice(1, 2, 0), d.axis(x), **d.choice({}, {"prepend": 1}, {"append": x})
        ),
        EVERY,
    ),
    Case("ediff1d", lambda d: call(d.array(), **d.choice({}, {"to_begin": 1, "to_end": [2, 3]}))),
    Case("gradient", slopes, INEXACT[:2]),
    Case("trapezoid", areas),
    Case("unwrap", lambda d: call(x := d.array(1, low=-9, high=9), d.choice(None, 5), d.axis(x)), REAL),
    Case("interp", interpolating, FLOATS),
    *each("convolve correlate", lambda d: call(vector(d), vector(d), d.choice("full", "same", "valid"))),
    Case("linspace", lambda d: spaced(d, retstep=d.flag())),
    Case("logspace", lambda d: spaced(d, base=d.choice(10.0, 2)), REAL),
    Case("geomspace", lambda d: spaced(d, 1), REAL),
    Case("polyval", lambda d: call(vector(d, 0), d.array())),
    *each("polyadd polysub", lambda d: call(vector(d), vector(d))),
    Case("polymul", lambda d: call(vector(d), vector(d)), INEXACT),
    Case("polyder", lambda d: call(vector(d), d.choice(1, 2, 0))),
    Case("polyint", lambda d: call(vector(d), d.choice(1, 2, 0), d.choice(None, 2, [1, 3]))),
    Case("poly", lambda d: call(vector(d)), INEXACT),
    Case("vander", lambda d: call(vector(d, 0), d.choice(None, 2, 4, 0), d.flag())),
    Case("polyfit", fitting, ("float64",), slack=10),
]
