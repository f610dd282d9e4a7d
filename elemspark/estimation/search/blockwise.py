"""Stepwise regression where variables are blocks of features, as categorical ones are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elemspark.covariance.problems import Problem
from elemspark.estimation.search.partialling import Partialling, Residuals
from elemspark.estimation.search.stepwise import Admission, first_best, has_room
from elemspark.inference.conditional import ConditionalTest, Residual
from elemspark.inference.corrections import missing_excess, shared_rows
from elemspark.inference.significance import normal_score
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.shapes import EXACT, Shapes
from elemspark.util.arrays import Bools, Floats, Ints, starts

_MAX_ROUNDS = 3
# Testing is the main cost. Beyond this many neighbours, this share of those that pass enter together, and
# only they, or those that fail, are tested again until none is left.
_FEW, _SHARE = 6, 0.3


def select_blocks(
    problem: Problem, shapes: Shapes, admission: Admission, start: Sequence[int] = ()
) -> Neighbourhood:
    """Add the best candidate while any passes the test, then drop the weakest while any fails it.

    It begins with those of the variables `start` that are candidates.
    """
    regression = _Regression(problem, shapes, admission)
    if chosen := np.flatnonzero(np.isin(problem.members, start)).tolist():
        regression.fit.add(chosen)
    for _ in range(_MAX_ROUNDS):
        regression.forward()
        if not regression.backward():
            break
    else:
        regression.test(~regression.selected)
    fit = regression.fit
    return Neighbourhood(
        int(problem.members[0]),
        problem.members[1:],
        regression.selected[1:],
        regression.statistic[1:],
        regression.df[1:],
        regression.effect[1:],
        regression.error[1:],
        regression.slopes[:, fit.target.stop :],
        fit.unexplained,
    )


@dataclass(frozen=True)
class _Alike:
    """Candidates of one shape: their positions (g,), features (g, b), cells (g, k, b) and skewness (g, k)."""

    members: Ints
    features: Ints
    cells: Floats
    skewness: Floats


class _Regression:
    """Its arrays have the last test of each member. The target is the first, and is never tested."""

    def __init__(self, problem: Problem, shapes: Shapes, admission: Admission) -> None:
        members, overlap = problem.members, problem.local.overlap
        self.shapes, self.admission, self.widths = shapes, admission, shapes.widths[members]
        edges, cells = starts(self.widths), [shapes.cells_of(member) for member in members.tolist()]
        self.fit = Partialling(problem.local.matrix, missing_excess(problem, shapes), edges)
        self.n_rows, self.rarity = (
            shared_rows(problem, shapes),
            shapes.rarity[members[0]] * shapes.rarity[members],
        )
        self.apart = None if overlap is None else overlap[np.ix_(edges[:-1], edges[:-1])] == 0
        by_shape = defaultdict(list)
        for i, (directions, _) in enumerate(cells[1:], 1):
            by_shape[directions.shape].append(i)
        self.target_cells, self.groups = (
            cells[0],
            [
                _Alike(
                    np.array(positions),
                    edges[positions, None] + np.arange(width),
                    *map(np.array, zip(*(cells[i] for i in positions), strict=True)),
                )
                for (_, width), positions in by_shape.items()
            ],
        )
        self.statistic, self.scores, self.effect, self.error = np.zeros((4, len(members)))
        self.statistic[:] = np.nan
        self.df, (self.passes, self.varies) = (
            np.ones(len(members), np.int32),
            np.zeros((2, len(members)), bool),
        )
        self.slopes = np.zeros((edges[1], edges[-1]))

    @property
    def selected(self) -> Bools:
        selected = np.zeros(len(self.widths), bool)
        selected[list(self.fit.ranks)] = True
        return selected

    def forward(self) -> None:
        """Ends with a test of all the candidates that are outside."""
        hopeful = everyone = np.ones(len(self.widths), bool)
        while True:
            self.test(outside := hopeful & ~self.selected)
            passing = np.flatnonzero(outside & self.passes & self.varies)
            if len(passing) and has_room(self.fit.rank, self.shapes.n_rows):
                self.fit.add(self._entering(passing))
                hopeful = everyone if len(self.fit.ranks) <= _FEW else self.passes.copy()
            elif hopeful is everyone:
                return
            else:
                hopeful = everyone

    def backward(self) -> bool:
        """Whether any was dropped."""
        doubted = everyone = np.ones(len(self.widths), bool)
        dropped = False
        while True:
            self.test(inside := doubted & self.selected)
            failing = [member for member in self.fit.ranks if inside[member] and not self.passes[member]]
            if failing:
                self.fit.remove(failing[first_best(-self.scores[failing])])
                doubted, dropped = everyone if len(self.fit.ranks) <= _FEW else ~self.passes, True
            elif doubted is everyone:
                return dropped
            else:
                doubted = everyone

    def test(self, which: Bools) -> None:
        """Candidates that are all selected, or all not."""
        for group in self.groups:
            if len(some := np.flatnonzero(which[group.members])):
                residuals = self.fit.inside if group.members[some[0]] in self.fit.ranks else self.fit.outside
                alike = _Alike(
                    group.members[some], group.features[some], group.cells[some], group.skewness[some]
                )
                self._test_alike(alike, residuals(alike.features))

    def _entering(self, passing: Ints) -> list[int]:
        if len(self.fit.ranks) < _FEW or (
            self.apart is not None and self.apart[np.ix_(passing, passing)].any()
        ):
            return [int(passing[first_best(self.scores[passing])])]
        best = passing[np.argsort(-self.scores[passing], kind="stable")[: max(int(len(passing) * _SHARE), 1)]]
        return list(
            best[has_room(self.fit.rank + starts(self.widths[best])[:-1], self.shapes.n_rows)].tolist()
        )

    def _test_alike(self, group: _Alike, residuals: Residuals) -> None:
        at = group.members
        test = ConditionalTest(
            Residual(residuals.target_variance, residuals.target_excess, *self.target_cells),
            Residual(residuals.own_variance, residuals.own_excess, group.cells, group.skewness),
            residuals.covariance,
            self.n_rows[at],
            self.fit.rank - np.array([self.fit.ranks.get(member, 0) for member in at.tolist()]),
        )
        # A regression holds no two variables that were never seen together.
        testable = True if self.apart is None else ~self.apart[:, [0, *self.fit.ranks]][at].any(axis=1)
        self.statistic[at], self.df[at] = np.where(testable, test.statistic, np.nan), test.df
        self.effect[at], self.error[at] = test.effect, test.error
        self.scores[at] = normal_score(np.fmax(test.statistic, 0), test.df)
        self.passes[at] = self.admission.admits(test, self.rarity[at]) & testable
        # One that the others fix adds nothing, even where any candidate is admitted.
        self.varies[at] = np.einsum("gii->gi", residuals.own_variance).max(axis=1) > EXACT
        self.slopes[:, group.features] = test.slopes.swapaxes(0, 1)
