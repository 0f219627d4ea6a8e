"""The tables of docs/performance.md, made from the raw results."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import pairwise
from statistics import geometric_mean

from benchmarks.case import JIT, PEERS, PLAIN, Cell, Row
from benchmarks.results import Results

Rows = dict[str, Row]
Column = tuple[str, Callable[[Row], str]]

TITLES = {
    JIT: "jitted",
    PLAIN: "plain",
    "autodiff:loop": "Python loop",
    "autodiff:checkpoint": "checkpointed",
    "autodiff-jit:one": "one rank",
    "autodiff-jit:two": "two ranks",
    "pytorch": "PyTorch",
    "pytorch:indexing": "PyTorch, no DataLoader",
    "torch.compile": "torch.compile",
    "jax": "JAX",
    "jax:synchronous": "JAX, synchronous",
    "pytensor": "PyTensor",
    "autograd": "HIPS autograd",
    "micrograd": "micrograd",
}
BESIDE_PYTORCH = (JIT, PLAIN, "pytorch")
SMALL = ("poly", "xor", "mlp-small", "rosenbrock-100", "rnn-50")  # where overhead is most of the time


def show(cell: Cell, figure: str) -> str:
    """One figure of a cell, with its unit."""
    if figure not in cell:
        return "failed" if "error" in cell else "–"
    value = cell[figure]
    if figure.endswith("_mb"):
        return f"{value:,.{int(abs(value) < 10)}f} MB"
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms")) if value >= 0.9995 * pair[0]), (1e-6, "µs"))
    return f"{value / scale:.3g} {unit}"


def ratio(row: Row, ours: str, peers: Sequence[str], figure: str = "seconds") -> float | None:
    """The best of the peers' figures over ours, so that more is better. None if either side has none."""
    theirs = [row[peer][figure] for peer in peers if figure in row.get(peer, {})]
    return min(theirs) / row[ours][figure] if theirs and row.get(ours, {}).get(figure) else None


def _times(value: float | None) -> str:
    return "–" if value is None else f"**{value:.2f}×**" if value < 1 else f"{value:.2f}×"


def _figures(engines: Iterable[str], figure: str = "seconds", label: str = "") -> list[Column]:
    def text(engine: str, row: Row) -> str:
        return show(row.get(engine, {}), figure)

    return [(f"{TITLES[engine]}{label and ', '}{label}", partial(text, engine)) for engine in engines]


def _gain(title: str, ours: str, *peers: str, figure: str = "seconds") -> Column:
    return title, lambda row: _times(ratio(row, ours, peers, figure))


def _table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "\n".join(
        f"| {' | '.join(line)} |" for line in [header, ["---"] + ["--:"] * len(header[1:]), *lines]
    )


def _columns(rows: Rows, *columns: Column) -> str:
    lines = ([name, *(text(row) for _, text in columns)] for name, row in rows.items())
    return _table(["Workload", *(title for title, _ in columns)], lines)


def _goals(*goals: tuple[str, Rows, Callable[[Row], float | None], float, float]) -> str:
    """Each goal is a title, its rows, their ratio, and the least wanted of its mean and of its worst."""
    lines = []
    for title, rows, of, least_mean, least in goals:
        found = {name: value for name, row in rows.items() if (value := of(row))}
        if found:
            mean, worst = geometric_mean(found.values()), min(found, key=found.__getitem__)
            wanted = [f"mean {least_mean:g}×"] * bool(least_mean) + [f"each {least:g}×"] * bool(least)
            met = "yes" if mean >= least_mean and found[worst] >= least else "**no**"
            if len(found) < len(rows):
                met = f"only {len(found)} of {len(rows)} measured"
            lines.append([title, f"{mean:.2f}×", f"{found[worst]:.2f}× ({worst})", ", ".join(wanted), met])
    return _table(["Ratio", "Geometric mean", "Worst", "Goal", "Met"], lines) if lines else ""


def _over(ours: str, *peers: str, figure: str = "seconds") -> Callable[[Row], float | None]:
    return partial(ratio, ours=ours, peers=peers, figure=figure)


def _race(rows: Rows) -> list[str]:
    small = {name: row for name, row in rows.items() if name in SMALL}
    goals = [
        ("Jitted, over the fastest peer", rows, _over(JIT, *PEERS), 2, 1),
        ("Start-up, over JAX", rows, _over(JIT, "jax", figure="startup"), 2, 0),
        ("Plain, over PyTorch", rows, _over(PLAIN, "pytorch"), 1.5, 0),
        (f"Plain, over PyTorch: {', '.join(small)}", small, _over(PLAIN, "pytorch"), 2.5, 0),
    ]
    gains = _gain("jitted, over the fastest", JIT, *PEERS), _gain("plain, over PyTorch", PLAIN, "pytorch")
    startups = _figures((JIT, "jax", "pytensor", "torch.compile"), "startup", "start-up")
    return [
        _goals(*goals),
        _columns(rows, *_figures((JIT, PLAIN, *PEERS)), *gains),
        _columns(rows, *startups, *_figures((JIT, PLAIN, "jax", "pytorch"), "peak_mb", "peak")),
    ]


def _versus(ours: Sequence[str], peer: str, least: float, *more: Column) -> Callable[[Rows], list[str]]:
    """The layout for a suite with one peer, whose goal is `least` times its speed on the first of `ours`."""
    gains = [_gain(f"{TITLES[engine]}, over {TITLES[peer]}", engine, peer) for engine in ours]
    return lambda rows: [
        _goals((f"{TITLES[ours[0]].title()}, over {TITLES[peer]}", rows, _over(ours[0], peer), 0, least)),
        _columns(rows, *_figures((*ours, peer)), *gains, *more),
    ]


def _growth(rows: Rows, *more: Column) -> list[str]:
    """The layout for pairs of rows whose names differ in a last part, the second ten times the work."""
    growth: Rows = {}
    for (one, small), (other, large) in pairwise(rows.items()):
        if one.rpartition("-")[0] == other.rpartition("-")[0]:
            growth[other] = {
                engine: cell | {"growth": cell["seconds"] / small[engine]["seconds"]}
                for engine, cell in large.items()
                if "seconds" in cell and "seconds" in small.get(engine, {})
            }

    def text(engine: str, row: Row) -> str:
        cell = row.get(engine, {})
        return show(cell, "seconds") + (f" ({cell['growth']:.1f}×)" if "growth" in cell else "")

    marked = {name: row | growth.get(name, {}) for name, row in rows.items()}
    times = [(TITLES[engine], partial(text, engine)) for engine in BESIDE_PYTORCH]
    return [_columns(marked, *times, *more), *_memory(rows)]


def _memory(rows: Rows) -> list[str]:
    """The layout for peak memory, which should be no higher than PyTorch's."""
    goals = [
        (
            f"PyTorch's peak memory over ours, {TITLES[ours]}",
            {name: row for name, row in rows.items() if ours in row and "pytorch" in row},
            _over(ours, "pytorch", figure="peak_mb"),
            0,
            1,
        )
        for ours in (JIT, PLAIN)
    ]
    figures = _figures(BESIDE_PYTORCH, "peak_mb", "peak") + _figures(BESIDE_PYTORCH, "added_mb", "added")
    return [_goals(*goals), _columns(rows, *figures)]


def _ranks(rows: Rows) -> list[str]:
    one, two = f"{JIT}:one", f"{JIT}:two"
    large = {name: row for name, row in rows.items() if name.endswith("-8192")}
    return [
        _goals(("Two ranks over one, on the large batch", large, _over(two, one), 0, 1.7)),
        _columns(
            rows,
            *_figures((one, two)),
            _gain("two over one", two, one),
            *_figures([two], "allreduce", "allreduce"),
        ),
    ]


LAYOUTS: dict[str, Callable[[Rows], list[str]]] = {
    "core": _race,
    "further": _race,
    "applied": _race,
    "unseen": _race,
    "models": lambda rows: [
        *_versus((JIT, PLAIN), "pytorch", 1, *_figures([JIT], "startup", "start-up"))(rows),
        *_memory(rows),
    ],
    "fit": _versus(
        (JIT,),
        "pytorch",
        5,
        *_figures(["pytorch:indexing"]),
        _gain("jitted, over that", JIT, "pytorch:indexing"),
    ),
    "operations": _versus((PLAIN,), "autograd", 1),
    "vectorised": _versus((PLAIN, JIT), "autodiff:loop", 10),
    "scalars": _versus((PLAIN,), "micrograd", 1),
    "length": lambda rows: _growth(rows, *_figures([JIT], "startup", "start-up")),
    "scale": _growth,
    "ranks": _ranks,
    "checkpoint": lambda rows: [
        _columns(
            rows, *_figures(both := (PLAIN, "autodiff:checkpoint")), *_figures(both, "added_mb", "added")
        )
    ],
    "memory": lambda rows: [_columns(rows, *_figures((JIT, PLAIN), "grown_mb", "growth"))],
    "imports": lambda rows: [_columns(rows, *_figures([PLAIN], label="beyond NumPy's"))],
}


def section(suite: str, results: Results) -> str:
    """A suite's tables in Markdown, followed by the reason for each cell that failed."""
    rows = results.rows(suite)
    failures = [
        f"- `{name}` on {engine} failed: {cell['error'].splitlines()[0]}"
        for name, row in rows.items()
        for engine, cell in row.items()
        if "error" in cell
    ]
    return (
        "\n\n".join(filter(None, [*LAYOUTS[suite](rows), "\n".join(failures)])) if rows else "Not measured."
    )
