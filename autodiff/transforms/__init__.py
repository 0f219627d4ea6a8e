"""Functions that take a function and give another. They nest in any order and never touch `.grad`."""

from autodiff.transforms.checkpoint import checkpoint
from autodiff.transforms.derivatives import grad, hvp, jvp, value_and_grad, vjp
from autodiff.transforms.jacobian import hessian, jacobian
from autodiff.transforms.vmap import vmap
