"""The inside of a loop nest, where the tests that a stencil makes for its edges all come out one way."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from autodiff.compiler.native.loop_kernel import Instruction, LoopKernel

_WORTH_IT = 512  # vectors inside, from which they repay compiling the body a second time


class Interior(NamedTuple):
    spans: list[tuple[int, int]]  # along each axis; along the last, in whole vectors
    known: dict[int, bool]  # what these lines of the body give there


class _Test(NamedTuple):
    """0 <= counter * stride + offset < length, for the counter of one axis."""

    axis: int
    stride: int
    offset: int
    length: int

    def holds(self, counter: int) -> bool:
        return 0 <= counter * self.stride + self.offset < self.length

    def changes(self) -> list[int]:
        """The counters at which it differs from the one before."""
        limits = (-self.offset, self.length - self.offset)
        return [(limit - (self.stride > 0)) // self.stride + 1 for limit in limits]


def _as_test(line: Instruction, body: Sequence[Instruction]) -> _Test | None:
    if line.op != "less":
        return None
    place, length = (body[arg] for arg in line.args)
    if (place.op, place.dtype, length.op) != ("astype", "uint32", "const"):
        return None
    index = body[place.args[0]]
    axes = [axis for axis, stride in enumerate(index.strides) if stride]
    if (index.op, index.dtype, len(axes)) != ("index", "int32", 1):
        return None
    return _Test(axes[0], index.strides[axes[0]], index.number, length.number)


def interior(kernel: LoopKernel) -> Interior | None:
    """The largest box in which no test changes, if that is most of a large loop."""
    tests = {i: test for i, line in enumerate(kernel.body) if (test := _as_test(line, kernel.body))}
    if not tests:
        return None
    spans = []
    for axis, n in enumerate(kernel.shape):
        cuts = {cut for test in tests.values() if test.axis == axis for cut in test.changes() if 0 < cut < n}
        spans.append(max(itertools.pairwise(sorted({0, n, *cuts})), key=lambda span: span[1] - span[0]))
    known = {i: test.holds(spans[test.axis][0]) for i, test in tests.items()}
    for i, line in enumerate(kernel.body):
        if line.op == "bitwise_and" and all(arg in known for arg in line.args):
            known[i] = all(known[arg] for arg in line.args)
    (start, stop), lanes = spans[-1], kernel.lanes
    spans[-1] = start + -start % lanes, stop - stop % lanes
    size = math.prod(stop - start for start, stop in spans)
    return Interior(spans, known) if size >= max(_WORTH_IT * lanes, math.prod(kernel.shape) / 2) else None
