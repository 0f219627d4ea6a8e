"""The data of `fit`: checked once, then cut into batches."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any

import numpy as np

from autodiff import Tensor
from nn.inputs import as_rows, several


@dataclass(frozen=True)
class Dataset:
    """The model's inputs and then the target, as arrays with the same number of rows."""

    arrays: tuple[Any, ...]

    def __len__(self) -> int:
        return len(self.arrays[0])

    def rows(self, indices: Any) -> list[Any]:
        """Those rows of each array."""
        return [array.take(indices, 0) for array in self.arrays]


def datasets(x: Any, y: Any, validation: Any) -> tuple[Dataset, Dataset | None]:
    """The training data and the validation data, which is a pair `(x, y)`, a share of the rows, or None."""
    training = _dataset(x, y, "")
    if validation is None:
        return training, None
    if isinstance(validation, numbers.Real):
        count = round(len(training) * float(validation))
        if not 0 < count < len(training):
            raise ValueError(f"fit: validation={validation} of {len(training)} rows leaves one side empty.")
        # Rows from all over, as data is often sorted, and the same ones each time, as training may resume.
        order = np.random.RandomState(0).permutation(len(training))
        kept, held = (Dataset(tuple(training.rows(np.sort(part)))) for part in (order[count:], order[:count]))
        return kept, held
    if not isinstance(validation, tuple | list) or len(validation) != 2:
        raise TypeError("fit: validation must be a pair (x, y), or the share of the rows to hold out.")
    for ours, theirs in zip((*several(x), y), (*several(validation[0]), validation[1])):
        a, b = (list(getattr(table, "columns", ())) for table in (ours, theirs))
        if a and b and a != b:
            raise ValueError(f"fit: the validation data has the columns {b}, but the training data has {a}.")
    return training, _dataset(validation[0], validation[1], "validation ")


def _dataset(x: Any, y: Any, prefix: str) -> Dataset:
    inputs = several(x)
    names = [f"{prefix}x[{i}]" if len(inputs) > 1 else f"{prefix}x" for i in range(len(inputs))]
    names.append(f"{prefix}y")
    arrays = tuple(map(_numbers, (*inputs, y), names))
    if len(set(map(len, arrays))) > 1:
        counts = " and ".join(f"{name} has {len(array)}" for name, array in zip(names, arrays))
        raise ValueError(f"fit: the numbers of rows differ: {counts}.")
    return Dataset(arrays)


def _numbers(data: Any, name: str) -> Any:
    """`data` as a C-ordered array of finite numbers, or an error that says where it is not one."""
    if isinstance(data, Tensor) and data.requires_grad:
        raise ValueError(f"fit: {name} tracks a gradient, which fit would drop. Pass its detach().")
    array = as_rows(data)
    if not array.ndim or not len(array):
        raise ValueError(f"fit: {name} has no rows. Pass an array or a table with a row for each example.")
    if array.dtype.kind not in "biufc":
        cells = array if hasattr(data, "iloc") or array.dtype.kind != "U" else np.array(data, object)
        for index, value in np.ndenumerate(cells):
            if cells.dtype.kind in "mM" or not isinstance(value, numbers.Real | np.bool_):
                missing = value is None or repr(value) == "<NA>"
                raise _bad_cell(data, name, index, None if missing else repr(value))
        array = np.array(cells.tolist())
    if array.dtype.kind in "fc" and not (finite := np.isfinite(array)).all():
        index = np.unravel_index(finite.argmin(), array.shape)
        raise _bad_cell(data, name, index, None if np.isnan(array[index]) else str(array[index]))
    return np.ascontiguousarray(array)


def _bad_cell(data: Any, name: str, index: tuple[Any, ...], value: str | None) -> ValueError:
    row, *rest = map(int, index)
    place = f"row {row}"
    if hasattr(data, "iloc"):
        if (label := data.index[row]) != row:
            place += f" (index {label})"
        column = data.columns[rest[0]] if rest else data.name
        place += "" if column is None else f", column '{column}'"
    elif rest:
        place += f", column {rest[0]}" if len(rest) == 1 else f", element {tuple(rest)}"
    if value is None:
        return ValueError(f"fit: {name} has a missing value in {place}. Fill it in, or drop the row.")
    return ValueError(
        f"fit: {name} has {value} in {place}, which is not a finite number. Turn text and dates into "
        "numbers, as pd.get_dummies and pd.factorize do, or leave them out."
    )
