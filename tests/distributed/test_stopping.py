"""However one rank goes wrong, all of them end, and say why."""

import signal

import pytest

from tests.distributed.launch import finished, run, script, started

START = """
import os, sys, time
import numpy as np
import autodiff as ad, nn
from autodiff import distributed

ad.seed(0)
x = np.random.default_rng(0).normal(size=(23, 3))
model = nn.Sequential(nn.Dense(3, 4, "tanh"), nn.Dropout(0.2), nn.Dense(4, 1))
optimizer = nn.Adam(lr=0.01)

def fit(epochs, loss=nn.mse, jit=False, **options):
    return nn.fit(
        model, x, x[:, 0], loss=loss, optimizer=optimizer, epochs=epochs, batch_size=10, progress=False,
        jit=jit, distributed=True, **options,
    )
"""


def test_a_nan_on_one_rank_stops_all_and_the_checkpoint_resumes(tmp_path):
    program = """
    scale = ad.Tensor(1.0)

    def loss(prediction, target):
        return np.mean(np.sqrt((prediction[:, 0] - target) ** 2 * scale))

    def callback(epoch, values):
        nn.save("last.safetensors", model, optimizer)
        if sys.argv[1] == "fail" and epoch == 1 and distributed.rank() == 1:
            scale.assign(0.0)

    if sys.argv[1] == "resume":
        nn.load("last.safetensors", model, optimizer)
    history = fit(2 if sys.argv[1] == "resume" else 4, loss, jit=True, callback=callback)
    if distributed.rank() == 0:
        print(history["loss"][-2:], [p.tolist() for p in model.parameters()])
    """
    path = script(tmp_path, START, program)
    whole, failed, resumed = (run(2, [*path, mode], tmp_path) for mode in ("whole", "fail", "resume"))
    assert failed.returncode and not failed.stdout
    assert failed.stderr.count("A gradient is not finite: sqrt at") == 2, failed.stderr
    assert failed.stderr.count("It was raised on rank 1 of 2") == 2
    assert whole.returncode == resumed.returncode == 0
    assert resumed.stdout == whole.stdout != ""


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise OSError('disk is full')", "rank 1 has stopped. OSError: disk is full"),
        ("sys.exit(0)", "rank 1 has stopped. Every rank must make the same calls"),
        ("distributed.barrier()", "is waiting in"),
        ("model[0].freeze()", "is waiting in"),
        ("os._exit(3)", ""),
    ],
)
def test_a_rank_that_does_not_come(tmp_path, fault, message):
    program = f"""
    shared = nn.Distributed(optimizer, model)
    if distributed.rank() == 1:
        {fault}
    shared.minimize(model(x).mean(), len(x))
    print("went on")
    """
    done = run(3, script(tmp_path, START, program), tmp_path)
    assert done.returncode and message in done.stderr and "went on" not in done.stdout, done.stderr


def test_a_rank_that_fails_before_it_has_met_the_others(tmp_path):
    program = """
    if os.environ.get("PMI_RANK", os.environ.get("PMIX_RANK")) == "1":
        time.sleep(0.5)
        raise OSError("no such data")
    fit(1)
    """
    done = run(2, script(tmp_path, START, program), tmp_path, MPIEXEC_TIMEOUT="200")
    assert done.returncode and "no such data" in done.stderr


def test_ranks_that_are_busy_elsewhere_are_killed(tmp_path):
    program = """
    distributed.world.GRACE = 0.3
    if distributed.rank() == 1:
        raise OSError("disk is full")
    time.sleep(200)
    """
    done = run(2, script(tmp_path, START, program), tmp_path)
    assert done.returncode and "disk is full" in done.stderr


def test_ctrl_c_stops_all_after_the_same_step(tmp_path):
    program = """
    try:
        fit(10**6, callback=lambda epoch, _: print("running", flush=True) if epoch == 1 else None)
    except KeyboardInterrupt:
        nn.save("last.safetensors", model, optimizer)
        first, second = distributed.allgather([p.tolist() for p in model.parameters()])
        sys.stdout.write(f"equal: {first == second}\\n")
    """
    with started(2, script(tmp_path, START, program), tmp_path) as process:
        assert process.stdout.readline() == "running\n"  # mpiexec's own time limit ends this wait
        process.send_signal(signal.SIGINT)
        done = finished(process)
    assert done.stdout.count("equal: True") == 2, done
    assert (tmp_path / "last.safetensors").exists()


def test_ctrl_c_breaks_a_wait_in_a_loop_of_ones_own(tmp_path):
    program = """
    shared = nn.Distributed(optimizer, model)
    try:
        if distributed.rank() == 1:
            time.sleep(0.3)
            print("running", flush=True)
            time.sleep(200)
        shared.minimize(model(x).mean(), len(x))
    except KeyboardInterrupt:
        nn.save("last.safetensors", model, shared)
        print("saved")
    """
    with started(2, script(tmp_path, START, program), tmp_path) as process:
        assert process.stdout.readline() == "running\n"
        process.send_signal(signal.SIGINT)
        done = finished(process)
    assert done.stdout.count("saved") == 2 and (tmp_path / "last.safetensors").exists(), done
