"""The table at the end of docs/numpy.md. Running this module rewrites it from the registry."""

from pathlib import Path

import numpy as np
import pytest

import autodiff.ops.scientific.special  # noqa: F401 (declares the SciPy functions)
from autodiff.ops.registry import NUMPY, OPERATIONS

PAGE = Path(__file__).parents[2] / "docs" / "numpy.md"
MARK = "<!-- Written by `python -m tests.ops.test_table`. -->\n"
NAMESPACES = {"linalg": "`np.linalg`", "fft": "`np.fft`", "special": "`scipy.special`"}
FAMILIES = {
    "Ufuncs": (),
    "Other elementwise functions": ("conversion", "pointwise", "transcendental"),
    "Reductions and statistics": ("reduction", "cumulative", "statistics"),
    "Sorting and quantiles": ("sorting",),
    "Shapes, joins and splits": ("shape", "joining", "tiling"),
    "Selecting": ("selecting",),
    "Writing in place": ("writing",),
    "Products": ("products", "einsum"),
    "Calculus and polynomials": ("calculus", "polynomial"),
    "Creation, most with `like=`": ("creation",),
    "Questions": ("queries",),
}


def table():
    rows = {title: [] for title in (*FAMILIES, *NAMESPACES.values())}
    titles = {module: title for title, modules in FAMILIES.items() for module in modules}
    for name, function in OPERATIONS.items():
        space, _, short = name.rpartition(".")
        if space in NAMESPACES:
            rows[NAMESPACES[space]].append(short)
        elif isinstance(getattr(np, name, None), np.ufunc):
            rows["Ufuncs"].append(name)
        elif function in NUMPY.values():
            rows[titles[function.__wrapped__.__module__.rpartition(".")[2]]].append(short)
    lines = [f"| {title} | {len(names)} | `{'`, `'.join(sorted(names))}` |" for title, names in rows.items()]
    return "\n".join(["", "| Family | Count | Names |", "|---|---|---|", *lines, ""])


@pytest.mark.skipif(not hasattr(np, "matvec"), reason="the table has names from NumPy 2.2")
def test_the_table_is_current():
    assert PAGE.read_text().partition(MARK)[2] == table(), "Run `python -m tests.ops.test_table`."


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + table())
