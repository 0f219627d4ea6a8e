"""A tape, with the containers that its inputs and outputs came in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autodiff.core.graph import is_live
from autodiff.core.mode import current_mode
from autodiff.core.tensor import Tensor
from autodiff.ops.registry import alias
from autodiff.transforms.boundary import as_tensor, hand_over, holds_tensor
from autodiff.transforms.tape import Tape
from autodiff.tree import flatten, unflatten

Argnums = int | Sequence[int]
_SEVERAL = (tuple, list, range)


def _positions(argnums: Argnums, count: int, caller: str) -> list[int]:
    if type(argnums) is int and 0 <= argnums < count:
        return [argnums]
    numbers = argnums if isinstance(argnums, _SEVERAL) else [argnums]
    positions = []
    for number in numbers:
        if not (isinstance(number, int | np.integer) and -count <= number < count):
            raise TypeError(
                f"{caller}: argnums={argnums} asks for argument {number!r}, but the call has {count} "
                "positional argument(s). Pass it by position."
            )
        positions.append(int(number) % count)
    if len(set(positions)) < len(positions):
        raise ValueError(f"{caller}: argnums={argnums} names an argument twice.")
    return positions


class Call:
    """Runs `f(*args, **kwargs)` on a tape whose inputs are the leaves of the arguments in `argnums`."""

    __slots__ = ("aux", "in_structure", "out_structure", "tape", "tensors", "tracked")

    def __init__(
        self,
        caller: str,
        f: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        argnums: Argnums,
        has_aux: bool = False,
    ) -> None:
        positions = _positions(argnums, len(args), caller)
        several = isinstance(argnums, _SEVERAL)
        leaves, self.in_structure = flatten(
            tuple([args[i] for i in positions]) if several else args[positions[0]]
        )
        self.aux = None

        def flat(inputs: list[Tensor]) -> list[Tensor]:
            given, chosen = list(args), unflatten(self.in_structure, inputs)
            for position, value in zip(positions, chosen if several else (chosen,)):
                given[position] = value
            result = f(*given, **kwargs)
            if has_aux:
                if not isinstance(result, tuple | list) or len(result) != 2:
                    raise TypeError(f"{caller}: with has_aux=True, the function must return (value, aux).")
                result, self.aux = result
            outputs, self.out_structure = flatten(result)
            return [alias(as_tensor(out, caller, "the function's results")) for out in outputs]

        self.tape = Tape(flat, leaves, caller)
        live = self.tape.live
        self.tracked = live and current_mode().grad
        self.tensors = live or holds_tensor(*args, *kwargs.values())

    def value(self) -> Any:
        """What the function returned."""
        return unflatten(self.out_structure, hand_over(self.tape.outputs, self.tensors, self.tracked))

    def auxiliary(self) -> Any:
        """What it returned beside that. A gradient that is still of use to someone is kept."""
        leaves, structure = flatten(self.aux)
        for i, leaf in enumerate(leaves):
            if isinstance(leaf, Tensor):
                live = is_live(leaf._node)
                (leaves[i],) = hand_over([leaf], self.tensors or live, live and current_mode().grad)
        return unflatten(structure, leaves)
