"""Gradients, and products with the Jacobian and the Hessian."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autodiff.core.blame import contained
from autodiff.core.graph import is_live
from autodiff.core.mode import current_mode
from autodiff.core.tensor import Tensor
from autodiff.transforms.boundary import Function, as_tensor, hand_over, holds_tensor, transformed
from autodiff.transforms.call import Argnums, Call
from autodiff.transforms.tape import Tape
from autodiff.tree import Structure, flatten_like, paths, unflatten


def _gradient(caller: str, call: Call) -> Any:
    outputs = call.tape.outputs
    if call.out_structure is not None:
        raise TypeError(
            f"{caller}: the function must return one real number, not a {call.out_structure[0].__name__}. "
            "Pass has_aux=True if it returns (value, aux), or use ad.jacobian."
        )
    out = outputs[0]._data
    if out.size != 1 or out.dtype.kind == "c":
        raise ValueError(
            f"{caller}: the function must return one real number, not shape {out.shape} and dtype "
            f"{out.dtype}. Reduce it with sum() or mean(), or use ad.jacobian."
        )
    seed = np.ones(out.shape, out.dtype) if out.ndim else out.dtype.type(1)
    found = call.tape.pull({0: seed}, call.tracked)
    return unflatten(call.in_structure, hand_over(found, call.tensors, call.tracked, fresh=True))


def grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """The gradient of `f`, which returns a real number, for the argument or arguments in `argnums`.

    With `has_aux`, `f` returns `(value, aux)` and the result is `(gradient, aux)`.

    >>> float(grad(lambda x: x**3)(2.0))
    12.0
    """

    @transformed("grad", f)
    def gradient(*args: Any, **kwargs: Any) -> Any:
        call = Call("grad", f, args, kwargs, argnums, has_aux)
        found = _gradient("grad", call)
        return (found, call.auxiliary()) if has_aux else found

    return gradient


def value_and_grad(f: Function, argnums: Argnums = 0, has_aux: bool = False) -> Function:
    """Like `grad`, but gives `(value, gradient)`, or with `has_aux` `((value, aux), gradient)`."""

    @transformed("value_and_grad", f)
    def both(*args: Any, **kwargs: Any) -> Any:
        call = Call("value_and_grad", f, args, kwargs, argnums, has_aux)
        found = _gradient("value_and_grad", call)
        return ((call.value(), call.auxiliary()) if has_aux else call.value()), found

    return both


def _matching(caller: str, role: str, tree: Any, structure: Structure, likes: Sequence[Any]) -> list[Tensor]:
    """The leaves of a tangent or cotangent, with the shapes and dtypes of the values that they go with."""
    vectors = []
    for leaf, like, path in zip(
        flatten_like(tree, structure, f"{caller}: the {role}"), likes, paths(structure)
    ):
        vector = as_tensor(leaf, caller, f"the {role}")
        if vector.shape != like.shape:
            raise ValueError(f"{caller}: the {role}{path} has shape {vector.shape}, but needs {like.shape}.")
        if vector.dtype.kind == "c" and like.dtype.kind != "c":
            raise TypeError(f"{caller}: the {role}{path} is complex, but goes with a real value.")
        vectors.append(
            vector if vector.dtype == like.dtype or like.dtype.kind not in "fc" else vector.astype(like.dtype)
        )
    return vectors


def _product(call: Call, tape: Tape, vectors: list[Tensor], given: Any) -> list[Any]:
    live = call.tape.live or any(is_live(vector._node) for vector in vectors)
    tracked = live and current_mode().grad
    return hand_over(
        tape.pull(dict(enumerate(vectors)), tracked), call.tensors or holds_tensor(given), tracked, fresh=True
    )


@contained
def vjp(f: Function, *args: Any, has_aux: bool = False) -> tuple[Any, ...]:
    """`(value, pullback)`, and `aux` third with `has_aux`.

    `pullback(cotangent)` takes something shaped like the value and gives a tuple, with the gradient of
    `sum(cotangent * value)` for each argument. It can be called any number of times.
    """
    call = Call("vjp", f, args, {}, range(len(args)), has_aux)

    def pullback(cotangent: Any) -> tuple[Any, ...]:
        vectors = _matching("vjp", "cotangent", cotangent, call.out_structure, call.tape.outputs)
        return unflatten(call.in_structure, _product(call, call.tape, vectors, cotangent))

    return (call.value(), pullback, call.auxiliary()) if has_aux else (call.value(), pullback)


@contained
def jvp(f: Function, args: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> tuple[Any, ...]:
    """`(value, tangent)`: `f(*args)`, and its rate of change as the arguments move along `tangents`.

    With `has_aux`, `aux` comes third.
    """
    if not (isinstance(args, tuple | list) and isinstance(tangents, tuple | list)):
        raise TypeError("jvp: the arguments and their tangents go in tuples, as in ad.jvp(f, (x,), (v,)).")
    call = Call("jvp", f, tuple(args), {}, range(len(args)), has_aux)
    call.tensors = call.tensors or holds_tensor(tangents)
    vectors = _matching(
        "jvp", "tangent", tuple(tangents), call.in_structure, [n.out for n in call.tape.inputs]
    )
    forward = call.tape.transposed(range(len(call.tape.outputs)))
    tangent = unflatten(call.out_structure, _product(call, forward, vectors, ()))
    return (call.value(), tangent, call.auxiliary()) if has_aux else (call.value(), tangent)


@contained
def hvp(f: Function, x: Any, v: Any) -> Any:
    """The Hessian of `f` at `x`, times `v`, without forming the Hessian."""
    # The Hessian is symmetric, so the gradient's pullback gives the product.
    call = Call("hvp", lambda x: _gradient("hvp", Call("hvp", f, (x,), {}, 0)), (x,), {}, 0)
    vectors = _matching("hvp", "vector", v, call.out_structure, call.tape.outputs)
    return unflatten(call.in_structure, _product(call, call.tape, vectors, v))
