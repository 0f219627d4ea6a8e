"""Rewriting a program into fewer and plainer operations with the same results."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from autodiff.core.mode import using
from autodiff.core.primitive import PRIMITIVES, Primitive
from autodiff.core.tensor import wrap
from autodiff.program.ir import Op, Program, Var, expect
from autodiff.program.prune import prune
from autodiff.program.record import Recorder
from autodiff.program.stacking import stack_products

# Primitives whose forward function is itself made of operations, which fuse and can be shared once in view.
_OPENED = {
    "relu",
    "sigmoid",
    "softplus",
    "softmax",
    "log_softmax",
    "logsumexp",
    "shares",
    "norm",
    "counters",
    "advance",
}
_PASSED_THROUGH = {"identity", "detach", "positive", "conjugate", "real"}  # the last two, on real numbers
_SMALL = 1024  # elements of a constant that is compared by value, or that folding may make out of less


@functools.lru_cache(64)
def _insides(primitive: Primitive, args: tuple[Any, ...], params: tuple[Any, ...]) -> Program:
    recorder = Recorder()
    with using(grad=False, tracer=recorder, wide=False), np.errstate(all="ignore"):
        inputs = [wrap(recorder.input(np.ones(*arg))[0]) for arg in args]
        recorder.program.outputs = [recorder.var(primitive.forward(*inputs, **dict(params)))]
    return recorder.program


class _Simplifier:
    def __init__(self, inputs: list[Var]) -> None:
        self.program = Program(inputs)
        self.seen: dict[Any, Var] = {}
        self.makers: dict[Var, Op] = {}

    def inline(self, program: Program, inputs: list[Var]) -> list[Var]:
        new = dict(zip(program.inputs, inputs))
        new |= {var: self.constant(value) for var, value in program.constants.items()}
        for op in program.ops:
            args = tuple([new[arg] if type(arg) is Var else arg for arg in op.args])
            new[op.out] = self.add(Op(op.primitive, args, op.params, Var(op.out.shape, op.out.dtype)))
        return [new[var] for var in program.outputs]

    def constant(self, value: Any) -> Var:
        key = (value.shape, value.dtype, value.tobytes() if value.size <= _SMALL else id(value))
        if key not in self.seen:
            self.seen[key] = Var(value.shape, value.dtype)
            self.program.constants[self.seen[key]] = value
        return self.seen[key]

    def add(self, op: Op) -> Var:
        primitive, inputs = op.primitive, op.inputs
        if primitive is expect:
            return self.expect(op)
        if not primitive.is_registered:
            self.program.ops.append(op)  # a user's own
            return op.out
        if primitive.name in _PASSED_THROUGH and inputs[0].dtype == op.out.dtype and op.out.dtype.kind != "c":
            return inputs[0]
        if all([var in self.program.constants for var in inputs]) and (folded := self.fold(op)):
            return folded
        if primitive.name in _OPENED:
            kinds = tuple([(var.shape, var.dtype) for var in inputs])
            return self.inline(_insides(primitive, kinds, tuple(op.params.items())), inputs)[0]
        if primitive.name == "solve" and (lower := self.is_lower(op.args[0])) is not None:
            op = Op(PRIMITIVES["solve_triangular"], op.args, {"lower": lower}, op.out)
        return self.share(op)

    def is_lower(self, matrix: Var) -> bool | None:
        """Which triangle a Cholesky factor or its transpose fills; None for any other matrix."""
        maker, rank = self.makers.get(matrix), len(matrix.shape)
        if (
            maker
            and maker.primitive.name == "transpose"
            and maker.params["axes"][-2:] == (rank - 1, rank - 2)
        ):
            lower = self.is_lower(maker.args[0])
            return None if lower is None else not lower
        return True if maker and maker.primitive.name == "cholesky" else None

    def fold(self, op: Op) -> Var | None:
        if math.prod(op.out.shape) > max(sum([math.prod(var.shape) for var in op.inputs]), _SMALL):
            return None
        args = [self.program.constants[arg] if type(arg) is Var else arg for arg in op.args]
        with np.errstate(all="ignore"):
            return self.constant(np.asarray(op.primitive.forward(*args, **op.params)))

    def share(self, op: Op) -> Var:
        """The result of an equal operation, if there was one."""
        args = tuple([arg if type(arg) is Var else repr(arg) for arg in op.args])  # 1, 1.0 and True differ
        key = op.primitive, args, *[_fingerprint(value) for value in op.params.values()], *op.params
        if key not in self.seen:
            self.program.ops.append(op)
            self.seen[key], self.makers[op.out] = op.out, op
        return self.seen[key]

    def expect(self, op: Op) -> Var:
        """Check the elements that a branch was made of, so that it needs no reduction."""
        constants, tests = self.program.constants, [(op.args[0], True)]
        while tests:
            test, wanted = tests.pop()
            if 0 in test.shape or (test in constants and (constants[test] == wanted).all()):
                continue
            maker = self.makers.get(test)
            logical = maker and all(type(arg) is Var and arg.dtype == bool for arg in maker.args)
            name, args = (maker.primitive.name, maker.args) if maker and logical else ("", ())
            if name == "equal" and wanted and args[1] in constants and constants[args[1]].size == 1:
                tests.append((args[0], constants[args[1]].item()))
            elif name in ("invert", "logical_not"):
                tests.append((args[0], not wanted))
            elif name in (("all", "bitwise_and") if wanted else ("any", "bitwise_or")):
                tests += [(arg, wanted) for arg in args]
            else:
                if not wanted:
                    test = self.share(Op(PRIMITIVES["invert"], (test,), {}, Var(test.shape, test.dtype)))
                self.share(Op(expect, (test,), op.params, Var((), test.dtype)))
        return self.constant(np.array(True))


def _fingerprint(setting: Any) -> Any:
    """A stand-in for a setting that is equal only for equal settings. Slices cannot be hashed."""
    if type(setting) is tuple:
        return tuple(map(_fingerprint, setting))
    if type(setting) is int or setting is None:
        return setting
    plain = isinstance(setting, slice | str | bool | float | np.dtype) or setting is ...
    return repr(setting) if plain else ("id", id(setting))


def simplify(program: Program) -> Program:
    """The program less dead code and repeated work, with constants folded and composite primitives opened."""
    simplifier = _Simplifier(program.inputs)
    simplifier.program.outputs = simplifier.inline(prune(program), program.inputs)
    return prune(stack_products(prune(simplifier.program)))
