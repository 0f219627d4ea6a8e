"""Whether a rehearsal gave the real call's numbers, but for rounding."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from autodiff.core.mode import using
from autodiff.jitting.errors import Doubt, Refusal
from autodiff.jitting.recording import Rehearsal
from autodiff.program.ir import Op, expect
from autodiff.program.replay import replay

_TRIALS = 8


def disagreement() -> Refusal:
    return Doubt("it gives another result when its arrays and numbers are Tensors")


def _peak(values: Any) -> Any:
    return np.abs(values[np.isfinite(values)]).max(initial=0)


@np.errstate(all="ignore")
def is_close(real: Any, rehearsed: Any, slack: float = 0) -> bool:
    """Whether two arrays differ by no more than `slack` and a different order of rounding."""
    if real is None or rehearsed is None or real is rehearsed:
        return real is rehearsed
    real, rehearsed = np.asarray(real), np.asarray(rehearsed)
    if (real.shape, real.dtype) != (rehearsed.shape, rehearsed.dtype):
        return False
    if (equal := bool((real == rehearsed).all())) or real.dtype.kind not in "fc":
        return equal
    tolerance = slack + (1 + _peak(real)) * np.finfo(real.dtype).eps ** (1 / 3)
    return np.allclose(real, rehearsed, 0, tolerance, equal_nan=True)


def agree(real: Any, rehearsed: Any, rehearsal: Rehearsal) -> bool:
    """Like `is_close`, but it allows for a program that magnifies the rounding of its gradients.

    Adam does: it takes a full step on a gradient that is nothing but rounding, as a bias before a
    normalisation has. So the program is run again with its rules' results a little off, to see how far
    that moves this value.
    """
    if is_close(real, rehearsed):
        return True
    var = rehearsal.lookup(rehearsed)
    if var is None or var.dtype.kind not in "fc" or not rehearsal.from_rules:
        return False
    program, rng = replace(rehearsal.program, outputs=[var]), np.random.default_rng(0)

    def roughly(op: Op, args: Sequence[Any]) -> Any:
        value = np.True_ if op.primitive is expect else op.primitive.forward(*args, **op.params)
        if op.out not in rehearsal.from_rules or op.out.dtype.kind not in "fc":
            return value
        errors = np.finfo(op.out.dtype).eps * rng.integers(-2, 3, op.out.shape)
        return (value * (1 + errors)).astype(op.out.dtype)

    with using(tracer=None), np.errstate(all="ignore"):
        moves = (
            _peak(np.asarray(replay(program, rehearsal.given, roughly)[0] - rehearsed))
            for _ in range(_TRIALS)
        )
        return any(is_close(real, rehearsed, 4 * move) for move in moves)
