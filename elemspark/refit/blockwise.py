"""Stepwise regression where variables are blocks of features, as categorical ones are.

Levels often determine each other exactly (every city lies in one state), so each block enters with only
the directions that are still unexplained, and the degrees of freedom count only those.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import special

from elemspark.arrays import Floats, Ints, starts
from elemspark.covariance.problems import Problem
from elemspark.inference.significance import Entry, first_best, log_unexplained, normal_score, tempered, wilks
from elemspark.model.features import EXACT, Shapes
from elemspark.model.neighbourhood import Neighbourhood

_MAX_ROUNDS = 3
# Testing is the main cost. Above this many features, a step first retests only the last test's leaders.
_LARGE, _LEADERS = 400, 4


@dataclass(frozen=True)
class _Residuals:
    """The target and one candidate, with the other selected candidates regressed out."""

    covariance: Floats
    target_variance: Floats
    own_variance: Floats
    target_excess: Floats
    own_excess: Floats


def select_blocks(problem: Problem, shapes: Shapes, entry: Entry) -> Neighbourhood:
    """Add the best candidate while any passes the test, then drop the weakest while any fails it."""
    regression = _Regression(problem, shapes, entry)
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
        regression.slopes[:, target.stop :],
        regression.unexplained[target, target].copy(),
    )


class _Regression:
    def __init__(self, problem: Problem, shapes: Shapes, entry: Entry) -> None:
        self.members, self.shapes, self.entry = problem.members, shapes, entry
        self.matrix, overlap = problem.local.matrix, problem.local.overlap
        edges = starts(shapes.widths[self.members])
        self.spans = [slice(int(edges[at]), int(edges[at + 1])) for at in range(len(self.members))]
        self.excess = problem.excess(shapes)
        self.n_rows = shapes.n_rows * (
            np.ones(len(self.members)) if overlap is None else overlap[0, edges[:-1]]
        )
        self.statistic, self.scores = np.zeros((2, len(self.members)))
        self.df, self.passes = np.ones(len(self.members), np.int32), np.zeros(len(self.members), bool)
        self.slopes = np.zeros((edges[1], edges[-1]))
        self._restart()

    @property
    def rank(self) -> int:
        return sum(basis.shape[1] for basis in self.bases.values())

    def entering(self) -> list[int]:
        """Candidates that pass the test now. Where none does, all have been tested."""
        outside = [member for member in range(1, len(self.members)) if member not in self.bases]
        room = self.rank < self.shapes.n_rows / 3
        groups = [outside]
        if room and self.bases and len(self.matrix) > _LARGE:
            groups.insert(0, sorted(outside, key=lambda member: -self.scores[member])[:_LEADERS])
        for group in groups:
            self.test(group)
            if room and (passing := [member for member in group if self.passes[member]]):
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
        by_width = defaultdict(list)
        for member in members:
            by_width[self.spans[member].stop - self.spans[member].start].append(member)
        for group in by_width.values():
            self._test_group(np.array(group), [residuals[member] for member in group])

    def _restart(self) -> None:
        self.bases: dict[int, Floats] = {}  # each selected member's directions, in order of entry
        self.unexplained = self.matrix.copy()
        self.recipes = np.eye(
            0 if self.excess is None else len(self.matrix)
        )  # residuals, as sums of features

    def _outside(self, members: list[int]) -> dict[int, _Residuals]:
        target, left = self.spans[0], self.unexplained
        weighted = None if self.excess is None or not members else self.excess @ self.recipes

        def excess(span: slice) -> Floats:
            return np.zeros((1, 1)) if weighted is None else self.recipes[:, span].T @ weighted[:, span]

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
        found = {}
        for member, basis in self.bases.items():
            place = places[member]
            variance = np.linalg.inv(precision[place, place])
            covariance = slopes[place].T @ variance
            target_excess = own_excess = np.zeros((1, 1))
            if self.excess is not None:
                own = directions @ precision[:, place] @ variance
                rest = self.recipes[:, target] + own @ slopes[place]
                target_excess = rest.T @ self.excess @ rest
                own_excess = basis @ own.T @ self.excess @ own @ basis.T
            found[member] = _Residuals(
                covariance @ basis.T,
                self.unexplained[target, target] + covariance @ slopes[place],
                basis @ variance @ basis.T,
                target_excess,
                own_excess,
            )
        return found

    def _test_group(self, group: Ints, residuals: list[_Residuals]) -> None:
        """Wilks's test for candidates of one width, from their partial canonical correlations."""
        covariance = np.array([r.covariance for r in residuals])
        own_variance = np.array([r.own_variance for r in residuals])
        own_total = own_variance + np.array([r.own_excess for r in residuals])
        distinct = residuals if any(member in self.bases for member in group) else residuals[:1]
        target_total = np.array([r.target_variance + r.target_excess for r in distinct])
        target_white, target_rank = _whitening(target_total)
        own_white, own_rank = _whitening(own_variance)
        slopes = covariance @ own_white @ own_white.transpose(0, 2, 1)
        if self.excess is not None:
            own_white = _whitening(own_total)[0]
        whitened = target_white.transpose(0, 2, 1) @ covariance @ own_white
        squared = np.linalg.eigvalsh(whitened @ whitened.transpose(0, 2, 1))
        worth = self._worth(group, covariance, target_total, own_total)
        log_lambda = log_unexplained(squared * worth[:, None]).sum(axis=1)
        n_given = self.rank - own_rank * np.isin(group, list(self.bases))
        statistic = wilks(log_lambda, self.n_rows[group], n_given, target_rank + own_rank)
        df = np.maximum(target_rank * own_rank, 1)

        self.statistic[group] = np.where(target_rank > 0, statistic, np.nan)
        self.df[group] = df
        self.scores[group] = normal_score(statistic, df)
        large = (squared.sum(axis=1) >= self.entry.min_weight**2) & (own_rank > 0)
        self.passes[group] = (special.chdtrc(df, statistic) <= self.entry.level) & large
        for member, slope in zip(group, slopes, strict=True):
            self.slopes[:, self.spans[member]] = slope

    def _worth(self, group: Ints, covariance: Floats, target_total: Floats, own_total: Floats) -> Floats:
        """The share of the dependence that is left once each pair of levels is tempered for its rarity."""
        target_cells, target_skew = self.shapes.cells_of(int(self.members[0]))
        cells, skews = zip(*(self.shapes.cells_of(int(self.members[m])) for m in group), strict=True)
        own_cells, own_skew = np.array(cells), np.array(skews)
        target_spread = ((target_cells @ target_total) * target_cells).sum(axis=-1)
        own_spread = ((own_cells @ own_total) * own_cells).sum(axis=-1)
        target_scale, own_scale = (
            np.where(s > EXACT, s, np.inf) ** -0.5 for s in (target_spread, own_spread)
        )
        raw = target_cells @ covariance @ own_cells.transpose(0, 2, 1)
        raw *= target_scale[:, :, None] * own_scale[:, None, :]
        kept = tempered(raw, self.n_rows[group, None, None], target_skew[:, None] * own_skew[:, None, :])
        return np.asarray((kept**2).sum(axis=(1, 2)) / np.maximum((raw**2).sum(axis=(1, 2)), 1e-300))


def _whitening(variances: Floats) -> tuple[Floats, Ints]:
    """For a stack of covariances V, the W with WᵀVW = I on the directions that vary, and their number."""
    values, vectors = np.linalg.eigh(variances)
    return vectors / np.sqrt(np.where(values > EXACT, values, np.inf))[:, None, :], (values > EXACT).sum(
        axis=1
    )
