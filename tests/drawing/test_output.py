"""Files, options, and names that stay text."""

import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import autodiff as ad
import nn
from autodiff.drawing.values import printable
from tests.drawing.reading import SVG, svg, texts, tooltips

AWKWARD = [
    "<a> <b>", '"', "\\", "{|}", "重み", "a\\", "\\N \\G \\l", "&amp; &x; &#60;", "<script>x</script>", "]]>",
    '"] n9 [label="', "it's",
]  # fmt: skip


@pytest.fixture
def drawing():
    return ad.draw(ad.variable(2.0, name="x") * 3)


@pytest.mark.parametrize(
    ("name", "start"), [("g.svg", b"<?xml"), ("g.PNG", b"\x89PNG"), ("g.pdf", b"%PDF"), ("g.dot", b"digraph")]
)
def test_files(drawing, tmp_path, capfd, name, start):
    drawing.save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert capfd.readouterr() == ("", "")


def test_an_unknown_suffix_is_refused(drawing, tmp_path):
    with pytest.raises(ValueError, match=r"^save: .* must end in one of \.svg"):
        drawing.save(tmp_path / "g.jpg")
    assert not list(tmp_path.iterdir())


def test_without_graphviz_the_error_says_what_to_install(drawing, tmp_path, monkeypatch):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('libglib-2.0.so.0: cannot open')")
    (tmp_path / "g.svg").write_text("earlier")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(shutil, "which", lambda program: None)
    with pytest.raises(RuntimeError, match=r"libglib-2\.0\.so\.0: cannot open.*apt install graphviz"):
        drawing.save(tmp_path / "g.svg")
    assert (tmp_path / "g.svg").read_text() == "earlier"


@pytest.mark.skipif(sys.platform == "win32", reason="the stand-in is a shell script")
def test_the_dot_program_is_preferred(drawing, tmp_path, monkeypatch):
    (tmp_path / "dot").write_text('#!/bin/sh\necho "$1"')
    (tmp_path / "dot").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert drawing._repr_svg_() == "-Tsvg\n"


def test_direction_and_theme():
    y = np.sin(ad.variable(1.0))
    wide, tall = svg(ad.draw(y)), svg(ad.draw(y, direction="TB", theme="dark"))
    assert int(wide.get("width")[:-2]) > int(wide.get("height")[:-2])
    assert int(tall.get("width")[:-2]) < int(tall.get("height")[:-2])
    assert [next(root.iter(f"{SVG}polygon")).get("fill") for root in (wide, tall)] == ["#ffffff", "#14181f"]


def test_tooltips_give_the_source_line():
    def f(x):
        return np.exp(x) < 1, np.exp(x)

    wanted = f"exp\ntest_output.py:{f.__code__.co_firstlineno + 1}\nreturn np.exp(x) < 1, np.exp(x)"
    assert wanted in tooltips(svg(ad.draw(f(ad.variable(1.0)))))
    assert wanted in tooltips(svg(ad.draw(f, 1.0)))


def test_awkward_names_appear_as_typed():
    drawing = ad.draw([np.sin(ad.variable(1.0, name=name)) for name in AWKWARD], fold=False)
    layers = ad.draw(nn.Sequential(*[nn.Tanh(name=name) for name in AWKWARD]), np.ones(2))
    for each in (drawing, layers):
        root = svg(each)
        assert set(AWKWARD) <= set(texts(root)) & set(tooltips(root))
        assert all(name in str(each) for name in AWKWARD)


@settings(max_examples=10)
@given(st.lists(st.text(st.sampled_from("\\\"'&<>;#nN0{}|\n\0\x1b\ud800\uffffé"), min_size=1), min_size=8))
def test_any_name_is_text(names):
    drawing = ad.draw([np.sin(ad.variable(1.0, name=name)) for name in names], fold=False)
    root = svg(drawing)
    assert set(map(printable, names)) <= set(texts(root)) & set(tooltips(root))
    assert "\x1b" not in str(drawing)


def test_the_gallery_script_makes_the_pictures_in_the_docs(tmp_path):
    folder = Path(__file__).parents[2] / "docs" / "images"
    runpy.run_path(str(folder / "regenerate.py"))["main"](tmp_path)
    drawn = {path.name for path in folder.glob("*.png")} - {"speed.png"}  # the benchmarks make that one
    assert {path.name for path in tmp_path.iterdir()} == drawn
