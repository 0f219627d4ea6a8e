"""The checks in `on_ranks`, alone and on 2 and 3 processes. One launch serves all of them."""

import functools
import json
import tempfile
from pathlib import Path

import pytest

from tests.distributed.launch import run
from tests.distributed.on_ranks import checks


@functools.cache
def outcomes(ranks):
    with tempfile.TemporaryDirectory() as folder:
        done = run(ranks, ["-m", "tests.distributed.on_ranks"], folder)
        assert done.returncode == 0, done.stderr
        return json.loads((Path(folder) / "outcomes.json").read_text())


@pytest.mark.parametrize("name", checks())
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_on_ranks(ranks, name):
    assert (outcome := outcomes(ranks)[name]) == "passed", outcome
