"""Run random programs natively and plainly, and compare.

python -m tests.compiler.random_programs COUNT [FIRST]
"""

import argparse
import faulthandler
import random
import sys
from contextlib import nullcontext
from dataclasses import replace

import numpy as np

from autodiff.compiler.pipeline import compile_natively
from autodiff.core.primitive import PRIMITIVES
from autodiff.program.ir import Op, Var, expect
from autodiff.program.prune import prune
from autodiff.program.simplify import simplify
from tests.compiler.fuzz.arrays import strided
from tests.compiler.fuzz.guards import guarded_buffers, guarded_copy
from tests.compiler.fuzz.judge import assert_same, describe, evaluate, forward, loose_operations, reference
from tests.compiler.fuzz.programs import RandomFunction
from tests.compiler.helpers import low_thresholds, runnable_targets


def _check_simplified(recorded, program, inputs):
    if _products(program) < _products(prune(recorded)):
        return  # products may have been stacked, which adds in another order; test_stacking.py checks that
    try:
        _compare_plainly(recorded, program, inputs, forward)
    except AssertionError:  # NumPy's sums round by layout, and an equal constant may lie another way
        _compare_plainly(recorded, program, inputs, _in_c_order)


def _in_c_order(op, args):
    return forward(op, [arg.copy() if type(arg) is np.ndarray else arg for arg in args])


def _compare_plainly(recorded, program, inputs, step):
    before, after = evaluate(recorded, inputs, step), evaluate(program, inputs, step)
    assert (before is None) == (after is None), "simplifying changed whether the program fails"
    for old, new in zip(recorded.outputs, program.outputs) if before else ():
        assert_same(after[new], before[old], "simplified")


def _products(program):
    return sum(op.primitive.name == "matmul" for op in program.ops)


def _exposing(r, program, loose):
    """The program with the loose results for first outputs, some negated so as to stay in the workspace."""
    copies = {
        op.out: Op(PRIMITIVES["negative"], (op.out,), {}, Var(op.out.shape, op.out.dtype))
        for op in loose
        if r.random() < 0.5
    }
    outputs = [copies[op.out].out if op.out in copies else op.out for op in loose] + program.outputs

    def read(results):
        return {op.out: np.asarray(-y) if op.out in copies else y for op, y in zip(loose, results)}

    return replace(program, ops=[*program.ops, *copies.values()], outputs=outputs), read


def _check_native(r, program, datasets, target, place):
    runs = [evaluate(replace(program, ops=_unchecked(program)), inputs) for inputs in datasets]
    loose = loose_operations(program, [values for values in runs if values is not None])
    exposed, read = _exposing(r, program, loose)
    run, _ = compile_natively(exposed, target)
    makers = {op.out: describe(op) for op in program.ops}
    for inputs, plain_values in zip(datasets, runs):
        given = [place(r, array) for array in inputs]
        results = run(*given)
        for array, original in zip(given, inputs):
            assert array.tobytes() == original.tobytes(), "an input was written to"
        if results is None:
            if plain_values is not None and evaluate(program, inputs) is not None:
                # Rounding alone may have turned a branch, so judge that from the native values.
                results = compile_natively(replace(exposed, ops=_unchecked(exposed)), target)[0](*inputs)
                assert results and not reference(program, inputs, read(results), target), "the run gave up"
            continue
        values = reference(program, inputs, read(results), target)
        assert values is not None, "the run went on where a plain one fails"
        for var, result in zip(program.outputs, results[len(loose) :], strict=True):
            assert_same(result, values[var], makers.get(var, "an input or a constant"))


def _unchecked(program):
    return [op for op in program.ops if op.primitive is not expect]


@np.errstate(all="ignore")
def check(r, guards=False):
    """Build a program from the random source `r`, compile it in some way, and compare on two sets of data."""
    function = RandomFunction(r)
    recorded, datasets = function.record(), [function.data(), function.other_data()]
    share = r.choice([0, 0.2, 1])  # of the results that are kept; the others may fuse away
    recorded.outputs = [var for var in recorded.outputs[:-1] if r.random() < share] + recorded.outputs[-1:]
    program = simplify(recorded)
    for inputs in datasets:
        _check_simplified(recorded, program, inputs)
    targets = runnable_targets()
    target = r.choice([targets["host"], *targets.values()])
    with r.choice([nullcontext, low_thresholds])(), guarded_buffers(r) if guards else nullcontext():
        _check_native(r, program, datasets, target, guarded_copy if guards else strided)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("--guards", action="store_true", help="put every buffer between guard pages")
    parser.add_argument("--verbose", action="store_true", help="print each seed, to find one that crashes")
    options, failures = parser.parse_args(), 0
    faulthandler.enable()
    for seed in range(options.first, options.first + options.count):
        if options.verbose:
            print(seed, flush=True)
        try:
            check(random.Random(seed), options.guards)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {str(error)[:400]}", flush=True)
    print(f"{options.count - failures} passed, {failures} failed")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
