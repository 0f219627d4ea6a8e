"""What every kernel shares: how it is called, and vectors whose elements are not neighbours in memory.

A kernel is `f(words, table, chunk)`, and returns nonzero if a check failed. `words` holds two words for
each pointer, a slot of `table` and a byte offset from the address there, and then the scalars. So one
kernel serves every step of a program that differs only in its buffers, offsets and float constants.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from autodiff.compiler.native.builder import BOOL, FLOAT64, INT64, UINT64, DType, Function, Pointer, Value
from autodiff.compiler.native.machine import Target

MOST_CHUNKS = 64  # threads claim chunks as bits of one word
NEAR = 4  # elements up to this far apart are read as dense vectors and shuffled, which beats a gather


class Kernel(Function):
    def __init__(self, pointers: int, target: Target) -> None:
        super().__init__(3)
        self._words, self._table = map(self.pointer, self.parameters[:2])
        self._pointers = pointers
        self._target = target
        self.chunk = self.parameters[2]

    def load_mask(self, mask: Value) -> Value:
        """With AVX, LLVM may turn a load whose mask is constant into a whole one, past the end of a buffer.

        A test that never holds, but that LLVM cannot see through, keeps the false lanes from being constant.
        """
        return mask | (self.chunk < 0) if self._target.vector_bytes == 32 else mask

    def argument(self, number: int, dtype: DType) -> Pointer:
        slot, offset = (self._words + 2 * number).load(), (self._words + (2 * number + 1)).load()
        return self.pointer((self._table + slot).load() + offset, dtype)

    def scalar(self, number: int, dtype: DType) -> Value:
        return (self._words + (2 * self._pointers + number)).load().view(FLOAT64).astype(dtype)

    def share(self, size: int, total: int) -> tuple[Value | int, Value | int]:
        """This chunk's part of `range(total)`."""
        if size >= total:
            return 0, total
        start = self.chunk * size
        return start, (start + size).intrinsic("smin", total)

    @contextmanager
    def units(self, share: int, grid: Sequence[int]) -> Iterator[list[Value]]:
        """Loop over this chunk's part of a grid, in C order, giving each position."""
        with self.loop(*self.share(share, math.prod(grid))) as loop:
            number, places = loop.index.view(UINT64), []
            for n in reversed(grid[1:]):
                places.append(number % n)
                number /= n
            yield [number, *reversed(places)]


def moved(
    pointers: Sequence[Pointer], strides: Sequence[Sequence[int]], places: Sequence[Value]
) -> list[Pointer]:
    """Each pointer at `places` along its array's leading axes."""
    result = list(pointers)
    for place, *steps in zip(places, *strides):
        result = [at + place * step for at, step in zip(result, steps)]
    return result


def _parts(
    at: Pointer, stride: int, lanes: int, mask: Value | None
) -> Iterator[tuple[Pointer, list[int], Value]]:
    """Dense vectors that cover strided elements: the address, the lane at each place if any, and the mask."""
    active = at.code.number(True, BOOL, lanes) if mask is None else mask.spread(lanes)
    places = range(0, stride * lanes, stride)
    for start in range(min(places), max(places) + 1, lanes):
        owners = [places.index(place) if place in places else lanes for place in range(start, start + lanes)]
        yield at + start, owners, active.shuffle(owners)


def read(at: Pointer, stride: int, lanes: int, mask: Value | None) -> Value:
    """`lanes` elements, `stride` apart."""
    if lanes == 1 or (stride == 1 and at.lanes == 1):
        return at.load(lanes, mask)
    if at.lanes > 1 or not 0 < abs(stride) <= NEAR:
        return (at + at.code.vector([lane * stride for lane in range(lanes)], INT64)).load(lanes, mask)
    value = at.code.number(0, at.dtype, lanes)
    for start, owners, active in _parts(at, stride, lanes, mask):
        picks = [lanes + owners.index(lane) if lane in owners else lane for lane in range(lanes)]
        value = value.shuffle(picks, start.load(lanes, active))
    return value


def write(at: Pointer, stride: int, value: Value, mask: Value | None) -> None:
    if value.lanes == 1 or stride == 1:
        at.store(value, mask)
    elif abs(stride) <= NEAR:
        for start, owners, active in _parts(at, stride, value.lanes, mask):
            start.store(value.shuffle(owners), active)
    else:
        (at + at.code.vector([lane * stride for lane in range(value.lanes)], INT64)).store(value, mask)
