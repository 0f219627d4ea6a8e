"""The four libraries behind one interface: array functions, a custom operation, and the checker."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import autodiff as ad


class Library(NamedTuple):
    """`check(f, x)` runs the library's own checker on the library's own gradient, with its defaults."""

    xp: Any
    constant: Callable[[Any], Any]
    custom: Callable[..., Any]  # (forward, rule), with rule(g, *args) giving a gradient for each argument
    check: Callable[[Any, Any], Any]
    alarm: type[Exception]
    version: str


def ours() -> Library:
    def custom(forward: Any, rule: Any) -> Any:
        def operation(*args: Any) -> Any:
            rules = [lambda g, out, *args, i=i: rule(g, *args)[i] for i in range(len(args))]
            return ad.primitive(forward, *rules, name="custom")(*args)

        return operation

    return Library(np, np.asarray, custom, ad.gradcheck, ad.GradientError, "")


def pytorch() -> Library:
    import torch
    from torch.autograd.gradcheck import GradcheckError

    def custom(forward: Any, rule: Any) -> Any:
        class Operation(torch.autograd.Function):
            @staticmethod
            def forward(context: Any, *args: Any) -> Any:
                context.save_for_backward(*args)
                return forward(*args)

            @staticmethod
            def backward(context: Any, g: Any) -> Any:
                return tuple(rule(g, *context.saved_tensors))

        return Operation.apply

    def check(f: Any, x: Any) -> None:
        torch.autograd.gradcheck(f, torch.tensor(x, requires_grad=True))

    return Library(torch, torch.tensor, custom, check, GradcheckError, torch.__version__)


def jax() -> Library:
    import jax
    from jax.test_util import check_grads

    jax.config.update("jax_enable_x64", True)

    def custom(forward: Any, rule: Any) -> Any:
        operation = jax.custom_vjp(forward)
        operation.defvjp(lambda *args: (forward(*args), args), lambda args, g: tuple(rule(g, *args)))
        return operation

    def check(f: Any, x: Any) -> None:
        check_grads(f, (jax.numpy.asarray(x),), order=1, modes=["rev"])

    return Library(jax.numpy, jax.numpy.asarray, custom, check, AssertionError, jax.__version__)


def autograd() -> Library:
    from importlib.metadata import version

    import autograd.numpy as anp
    from autograd.extend import defvjp_argnum, primitive
    from autograd.test_util import check_grads

    def custom(forward: Any, rule: Any) -> Any:
        operation = primitive(forward)
        defvjp_argnum(operation, lambda i, out, args, settings: lambda g: rule(g, *args)[i])
        return operation

    def check(f: Any, x: Any) -> None:
        np.random.seed(0)  # it draws its directions from the global generator
        check_grads(f, modes=["rev"], order=1)(x)

    return Library(anp, np.asarray, custom, check, AssertionError, version("autograd"))


LIBRARIES = {"autodiff": ours, "pytorch": pytorch, "jax": jax, "autograd": autograd}
