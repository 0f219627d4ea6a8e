"""Linear algebra, Fourier transforms, and SciPy's special functions and sparse matrices."""
