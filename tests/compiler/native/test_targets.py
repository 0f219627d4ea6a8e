"""Code is generated for processors that may not be at hand."""

import random

import llvmlite.binding as llvm
import numpy as np
import pytest
from scipy import special

from autodiff.compiler.native.elementwise import ELEMENTWISE
from autodiff.compiler.native.entry import Entry
from autodiff.compiler.native.machine import Target, assemble
from autodiff.compiler.native.threads import pool_functions
from autodiff.compiler.pipeline import plan
from autodiff.program.simplify import simplify
from tests.compiler.fuzz.programs import RandomFunction
from tests.compiler.helpers import low_thresholds, record

# With the bytes that name the machine in the header of an ELF, a Mach-O or a COFF file.
TARGETS = {
    "aarch64": (Target("aarch64-unknown-linux-gnu", "generic", "+neon"), 18, b"\xb7\0"),
    "graviton": (Target("aarch64-unknown-linux-gnu", "neoverse-v1", "+neon,+sve"), 18, b"\xb7\0"),
    "apple": (Target("arm64-apple-darwin", "apple-m1", "+neon"), 4, b"\x0c\0\0\x01"),
    "sse2": (Target("x86_64-unknown-linux-gnu", "x86-64", "+sse2"), 18, b"\x3e\0"),
    "avx": (Target("x86_64-unknown-linux-gnu", "sandybridge", "+avx"), 18, b"\x3e\0"),
}


@pytest.fixture(params=TARGETS)
def generate(request):
    """A function that makes an object file of what its argument emits for a target."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target, place, machine = TARGETS[request.param]
    try:
        llvm.Target.from_triple(target.triple)
    except RuntimeError:
        pytest.skip("this LLVM was built without the target")
    return lambda emit: assemble(emit(target), target)[place:].startswith(machine)


def kernels(program, target):
    actions = [step.action for step in plan(simplify(program), target)]
    return [action.emit(target) for action in actions if hasattr(action, "emit")]


def test_the_entry_point_and_the_thread_pool(generate):
    assert generate(lambda target: [Entry(), *pool_functions(4096, target)])


def test_every_elementwise_operation_and_kind_of_kernel(generate):
    def function(x, n):
        results = [x @ x.T, x.T, x.astype("f4").sum(0), x.cumsum(0), np.linalg.inv(x[:3, :3] + np.eye(3) / 7)]
        for name, operation in ELEMENTWISE.items():
            argument = x[0] if "f" in operation.kinds else n
            function = getattr(special if "." in name else np, name.removeprefix("special."))
            results.append(function(*[argument] * getattr(function, "nin", 3)))
        return results

    program = record(function, np.ones((20, 19)), np.arange(19))
    assert generate(lambda target: kernels(program, target))


@np.errstate(all="ignore")
def test_random_programs(generate):
    programs = [RandomFunction(random.Random(seed)).record() for seed in range(10)]
    with low_thresholds():
        assert generate(lambda target: [code for program in programs for code in kernels(program, target)])
