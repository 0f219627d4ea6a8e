"""Functions that take a function and give another. They nest in any order and never touch `.grad`."""

from autodiff.transforms.derivatives import grad, hvp, jvp, value_and_grad, vjp
