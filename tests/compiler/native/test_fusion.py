import numpy as np

from autodiff.core.primitive import Kind, Primitive
from tests.compiler.helpers import checked, compiled, whole

X = whole(40, 50)


def test_results_and_reductions_of_one_array_share_a_loop():
    assert len(checked(lambda x: (x * x, x + 1, (x * x).sum(), x.max(1), x.sum(0)), X)) == 1


def test_the_user_of_a_reduction_waits_for_it():
    first, second = checked(lambda x: x - x.sum(1, keepdims=True), X)
    assert (first.operations, second.operations, second.after) == (("sum",), ("subtract",), (0,))


def test_a_stored_value_is_used_in_its_own_loop_only_at_the_same_place():
    def costly(x):
        return np.sqrt(x * x) / 2 + 1

    assert len(checked(lambda x: (y := costly(x), y * 2, y + x), X)) == 1
    assert len(checked(lambda x: (y := costly(x), y * 2, y[::-1] + x), X)) == 2


def test_loops_with_a_numpy_step_between_them_stay_apart():
    steps = checked(lambda x: np.round(x * 2, 1) + x, X)
    assert [step.kind for step in steps] == ["loop", "numpy", "loop"]


def test_scalar_statements_run_in_a_few_kernels():
    def oscillate(x, v):
        for _ in range(100):
            x, v = x + 0.1 * v, v - 0.1 * x
        return x, v

    assert len(checked(oscillate, np.array(1.0), np.array(0.0))) <= 10


def test_a_branch_is_checked_before_the_users_code_that_it_protects():
    calls = []
    own = Primitive("own", lambda x: calls.append(x) or x, kind=Kind.OPAQUE, register=False)
    run, _ = compiled(lambda x: own(x) if x.sum() > 0 else x, np.ones(9))
    calls.clear()
    assert run(-np.ones(9)) is None and not calls
