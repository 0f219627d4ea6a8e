"""Colours."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Theme:
    paper: str
    ink: str
    faint: str
    edge: str
    gradient: str
    colors: dict[str, tuple[str, str]]  # fill and outline, by the kind of box or group
    ramp: tuple[str, ...]  # from the smallest gradient to the largest


THEMES = {
    "light": Theme(
        paper="#ffffff", ink="#1c2430", faint="#626c7a", edge="#7d8794", gradient="#b45309",
        colors={
            "variable": ("#dbeafe", "#2563eb"), "constant": ("#f1f3f5", "#98a1ad"),
            "operation": ("#ffffff", "#4b5563"), "result": ("#dcfce7", "#15803d"),
            "backward": ("#fff7ed", "#d97706"), "layer": ("#f5f1ff", "#7c5cd6"),
            "folded": ("#f0fdfa", "#0f766e"), "loop": ("#f0fdfa", "#0f766e"),
            "kernel": ("#fef9c3", "#a16207"), "program": ("#ffffff", "#98a1ad"),
            "alarm": ("#fee2e2", "#dc2626"),
        },
        ramp=("#a5c8f0", "#4f7fd9", "#8b45b8", "#d6336c", "#f76707"),
    ),
    "dark": Theme(
        paper="#14181f", ink="#e8ecf2", faint="#9aa5b4", edge="#8793a3", gradient="#fbbf24",
        colors={
            "variable": ("#172f55", "#60a5fa"), "constant": ("#20252e", "#6b7686"),
            "operation": ("#1b212b", "#a9b4c3"), "result": ("#12351f", "#4ade80"),
            "backward": ("#2e2212", "#f59e0b"), "layer": ("#231d3a", "#a78bfa"),
            "folded": ("#102a2a", "#2dd4bf"), "loop": ("#102a2a", "#2dd4bf"),
            "kernel": ("#342c0e", "#facc15"), "program": ("#14181f", "#6b7686"),
            "alarm": ("#451a1a", "#f87171"),
        },
        ramp=("#35507a", "#5b7fe0", "#b062d8", "#f2588c", "#ffb02e"),
    ),
}  # fmt: skip


class Scale:
    """Places gradient sizes between 0 and 1 by their logarithms, over at least two powers of ten."""

    def __init__(self, sizes: Iterable[float | None]) -> None:
        powers = [math.log10(size) for size in sizes if size is not None and 0 < size < math.inf]
        self.high = math.ceil(max(powers, default=0))
        self.low = min(math.floor(min(powers, default=0)), self.high - 2)

    def __call__(self, size: float) -> float:
        return (math.log10(size) - self.low) / (self.high - self.low) if size else 0.0


def blend(ramp: tuple[str, ...], fraction: float) -> str:
    """The colour that lies `fraction` of the way along a ramp."""
    stops = np.linspace(0, 1, len(ramp))
    channels = zip(*(bytes.fromhex(color[1:]) for color in ramp))
    return "#" + bytes(round(np.interp(fraction, stops, channel)) for channel in channels).hex()
