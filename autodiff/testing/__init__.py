"""Checking gradients: `gradcheck`, and Hypothesis strategies for property tests."""

from autodiff.testing.check import gradcheck
from autodiff.testing.verdicts import GradientError, InconclusiveError, Report
