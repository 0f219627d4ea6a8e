"""The README and every page of docs/: their examples run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def program(text):
    """A page's python blocks as one script, with all else blanked, so that line numbers stay the page's."""
    lines, indent = [], None
    for line in text.splitlines():
        fence = re.fullmatch(r"( *)```(\w*)\s*", line)
        if fence:
            indent = len(fence[1]) if fence[2] == "python" else None
        lines.append("" if fence or indent is None else line[indent:])
    return "\n".join(lines)


def run(text, folder):
    """Run a page in a process of its own, so that it starts as a reader's would and leaves nothing behind."""
    (folder / "page.py").write_text(program(text), encoding="utf-8")
    environment = os.environ | {"PYTHONPATH": str(ROOT), "MPLBACKEND": "agg"}
    command = [sys.executable, "page.py"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    done = run(page.read_text(encoding="utf-8"), tmp_path)
    assert done.returncode == 0, done.stderr


def test_blocks_share_a_namespace_and_a_failure_names_its_line(tmp_path):
    text = "```python\nx = 0\n```\n```sh\nls -l\n```\n- A list:\n  ```python\n  1 / x\n  ```\n"
    done = run(text, tmp_path)
    assert done.returncode and "line 9" in done.stderr and "ZeroDivisionError" in done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)[^)]*\)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
