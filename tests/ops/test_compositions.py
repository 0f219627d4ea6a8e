"""Random expressions, with shared parts and broadcasts, held to the same properties as single operations."""

import numpy as np
from hypothesis import given, note, settings
from hypothesis import strategies as st

from tests.ops import properties
from tests.ops.harness import FLOATS, Array, Case, Draw, Example, call, seeded_examples
from tests.ops.test_properties import EXAMPLES

# Each takes arrays that broadcast to (3, 3), gives another, and keeps values moderate.
STEPS = (
    lambda a, b: a + b,
    lambda a, b: a * np.cos(b),
    lambda a, b: a / (2 + b * b),
    lambda a, b: np.tanh(a) - b / 2,
    lambda a, b: np.log1p(a**2) * np.exp(-(b**2)),
    lambda a, b: np.where(a > 0.123, np.sqrt(np.abs(a) + 1), b),
    lambda a, b: np.logaddexp(a, b),
    lambda a, b: np.sin(square(a) @ square(b).T / 3),
    lambda a, b: np.mean(square(a), 1, keepdims=True) - np.max(square(b) + np.eye(3), 0),
    lambda a, b: square(a)[[2, 0, 2], ::-1] + square(b)[1],
    lambda a, b: np.concatenate([square(a)[1:], square(b)[:1]]),
    lambda a, b: np.cumsum(square(a), 1) / 3 + np.var(square(b)) / 9,
    lambda a, b: np.einsum("ij,jj->i", square(np.sin(a)), square(b)),
    lambda a, b: np.prod(square(np.cos(a)), 0) * np.tril(square(b)),
)


def square(x):
    return np.broadcast_to(x, (3, 3))


def evaluate(program, *values):
    values = list(values)
    for step, i, j in program:
        values.append(STEPS[step](values[i], values[j]))
    return values[-1] + values[-2]


def programs(d):
    program = [
        (d.integer(0, len(STEPS) - 1), -1 - d.integer(0, 1), d.integer(0, n + 2))
        for n in range(d.choice(5, 2, 9))
    ]
    return call(program, *(Array(d.within((3, 3))) for _ in range(3)))


CASE = Case("composition", programs, FLOATS, evaluate)


@settings(max_examples=10 * EXAMPLES)
@given(st.data())
def test_value_derivatives_jvp_and_vmap(data):
    example = Example(CASE, Draw(lambda n: data.draw(st.integers(0, n - 1))))
    note(example)
    properties.check(example)


def test_jit():
    for example in seeded_examples(CASE, EXAMPLES):
        properties.check_jit(example)
