"""The operations, one family to a file. Importing a family registers it."""

from autodiff.ops import (
    activation,
    arithmetic,
    assignment,
    conversion,
    creation,
    indexing,
    matmul,
    reduction,
    scientific,
    shape,
    transcendental,
)
