"""Stepwise regression where variables are blocks of features, as categorical ones are.

Levels often determine each other exactly (every city lies in one state), so each block enters with only
the directions that are still unexplained, and the degrees of freedom count only those.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from elemspark.arrays import Floats, Ints, starts
from elemspark.covariance.problems import Problem
from elemspark.inference.conditional import ConditionalTest, Residual, excess_of
from elemspark.inference.corrections import gap_excess, shared_rows
from elemspark.inference.significance import normal_score
from elemspark.model.neighbourhood import Neighbourhood
from elemspark.model.shapes import EXACT, Shapes
from elemspark.refit.stepwise import Admission, first_best, has_room

_MAX_ROUNDS = 3
# Testing is the main cost. Above this many features, a step first retests only the last test's leaders.
_LARGE, _LEADERS = 400, 4


@dataclass(frozen=True)
class _Residuals:
    """The target and one candidate, with the other selected candidates regressed out."""

    covariance: Floats
    target_variance: Floats
    own_variance: Floats
    target_excess: Floats | None
    own_excess: Floats | None


def select_blocks(problem: Problem, shapes: Shapes, admission: Admission) -> Neighbourhood:
    """Add the best candidate while any passes the test, then drop the weakest while any fails it."""
    regression = _Regression(problem, shapes, admission)
    everyone = range(1, len(problem.members))
    for _ in range(_MAX_ROUNDS):
        while entering := regression.entering():
            regression.add(entering[first_best(regression.scores[entering])])
        settled = True
        while True:
            regression.test(list(regression.bases))
            failing = [member for member in regression.bases if not regression.passes[member]]
            if not failing:
                break
            regression.remove(failing[first_best(-regression.scores[failing])])
            settled = False
        if settled:
            break
    else:
        regression.test(list(everyone))
    target = regression.spans[0]
    return Neighbourhood(
        int(problem.members[0]),
        problem.members[1:],
        np.isin(everyone, list(regression.bases)),
        regression.statistic[1:],
        regression.df[1:],
        regression.effect[1:],
        regression.error[1:],
        regression.slopes[:, target.stop :],
        regression.unexplained[target, target].copy(),
    )


class _Regression:
    def __init__(self, problem: Problem, shapes: Shapes, admission: Admission) -> None:
        self.members, self.shapes, self.admission = problem.members, shapes, admission
        self.matrix = problem.local.matrix
        edges = starts(shapes.widths[self.members])
        self.spans = [slice(int(edges[at]), int(edges[at + 1])) for at in range(len(self.members))]
        self.cells = [shapes.cells_of(member) for member in self.members.tolist()]
        self.excess, self.n_rows = gap_excess(problem, shapes), shared_rows(problem, shapes)
        overlap = problem.local.overlap
        self.apart = None if overlap is None else overlap[np.ix_(edges[:-1], edges[:-1])] == 0
        self.statistic, self.scores, self.effect, self.error = np.zeros((4, len(self.members)))
        self.statistic[:] = np.nan
        self.df, self.passes = np.ones(len(self.members), np.int32), np.zeros(len(self.members), bool)
        self.slopes = np.zeros((edges[1], edges[-1]))
        self._restart()

    @property
    def rank(self) -> int:
        return sum(basis.shape[1] for basis in self.bases.values())

    def is_testable(self, member: int) -> bool:
        """A regression holds no two variables that were never seen together."""
        return self.apart is None or not self.apart[member, [0, *self.bases]].any()

    def entering(self) -> list[int]:
        """Candidates that pass the test now. Where none does, all have been tested."""
        outside = [member for member in range(1, len(self.members)) if member not in self.bases]
        room = has_room(self.rank, self.shapes.n_rows)
        groups = [outside]
        if room and self.bases and len(self.matrix) > _LARGE:
            groups.insert(0, sorted(outside, key=lambda member: -self.scores[member])[:_LEADERS])
        for group in groups:
            self.test(group)
            if room and (passing := [one for one in group if self.passes[one] and self._varies(one)]):
                return passing
        return []

    def add(self, member: int) -> None:
        span = self.spans[member]
        values, vectors = np.linalg.eigh(self.unexplained[span, span])
        basis = vectors[:, values > EXACT]
        whitening = basis / np.sqrt(values[values > EXACT])
        loading = self.unexplained[:, span] @ whitening
        self.unexplained -= loading @ np.ascontiguousarray(loading.T)
        if self.excess is not None:
            self.recipes -= self.recipes[:, span] @ whitening @ loading.T
        if basis.size:
            self.bases[member] = basis

    def remove(self, member: int) -> None:
        others = [other for other in self.bases if other != member]
        self._restart()
        for other in others:
            self.add(other)

    def test(self, members: list[int]) -> None:
        residuals = self._outside([member for member in members if member not in self.bases])
        if any(member in self.bases for member in members):
            residuals |= self._inside()
        by_shape = defaultdict(list)
        for member in members:
            by_shape[self.cells[member][0].shape].append(member)
        for group in by_shape.values():
            self._test_group(np.array(group), [residuals[member] for member in group])

    def _varies(self, member: int) -> bool:
        """One that the others fix adds nothing, even where any candidate is admitted."""
        span = self.spans[member]
        return bool(np.diagonal(self.unexplained[span, span]).max() > EXACT)

    def _restart(self) -> None:
        self.bases: dict[
            int, Floats
        ] = {}  # each selected member's directions, in the order that they came in
        self.unexplained = self.matrix.copy()
        # The residuals as sums of features, which only the excess needs.
        self.recipes = np.eye(0 if self.excess is None else len(self.matrix))

    def _outside(self, members: list[int]) -> dict[int, _Residuals]:
        target, left = self.spans[0], self.unexplained
        weighted = None if self.excess is None or not members else self.excess @ self.recipes

        def excess(span: slice) -> Floats | None:
            return None if weighted is None else self.recipes[:, span].T @ weighted[:, span]

        shared = excess(target)
        return {
            member: _Residuals(
                left[target, span], left[target, target], left[span, span], shared, excess(span)
            )
            for member in members
            for span in [self.spans[member]]
        }

    def _inside(self) -> dict[int, _Residuals]:
        target = self.spans[0]
        edges = starts(np.array([basis.shape[1] for basis in self.bases.values()]))
        places = {member: slice(edges[at], edges[at + 1]) for at, member in enumerate(self.bases)}
        directions = np.zeros((len(self.matrix), edges[-1]))
        for member, basis in self.bases.items():
            directions[self.spans[member], places[member]] = basis
        projected = directions.T @ self.matrix
        precision = np.linalg.inv(projected @ directions)
        slopes = precision @ projected[:, target]
        residuals = {}
        for member, basis in self.bases.items():
            place = places[member]
            variance = np.linalg.inv(precision[place, place])
            covariance = slopes[place].T @ variance
            target_excess = own_excess = None
            if self.excess is not None:
                own = directions @ precision[:, place] @ variance
                rest = self.recipes[:, target] + own @ slopes[place]
                target_excess = excess_of(rest, self.excess)
                own_excess = excess_of(own @ basis.T, self.excess)
            residuals[member] = _Residuals(
                covariance @ basis.T,
                self.unexplained[target, target] + covariance @ slopes[place],
                basis @ variance @ basis.T,
                target_excess,
                own_excess,
            )
        return residuals

    def _test_group(self, group: Ints, residuals: list[_Residuals]) -> None:
        """Test candidates of one shape together. Those outside the selection share the target's residual."""
        own_ranks = np.array([self.bases[m].shape[1] if m in self.bases else 0 for m in group.tolist()])
        distinct = residuals if own_ranks.any() else residuals[:1]
        cells, skewness = zip(*(self.cells[member] for member in group), strict=True)
        gaps = self.excess is not None
        test = ConditionalTest(
            Residual(
                np.array([r.target_variance for r in distinct]),
                np.array([r.target_excess for r in distinct]) if gaps else None,
                *self.cells[0],
            ),
            Residual(
                np.array([r.own_variance for r in residuals]),
                np.array([r.own_excess for r in residuals]) if gaps else None,
                np.array(cells),
                np.array(skewness),
            ),
            np.array([r.covariance for r in residuals]),
            self.n_rows[group],
            self.rank - own_ranks,
        )
        testable = np.array([self.is_testable(member) for member in group.tolist()])
        self.statistic[group], self.df[group] = np.where(testable, test.statistic, np.nan), test.df
        self.effect[group], self.error[group] = test.effect, test.error
        self.scores[group] = normal_score(np.nan_to_num(test.statistic), test.df)
        rarity = self.shapes.rarity[self.members]
        self.passes[group] = self.admission.admits(test, rarity[0] * rarity[group]) & testable
        for member, slopes in zip(group, test.slopes, strict=True):
            self.slopes[:, self.spans[member]] = slopes
