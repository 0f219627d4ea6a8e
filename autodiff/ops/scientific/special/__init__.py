"""The ufuncs of `scipy.special`. Rules avoid the textbook forms that cancel in the tails."""

from autodiff.ops.scientific.special import bessel, distributions, elementary, gamma, normal
