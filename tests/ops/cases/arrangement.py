import numpy as np

import autodiff as ad
from tests.ops.harness import EVERY, FLOATS, NUMBERS, REAL, Array, Case, call


def one(d):
    return call(d.array())


def matrix(d):
    return call(d.array(2))


def several(d):
    return call(*(d.array() for _ in range(d.integer(1, 3))))


def two_axes(d, x):
    return [i - x.ndim * d.flag() for i in d.permutation(x.ndim)[:2]]


def reshaping(d):
    x = d.array()
    return call(x, d.choice(x.shape[::-1], -1, (1, -1), (*x.shape[1:], -1)), order=d.choice("C", "F"))


def joining(d):
    x = d.array(1)
    axis = d.axis(x) % x.ndim
    others = [Array((*x.shape[:axis], d.length(), *x.shape[axis + 1 :])) for _ in range(d.integer(0, 2))]
    return call([x, *others], axis=d.choice(axis, axis - x.ndim, None))


def alike(d):
    x = d.array()
    return call([x, x, Array(x.shape, dtype="float64")][: d.choice(2, 3, 1)])


def splitting(d, ndim=1, **axis):
    return call(Array((4,) * d.integer(ndim, 3)), d.choice(2, [1, 3], [3, 1, 9], 3, 1), **axis)


def taking(d):
    x = d.array(1, least=1)
    axis, mode = d.axis_or_none(x), d.choice("raise", "wrap", "clip")
    reach = x.shape[axis or 0] + 2 * (mode != "raise")
    return call(x, d.indices(d.shape(0, 2), reach), axis, mode=mode)


def along_axis(d):
    x = d.array(1, least=1)
    axis = d.axis(x)
    shape = [d.length() if i == axis % x.ndim else d.choice(n, 1) for i, n in enumerate(x.shape)]
    return x, d.indices(tuple(shape), x.shape[axis]), axis


def diagonals(d):
    x = d.array(2)
    return call(x, d.choice(0, 1, -1, 4, -4), *two_axes(d, x))


def offset(d, low=1, high=2):
    return call(d.array(low, high), d.choice(0, 1, -2))


def padding(mode, **options):
    def calls(d):
        x = d.array(1, 2, least=3 if options.get("reflect_type") else 1)
        widths = d.choice(1, (2, 0), [(d.integer(0, 2), d.integer(0, 2)) for _ in x.shape])
        return call(x, widths if options else d.choice(widths, 7), mode, **options)

    return Case("pad", calls, REAL, label="-".join([mode, *options]))


def inserting(d):
    x = d.array(1, least=2)
    axis = d.axis_or_none(x)
    return call(
        x, d.choice(1, [1], [2, 0], -1, slice(0, 2)), Array(d.choice((), (1,), (2,), x.shape[1:])), axis
    )


def key(d, x):
    """Every kind of entry, some of which NumPy rejects in combination."""
    entries = []
    for n in x.shape[: d.integer(min(x.ndim, 1), x.ndim)]:
        steps = slice(d.choice(None, 1, -2), d.choice(None, -1, 9), d.choice(None, 2, -1))
        mask = np.arange(n) % 3 != 1
        entries.append(d.choice(steps, d.indices(d.choice((2,), (3, 1), ()), n), -1, [0, 0], mask))
        entries += d.choice([], [], [], [None])
    entries.insert(d.integer(0, len(entries)), ...)
    return tuple(entries) if d.flag() else tuple(entry for entry in entries if entry is not ...)


def writing(function):
    """A function that writes into its first argument, as one that returns the changed copy."""

    def written(x, *args, **options):
        x = ad.tensor(x) if any(isinstance(a, ad.Tensor) for a in ad.tree.flatten(args)[0]) else x.copy()
        function(x, *args, **options)
        return x

    return written


def writes(name, calls, **options):
    return Case(name, calls, function=writing(getattr(np, name)), **options)


def masking(d):
    x = d.array(1)
    return call(x, Array(x.shape, dtype="bool"), d.array(0, 1, 1))


def like(name, calls):
    def function(x, *args):
        return x.sum() + getattr(np, name)(*args, like=ad.Tensor(0))

    return Case(name, calls, FLOATS, function, lambda x, *args: x.sum() + getattr(np, name)(*args))


def each(names, calls, dtypes=NUMBERS, **options):
    return [Case(name, calls, dtypes, **options) for name in names.split()]


CASES = [
    Case("reshape", reshaping),
    Case("ravel", lambda d: call(d.array(), d.choice("C", "F"))),
    Case("flatten", one, function=lambda x: x.flatten()),
    Case("transpose", lambda d: call(x := d.array(), d.choice(d.permutation(x.ndim), None))),
    *each("swapaxes moveaxis rollaxis", lambda d: call(x := d.array(2), *two_axes(d, x))),
    Case("moveaxis", lambda d: call(x := d.array(2), two_axes(d, x), two_axes(d, x)), label="several"),
    *each("matrix_transpose linalg.matrix_transpose fliplr flipud linalg.diagonal linalg.trace", matrix),
    Case("flip", lambda d: call(x := d.array(), d.axes(x))),
    Case("rot90", lambda d: call(x := d.array(2), d.integer(-1, 4), two_axes(d, x))),
    Case("expand_dims", lambda d: call(d.array(), d.choice(0, -1, (0, 2)))),
    Case("squeeze", lambda d: call(Array((1, *d.shape(), 1)), d.choice(None, 0, (0, -1)))),
    Case("broadcast_to", lambda d: call(Array(d.within(shape := d.shape())), shape)),
    Case("broadcast_arrays", lambda d: call(*map(Array, d.broadcastable(2)))),
    *each("atleast_1d atleast_2d atleast_3d", several),
    Case(
        "meshgrid",
        lambda d: call(d.array(0, 1), d.array(1, 1), sparse=d.flag(), indexing=d.choice("xy", "ij")),
    ),
    Case("concatenate", joining, EVERY),
    Case("stack", lambda d: call(*alike(d)[0], axis=d.choice(0, -1, 1))),
    *each("vstack hstack dstack column_stack", alike),
    Case("append", lambda d: call(x := d.array(), d.choice(x, 1.5), d.axis_or_none(x))),
    Case(
        "block", lambda d: call(d.choice([[Array((2, 2)), Array((2, 1))], [Array((2,)), 7]], [Array(()), 1]))
    ),
    *each("split array_split", lambda d: splitting(d, axis=d.choice(0, -1))),
    Case("hsplit", splitting),
    Case("vsplit", lambda d: splitting(d, 2)),
    Case("dsplit", lambda d: splitting(d, 3)),
    Case("unstack", lambda d: call(x := d.array(1, least=1), axis=d.axis(x))),
    Case("apply_along_axis", lambda d: call(d.choice(np.sum, np.diag), d.axis(x := d.array(1, least=1)), x)),
    Case("apply_over_axes", lambda d: call(np.sum, d.array(2), d.choice([0, -1], 1))),
    Case("repeat", lambda d: call(x := d.array(), d.choice(2, 0, [1, 0, 2], np.int64(3)), d.axis_or_none(x))),
    Case("tile", lambda d: call(d.array(), d.choice(2, (2, 1), (1, 2, 0), (2, 1, 1, 2)))),
    Case("resize", lambda d: call(d.array(), d.shape())),
    Case(
        "roll",
        lambda d: call(x := d.array(1), d.choice(1, -4, (1, 2), 0), d.choice(d.axis(x), None, (0, -1))),
    ),
    Case("roll", lambda d: call(x := d.array(1), d.indices((), 5), d.axis_or_none(x)), label="shift"),
    Case("lib.stride_tricks.sliding_window_view", lambda d: call(x := d.array(1, least=2), 2, d.axis(x))),
    *map(padding, ("constant", "edge", "wrap", "reflect", "symmetric", "maximum", "minimum", "median")),
    padding("constant", constant_values=(1.5, 2)),
    padding("linear_ramp", end_values=(1, -2)),
    padding("mean", stat_length=2),
    padding("reflect", reflect_type="odd"),
    padding("symmetric", reflect_type="odd"),
    Case("take", taking),
    Case("take_along_axis", lambda d: call(*along_axis(d))),
    Case(
        "choose",
        lambda d: call(Array((s := d.broadcastable(3))[0], 0, 1, dtype="int64"), [Array(s[1]), Array(s[2])]),
    ),
    Case(
        "compress",
        lambda d: call(Array((2,), dtype="bool"), x := d.array(1, least=1), d.axis_or_none(x)),
        static=False,
    ),
    Case("extract", lambda d: call(Array((x := d.array()).shape, dtype="bool"), x), static=False),
    Case(
        "delete", lambda d: call(x := d.array(1), d.choice(1, [0, -1], slice(0, 9, 2), []), d.axis_or_none(x))
    ),
    Case(
        "trim_zeros",
        lambda d: call(d.array(1, 1, make=np.round), d.choice("fb", "f", "b")),
        static=False,
        order=0,
    ),
    Case("insert", inserting),
    *each("diagonal trace", diagonals),
    *each("diag diagflat", offset),
    *each("tril triu", lambda d: offset(d, 1, 3), EVERY),
    Case(
        "getitem",
        lambda d: call(x := d.array(least=1), key(d, x)),
        function=lambda x, key: ad.tensor(x)[key],
        reference=lambda x, key: x[key],
    ),
    Case(
        "setitem",
        lambda d: call(x := d.array(least=1), key(d, x), Array(d.choice((), (1,), (2,)))),
        function=writing(lambda x, key, value: x.__setitem__(key, value)),
    ),
    writes(
        "copyto",
        lambda d: call(x := d.array(), Array(d.within(x.shape)), "same_kind", Array(x.shape, dtype="bool")),
    ),
    writes("put", lambda d: call(d.array(1, least=2), d.indices(d.shape(), 2), d.array(0, 1))),
    writes("putmask", masking),
    writes("place", masking, static=False),
    writes("put_along_axis", lambda d: call(*(p := along_axis(d))[:2], Array(d.within(p[1].shape)), p[2])),
    writes(
        "fill_diagonal", lambda d: call(d.choice(d.array(2, 2, 1), Array((2, 2, 2))), d.array(0, 1), d.flag())
    ),
    *each("zeros_like ones_like", lambda d: call(d.array(), d.choice(None, bool), shape=d.choice(None, 2))),
    Case("empty_like", one, function=lambda x: np.empty_like(x).shape),
    Case(
        "full_like",
        lambda d: call(x := d.array(), Array(d.within(x.shape))),
        function=lambda x, value: np.full_like(ad.tensor(x), value),
        reference=np.full_like,
    ),
    like("full", lambda d: call(Array(()), shape := d.shape(), Array(d.within(shape)))),
    *(
        like(name, lambda d: call(Array(()), d.length()))
        for name in ("zeros", "ones", "eye", "identity", "tri", "arange")
    ),
    like("empty", lambda d: call(Array(()), (2, 0))),
    *(
        like(name, lambda d: call(x := d.array(), d.choice([[x, x], [x, x]], x)))
        for name in ("array", "asarray", "asanyarray", "ascontiguousarray")
    ),
    *each("shape ndim size iscomplexobj isrealobj", lambda d: call(d.array(1))),
    *each("diag_indices_from tril_indices_from triu_indices_from", lambda d: call(Array((d.length(),) * 2))),
    Case("result_type", one, function=lambda x: np.result_type(x, 1.0).num),
    Case("common_type", one, function=lambda x: np.dtype(np.common_type(x)).num),
    Case("real_if_close", lambda d: call(d.array(make=d.choice(np.real, None))), static=False, order=0),
    Case("can_cast", lambda d: call(d.array(1), np.float32)),
    *each("nonzero flatnonzero argwhere", lambda d: call(d.array(1, make=np.round)), static=False, order=0),
    *each("allclose array_equal", lambda d: call(x := d.array(), x), EVERY, static=False),
    Case(
        "unravel_index",
        lambda d: call(d.array(least=1, low=0, high=11), (3, 4), d.choice("C", "F")),
        ("int64",),
    ),
]
