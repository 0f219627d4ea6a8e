"""Checking saved values against the Tensors that are to take them."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from typing import Any, Literal

import numpy as np

from autodiff import Tensor

Layout = Literal["nn", "torch"]


def matched(
    tensors: Mapping[str, Tensor],
    values: Mapping[str, Any],
    caller: str,
    strict: bool = True,
    transposed: Container[str] = (),
) -> list[tuple[Tensor, Any]]:
    """Each Tensor with a copy of its value, ready for `ad.state.commit`, or one error for all mismatches."""
    problems = []
    if strict and (missing := [key for key in tensors if key not in values]):
        problems.append(f"there is no value for {_some(missing)}")
    if strict and (unknown := [key for key in values if key not in tensors]):
        problems.append(f"there is no place for {_some(unknown)}")
    found: dict[Tensor, tuple[str, Any]] = {}
    for key, tensor in tensors.items():
        if key not in values:
            continue
        value = values[key].numpy() if isinstance(values[key], Tensor) else np.asarray(values[key])
        if key in transposed:
            value = value.T
        if value.shape != tensor.shape:
            hint = " (for PyTorch's weights pass layout='torch')" * (
                value.T.shape == tensor.shape and not transposed
            )
            problems.append(f"{key!r} has shape {tensor.shape}, but its value has {value.shape}{hint}")
        elif not np.can_cast(value.dtype, tensor.dtype, "same_kind"):
            problems.append(f"{key!r} holds {tensor.dtype}, but its value is {value.dtype}")
        else:
            first, kept = found.setdefault(tensor, (key, value.astype(tensor.dtype, order="C")))
            if first != key and not np.array_equal(kept, value.astype(tensor.dtype), equal_nan=True):
                problems.append(f"{first!r} and {key!r} are one shared Tensor, but their values differ")
    if problems:
        raise ValueError(f"{caller}: {'; '.join(problems[:6])}. Nothing was changed.")
    return [(tensor, value[()]) for tensor, (_, value) in found.items()]


def _some(keys: Iterable[str]) -> str:
    names = list(map(repr, keys))
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
