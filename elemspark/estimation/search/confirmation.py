"""From candidates to edges that hold: the model's tests first, and then what the rows say of them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from elemspark.covariance.problems import Covariances
from elemspark.estimation.search import missing
from elemspark.estimation.search.candidates import Candidates, EdgeCriteria
from elemspark.estimation.search.consistency import BlockTest, FoldTest
from elemspark.estimation.search.edges import Edges, Pair, among, determined, large_enough, significant
from elemspark.estimation.search.interactions import may_be_misfits
from elemspark.estimation.search.neighbours import refitted, search
from elemspark.estimation.search.nesting import are_nested
from elemspark.estimation.search.noise import Noise
from elemspark.estimation.search.pairs import residual_pairs
from elemspark.estimation.search.strata import restratified
from elemspark.inference.fold_variance import FoldVariance
from elemspark.inference.inflation import VarianceEstimator, VarianceInflation
from elemspark.inference.sandwich import SandwichVariance
from elemspark.inference.significance import error_given_sign, excludes_zero
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Search
from elemspark.model.sampled import SampledRows
from elemspark.util.arrays import Bools, Ints


@dataclass(frozen=True)
class Confirmed:
    """`n_effective` is None where nothing but the sums was known of the rows.

    `proposed` has the edges of the sums alone, before the rows were asked.
    """

    searched: Search
    edges: Edges
    n_effective: float | None
    proposed: Edges


def confirmed(
    source: Covariances,
    features: Features,
    criteria: EdgeCriteria,
    variance_estimator: VarianceEstimator | None,
) -> Confirmed:
    rows = variance_estimator.rows if isinstance(variance_estimator, SandwichVariance) else None
    shapes, searched = source.shapes, search(source, criteria.min_weight, features.name_rank, rows)
    state = _EdgeCandidates(source, features, searched, criteria, variance_estimator, rows)
    proposed = state.edges
    state.confirm()
    factors = state.first_factors
    if (
        rows is not None
        and rows.given is not None
        and (shapes.discrete[state.edges.first] & shapes.discrete[state.edges.second]).any()
    ):
        state.stratify(rows)
    if isinstance(variance_estimator, FoldVariance):
        state.leave_out_misfits(np.array([variable.is_curved for variable in features.variables]))
    state.leave_out_vague()
    error = error_given_sign(state.edges.weight, state.inflation.error(state.edges.error))
    edges = replace(state.edges, error=error)
    is_nested = np.array([pair in state.nested for pair in edges.pairs], bool)
    edges = replace(
        edges, weight=np.where(is_nested, 1, edges.weight), error=np.where(is_nested, 0, edges.error)
    )
    factors = state.inflation.factor if len(edges) else factors
    n_effective = shapes.n_rows / (float(np.median(factors)) if len(factors) else 1)
    edges += determined(state.searched, shapes)
    return Confirmed(
        state.searched,
        edges,
        n_effective if variance_estimator else None,
        proposed,
    )


class _EdgeCandidates(Candidates):
    def __init__(
        self,
        source: Covariances,
        features: Features,
        searched: Search,
        criteria: EdgeCriteria,
        variance_estimator: VarianceEstimator | None,
        rows: SampledRows | None,
    ) -> None:
        super().__init__(source, rows, criteria)
        self.searched, self.shapes, self.variance_estimator = searched, source.shapes, variance_estimator
        self.edges = significant(searched, self.shapes, criteria.fdr, criteria.min_weight)
        self.noise: Noise | None = None
        self._blocks: BlockTest | FoldTest | None = None
        if isinstance(variance_estimator, SandwichVariance):
            self.noise = Noise.from_rows(features, variance_estimator.rows, self.edges)
            self._blocks = BlockTest(variance_estimator)
        elif isinstance(variance_estimator, FoldVariance):
            self.noise, self._blocks = (
                Noise.from_folds(features, variance_estimator),
                FoldTest(variance_estimator),
            )
        self.nested = set(self.edges[are_nested(self.edges, features, rows)].pairs)
        self.inflation = self._inflation()
        self.first_factors = self.inflation.factor
        self._near_misses: set[Pair] = set()
        self._by_second_test: set[Pair] = set()
        self._is_refitted = False

    def confirm(self) -> None:
        if self.inflation.is_full and not self.shapes.has_missing.any() and self.noise is None:
            return
        judged, kept = self.confirmed(self.searched.n_pairs)
        if len(kept) < len(judged):
            self.narrow(judged, kept)
        self._keep(kept)

    def judged(self, is_last: bool) -> Edges:
        if self._is_refitted:
            self.edges = among(self.searched, self.shapes, self.edges.pairs)
            self.inflation = self._inflation()
        judged = self.at_real_worth(self.edges, self.searched, self.inflation)
        if self.noise is not None:
            cut = self.noise.cut(judged, self.searched)
            judged = replace(judged, p_value=self.p_values(cut, self.searched, self.inflation))
        is_nested = np.array([pair in self.nested for pair in judged.pairs], bool)
        judged = replace(judged, p_value=np.where(is_nested, 0, judged.p_value))
        if self._blocks is None:
            return judged
        is_doubtful = (judged.p_value > self.criteria.fdr / max(self.searched.n_pairs, 1)) & (
            self.inflation.factor > 1
        )
        by_blocks = np.maximum(
            2 * self._blocks.p_values(judged, is_doubtful, self.searched),
            self.edges.p_value,
        )
        self._by_second_test = set(judged[by_blocks < judged.p_value].pairs)
        return replace(judged, p_value=np.minimum(judged.p_value, by_blocks))

    def narrow(self, judged: Edges, kept: Edges) -> None:
        """A near miss is no edge, but is still conditioned on, or the edges beside it would swell."""
        staying, given = set(kept.pairs), self._near_misses.union(judged.pairs)
        self._near_misses.update(judged[judged.p_value <= 1 / len(self.shapes.widths)].pairs)
        self._near_misses -= staying
        wanted = self._near_misses | staying
        self.searched = refitted(self.source, self.searched, given, wanted, self.criteria.min_weight)
        self._keep(kept)
        self._is_refitted = True

    def leave_out_misfits(self, curved: Bools) -> None:
        is_misfit = may_be_misfits(self.edges, self.shapes.discrete, curved)
        if is_misfit.any():
            self.narrow(self.edges, self.edges[~is_misfit])
            judged = self.judged(is_last=True)
            self._keep(judged.benjamini_hochberg(judged.p_value, self.searched.n_pairs, self.criteria.fdr))

    def leave_out_vague(self) -> None:
        """Drop each pair whose interval holds 0, unless a second test has found it.

        A pair's statistic is the mean from its two ends, so one end can carry it while the other end's
        neighbours explain it away. The weight needs both ends, and is then near 0. This comes last, because
        the earlier regressions are larger, and under gaps their errors are far wider than the final ones.
        """
        edges, sure = self.edges, self._by_second_test | self.nested
        is_clear = excludes_zero(edges.weight, self.inflation.error(edges.error))
        is_clear |= np.array([pair in sure for pair in edges.pairs], bool)
        if not is_clear.all():
            p_values = np.where(is_clear, edges.p_value, 1)
            self._keep(edges.benjamini_hochberg(p_values, self.searched.n_pairs, self.criteria.fdr))

    def stratify(self, rows: SampledRows) -> None:
        (fdr, min_weight), n_tests = (self.criteria.fdr, self.criteria.min_weight), self.searched.n_pairs
        verdicts = restratified(rows, self.edges, self.inflation, n_tests, fdr, min_weight)
        self._by_second_test.update(pair for pair, verdict in verdicts.items() if verdict)
        verdicts |= dict.fromkeys(self.nested.intersection(self.edges.pairs))
        p_values = dict(zip(self.edges.pairs, self.edges.p_value.tolist(), strict=True))
        if verdicts.keys() != p_values.keys():
            self.searched = refitted(self.source, self.searched, p_values.keys(), verdicts.keys(), min_weight)
            self.edges = missing.retested(
                among(self.searched, self.shapes, verdicts), self.searched, self.source, rows
            )
            self.inflation = self._inflation()
        edges, verdicts_in_order = self.edges, [verdicts[pair] for pair in self.edges.pairs]
        # An effect that changes sign between strata has no linear weight to speak of, and no direction.
        effect = np.array([verdict.effect if verdict else 0 for verdict in verdicts_in_order])
        hidden = ~large_enough(edges, self.searched, self.shapes, min_weight) | (
            np.abs(edges.weight) < effect / 3
        )
        hidden &= effect > np.abs(edges.weight)
        edges = replace(edges, weight=np.where(hidden, effect, edges.weight), signed=edges.signed & ~hidden)
        p_value = np.array(
            [
                one.p_value if one else p_values[pair]
                for pair, one in zip(edges.pairs, verdicts_in_order, strict=True)
            ]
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
    where = {pair: i for i, pair in enumerate(pairs)}
    return np.array([where[pair] for pair in some], np.int64)
