import pytest
from hypothesis import settings

import autodiff as ad

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=20)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def seeded_stream():
    ad.seed(0)
