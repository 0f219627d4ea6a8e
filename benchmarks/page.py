"""Puts the tables and the chart into docs/performance.md."""

from __future__ import annotations

import re
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, NullFormatter

from benchmarks.case import JIT, PEERS
from benchmarks.report import TITLES, ratio, section
from benchmarks.results import Results
from benchmarks.suites import SUITES

CHART = "images/speed.png"
GROUPS = {
    "core": "Core",
    "further": "Further",
    "applied": "Applied",
    "unseen": "Unseen",
    "models": "Models",
}
FASTER, SLOWER = "#2a7ab0", "#d1603d"


def publish(results: Results, docs: Path) -> None:
    """Rewrite what stands between each `<!-- NAME -->` and `<!-- end -->` in the page."""
    parts = {suite: section(suite, results) for suite in SUITES}
    parts["machine"] = f"Measured on {results.machine}."
    parts["chart"] = f"![Jitted speed over the fastest peer's]({CHART})" * _chart(results, docs / CHART)
    page = docs / "performance.md"
    text = re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n\n{parts[found[1]]}\n\n<!-- end -->",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    page.write_text(text, encoding="utf-8")


def _chart(results: Results, path: Path) -> bool:
    """Chart each jitted workload's speed over its fastest peer's, and say whether there was any."""
    groups = {
        title: bars
        for suite, title in GROUPS.items()
        if (bars := [(name, row) for name, row in results.rows(suite).items() if ratio(row, JIT, PEERS)])
    }
    if not groups:
        return False
    counts = [len(bars) for bars in groups.values()]
    figure = Figure(figsize=(8, 0.8 + 0.27 * sum(counts) + 0.35 * len(counts)), layout="constrained")
    panels = figure.subplots(len(groups), sharex=True, squeeze=False, height_ratios=counts)[:, 0]
    for axes, (title, bars) in zip(panels, groups.items()):
        for place, (_, row) in enumerate(bars):
            gain, peer = min((gain, peer) for peer in PEERS if (gain := ratio(row, JIT, [peer])))
            axes.barh(place, gain - 1, left=1, color=FASTER if gain >= 1 else SLOWER)
            label = f"{gain:.2f}× {TITLES[peer.partition(':')[0]]}"
            axes.annotate(
                label, (max(gain, 1), place), (4, 0), textcoords="offset points", va="center", size=8
            )
        axes.set_yticks(range(len(bars)), [name for name, _ in bars])
        axes.set(xscale="log", ylim=(len(bars) - 0.4, -0.6))
        axes.set_title(title, loc="left", size=10, weight="bold")
        axes.axvline(1, color="black", linewidth=0.8)
        axes.axvline(2, color="silver", linewidth=0.8, linestyle="--", zorder=0)
        axes.spines[["top", "right"]].set_visible(False)
    low, high = axes.get_xlim()
    axes.set_xscale("log", base=2)
    axes.set(xlim=(0.9 * min(low, 1), 1.6 * max(high, 2)), xlabel="Jitted speed over the fastest peer's")
    axes.xaxis.set(major_formatter=FuncFormatter(lambda x, _: f"{x:g}×"), minor_formatter=NullFormatter())
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=130)
    return True
