"""A function of Tensors, seen as a map between flat real vectors: its values, and its backward pass."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from autodiff import tree
from autodiff.core.backward import GradientWarning, gradients, leading_to
from autodiff.core.graph import Node, ancestry, next_order
from autodiff.core.origin import operation_name, user_line
from autodiff.core.tensor import Tensor
from autodiff.testing.holding import GlobalGenerators, Journal, holding, widen

Vector = NDArray[np.float64]
_OUTSIDE = (ValueError, ArithmeticError, AssertionError, IndexError)  # how functions refuse a point


def flat(array: Any) -> Vector:
    """The elements as float64, with the two parts of a complex number side by side."""
    return np.array(array, complex if np.iscomplexobj(array) else float, order="C").reshape(-1).view(float)


def norm(values: Any, axis: int | None = None) -> Any:
    """The Euclidean norm of the finite elements, with no overflow or underflow."""
    sizes = np.abs(np.where(np.isfinite(values), values, 0))
    top = sizes.max(axis, keepdims=True, initial=np.finfo(float).tiny)
    return top.squeeze(axis) * np.sqrt(np.square(sizes / top).sum(axis))


class Block(NamedTuple):
    """One input or output array."""

    name: str
    value: Any  # float64 or complex128
    node: Node | None

    @property
    def length(self) -> int:
        """How many real numbers it holds."""
        return self.value.nbytes // 8

    def shaped(self, vector: Vector) -> Any:
        """The inverse of `flat`."""
        return np.ascontiguousarray(vector).view(self.value.dtype).reshape(self.value.shape)[()]

    def locate(self, position: int) -> tuple[int, ...]:
        """The index of the element that holds a position of the flat vector."""
        return tuple(map(int, np.unravel_index(position * 8 // self.value.itemsize, self.value.shape)))

    def element(self, position: int) -> str:
        """The same as text, such as `w[2, 0]` or `z[1].imag`."""
        index = str(list(self.locate(position))) if self.value.ndim else ""
        return self.name + index + ((".real", ".imag")[position % 2] if self.value.dtype.kind == "c" else "")


class Problem:
    """`function()`, as it depends on some variables, around one point.

    Under a tracer, some transforms take another path: `checkpoint` just calls its function. So the graph is
    that of a plain run, unless `opened` asks for the one that shows every operation.
    """

    def __init__(
        self,
        function: Callable[[], Any],
        variables: dict[Tensor, str],
        values: Sequence[Any] | None = None,
        opened: bool = False,
    ) -> None:
        self.function = function
        self.variables = variables
        self.values = [widen(variable._data) for variable in variables] if values is None else values
        self.inputs = [Block(name, v, t._node) for (t, name), v in zip(variables.items(), self.values)]
        self.point = [flat(value) for value in self.values]
        self.evaluations = 0
        self.warnings: dict[str, None] = {}  # what the backward pass said about gradients that are not finite
        self._generators = GlobalGenerators()
        start = next_order()
        self.outputs, journal = self._run(self.values)
        self.value, self.cuts = _join(self.outputs), list(journal.cuts)
        if not opened and self._same((again := self._run(self.values))[0]):
            plain = self._run(self.values, known=again[1])[0]
            if self._same(plain):  # it is not, if it rounds to a float32 Tensor that only the tracer widens
                self.outputs = plain
        self.nodes = leading_to(
            ancestry(out.node for out in self.outputs if out.node is not None), self._targets()
        )
        self.operations = [node for node in self.nodes if node.parents]
        if self.operations and (old := self.operations[0]).order < start:
            raise ValueError(
                f"gradcheck: f uses a Tensor that was computed from wrt beforehand ({operation_name(old)} at "
                f"{user_line(old)}), so it cannot follow a change. Compute it inside f."
            )
        if any(node.spent for node in self.operations):
            raise ValueError(
                "gradcheck: f calls backward(), which frees its graph. Have it only return the loss."
            )

    def _targets(self) -> set[Node]:
        return {block.node for block in self.inputs if block.node is not None}

    def _run(self, values: Sequence[Any], known: Journal | None = None) -> tuple[list[Block], Journal]:
        self.evaluations += 1
        try:
            with holding(zip(self.variables, values), known) as journal:
                return blocks_of(self.function()), journal
        finally:
            self._generators.restore()

    def _same(self, outputs: list[Block]) -> bool:
        return np.array_equal(_join(outputs), self.value, equal_nan=True)

    def moved(self, point: Sequence[Vector]) -> Problem | None:
        """The same function around another point, unless that is outside its domain."""
        try:
            moved = Problem(self.function, self.variables, [b.shaped(x) for b, x in zip(self.inputs, point)])
        except _OUTSIDE:
            return None
        return moved if moved.value.shape == self.value.shape else None

    def evaluate(self, which: int, x: Vector) -> Vector:
        """The outputs when one input is `x`. They are NaN where that is outside the function's domain."""
        values = list(self.values)
        values[which] = self.inputs[which].shaped(x)
        try:
            result = _join(self._run(values)[0])
        except _OUTSIDE:
            return np.full_like(self.value, np.nan)
        return result if result.shape == self.value.shape else np.full_like(self.value, np.nan)

    def repeats(self) -> bool:
        """Whether running it again gives the same outputs."""
        return self._same(self._run(self.values)[0])

    def output_element(self, position: int) -> str:
        """The name of a position in the flat outputs."""
        for block in self.outputs:
            if position < block.length:
                break
            position -= block.length
        return block.element(position)

    def pull(self, weights: Vector) -> tuple[list[Vector], float]:
        """The gradient of `weights @ outputs` for each input, by an ordinary backward pass.

        Also the size of the rounding error in that sum: each operation rounds its result, and the
        gradient at that result says how much of it arrives.
        """
        seeds: dict[Node, Any] = {}
        reached = set(self.nodes)
        for block, part in zip(self.outputs, self.split(weights)):
            if block.node in reached and block.node is not None and part.any():
                seeds[block.node] = seeds.get(block.node, 0) + block.shaped(part)
        for node in self.operations:
            node.grad = None
        with (
            holding(zip(self.variables, self.values), Journal()),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.simplefilter("always", GradientWarning)
            found = gradients(self.nodes, seeds, self._targets(), keep=math.inf)
        self.warnings.update((str(w.message), None) for w in caught if w.category is GradientWarning)
        rounded = [weights * self.value]
        rounded += [np.abs(n.grad * n.out).ravel() for n in self.operations if n.grad is not None]
        pulled = [flat(found[b.node]) if b.node in found else np.zeros(b.length) for b in self.inputs]
        return pulled, np.finfo(float).eps * norm(np.concatenate(rounded))

    def split(self, vector: Vector) -> list[Vector]:
        """A vector like the flat outputs, in one piece for each."""
        return np.split(vector, np.cumsum([block.length for block in self.outputs])[:-1])


def blocks_of(result: Any) -> list[Block]:
    """The arrays in what a function returned."""
    leaves, structure = tree.flatten(result)
    blocks = []
    for leaf, name in zip(leaves, tree.paths(structure, "output")):
        value = leaf._data if isinstance(leaf, Tensor) else np.array(leaf)
        if value.dtype.kind not in "biufc":
            raise TypeError(
                f"gradcheck: f returned {leaf!r}. Return Tensors, or lists, tuples or dicts of them."
            )
        node = leaf._node if isinstance(leaf, Tensor) else None
        blocks.append(Block(name, widen(value) if value.dtype.kind in "fc" else value.astype(float), node))
    if not any(block.length for block in blocks):
        raise TypeError(f"gradcheck: f returned {result!r}. Return the Tensor whose gradient is in question.")
    return blocks


def _join(blocks: list[Block]) -> Vector:
    return np.concatenate([flat(block.value) for block in blocks])
