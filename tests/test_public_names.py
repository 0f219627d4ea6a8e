"""What someone new meets: the names on offer, their docstrings, and advice for other libraries' names."""

import builtins
import sys

import numpy as np
import pytest

import autodiff as ad
from autodiff import spellings


def test_a_star_import_brings_the_transforms_and_hides_nothing_of_pythons():
    names = {}
    exec("from autodiff import *", names)
    assert {"grad", "jit", "variable", "draw", "gradcheck"} <= names.keys()
    assert not names.keys() & {*dir(builtins), *sys.stdlib_module_names}


def test_dir_lists_the_public_names_and_no_others():
    ours = {name for name, value in vars(ad).items() if getattr(value, "__module__", "") == "autodiff"}
    lazy = {name for names in ad._ON_FIRST_USE.values() for name in names}
    assert {name for name in ours | lazy if name[0] != "_"} <= set(dir(ad))
    assert not {"Any", "import_module", "core", "dispatch"} & set(dir(ad))


@pytest.mark.parametrize(
    ("module", "names"), [(ad, dir(ad)), (ad.testing, ad.testing.__all__)], ids=["autodiff", "testing"]
)
def test_every_public_name_has_a_docstring(module, names):
    assert [name for name in names if not getattr(module, name).__doc__] == []


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        (lambda: ad.variable([1.0]).view(-1), "t.reshape"),
        (lambda: ad.variable([1.0]).at[0], r"t\[index\] = value"),
        (lambda: ad.randn(2), r"normal\(size=shape\)"),
        (lambda: ad.linspace(0, 1), "Use np.linspace"),
        (lambda: ad.nonsense, "no attribute 'nonsense'$"),
    ],
)
def test_a_name_from_elsewhere_gets_our_spelling(habit, advice):
    with pytest.raises(AttributeError, match=advice):
        habit()


def test_advice_hides_no_real_name():
    for names in spellings._ON_THE_MODULE:
        assert not any(hasattr(ad, name) for name in names.split())
    for names in spellings._ON_TENSORS:
        assert not set(names.split()) & ad.core.interface.Methods.__annotations__.keys()


def test_advice_is_not_an_attribute_and_leaves_the_name_free():
    t = ad.variable(1.0)
    assert not hasattr(t, "norm") and "norm" not in dir(t) and "sum" in dir(t)
    t.norm = 2.0
    assert t.norm == 2.0


@pytest.mark.filterwarnings("ignore::autodiff.CompileWarning")
def test_jit_sees_an_attribute_under_such_a_name():
    scaled = ad.jit(lambda t: t * getattr(t, "norm", 1.0))
    t = ad.tensor(np.ones(2))
    assert [scaled(t).tolist() for _ in range(3)] == [[1, 1]] * 3
    t.norm = 2.0
    assert scaled(t).tolist() == [2, 2]
