"""Turning what users pass into what layers work on, or into a clear error."""

from __future__ import annotations

import math
import numbers
from typing import Any

import numpy as np

import autodiff as ad
from autodiff import Tensor


def as_tensor(x: Any, dtype: np.dtype[Any] | None = None) -> Tensor:
    """`x` as a Tensor, in `dtype` if one is given."""
    if not isinstance(x, Tensor):
        x = Tensor(x) if type(x) is np.ndarray else ad.tensor(as_rows(x) if hasattr(x, "iloc") else x)
    return x if dtype is None or x.dtype == dtype else x.astype(dtype)


def as_float(x: Any) -> Tensor:
    """`x` as a Tensor, with integers and booleans as float64."""
    x = as_tensor(x)
    return x if x.dtype.kind in "fc" else x.astype(np.float64)


def as_rows(data: Any) -> Any:
    """Data as an ndarray. A table's columns may differ in type, and its missing values become NaN."""
    if isinstance(data, Tensor):
        return data.numpy()
    if not hasattr(data, "iloc"):
        return np.ma.filled(data.astype(float), np.nan) if np.ma.is_masked(data) else np.asarray(data)
    array = data.to_numpy()
    if array.dtype == object and all(getattr(t, "kind", "O") in "biuf" for t in np.ravel([data.dtypes])):
        return data.to_numpy(np.float64, na_value=np.nan)
    return array


def several(x: Any) -> tuple[Any, ...]:
    """A model's inputs: a tuple of arrays is several, and anything else is one."""
    return x if type(x) is tuple and x and all(getattr(each, "ndim", 0) for each in x) else (x,)


def joined(outputs: list[Any]) -> Any:
    """A model's outputs for several batches as ndarrays, in the tuples or dicts that each batch's came in."""
    flat = [ad.tree.flatten(output) for output in outputs]
    columns = zip(*[map(as_rows, leaves) for leaves, _ in flat])
    return ad.tree.unflatten(flat[0][1], map(_stacked, columns))


def _stacked(parts: tuple[Any, ...]) -> Any:
    if len(parts) == 1:
        return parts[0]
    rank = max(1, *(part.ndim for part in parts))  # squeeze() takes the first axis of a batch of one row
    return np.concatenate([part if part.ndim == rank else part[None] for part in parts])


def check_rows(whole: Any, rows: int, start: Any, first_rows: int, values: bool) -> None:
    """Refuse outputs that were joined from batches, unless they begin as those of the first rows do."""
    for full, part in zip(ad.tree.flatten(whole)[0], ad.tree.flatten(start)[0]):
        fits = part.ndim and part.shape[1:] == full.shape[1:] and len(part) * rows == len(full) * first_rows
        if fits and values and part.dtype.kind == "f":
            slack = 1e-3 * np.abs(part[np.isfinite(part)]).max(initial=0)
            fits = np.allclose(full[: len(part)], part, rtol=0, atol=slack, equal_nan=True)
        if not fits:
            raise ValueError(
                "predict: batch_size cuts along axis 0, but this model's inputs or outputs do not have "
                "independent samples there. Leave batch_size out, or put the batch first throughout."
            )


def check_count(caller: str, name: str, value: Any, least: int = 1) -> int:
    """`value` as an int of at least `least`."""
    if not isinstance(value, numbers.Integral) or isinstance(value, bool) or int(value) < least:
        raise ValueError(f"{caller}: {name} must be a whole number of at least {least}, not {value!r}.")
    return int(value)


def check_number(caller: str, name: str, value: Any, most: float = math.inf) -> float:
    """`value` as a finite float from 0 to `most`."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= most or math.isinf(value):
        bounds = "of at least 0" if most == math.inf else f"from 0 to {most:g}"
        raise ValueError(f"{caller}: {name} must be a number {bounds}, not {value!r}.")
    return float(value)


def shape_error(layer: Any, expected: str, shape: tuple[int, ...]) -> ValueError:
    """The complaint of a layer about its input."""
    title = f" {layer._title!r}" if layer._title else ""
    return ValueError(f"{type(layer).__name__}{title}: expects an input of shape {expected}, not {shape}.")
