"""The processor that code is generated for, and loading code into this process."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm

from autodiff.compiler.native.builder import DType, Function

CACHE_LINE = 64  # bytes


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str

    @functools.cached_property
    def has_masks(self) -> bool:
        """Whether leaving lanes out of a load or a store is free."""
        return "+avx512vl" in self.features.split(",")

    @functools.cached_property
    def vector_bytes(self) -> int:
        return 64 if self.has_masks else 32 if "+avx" in self.features.split(",") else 16

    @property
    def registers(self) -> int:
        return 16 if self.triple.startswith("x86") and not self.has_masks else 32

    def lanes(self, dtype: DType) -> int:
        return self.vector_bytes // dtype.itemsize


@functools.cache
def host() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten())


def _new_machine(target: Target, level: int = 1) -> Any:
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=level, reloc="pic", codemodel="small", jit=True
    )


_machine = functools.cache(_new_machine)


def assemble(functions: Sequence[Function], target: Target, level: int = 1) -> bytes:
    """An object file that defines f0, f1 and so on.

    The code arrives vectorised and with its invariants hoisted, so only LLVM's code generator runs.
    """
    declarations = sorted(set().union(*(function.declarations for function in functions)))
    bodies = [function.text(f"f{i}") for i, function in enumerate(functions)]
    with llvm.create_context() as context:  # a context keeps every constant that it has seen
        text = "\n".join([f'target triple = "{target.triple}"', *declarations, *bodies])
        with llvm.parse_assembly(text, context) as module:
            module.verify()
            return _machine(target, level).emit_object(module)


@dataclass(eq=False)
class Loaded:
    """A function in executable memory, which is freed with the last function loaded alongside it."""

    address: int
    engine: Any


def load(functions: Sequence[Function], target: Target, level: int = 1) -> list[Loaded]:
    """At `level` 0 the code is slower, and is ready in a fraction of the time."""
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
    engine.add_object_file(llvm.ObjectFileRef.from_data(assemble(functions, target, level)))
    addresses = [engine.get_function_address(f"f{i}") for i in range(len(functions))]
    return [Loaded(address, engine) for address in addresses]
