"""Every case against every property. `EXAMPLES=200 pytest tests/ops` looks harder."""

import os

import pytest
from hypothesis import HealthCheck, given, note, settings
from hypothesis import strategies as st

from tests.ops import properties
from tests.ops.cases import ALL
from tests.ops.harness import Draw, Example, seeded_examples

EXAMPLES = int(os.environ.get("EXAMPLES", 6))
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")


@pytest.mark.parametrize("case", ALL, ids=str)
@settings(max_examples=EXAMPLES, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_value_derivatives_jvp_and_vmap(case, data):
    example = Example(case, Draw(lambda n: data.draw(st.integers(0, n - 1))))
    note(example)
    properties.check(example)


@pytest.mark.parametrize("case", [case for case in ALL if case.static], ids=str)
def test_jit(case):
    for example in seeded_examples(case, 1 + EXAMPLES // 50):
        properties.check_jit(example)
