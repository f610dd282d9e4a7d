"""From candidates to edges that hold: the model's tests first, and then what the rows say of them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from elemspark.covariance.problems import Covariances
from elemspark.estimation.search import missing
from elemspark.estimation.search.edges import Edges, Pair, among, determined, large_enough, significant
from elemspark.estimation.search.neighbours import refitted, search
from elemspark.estimation.search.pairs import residual_pairs
from elemspark.estimation.search.strata import restratified
from elemspark.inference.inflation import VarianceEstimator, VarianceInflation, chi2_p_value
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.neighbourhood import Search
from elemspark.model.sampled import SampledRows
from elemspark.util.arrays import Ints

_MAX_ROUNDS = 6


@dataclass(frozen=True)
class EdgeCriteria:
    """What an edge must meet."""

    fdr: float
    min_weight: float


@dataclass(frozen=True)
class Confirmed:
    """`n_effective` is None where nothing but the sums was known of the rows.

    The pairs in `outliers` were dropped because a few rows were all their evidence. `proposed` has the edges
    of the sums alone, before the rows were asked.
    """

    searched: Search
    edges: Edges
    n_effective: float | None
    outliers: frozenset[Pair]
    proposed: Edges


def confirmed(
    source: Covariances, name_rank: Ints, criteria: EdgeCriteria, variance_estimator: VarianceEstimator | None
) -> Confirmed:
    rows, shapes = (
        variance_estimator.rows if isinstance(variance_estimator, SandwichVariance) else None,
        source.shapes,
    )
    state = _State(
        source, search(source, criteria.min_weight, name_rank, rows), criteria, variance_estimator, rows
    )
    proposed = state.edges
    state.confirm()
    factors = state.first_factors
    if (
        rows is not None
        and rows.given is not None
        and (shapes.discrete[state.edges.first] & shapes.discrete[state.edges.second]).any()
    ):
        state.stratify(rows)
    edges = replace(state.edges, error=state.inflation.error(state.edges.error))
    factors = state.inflation.factor if len(edges) else factors
    n_effective = shapes.n_rows / (float(np.median(factors)) if len(factors) else 1)
    edges += determined(state.searched, shapes)
    return Confirmed(
        state.searched,
        edges,
        n_effective if variance_estimator else None,
        frozenset(state.outliers),
        proposed,
    )


class _State:
    def __init__(
        self,
        source: Covariances,
        searched: Search,
        criteria: EdgeCriteria,
        variance_estimator: VarianceEstimator | None,
        rows: SampledRows | None,
    ) -> None:
        self.source, self.searched, self.criteria = source, searched, criteria
        self.shapes, self.variance_estimator, self.rows = source.shapes, variance_estimator, rows
        self.edges = significant(searched, self.shapes, criteria.fdr, criteria.min_weight)
        self.inflation = self._inflation()
        self.first_factors = self.inflation.factor
        self.outliers: set[Pair] = set()

    def confirm(self) -> None:
        """Drop what fails at the rows' real worth, and try the rest again in their smaller neighbourhoods."""
        if self.inflation.is_full and not self.shapes.has_missing.any():
            return
        doubted: set[Pair] = set()
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            edges = missing.retested(self.edges, self.searched, self.source, self.rows)
            statistic = self.inflation.statistic(edges.statistic, edges.weight, edges.n_rows)
            p_value, outliers = (
                chi2_p_value(statistic, edges.df, self.inflation.df),
                edges[self.inflation.has_outliers].pairs,
            )
            large = large_enough(edges, self.searched, self.shapes, self.criteria.min_weight)
            self._keep(
                edges.benjamini_hochberg(
                    np.where(large, p_value, 1), self.searched.n_pairs, self.criteria.fdr
                )
            )
            if len(self.edges) == len(edges):
                return
            self.outliers.update(set(outliers) - (kept := set(self.edges.pairs)))
            # A near miss is no edge, but is still conditioned on, or the edges beside it would swell.
            given = doubted.union(edges.pairs)
            doubted.update(edges[large & (p_value <= 1 / len(self.shapes.widths))].pairs)
            doubted -= kept
            self.searched = refitted(
                self.source, self.searched, given, doubted | kept, self.criteria.min_weight
            )
            if rounds_left:
                self.edges = among(self.searched, self.shapes, self.edges.pairs)
                self.inflation = self._inflation()

    def stratify(self, rows: SampledRows) -> None:
        (fdr, min_weight), n_tests = (self.criteria.fdr, self.criteria.min_weight), self.searched.n_pairs
        verdicts = restratified(rows, self.edges, self.inflation, n_tests, fdr, min_weight)
        p_values = dict(zip(self.edges.pairs, self.edges.p_value.tolist(), strict=True))
        if verdicts.keys() != p_values.keys():
            self.searched = refitted(self.source, self.searched, p_values.keys(), verdicts.keys(), min_weight)
            self.edges = missing.retested(
                among(self.searched, self.shapes, verdicts), self.searched, self.source, rows
            )
            self.inflation = self._inflation()
        edges, own = self.edges, [verdicts[pair] for pair in self.edges.pairs]
        # An effect that changes sign between strata has no linear weight to speak of, and no direction.
        effect = np.array([verdict.effect if verdict else 0 for verdict in own])
        hidden = ~large_enough(edges, self.searched, self.shapes, min_weight) | (
            np.abs(edges.weight) < effect / 3
        )
        hidden &= effect > np.abs(edges.weight)
        edges = replace(edges, weight=np.where(hidden, effect, edges.weight), signed=edges.signed & ~hidden)
        p_value = np.array(
            [one.p_value if one else p_values[pair] for pair, one in zip(edges.pairs, own, strict=True)]
        )
        large = large_enough(edges, self.searched, self.shapes, min_weight) | (effect >= min_weight) & hidden
        self._keep(edges.benjamini_hochberg(np.where(large, p_value, 1), n_tests, fdr))

    def _keep(self, edges: Edges) -> None:
        self.inflation, self.edges = self.inflation[_positions(edges.pairs, self.edges.pairs)], edges

    def _inflation(self) -> VarianceInflation:
        if self.variance_estimator is None or not len(self.edges):
            return VarianceInflation.full(len(self.edges))
        ends = self.edges.first, self.edges.second
        return self.variance_estimator.inflation(
            residual_pairs(self.searched.neighbourhoods, *ends, self.shapes)
        )


def _positions(some: Collection[Pair], pairs: Collection[Pair]) -> Ints:
    where = {pair: at for at, pair in enumerate(pairs)}
    return np.array([where[pair] for pair in some], np.int64)
