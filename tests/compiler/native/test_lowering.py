import numpy as np
import pytest

import autodiff as ad
from autodiff.core.primitive import Kind, Primitive
from tests.compiler.helpers import checked, compiled, plain, runnable_targets, whole

TARGETS = runnable_targets()


def kinds(function, *arrays, **options):
    return [step.kind for step in checked(function, *arrays, **options)]


def count(name, steps):
    return sum(step.operations.count(name) for step in steps)


def test_views_cost_no_step():
    assert kinds(lambda x: (x * 2).T[::-1, 1:4].reshape(2, 3, 3)[None] + x[0, :3], whole(5, 6)) == ["loop"]


def test_a_costly_value_is_computed_once_and_before_it_is_spread():
    _, steps = compiled(lambda x, y: np.exp(x) * y + np.exp(x).sum(), whole(50), whole(40, 50))
    assert [step.shape for step in steps if "exp" in step.operations] == [(50,)]


def test_the_gradient_of_a_stencil_is_one_loop():
    assert kinds(ad.grad(lambda x: ((x[1:] - x[:-1]) ** 2).sum()), whole(100)) == ["loop"]


@pytest.mark.parametrize("x", [whole(9, dtype="f2"), whole(9, dtype="c16"), whole(0, 3)], ids=str)
def test_what_native_code_lacks_is_left_to_numpy(x):
    assert kinds(lambda x: x * x, x) == ["numpy"]


def test_a_users_primitive_is_not_taken_for_its_namesake():
    assert kinds(Primitive("exp", np.negative, kind=Kind.ELEMENTWISE, register=False), whole(9)) == ["numpy"]


@pytest.mark.parametrize("function", [np.sum, lambda x: x[None] @ np.arange(1.0, 1 + x.size)[:, None]])
@pytest.mark.parametrize("size", [1, 3, 30])
def test_a_sum_of_negative_zeros_is_a_positive_zero(function, size):
    checked(lambda x: 1 / function(x), -np.zeros(size))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "i8", "u8"])
def test_integers_wrap_and_never_trap(dtype, target):
    limits = np.iinfo(dtype)
    edges = np.array([limits.min, limits.max, 0, 1, 2, 7, limits.bits - 1, limits.bits], dtype)
    edges = np.concatenate([edges, -edges])

    def function(a, b):
        return a // b, a % b, a << b, a >> b, a * b, abs(a), np.sign(a), a**3, a.astype("f4")

    assert "numpy" not in kinds(function, edges[:, None], edges, target=TARGETS[target])


@pytest.mark.parametrize("value", [np.nan, np.inf, 2.0**31, -(2.0**31) - 1])
def test_a_cast_that_is_up_to_the_platform_is_left_to_the_plain_call(value):
    run, _ = compiled(lambda x: x.astype("i4"), np.ones(2))
    assert run(np.array([2.0**31 - 0.5, -(2.0**31)]))[0].tolist() == [2**31 - 1, -(2**31)]
    assert run(np.array([1, value])) is None


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("m", "k", "n"), [(5, 11, 5), (37, 20, 70), (1, 300, 33), (33, 300, 2), (7, 2600, 9), (9, 700, 200)]
)
def test_products_of_every_layout(m, k, n, target):
    def function(a, b, at, bt):
        return a @ b, at.T @ b, a @ bt.T, at.T @ bt.T

    arrays = [whole(*shape, dtype="f4", seed=i) for i, shape in enumerate([(m, k), (k, n), (k, m), (n, k)])]
    found = kinds(function, *arrays, target=TARGETS[target])
    assert "matmul" in found and "numpy" not in found


def test_an_outer_product_fuses_and_a_huge_product_goes_to_blas():
    assert kinds(lambda a, b: a @ b + 1, whole(30, 1), whole(1, 30)) == ["loop"]
    assert kinds(lambda a: a @ a, whole(700, 700, dtype="f4")) == ["numpy"]


@pytest.mark.parametrize("dtype", ["f8", "f4", "u1", "?"])
@pytest.mark.parametrize("shape", [(8, 8), (13, 29), (3, 17, 9), (301, 403)])
def test_a_transposed_copy_goes_in_blocks(shape, dtype):
    assert count("transpose", checked(lambda x: x.mT, whole(*shape, dtype=dtype))) == 1


def test_a_long_chain_does_not_exhaust_the_stack():
    def chain(x):
        for i in range(1500):
            x = x[::-1] + i
        return x

    x = whole(20)
    np.testing.assert_array_equal(compiled(chain, x)[0](x)[0], plain(chain, x)[0])


@pytest.mark.parametrize("shift", [1, -1, 3])
@pytest.mark.parametrize("shape", [(5, 37), (16, 16), (7, 2)])
def test_rolls_fuse_into_the_loop_that_uses_them(shape, shift):
    def stencil(u):
        return np.roll(u, shift, 0) + np.roll(u, shift, 1) - 2 * u

    u = np.random.default_rng(0).normal(size=shape)
    run, steps = compiled(stencil, u)
    assert len(steps) == 1 and (run(u)[0] == stencil(u)).all()


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("starts", [(0, 1, 2), (6, 4, 2, 0), (3, 3, 3), (0, 1, 3)])
def test_evenly_spaced_views_are_joined_in_one_copy(starts, axis):
    steps = checked(lambda x: np.concatenate([x[i : i + 4] for i in starts], axis), whole(10, 5))
    assert len(steps) == 1


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize(
    ("divisor", "becomes"), [(2, "multiply"), (-1 / 256, "multiply"), (3, "divide"), (2.0**-140, "divide")]
)
def test_a_division_by_a_power_of_two_is_a_product_with_the_same_bits(dtype, divisor, becomes):
    x = np.frombuffer(np.random.default_rng(0).bytes(8000), dtype)
    (step,) = checked(lambda x: x / divisor, x)
    assert step.operations == (becomes,)
