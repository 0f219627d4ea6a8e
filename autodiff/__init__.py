"""Reverse-mode automatic differentiation for plain NumPy.

Write a function in NumPy and pass it to `grad`, or compute with a `variable` and call `backward()`.
`jit` compiles, `draw` draws and `gradcheck` checks. Neural networks are in the package `nn`.

>>> float(grad(lambda x: x**3)(2.0))
12.0
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autodiff import dispatch, operators, ops, spellings
from autodiff import random as random
from autodiff import state as state
from autodiff import tree as tree
from autodiff.core.backward import GradientWarning
from autodiff.core.mode import no_grad
from autodiff.core.origin import Scope
from autodiff.core.tensor import Tensor, variable
from autodiff.custom import primitive
from autodiff.ops.creation import ones, tensor, zeros
from autodiff.ops.registry import operation
from autodiff.ops.registry import top_level as _top_level
from autodiff.random import seed

__version__ = "0.1.0"
# `from autodiff import *` leaves out the names that would hide Python's own, and the modules.
_NOT_STARRED = ("abs", "max", "min", "pow", "sum", "random", "state", "tree", "distributed", "testing")
__all__ = [
    "CompileError", "CompileWarning", "Drawing", "GradientError", "GradientWarning", "InconclusiveError",
    "Scope", "Tensor", "add", "checkpoint", "concatenate", "cos", "div", "draw", "exp", "grad", "gradcheck",
    "hessian", "hvp", "jacobian", "jit", "jvp", "log", "log_softmax", "logit", "logsumexp", "matmul",
    "maximum", "mean", "minimum", "mul", "no_grad", "ones", "operation", "primitive", "relu", "reshape",
    "seed", "sigmoid", "sin", "softmax", "softplus", "sqrt", "square", "stack", "sub", "tanh", "tensor",
    "transpose", "value_and_grad", "variable", "vjp", "vmap", "where", "zeros",
]  # fmt: skip

operators.install()
dispatch.install()
spellings.install()

abs = _top_level("absolute")
add = _top_level("add")
concatenate = _top_level("concatenate")
cos = _top_level("cos")
div = _top_level("divide")
exp = _top_level("exp")
log = _top_level("log")
log_softmax = _top_level("log_softmax")
logit = _top_level("logit")
logsumexp = _top_level("logsumexp")
matmul = _top_level("matmul")
max = _top_level("max")
maximum = _top_level("maximum")
mean = _top_level("mean")
min = _top_level("min")
minimum = _top_level("minimum")
mul = _top_level("multiply")
pow = _top_level("power")
relu = _top_level("relu")
reshape = _top_level("reshape")
sigmoid = _top_level("sigmoid")
sin = _top_level("sin")
softmax = _top_level("softmax")
softplus = _top_level("softplus")
sqrt = _top_level("sqrt")
square = _top_level("square")
stack = _top_level("stack")
sub = _top_level("subtract")
sum = _top_level("sum")
tanh = _top_level("tanh")
transpose = _top_level("transpose")
where = _top_level("where")

if TYPE_CHECKING:
    from autodiff import distributed as distributed
    from autodiff import testing as testing
    from autodiff.drawing import Drawing, draw
    from autodiff.jitting import CompileError, CompileWarning, jit
    from autodiff.testing import GradientError, InconclusiveError, gradcheck
    from autodiff.transforms.checkpoint import checkpoint
    from autodiff.transforms.derivatives import grad, hvp, jvp, value_and_grad, vjp
    from autodiff.transforms.jacobian import hessian, jacobian
    from autodiff.transforms.vmap import vmap

_ON_FIRST_USE = {
    "drawing": ("draw", "Drawing"),
    "jitting": ("jit", "CompileError", "CompileWarning"),
    "testing": ("gradcheck", "GradientError", "InconclusiveError"),
    "transforms": (
        "grad",
        "value_and_grad",
        "jacobian",
        "hessian",
        "vjp",
        "jvp",
        "hvp",
        "vmap",
        "checkpoint",
    ),
}


def _load(name: str) -> Any:
    if name in ("distributed", "testing"):
        return import_module(f"autodiff.{name}")
    for package, names in _ON_FIRST_USE.items():
        if name in names:
            globals()[name] = getattr(import_module(f"autodiff.{package}"), name)
            return globals()[name]
    raise AttributeError(f"module 'autodiff' has no attribute {name!r}{spellings.module_advice(name)}")


def __dir__() -> list[str]:
    return [*__all__, *_NOT_STARRED, "__version__"]


if not TYPE_CHECKING:  # or a type checker would accept any misspelt name
    __getattr__ = _load
