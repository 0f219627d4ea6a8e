"""Running real processes under mpiexec, never for longer than a time limit."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
import textwrap
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MPIEXEC = shutil.which("mpiexec", path=sysconfig.get_path("scripts")) or shutil.which("mpiexec")
TIMEOUT = 80


@contextlib.contextmanager
def started(ranks, arguments, folder, **environment):
    """One rank is a plain `python`, with no launcher."""
    if ranks > 1 and not (MPIEXEC and find_spec("mpi4py")):
        pytest.skip("needs the mpi extra")
    command = [MPIEXEC, "-n", str(ranks)] * (ranks > 1) + [sys.executable, *arguments]
    given = os.environ | {"PYTHONPATH": str(ROOT), "MPIEXEC_TIMEOUT": str(TIMEOUT + 5)} | environment
    with subprocess.Popen(
        command,
        cwd=folder,
        env={name: value for name, value in given.items() if value is not None},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        try:
            yield process
        finally:
            process.terminate()  # which mpiexec passes on


def finished(process):
    out, err = process.communicate(timeout=TIMEOUT)
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def script(folder, *parts):
    (folder / "script.py").write_text("\n".join(map(textwrap.dedent, parts)))
    return ["script.py"]


def run(ranks, arguments, folder, **environment):
    with started(ranks, arguments, folder, **environment) as process:
        return finished(process)
