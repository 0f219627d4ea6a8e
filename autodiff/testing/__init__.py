"""Checking gradients: `gradcheck`, and Hypothesis strategies for property tests, which load on first use."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from autodiff.testing.check import gradcheck
from autodiff.testing.verdicts import GradientError, InconclusiveError, Report

if TYPE_CHECKING:
    from autodiff.testing.strategies import arrays, broadcastable, matmul_pairs, matrices, shapes

_STRATEGIES = ("arrays", "broadcastable", "matmul_pairs", "matrices", "shapes")
__all__ = [
    "GradientError", "InconclusiveError", "Report", "arrays", "broadcastable", "gradcheck", "matmul_pairs",
    "matrices", "shapes",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _STRATEGIES:
        raise AttributeError(f"module 'autodiff.testing' has no attribute {name!r}")
    return getattr(import_module("autodiff.testing.strategies"), name)
