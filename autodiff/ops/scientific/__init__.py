"""Linear algebra, Fourier transforms, and SciPy's special functions and sparse matrices.

`special` needs SciPy, so it is left for dispatch to import when it first meets one of SciPy's ufuncs.
"""

from autodiff.ops.scientific import (
    determinants,
    eigen,
    fourier,
    least_squares,
    norms,
    solving,
    sparse,
    svd,
    triangular,
)
