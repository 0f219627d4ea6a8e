"""Joining the other ranks, or finding that there are none."""

import json
import os

import pytest

from tests.distributed.launch import ROOT, run, script
from tests.test_docs import program

NO_MPI = """
import sys
sys.modules["mpi4py"] = None
import numpy as np, nn
x = np.ones((4, 1))
nn.fit(nn.Dense(1, 1), x, x, loss=nn.mse, optimizer=nn.SGD(), epochs=1, distributed=True)
"""


def test_alone_it_needs_no_mpi_but_several_never_pass_for_one(tmp_path):
    path = script(tmp_path, NO_MPI)
    assert run(1, path, tmp_path).returncode == 0
    done = run(1, path, tmp_path, PMI_SIZE="2")
    assert done.returncode and "several ranks need mpi4py" in done.stderr


def test_another_mpis_launcher_is_noticed(tmp_path):
    pytest.importorskip("mpi4py")
    path = script(tmp_path, "from autodiff import distributed; distributed.rank()")
    done = run(1, path, tmp_path, OMPI_COMM_WORLD_SIZE="2")
    assert done.returncode and "but each is alone" in done.stderr


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="counts cores as Linux does")
@pytest.mark.parametrize("asked", [None, "2"])
def test_ranks_divide_a_machines_cores_unless_told(tmp_path, asked):
    text = """
    import threadpoolctl
    from autodiff import distributed
    from autodiff.compiler.native.threads import thread_count

    if distributed.rank() == 0:
        print([thread_count(), *(pool["num_threads"] for pool in threadpoolctl.threadpool_info())])
    """
    done = run(2, script(tmp_path, text), tmp_path, OMP_NUM_THREADS=asked, OPENBLAS_NUM_THREADS=None)
    ours, blas = json.loads(done.stdout)
    cores = len(os.sched_getaffinity(0))
    if asked:
        assert (ours, blas) == (2, min(2, cores))
    else:
        assert max(ours, blas) <= max(cores // 2, 1)


def test_the_manuals_examples_run_on_two_ranks(tmp_path):
    text = program((ROOT / "docs" / "many-machines.md").read_text(encoding="utf-8"))
    done = run(2, script(tmp_path, text), tmp_path)
    assert done.returncode == 0 and "Warning" not in done.stderr, done.stderr
