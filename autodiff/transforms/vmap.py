"""`vmap`: a function of one sample, run on a whole batch at once."""

from __future__ import annotations

from numbers import Integral
from typing import Any

from autodiff.core.graph import is_live
from autodiff.core.mode import current_mode
from autodiff.core.origin import Scope
from autodiff.core.tensor import Tensor
from autodiff.ops.shape import broadcast_to, moveaxis
from autodiff.transforms.batcher import Batcher
from autodiff.transforms.boundary import Function, as_tensor, hand_over, holds_tensor, transformed
from autodiff.tree import flatten, flatten_like, paths, unflatten


def _axis_of_each_leaf(axes: Any, tree: Any, label: str) -> list[int | None]:
    """An axis, or None, holds for every leaf of the part of `tree` where it stands."""
    if not isinstance(axes, list | tuple | dict):
        if axes is not None and not isinstance(axes, Integral):
            raise TypeError(f"vmap: {label} holds integers and None, not {axes!r}.")
        return [None if axes is None else int(axes)] * len(flatten(tree)[0])
    structure = flatten(dict.fromkeys(axes, 0) if isinstance(axes, dict) else [0] * len(axes))[1]
    try:
        parts = flatten_like(tree, structure, label)
    except ValueError:
        raise ValueError(
            f"vmap: {axes} in {label} must have one entry for each item that it describes."
        ) from None
    keys = list(tree) if isinstance(axes, dict) else range(len(axes))
    found = dict(zip(axes if isinstance(axes, dict) else keys, parts))
    return [axis for key in keys for axis in _axis_of_each_leaf(axes[key], found[key], label)]


def _batch_first(leaf: Any, axis: int, path: str) -> Tensor:
    tensor = as_tensor(leaf, "vmap", "the arguments to map over")
    if not -tensor.ndim <= axis < tensor.ndim:
        raise ValueError(
            f"vmap: argument {path} has shape {tensor.shape}, with no axis {axis} to map over. Give None in "
            "in_axes for an argument that all samples share, and pass a batch as an array, not a list."
        )
    return moveaxis(tensor, axis, 0) if axis else tensor


def _placed(result: Tensor, batched: bool, axis: int | None, size: int) -> Tensor:
    if axis is None:
        if batched:
            raise ValueError(
                "vmap: out_axes is None for a result that differs between samples. Give an axis."
            )
        return result
    whole = result if batched else broadcast_to(result, (size, *result.shape))
    if not -whole.ndim <= axis < whole.ndim:
        raise ValueError(f"vmap: out_axes={axis} is out of range for samples of shape {whole.shape[1:]}.")
    return moveaxis(whole, 0, axis) if axis else whole


def _batches(args: tuple[Any, ...], kwargs: dict[str, Any], in_axes: Any) -> dict[int, Tensor]:
    """What is mapped over, with the samples first, by position among the leaves of all the arguments."""
    leaves, structure = flatten(dict(enumerate(args)) | kwargs)
    axes = _axis_of_each_leaf(in_axes, args, "in_axes") + _axis_of_each_leaf(0, kwargs, "in_axes")
    names = list(paths(structure))
    with Scope("vmap", "function"):
        batches = {
            i: _batch_first(leaves[i], axis, names[i]) for i, axis in enumerate(axes) if axis is not None
        }
    if len(set(map(len, batches.values()))) != 1:
        found = ", ".join(f"{len(tensor)} in argument {names[i]}" for i, tensor in batches.items())
        raise ValueError(f"vmap: needs one number of samples to map over, but found {found or 'none'}.")
    return batches


def vmap(f: Function, in_axes: Any = 0, out_axes: Any = 0) -> Function:
    """`f` for a batch of samples. It is called once, and each of its operations works on the whole batch.

    `in_axes` is the axis that holds the samples, or a tuple with one for each positional argument; None
    marks what all samples share. Keyword arguments are mapped over their first axis. `out_axes` says where
    the samples go in the results. Both may be nested like the values that they describe.

    >>> import numpy as np
    >>> vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
    array([3., 4.])
    """

    @transformed("vmap", f)
    def mapped(*args: Any, **kwargs: Any) -> Any:
        leaves, structure = flatten((args, kwargs))
        batches = _batches(args, kwargs, in_axes)
        batcher = Batcher(len(next(iter(batches.values()))))
        out_structure, places, sigmoids = None, [], []

        def flat(samples: list[Tensor]) -> list[Tensor]:
            nonlocal out_structure, places, sigmoids
            given = dict(zip(batches, samples))
            some, named = unflatten(structure, [given.get(i, leaf) for i, leaf in enumerate(leaves)])
            returned = f(*some, **named)
            results, out_structure = flatten(returned)
            results = [as_tensor(result, "vmap", "the function's results") for result in results]
            places = _axis_of_each_leaf(out_axes, returned, "out_axes")
            # A loss on saturated probabilities needs what the sigmoid was given, so that comes out too.
            sigmoids = [(i, t._logit) for i, t in enumerate(results) if t._logit is not None]
            places += [places[i] for i, _ in sigmoids]
            return results + [logit for _, logit in sigmoids]

        results = batcher.run(flat, list(batches.values()))
        with Scope("vmap", "function"):
            outputs = [_placed(*result, axis, batcher.size) for result, axis in zip(results, places)]
        live = any(is_live(out._node) for out in outputs)
        tensors = live or holds_tensor(leaves) or any(map(is_live, batcher.used))
        outputs = hand_over(outputs, tensors, live and current_mode().grad, fresh=None not in places)
        for i, _ in reversed(sigmoids):
            if isinstance(outputs[i], Tensor):
                outputs[i]._logit = outputs.pop()
        return unflatten(out_structure, outputs)

    return mapped
