"""Count each checker's misses, false alarms and inconclusive verdicts: `python -m benchmarks.checkers`."""

from __future__ import annotations

import argparse
import itertools
import warnings
from collections import Counter

import autodiff as ad

from .cases import Case, build, generate
from .libraries import LIBRARIES, Library

GROUPS = {  # whether there is a fault, and whether the function is awkward
    "Faults in ordinary functions": (True, False),
    "Faults in awkward functions": (True, True),
    "Right, ordinary functions": (False, False),
    "Right, awkward functions": (False, True),
}


def outcome(case: Case, library: Library) -> str:
    """How a library's checker does on a case: right, missed, false alarm or inconclusive."""
    try:
        library.check(*build(case, library))
    except ad.InconclusiveError:
        return "inconclusive"
    except library.alarm:
        return "right" if case.fault else "false alarm"
    return "missed" if case.fault else "right"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=2718)
    parser.add_argument("--count", type=int, default=250, help="cases in each of the four groups")
    parser.add_argument("--only", nargs="+", choices=LIBRARIES, default=list(LIBRARIES))
    parser.add_argument("--list", action="store_true", help="print each case that a checker got wrong")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    groups = {
        title: list(itertools.islice(generate(options.seed, *kind), options.count))
        for title, kind in GROUPS.items()
    }
    print("| Checker | " + " | ".join(f"{title} ({options.count})" for title in groups) + " |")
    print("|---" * (len(groups) + 1) + "|")
    for name in options.only:
        library, cells = LIBRARIES[name](), []
        for title, cases in groups.items():
            outcomes = [outcome(case, library) for case in cases]
            counts, mistake = Counter(outcomes), "missed" if GROUPS[title][0] else "false alarm"
            unsure = f", {counts['inconclusive']} inconclusive" if name == "autodiff" else ""
            cells.append(f"{counts[mistake]} {mistake.replace('alarm', 'alarms')}{unsure}")
            for case, result in zip(cases, outcomes):
                if options.list and result != "right":
                    print(f"{name}: {result}: {case}")
        print(f"| {name} {library.version}".rstrip() + " | " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
