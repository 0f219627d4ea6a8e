"""What must hold for every call of every operation."""

import numpy as np
import pytest

import autodiff as ad
from tests.ops.harness import plain

STEP = 2e-6


def assert_same(got, wanted, slack=1, narrow=False):
    """The same shapes and dtypes, and values that differ by rounding alone."""
    assert len(got) == len(wanted)
    for a, b in zip(map(plain, got), map(plain, wanted)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.kind not in "fc":
            assert np.array_equal(a, b), (a, b)
            continue
        tolerance = slack * max(np.finfo(np.float32 if narrow else b.dtype).eps ** 0.75, 1e-11)
        scale = np.abs(b[np.isfinite(b)]).max(initial=1)
        assert np.allclose(a, b, tolerance, tolerance * scale, equal_nan=True), (a, b)


def inexact(value):
    return hasattr(value, "dtype") and value.dtype.kind in "fc"


def lift(value):
    """Floats track a gradient, so that a call cannot be left to NumPy unnoticed."""
    return ad.Tensor(value, requires_grad=inexact(value))


def noise(rng, like):
    values = rng.uniform(0.5, 1.5, like.shape) * rng.choice([-1, 1], like.shape)
    if like.dtype.kind == "c":
        values = values * np.exp(1j * rng.uniform(0, 7, like.shape))
    return np.asarray(values, like.dtype)


def slope(function, values, directions):
    """A central difference of a function that returns a list of arrays."""
    above, below = (
        function(*(np.asarray(x + step * v) for x, v in zip(values, directions))) for step in (STEP, -STEP)
    )
    return [(plain(a) - plain(b)) / (2 * STEP) for a, b in zip(above, below)]


def assert_near_slope(got, estimate, size, slack):
    """`size` is that of the values that were subtracted, which sets the estimate's rounding error."""
    error = np.abs(got - estimate).max(initial=0)
    assert error <= slack * (1e-6 * np.abs(estimate).max(initial=0) + 1e-8 * (1 + size)), (got, estimate)


def inner(xs, ys):
    return sum(np.sum(np.real(np.conjugate(x) * y)) for x, y in zip(xs, ys))


class Smooth:
    """An example as a function from its float arrays to its float results, and a real loss on those."""

    def __init__(self, example, values):
        self.example, self._all = example, values
        self.values = [value for value in values if inexact(value)]
        outs = self.reference(*self.values)
        self.usable = bool(self.values and outs) and all(np.isfinite(out).all() for out in outs)
        self.size = sum(np.abs(out).sum() for out in outs)
        self.weights = [noise(example.rng, out) for out in outs]
        self.directions = [noise(example.rng, value) for value in self.values]

    def _run(self, function, floats):
        floats = iter(floats)
        outs = function(*(next(floats) if inexact(value) else value for value in self._all))
        return [out for out in outs if inexact(out)]

    def ours(self, *floats):
        return self._run(self.example.ours, floats)

    def reference(self, *floats):
        return self._run(self.example.reference, floats)

    def loss(self, *floats):
        """Not linear in the results, so that second derivatives pass through the rules' cotangents too."""
        terms = [np.real(w * out) for w, out in zip(self.weights, self.ours(*floats))]
        return sum(np.sum(term + term * term / (1 + float(self.size))) for term in terms)

    def gradient(self, *floats):
        return list(ad.grad(lambda floats: self.loss(*floats))(list(floats)))


def backward(loss, values):
    variables = [ad.variable(value) for value in values]
    total = loss(*variables)
    if isinstance(total, ad.Tensor) and total.requires_grad:
        total.backward()
    return [np.zeros(v.shape, v.dtype) if v.grad is None else v.grad.numpy() for v in variables]


def check_value(example, values):
    """NumPy's values and dtypes, whichever of the arrays are Tensors, and an error where it gives one."""
    chosen = example.draw.integer(0, len(values) - 1)
    mixed = [x if i != chosen and example.draw.flag() else lift(x) for i, x in enumerate(values)]
    if not example.accepts(values):
        with pytest.raises((ValueError, TypeError, IndexError, ZeroDivisionError)):
            example.ours(*mixed)
        return
    narrow = any(value.dtype in (np.float32, np.complex64) for value in values)
    assert_same(example.ours(*mixed), example.reference(*values), example.case.slack, narrow)
    assert_same(mixed, values, slack=0)


def check_first_derivative(f):
    """The gradient against differences of the reference, argument by argument."""
    grads = backward(lambda *xs: inner(f.weights, f.ours(*xs)), f.values)
    for i, (grad, value) in enumerate(zip(grads, f.values)):
        assert (grad.shape, grad.dtype) == (value.shape, value.dtype)
        directions = [v * (i == j) for j, v in enumerate(f.directions)]
        estimate = inner(f.weights, slope(f.reference, f.values, directions))
        assert_near_slope(inner(grads, directions), estimate, f.size, f.example.case.slack)


def check_second_derivative(f):
    """The Hessian times a vector, against differences of the gradient."""
    products = backward(lambda *xs: inner(f.gradient(*xs), f.directions), f.values)
    first = backward(f.loss, f.values)
    size = sum(np.abs(grad).sum() for grad in first)
    for got, estimate in zip(products, slope(lambda *xs: backward(f.loss, xs), f.values, f.directions)):
        assert_near_slope(got, estimate, size, f.example.case.slack)


def check_narrow_gradient(f):
    """float32 in gives a float32 gradient, close to that in float64."""
    narrow = [value.astype(np.float32) for value in f.values]
    wide = backward(f.loss, [value.astype(np.float64) for value in narrow])
    assert_same(
        backward(f.loss, narrow), [grad.astype(np.float32) for grad in wide], 100 * f.example.case.slack
    )


def check_jvp(f):
    outs, tangents = ad.jvp(f.ours, tuple(f.values), tuple(f.directions))
    assert_same(outs, f.reference(*f.values), f.example.case.slack)
    for got, estimate in zip(tangents, slope(f.reference, f.values, f.directions), strict=True):
        assert plain(got).shape == estimate.shape
        assert_near_slope(plain(got), estimate, f.size, f.example.case.slack)


def with_gradient(example, values):
    """The example as a function that returns its gradient beside its results, where it has one."""
    f, ours = Smooth(example, values), example.ours
    if not (f.usable and example.case.order):
        return ours
    weights = f.weights

    def function(*xs):
        def loss(floats):
            floats = iter(floats)
            outs = ours(*[next(floats) if inexact(x) else x for x in xs])
            return inner(weights, filter(inexact, outs)), outs

        grads, outs = ad.grad(loss, has_aux=True)([x for x in xs if inexact(x)])
        return [*outs, *grads]

    return function


def check_vmap(example, dtype):
    """Results and gradients against a loop, with each array batched along some axis or not at all."""
    rows = [example.sample(dtype) for _ in range(2)]
    axes = [example.draw.choice(0, x.ndim, None) for x in rows[0]]
    if all(axis is None for axis in axes):
        axes[0] = 0
    rows = [[first if axis is None else x for x, first, axis in zip(row, rows[0], axes)] for row in rows]
    if not all(map(example.accepts, rows)):
        return
    function = with_gradient(example, rows[0])
    stacked = [xs[0] if axis is None else np.stack(xs, axis) for xs, axis in zip(zip(*rows), axes)]
    looped = [function(*map(ad.Tensor, row)) for row in rows]
    wanted = [np.stack([plain(out) for out in outs]) for outs in zip(*looped)]
    assert_same(ad.vmap(function, in_axes=tuple(axes))(*map(ad.Tensor, stacked)), wanted, example.case.slack)


def check_jit(example):
    """Results and gradients on fresh data. The third call and the fourth run compiled code."""
    accepted = [dtype for dtype in example.case.dtypes if example.accepts(example.sample(dtype))]
    dtype = example.draw.choice(accepted[0], example.draw.choice(*accepted))
    rows = [row for row in (example.sample(dtype) for _ in range(8)) if example.accepts(row)][:4]
    assert len(rows) == 4
    function = with_gradient(example, rows[0])
    compiled = ad.jit(function, strict=True)
    for row in rows:
        slack, narrow = example.case.slack, dtype == "float32"
        assert_same(compiled(*map(ad.Tensor, row)), function(*map(ad.Tensor, row)), slack * 4**narrow, narrow)


def check_derivatives(example, dtype):
    values = example.sample(dtype)
    if not (example.case.order and example.accepts(values)):
        return
    f = Smooth(example, values)
    if f.usable:
        check_first_derivative(f)
        check_jvp(f)
        if example.case.order > 1:
            check_second_derivative(f)
        if all(value.dtype == np.float64 for value in f.values) and "float32" in example.case.dtypes:
            check_narrow_gradient(f)


def check(example):
    """Everything but jit, which is too slow to run on every example."""
    dtypes = example.case.dtypes
    for dtype in dtypes:
        check_value(example, example.sample(dtype))
    wide = [dtype for dtype in dtypes if dtype in ("float64", "complex128")]
    dtype = example.draw.choice(*wide or dtypes)
    check_derivatives(example, dtype)
    if example.case.static:
        check_vmap(example, dtype)
