"""Which directions to probe: each element of a small input, and random directions in a large one."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autodiff.testing.differences import rung_of
from autodiff.testing.probe import Finding, Line, Probe, Rows, Status
from autodiff.testing.problem import Problem, Vector, norm

FEW_OUTPUTS = 32  # up to this many get a backward pass each
FEW_ELEMENTS = 64  # up to this many in an input are moved one at a time,
_FEW_IN_ALL = 256  # unless all inputs together have more than this
_BAND = 64  # elements whose effects differ by less than this factor share a direction
_BANDS = 6
_ROUGH = (Status.KINK, Status.UNSURE, Status.OUTSIDE)


def random_signed(rng: np.random.Generator, shape: Any) -> Vector:
    """Random numbers of either sign, none so small that its element would go unchecked."""
    return rng.uniform(0.5, 1, shape) * rng.choice([-1, 1], shape)


def rows_for(problem: Problem, wanted: Any = True, few: int = FEW_OUTPUTS) -> Rows:
    """The finite outputs among those `wanted`: one by one if they are few, and in random sums."""
    usable = np.isfinite(problem.value) & wanted
    count = np.count_nonzero(usable)
    weights = random_signed(np.random.default_rng(0), (2, usable.size)) * usable
    weights[:, usable.argmax()] = -np.abs(weights[:, usable.argmax()])  # a rule may mishandle a negative g
    if count <= few:
        return Rows(
            problem, np.vstack([np.flatnonzero(usable)[:, None] == np.arange(usable.size), weights[0]])
        )
    sizes = np.abs(problem.value)
    sized = usable & (sizes > 1e-150)
    if sized.any():  # in the second sum, small outputs count as much as large ones
        weights[1] /= np.where(sized, sizes, np.median(sizes[sized]))
    return Rows(problem, weights)


def scales_of(value: Any) -> Vector:
    """The size of each element of an input, flat. Zeros take that of the others."""
    sizes = np.abs(np.ravel(value)).repeat(2 if np.iscomplexobj(value) else 1)
    sized = np.isfinite(sizes) & (sizes > 1e-290)
    return np.where(sized, sizes, np.median(sizes[sized]) if sized.any() else 1.0)


class Survey:
    """Compares the gradients of some rows with finite differences, up to the first that is wrong."""

    def __init__(self, rows: Rows, few: int = FEW_ELEMENTS) -> None:
        self.rows, self.problem = rows, rows.problem
        self._few = few if sum(map(len, self.problem.point)) <= _FEW_IN_ALL else 2
        self._rng = np.random.default_rng(1)
        self._scales = [scales_of(block.value) for block in self.problem.inputs]
        self._start = 0  # the rung that served last is the best guess for the next line
        self.findings: list[Finding] = []

    def run(self) -> Survey:
        """Go through the inputs."""
        for which, x in enumerate(self.problem.point):
            movable = np.flatnonzero(np.isfinite(x))
            if movable.size <= self._few:
                self._elements(which, movable)
            else:
                self._directions(which, movable)
            if self.status == Status.WRONG:
                break
        return self

    @property
    def status(self) -> Status:
        """The worst that was found."""
        return max((finding.status for finding in self.findings), default=Status.RIGHT)

    @property
    def worst(self) -> Finding:
        """The finding with the worst status; of those a single element, and the largest disagreement."""
        return max(self.findings, key=lambda f: (f.status, len(f.line.positions) == 1, f.gaps.max()))

    def having(self, *statuses: Status) -> list[Finding]:
        """The findings with one of these statuses in some row."""
        return [finding for finding in self.findings if np.isin(finding.statuses, statuses).any()]

    def element(self, which: int, position: int) -> Line:
        """The line along one element."""
        return Line(which, np.array([position]), self._scales[which][[position]])

    def probe(self, line: Line, thorough: bool = False) -> Finding:
        """Compare along one line."""
        finding = Probe(self.rows, line).run(self._start, thorough)
        if finding.status == Status.RIGHT:
            self._start = int(np.clip(rung_of(finding.step.min()) + (self._start < 0), -6, 0))
        return finding

    def _elements(self, which: int, positions: Any) -> None:
        found = [self.probe(self.element(which, position)) for position in positions]
        self.findings += [finding for finding in found if finding.status != Status.WRONG]
        for suspect in sorted(found, key=lambda finding: -finding.gaps.max()):
            if suspect.status == Status.WRONG and self._confirm(suspect):
                return
        if sum(finding.status == Status.KINK for finding in found) > 1:
            self._check_shares(which)

    def together(self, which: int) -> Finding:
        """Tied elements stay tied when all move alike, which shows whether their shares add up."""
        positions = np.flatnonzero(np.isfinite(self.problem.point[which]))
        direction = np.full(positions.size, np.median(self._scales[which][positions]))
        return self.probe(Line(which, positions, direction), thorough=True)

    def _check_shares(self, which: int) -> None:
        if (finding := self.together(which)).status == Status.WRONG:
            self.findings.append(finding)

    def _confirm(self, suspect: Finding) -> bool:
        self.findings.append(self.probe(suspect.line, thorough=True))
        return self.findings[-1].status == Status.WRONG

    def _directions(self, which: int, positions: Any) -> None:
        rough = []
        for line in self._lines(which, positions):
            finding = self.probe(line)
            if finding.status == Status.WRONG:
                if self._confirm(self._narrow(finding)) or self._confirm(finding):
                    self._largest(which, line.positions)
                    return
            elif finding.status in _ROUGH:
                rough.append(finding)
            else:
                self.findings.append(finding)
        if rough:
            # Kinks and jumps of both senses add up along a random direction: only an element can be judged.
            single = self._narrow(rough[0])
            if len(single.line.positions) == 1:
                self._confirm(single)
                self._check_shares(which)
            worst = Status.UNSURE if single.status == Status.UNSURE else Status.KINK
            self.findings += [f._replace(statuses=np.minimum(f.statuses, worst)) for f in rough]

    def _largest(self, which: int, positions: Any) -> None:
        """Where many elements are wrong, the worst is likely to be the one with the largest gradient."""
        position = positions[norm(self.rows.gradients[which][:, positions], 0).argmax()]
        self.findings.append(self.probe(self.element(which, position), thorough=True))

    def _lines(self, which: int, positions: Any) -> Iterator[Line]:
        """Random directions in which each element has about the same effect, so that none hides."""
        scales = self._scales[which][positions]
        yield Line(which, positions, np.median(scales) * random_signed(self._rng, positions.size))
        sizes = self.rows.sizes[which][:, None]
        effects = norm(self.rows.gradients[which][:, positions] / np.where(sizes > 0, sizes, 1), 0) * scales
        bands = np.fmin(np.log(effects.max() / effects) // np.log(_BAND), _BANDS)
        for band in np.unique(bands):
            chosen = bands == band
            evened = effects[chosen].min() / effects[chosen] if band < _BANDS else 1
            direction = scales[chosen] * evened * random_signed(self._rng, np.count_nonzero(chosen))
            yield Line(which, positions[chosen], direction)

    def _narrow(self, finding: Finding) -> Finding:
        """Halve the set of elements that move, for as long as one half shows the same trouble."""
        like = (Status.WRONG,) if finding.status == Status.WRONG else _ROUGH
        while len(finding.line.positions) > 1:
            which, positions, direction = finding.line
            halves = []
            for part, way in zip(np.array_split(positions, 2), np.array_split(direction, 2)):
                line = Line(which, part, way / np.abs(way / self._scales[which][part]).max())
                if (
                    half := self.probe(line if part.size > 1 else self.element(which, part[0]))
                ).status in like:
                    halves.append(half)
                    if half.status != Status.WRONG:
                        break
            if not halves:
                break
            finding = max(halves, key=lambda half: half.gaps.max())
        return finding

    def beside(self, distance: float = 1e-4) -> list[Problem]:
        """The problem at two opposite points close by, which break ties and show both sides of a kink."""
        shifts = [distance * scales * random_signed(self._rng, scales.size) for scales in self._scales]
        points = ([x + sign * shift for x, shift in zip(self.problem.point, shifts)] for sign in (1, -1))
        return [moved for point in points if (moved := self.problem.moved(point)) is not None]

    def worst_is_at_kink(self) -> bool:
        """Whether the function has no derivative where the worst finding is.

        Slopes may not show it: in the median of a tie, every line is straight. Gradients a hair away do.
        """
        worst, points = self.worst, (point for _ in range(6) for point in self.beside(1e-13))
        weights, which = self.rows.weights[worst.row], worst.line.which
        around = [point.pull(weights)[0][which] for point in points]
        return worst.status == Status.OUTSIDE or bool(
            around and np.ptp(around, 0).max() > worst.gaps.max() / 30
        )
