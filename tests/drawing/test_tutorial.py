"""The tutorial notebook runs, and shows what its text says."""

import re
from pathlib import Path

import nbformat
import numpy as np
import pytest
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.fixture
def notebook():
    return nbformat.read(ROOT / "demos" / "tutorial.ipynb", as_version=4)


def test_it_is_stored_without_outputs(notebook):
    assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))


def test_it_runs(notebook, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)  # the kernel then shows figures inline
    frames = []

    class Client(NotebookClient):
        def process_message(self, msg, cell, cell_index):
            if msg["msg_type"] == "update_display_data":
                frames.append(msg["content"]["data"]["image/png"])
            return super().process_message(msg, cell, cell_index)

    Client(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()

    outputs = [output for cell in code_cells(notebook) for output in cell.outputs]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    pictures = [
        output.data["image/svg+xml"] for output in outputs if "image/svg+xml" in output.get("data", ())
    ]
    assert len(pictures) == 4 and "e = a * b" in pictures[0] and "a * x**3" in pictures[2]
    assert len(set(frames)) >= 20

    printed = "".join(output.get("text", "") for output in outputs)
    assert "by backward(): -2.3593    by nudging: -2.3593" in printed
    fitted, exact = (
        np.array(re.search(rf"{label}: +\[(.*)\]", printed)[1].split(), float)
        for label in ("gradient descent", "np.polyfit")
    )
    np.testing.assert_allclose(fitted, exact, atol=0.002)
    assert re.search(r"matmul.*\(2, 3\).*\(4, 5\)", printed)
    (failure,) = (cell for cell in code_cells(notebook) if "except ad.GradientError" in cell.source)
    assert "soft_abs" in failure.outputs[0].text
