"""`ad.jit`: deciding what may be compiled, and when a compiled program still applies."""

from autodiff.jitting.errors import CompileError, CompileWarning
from autodiff.jitting.function import jit

__all__ = ["CompileError", "CompileWarning", "jit"]
