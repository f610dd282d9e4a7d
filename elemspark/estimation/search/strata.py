"""Judge the edges between categories again, within the strata of one end's other neighbours.

A linear test leaves a false edge wherever three variables interact, and misses an effect that changes sign.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np
from scipy import special

from elemspark.estimation.search.edges import Edges, Pair, disjoint
from elemspark.inference.inflation import VarianceInflation, chi2_p_value
from elemspark.inference.significance import q_values
from elemspark.inference.strata import MOST_CELLS, MOST_DF, Strata, StratifiedTest
from elemspark.model.sampled import SampledRows
from elemspark.util.arrays import Floats, spans
from elemspark.util.machine import cores, on_threads, one_blas_thread

_CYCLES = 2
_MANY_ROWS = 50_000
# Strata can tell something where this share of the complete rows lie in ones of this size or more.
_CROWDED_SHARE, _CROWD = 0.5, 5
# They overrule the linear test where they hold this share of the table's rows; or where they would see its
# effect, if that were real, by this many times what it takes.
_ENOUGH_SHARE, _POWER = 0.15, 2
_MOST_TRIED = 60  # new pairs for each variable, so that a hub's leaves are not all tried with each other


@dataclass(frozen=True)
class Verdict:
    p_value: float
    effect: float
    n_rows: float  # in crowded strata


def restratified(
    rows: SampledRows,
    edges: Edges,
    inflation: VarianceInflation,
    n_tests: float,
    fdr: float,
    min_weight: float,
) -> dict[Pair, Verdict | None]:
    """The pairs that stay or join, each with its verdict, or None where the strata cannot judge it."""
    graph = _Graph(rows, edges, inflation, n_tests, fdr)
    graph.prune()
    for _ in range(_CYCLES):
        if not graph.extend(min_weight):
            break
        graph.prune()
    return {pair: graph.verdict(pair) for pair in sorted(graph.pairs)}


def _is_crowded(strata: Strata, crowd: float) -> bool:
    return bool(strata.sizes[strata.sizes >= crowd].sum() >= _CROWDED_SHARE * strata.sizes.sum())


class _Graph:
    def __init__(
        self, rows: SampledRows, edges: Edges, inflation: VarianceInflation, n_tests: float, fdr: float
    ) -> None:
        self.rows, self.edges, self.inflation, self.n_tests, self.fdr = rows, edges, inflation, n_tests, fdr
        self.linear = {pair: i for i, pair in enumerate(edges.pairs)}
        self.pairs: set[Pair] = set()
        self.neighbours: dict[int, frozenset[int]] = defaultdict(frozenset)
        self.weakest: dict[int, int] = {}  # each variable's edge whose rows are worth least
        for pair, i in sorted(self.linear.items(), key=lambda item: inflation.design_effect[item[1]]):
            self._toggle(pair)
            self.weakest |= dict.fromkeys(pair, i)
        self._strata = lru_cache(32)(self._find_strata)
        self._judged, self._too_fine = lru_cache(None)(self._judge), lru_cache(None)(self._are_too_many)

    def prune(self) -> None:
        """The least sure go first, one at a time for each variable, as two edges may each hide the other."""
        while True:
            pairs, p_values = self._p_values()
            q = q_values(p_values, self.n_tests)
            failing = [pairs[i] for i in np.argsort(-p_values, kind="stable") if q[i] > self.fdr]
            if not (leaving := list(disjoint(failing))):
                return
            for pair in leaving:
                self._toggle(pair)

    def extend(self, min_weight: float) -> bool:
        """Try neighbours of neighbours, and join the surest that pass. Returns whether there were any."""
        level, tried, grew = self.fdr * len(self.pairs) / self.n_tests, self._two_steps_apart(), False
        while True:
            verdicts = dict(zip(tried, self._verdicts(tried), strict=True))
            passing = {
                pair: one.p_value
                for pair, one in verdicts.items()
                if one and one.p_value <= level and one.effect >= min_weight
            }
            if not (joining := list(disjoint(sorted(passing, key=lambda pair: (passing[pair], pair))))):
                return grew
            for pair in joining:
                self._toggle(pair)
            tried, grew = sorted(passing.keys() - set(joining)), True

    def verdict(self, pair: Pair) -> Verdict | None:
        shapes = self.rows.shapes
        if not shapes.discrete[list(pair)].all() or shapes.widths[list(pair)].prod() > MOST_DF:
            return None
        if all(self._too_fine(self.neighbours[end]) for end in pair):
            return None
        verdict = self._judged(pair, *(self.neighbours[end] - set(pair) for end in pair))
        if verdict is None or pair not in self.linear:
            return verdict
        at, share = self.linear[pair], verdict.n_rows / self.rows.shapes.n_rows
        df = self.edges.df[at]
        needed = special.chdtri(df, self.fdr * len(self.linear) / self.n_tests) - df
        expected = (self.edges.statistic[at] / self.inflation.design_effect[at] - df) * share
        return verdict if share >= _ENOUGH_SHARE or expected >= _POWER * needed else None

    def _verdicts(self, pairs: list[Pair]) -> list[Verdict | None]:
        """Threads gain only where counting the rows outweighs Python's own work."""
        n_threads = cores() if len(self.rows) >= _MANY_ROWS else 1
        shares = [pairs[span] for span in spans(len(pairs), -(-len(pairs) // n_threads))]
        with one_blas_thread():
            return list(chain(*on_threads(lambda share: list(map(self.verdict, share)), shares)))

    def _judge(self, pair: Pair, *given: frozenset[int]) -> Verdict | None:
        """Of the two directions, the one whose strata hold more rows in which both ends vary."""
        candidates = [self.linear[pair]] if pair in self.linear else [self.weakest[end] for end in pair]
        inflation = self.inflation[np.array([max(candidates, key=lambda i: self.inflation.design_effect[i])])]
        first, second = ((self.rows.levels(end), self.rows.n_levels(end)) for end in pair)
        crowd = _CROWD * min(inflation.design_effect[0], _CROWD)
        tests = [
            StratifiedTest(strata.counts(first, second, self.rows.weights))
            for strata in map(self._strata, dict.fromkeys(given))
            if strata and _is_crowded(strata, crowd) and strata.count * first[1] * second[1] <= MOST_CELLS
        ]
        if not tests:
            return None
        test = max(tests, key=lambda test: test.varying.sum())
        statistic, df = np.array([test.pooled, test.summed]).T
        factor = inflation.design_effect if self.rows.weights is None else inflation.factor
        p_value = 2 * chi2_p_value(statistic / factor, np.maximum(df, 1), inflation.df).min()
        sizes = test.counts.sum(axis=(1, 2))
        return Verdict(min(float(p_value), 1), test.effect, float(np.maximum(sizes - 1, 0).sum()))

    def _are_too_many(self, neighbours: frozenset[int]) -> bool:
        """Whether two separate groups of them leave no crowds. Then all but one of them do not either."""
        order = sorted(neighbours)
        enough = 1 + np.searchsorted(
            np.cumsum(np.log(self.rows.shapes.widths[order] + 1)), np.log(8 * len(self.rows))
        )
        groups = [order[:enough], order[enough : 2 * enough]] if len(order) >= 2 * enough else []
        return bool(groups) and all(
            strata is not None and not _is_crowded(strata, _CROWD)
            for strata in (self._find_strata(frozenset(group)) for group in groups)
        )

    def _find_strata(self, given: frozenset[int]) -> Strata | None:
        if (always := self.rows.given) is None or not self.rows.shapes.discrete[list(given)].all():
            return None
        return Strata.from_columns([*always, *map(self.rows.stratum, sorted(given))], len(self.rows))

    def _p_values(self) -> tuple[list[Pair], Floats]:
        pairs = sorted(self.pairs)
        linear = {pair: self.edges.p_value[i] for pair, i in self.linear.items()}
        verdicts = self._verdicts(pairs)
        return pairs, np.array(
            [
                verdict.p_value if verdict else linear.get(pair, 1.0)
                for pair, verdict in zip(pairs, verdicts, strict=True)
            ]
        )

    def _two_steps_apart(self) -> list[Pair]:
        discrete, tried = self.rows.shapes.discrete, set()
        for one in [neighbour for neighbour in list(self.neighbours) if discrete[neighbour]]:
            near = sorted(self.neighbours[one], key=lambda middle: (len(self.neighbours[middle]), middle))
            beyond = dict.fromkeys(
                far
                for middle in near
                if len(self.neighbours[middle]) <= _MOST_TRIED // 3
                for far in sorted(self.neighbours[middle])
            )
            tried |= {(min(one, far), max(one, far)) for far in list(beyond)[:_MOST_TRIED] if far != one}
        return sorted(tried - self.pairs)

    def _toggle(self, pair: Pair) -> None:
        self.pairs ^= {pair}
        for end, other in (pair, pair[::-1]):
            self.neighbours[end] ^= {other}
