"""What `explain()` and pictures are told about a compiled program."""

from __future__ import annotations

from typing import NamedTuple


class StepSummary(NamedTuple):
    kind: str  # "loop", "matmul", "numpy", or "standby" for a call of NumPy that is usually skipped
    shape: tuple[int, ...]
    operations: tuple[str, ...]
    after: tuple[int, ...]  # the steps whose results it reads
