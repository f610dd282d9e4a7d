"""The leads: each past in a variable's regression, tested given the others and confirmed on the rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from elemspark.covariance.dense import DenseCovariances
from elemspark.estimation.search import missing
from elemspark.estimation.search.confirmation import EdgeCriteria
from elemspark.estimation.search.edges import Edges, among, large_enough
from elemspark.estimation.search.neighbours import select_all
from elemspark.estimation.search.stepwise import EVERYONE
from elemspark.estimation.temporal.nickell_bias import unbiased
from elemspark.estimation.temporal.regressions import Regression, own_pasts, pseudo_inverse, regressed
from elemspark.estimation.temporal.rows import DerivedRows, PanelVariance
from elemspark.estimation.temporal.search import searched_pasts
from elemspark.estimation.temporal.stack import Stack
from elemspark.inference.batch_means import LEAST_SLICES, BatchMeansVariance
from elemspark.inference.inflation import Pairs, VarianceEstimator, VarianceInflation, chi2_p_value
from elemspark.inference.significance import q_values
from elemspark.model.neighbourhood import Neighbourhood, Search
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Floats, Ints, starts

_MAX_ROUNDS = 6
_SEARCHES = 3  # within entities, each on the covariance as the last one's regressions correct it
# Chance leads come in bunches, as targets share their innovations and lags their source. So they get a
# third of --fdr, and then few runs exceed it.
_BUNCHING = 3
_WANDERING, _WANDERS, _LEVEL_SHARE = 1.5, 40, 3  # equation 24


@dataclass(frozen=True, eq=False)
class VarFit:
    """What the past explains. A lead's `first` is its target, and its `second` a stacked variable."""

    stack: Stack
    source: DenseCovariances
    rows: DerivedRows | None
    lists: list[Ints]
    leads: Edges

    @classmethod
    def from_stack(cls, stack: Stack, criteria: EdgeCriteria) -> VarFit:
        shapes, lags, correlation = stack.shapes, stack.series.lags, stack.correlation
        lists = searched_pasts(correlation, shapes, lags, criteria.min_weight)
        for last in range(_SEARCHES)[::-1] if (distances := stack.distances) is not None else ():
            assert distances is not None
            matrix = unbiased(stack.correlation.matrix, shapes, lists, distances)
            correlation = replace(correlation, matrix=matrix)
            lists = searched_pasts(correlation, shapes, lags, criteria.min_weight) if last else lists
        source = DenseCovariances(correlation, shapes)
        var_fit = cls(stack, source, stack.rows(), lists, Edges.none())
        return var_fit._confirmed(criteria) if lags else var_fit

    @property
    def variance_estimator(self) -> VarianceEstimator | None:
        if self.rows:
            return PanelVariance(self.rows, self.stack.totals.n_free / self.stack.totals.n_rows, leads=True)
        return BatchMeansVariance(self.stack.slices) if self.stack.series.n_parts >= LEAST_SLICES else None

    @cached_property
    def regressions(self) -> list[Regression]:
        return regressed(self.source.correlation.matrix, self.stack.shapes, self.lists)

    def tests(self) -> tuple[Edges, Search]:
        """Of every past in the regressions, given the others."""
        shapes, none = self.stack.shapes, np.zeros(0, np.int64)
        solved = self.source.solve(partial(select_all, shapes, EVERYONE), self.lists)
        fits = {one.target: one for one in solved}
        for source in np.unique(np.concatenate([members[1:] for members in self.lists])).tolist():
            width = shapes.widths[source]
            fits[source] = Neighbourhood.untested(source, none, np.zeros((width, 0)), np.eye(width))
        searched = Search(fits, {})
        pairs = [(int(members[0]), source) for members in self.lists for source in members[1:].tolist()]
        return among(searched, shapes, pairs), searched

    def inflation(self, leads: Edges) -> VarianceInflation:
        if not len(leads):
            return VarianceInflation.full(0)
        variance_estimator, shapes = self.variance_estimator, self.stack.shapes
        inflation = (
            variance_estimator.inflation(_pairs(self.regressions, leads, shapes))
            if variance_estimator
            else VarianceInflation.full(len(leads))
        )
        return replace(inflation, design_effect=inflation.design_effect * self._wandering(leads))

    def _wandering(self, leads: Edges) -> Floats:
        """(leads,) Equation 24. By chance alone, a random walk seems drawn to any other's level."""
        matrix, shapes, p = self.source.correlation.matrix, self.stack.shapes, len(self.lists)
        alone = regressed(matrix, shapes, own_pasts(p, self.stack.series.lags))
        shares = np.array([np.abs(np.trace(one.residual)) / len(one.residual) for one in alone])
        blocks, sources = blocks_of(self.regressions, leads, shapes), leads.second % p
        precisions = np.array([np.diagonal(fit.precision)[own].mean() for fit, own in blocks])
        is_level = (_LEVEL_SHARE * shares[sources] * precisions < 1) & (sources != leads.first)
        slowness = 1 / (1 + (shares * shapes.n_rows / _WANDERS) ** 2)
        return np.asarray(1 + _WANDERING * is_level * np.sqrt(slowness[leads.first] * slowness[sources]))

    def _confirmed(self, criteria: EdgeCriteria) -> VarFit:
        """Leads between columns are judged among themselves, or the own lags would lower their bar."""
        var_fit, p, lags = self, len(self.lists), self.stack.series.lags
        n_tests = _BUNCHING * p * (p - 1) * lags
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            tested, searched = var_fit.tests()
            is_own = tested.second % p == tested.first
            crossing = tested[~is_own]
            # The rows can only lower a lead's standing, so they are not asked while the sums drop some.
            if not rounds_left or len(
                crossing.benjamini_hochberg(crossing.p_value, n_tests, criteria.fdr)
            ) == len(crossing):
                crossing = var_fit._judged(crossing, searched, criteria)
            kept = crossing.benjamini_hochberg(crossing.p_value, n_tests, criteria.fdr)
            if len(kept) == len(crossing) or not rounds_left:
                break
            lists = [np.append(old[: lags + 1], kept.second[kept.first == old[0]]) for old in var_fit.lists]
            var_fit = replace(var_fit, lists=lists)
        own = var_fit._judged(tested[is_own & (tested.p_value <= criteria.fdr)], searched, criteria)
        q = q_values(np.append(own.p_value, kept.p_value), _BUNCHING * p * p * lags)[: len(own)]
        return replace(var_fit, leads=kept + replace(own, q_value=q)[q <= criteria.fdr])

    def _judged(self, leads: Edges, searched: Search, criteria: EdgeCriteria) -> Edges:
        """With their p-values and errors at the rows' real worth. One that is too small has the p-value 1."""
        if not len(leads):
            return leads
        inflation, leads = self.inflation(leads), missing.retested(leads, searched, self.source, self.rows)
        statistic = inflation.statistic(leads.statistic, leads.weight, leads.n_rows)
        large = large_enough(leads, searched, self.stack.shapes, criteria.min_weight)
        p_value = np.where(large, chi2_p_value(statistic, leads.df, inflation.df), 1)
        return replace(leads, p_value=p_value, error=inflation.error(leads.error))


def blocks_of(fits: Sequence[Regression], leads: Edges, shapes: Shapes) -> Iterator[tuple[Regression, slice]]:
    """For each lead, its target's regression and where its source lies among the features given there."""
    for target, source in zip(leads.first.tolist(), leads.second.tolist(), strict=True):
        fit = fits[target]
        first = int(np.flatnonzero(fit.given == shapes.starts[source])[0])
        yield fit, slice(first, first + int(shapes.widths[source]))


def _pairs(fits: Sequence[Regression], leads: Edges, shapes: Shapes) -> Pairs:
    """v is the source given the regression's other members, and u the target given the same."""
    sides: list[list[Floats]] = [[], []]
    for fit, own in blocks_of(fits, leads, shapes):
        slopes, rows = fit.slopes[:, own], fit.precision[own]
        source = (
            pseudo_inverse(rows[:, own]) @ rows if slopes.size > 1 else rows / max(rows[0, own.start], 1e-300)
        )
        left, _, right = np.linalg.svd(slopes) if slopes.size > 1 else np.ones((3, 1, 1))
        sides[0].append(np.append(left[:, 0], left[:, 0] @ (slopes @ source - fit.slopes)))
        sides[1].append(np.append(np.zeros(len(slopes)), right[0] @ source))
    columns = [fits[target].features for target in leads.first.tolist()]
    places, size = (
        (np.concatenate(columns), starts(np.array(list(map(len, columns))))),
        int(shapes.starts[-1]),
    )
    u, v = (sparse.csr_array((np.concatenate(side), *places), shape=(len(leads), size)) for side in sides)
    return Pairs(leads.first, leads.second, sparse.csr_array(sparse.identity(size)), u, v)
