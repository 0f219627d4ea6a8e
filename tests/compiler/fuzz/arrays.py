"""Random shapes, keys, values and memory layouts. `r` is a `random.Random` throughout."""

import numpy as np

DTYPES = ["f8", "f8", "f8", "f4", "f4", "f4", "i8", "i4", "i2", "u1", "u4", "u8", "i1", "?", "f2", "c16"]
LENGTHS = [2, 3, 1, 1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16, 17, 33]
_SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 1e-30, 1e30, 0.5, 1e-42, 1e-310]


def random_shape(r):
    shape = [r.choice(LENGTHS) for _ in range(r.choice([2, 0, 1, 1, 2, 2, 2, 3, 3, 4]))]
    if len(shape) == 4:
        shape = [n % 6 + 1 for n in shape]
    elif shape and r.random() > 0.85:
        shape[r.randrange(len(shape))] = r.choice([0, 64, 70, 300, 2100 if len(shape) < 3 else 100])
    return tuple(shape)


def random_array(rng, shape, dtype, style):
    """Values that are "whole" (so that sums are exact), "real", or "wild" (with NaN and the like)."""
    dtype, values = np.dtype(dtype), rng.normal(size=shape) * 3
    if dtype.kind in "biu":
        values = np.round(values).astype(int)
        if style == "wild" and dtype.kind != "b":
            edges = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
            return np.where(rng.random(shape) < 0.1, rng.choice(edges, shape), values.astype(dtype))
    elif style == "whole":
        values = np.round(values) + 0
    elif style == "wild":
        values = np.where(rng.random(shape) < 0.1, rng.choice(_SPECIAL, shape), values)
    return np.asarray(values).astype(dtype)


def random_key(r, shape):
    key = []
    for n in shape[: r.randint(0, len(shape))]:
        if r.random() > 0.9:
            key.append(None)
        if n and r.random() > 0.75:
            key.append(r.randrange(-n, n))
        else:
            ends = [r.choice([None, None, 1, 2]), r.choice([None, None, -1, -2])]
            step = r.choice([1, 1, 1, 1, 2, 3, 6, -1, -2])
            key.append(slice(*ends[:: np.sign(step)], step))
    return tuple(key)


def _misaligned(array):
    moved = np.ndarray(array.shape, array.dtype, np.empty(array.nbytes + 1, np.uint8), 1)
    moved[...] = array
    return moved


_LAYOUTS = [
    np.asarray,
    np.asarray,
    np.asfortranarray,
    lambda array: np.repeat(array, 2, -1)[..., ::2],
    lambda array: array[::-1].copy()[::-1],
    _misaligned,
]


def strided(r, array):
    """The same values, lying in memory in some other way."""
    return r.choice(_LAYOUTS)(array) if array.ndim else r.choice([array, array[()]])
