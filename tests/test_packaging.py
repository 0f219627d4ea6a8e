"""What an import costs, and that an installed copy works away from the checkout."""

import os
import subprocess
import sys
import venv

import pytest

from tests.test_docs import ROOT, program

# Runs after the README's example, which has fitted a cubic through `step` and drawn cubic.png.
CHECKS = """
import pathlib, sys
for package in (ad, nn):
    folder = pathlib.Path(package.__file__).parent
    assert folder.is_relative_to(sys.prefix), folder
    assert (folder / "py.typed").exists()
np.testing.assert_allclose([v.item() for v in (a, b, c, d)], [-0.8, -0.2, 0.9, 0.5], atol=1e-6)
assert "llvmlite.binding" in sys.modules, step.explain()
assert pathlib.Path("cubic.png").read_bytes().startswith(b"\\x89PNG")
assert ad.gradcheck(np.tanh, 0.5)
"""


@pytest.mark.parametrize("package", ["autodiff", "nn"])
def test_import_loads_nothing_heavy(package):
    script = (
        f"import sys, numpy; before = set(sys.modules); import {package}; print(*set(sys.modules) - before)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()
    assert package in loaded
    assert {name.partition(".")[0] for name in loaded} - sys.stdlib_module_names <= {
        "autodiff",
        "nn",
        "numpy",
    }
    assert not {"autodiff.compiler", "autodiff.jitting", "autodiff.drawing", "autodiff.testing"} & set(loaded)


def wheel(folder):
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, ROOT], check=True)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.install
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_copy_trains_and_draws(source, tmp_path):
    venv.create(tmp_path / "env", with_pip=True)
    python = tmp_path / "env" / "bin" / "python"
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    subprocess.run(
        [python, "-m", "pip", "install", source(tmp_path)], cwd=tmp_path, env=environment, check=True
    )
    (tmp_path / "first.py").write_text(program((ROOT / "README.md").read_text(encoding="utf-8")) + CHECKS)
    # With no `dot` on the PATH, the picture has to come from what pip installed.
    subprocess.run([python, "-W", "error", "first.py"], cwd=tmp_path, env={"PATH": ""}, check=True)
