"""Our spelling of other libraries' names, for the error that their users meet first."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from autodiff.core.tensor import Tensor

_ON_TENSORS = {
    "view": "t.reshape(shape)",
    "unsqueeze": "np.expand_dims(t, axis) or t[None]",
    "permute": "t.transpose(axes)",
    "expand": "np.broadcast_to(t, shape)",
    "split chunk": "np.split(t, count, axis)",
    "gather": "np.take_along_axis(t, indices, axis)",
    "masked_fill": "np.where(mask, value, t)",
    "clamp": "t.clip(low, high)",
    "norm": "np.linalg.norm(t)",
    "mm bmm": "a @ b",
    "t": "t.T",
    "numel": "t.size",
    "dim": "t.ndim",
    "clone": "t.copy()",
    "float double long": "t.astype(dtype)",
    "to cpu cuda device": "the Tensor as it is, since all runs on the CPU, or t.astype(dtype) for a dtype",
    "contiguous block_until_ready dispose": "the Tensor as it is",
    "requires_grad_": "ad.variable(data), or t.requires_grad = True",
    "retain_grad": "ad.grad for the gradient of an intermediate value, or ad.draw(loss) to see it",
    "grad_fn": "ad.draw(t) to see how it was made",
    "zero_": "v.grad = None to clear a gradient, and v.assign(0) for a variable",
    "add_ sub_ mul_ copy_ fill_ assign_add assign_sub": "v.assign(new_value)",
    "at": "t = t.copy(), and then t[index] = value",
    "values iloc loc groupby": "NumPy's operations: arithmetic with pandas gives a Tensor, with no labels",
}
_ON_THE_MODULE = {
    "Variable Value Parameter": "ad.variable(data)",
    "array asarray as_tensor from_numpy scalar constant": "ad.tensor(data)",
    "cat concat": "np.concatenate",
    "randn": "ad.random.normal(size=shape)",
    "rand": "ad.random.uniform(size=shape)",
    "manual_seed": "ad.seed(n)",
    "jacfwd jacrev": "ad.jacobian",
    "stop_gradient": "t.detach()",
    "custom_vjp custom_jvp custom_gradient Function": "ad.primitive(forward, *vjps)",
    "GradientTape": "loss.backward() or ad.grad(f), which need no tape",
    "compile function": "ad.jit",
    "inference_mode": "ad.no_grad()",
    "tidy": "the function as it is: memory frees itself",
    "tree_map": "ad.tree.map_leaves",
    "numpy": "NumPy itself, whose functions take Tensors",
    "nn optim train": "the package beside this one: import nn",
    "save load": "nn.save(path, model) and nn.load(path, model)",
}


def module_advice(name: str) -> str:
    """What to add to the error for a name that `autodiff` lacks."""
    for names, ours in _ON_THE_MODULE.items():
        if name in names.split():
            return f". Use {ours}."
    if name in np.__all__ and not name.startswith("_"):
        return f". Use np.{name}: NumPy's own functions take Tensors."
    return ""


class _Absent:
    """An attribute whose AttributeError gives advice. A `__getattr__` would slow every other attribute."""

    def __init__(self, name: str, ours: str) -> None:
        self.message = f"'Tensor' object has no attribute {name!r}. Use {ours}."

    def __get__(self, instance: Any, owner: Any = None) -> NoReturn:
        raise AttributeError(self.message)

    def __repr__(self) -> str:
        return self.message


def install() -> None:
    """Give Tensor the advice, and keep its names out of `dir`, which completes names in an editor."""
    absent = {name: _Absent(name, ours) for names, ours in _ON_TENSORS.items() for name in names.split()}
    for name, attribute in absent.items():
        setattr(Tensor, name, attribute)
    Tensor.__dir__ = lambda self: set(object.__dir__(self)) - absent.keys()  # type: ignore[method-assign]
