"""Judge pairs on the sample, given splines of their ends' other neighbours."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np

from elemspark.estimation.search.edges import Edges, Pair, disjoint, neighbours_of
from elemspark.inference.inflation import VarianceInflation
from elemspark.inference.sandwich import SandwichVariance
from elemspark.inference.significance import q_values
from elemspark.inference.splines import MOST_PRODUCTS, SplineTest, spline_test, splines
from elemspark.util.arrays import Bools, Floats
from elemspark.util.machine import on_threads, one_blas_thread

_MOST_PIECES, _ROWS_A_SPLINE = 15, 20  # which is 14 inner knots
_FIRST_ROWS, _SURE = 20_000, 1e-12  # a pair that is this sure on these rows needs no more of them
_INDEX_PIECES = 6
_AMPLE = 400  # rows times the squared weight, at which a real edge is beyond doubt
_HOPELESS = 0.01  # a p-value beyond which a pair need not wait for its turn to go
_LEAST_COMPLETE = 0.25  # of the rows, below which a gap in what is given counts as a value


class SplineJudge:
    """`earlier` has the p-values that stand where splines have nothing to add. The others are `judged`."""

    def __init__(
        self, variance_estimator: SandwichVariance, curved: Bools, earlier: dict[Pair, float], edges: Edges
    ) -> None:
        self.sizes = dict(zip(edges.pairs, edges.weight.tolist(), strict=True))
        self.rows, self.shapes, self.curved, self.earlier = (
            variance_estimator.rows,
            variance_estimator.rows.shapes,
            curved,
            earlier,
        )
        self.judged: set[Pair] = set()
        self._test = lru_cache(None)(self._find_test)
        self._basis = lru_cache(64)(self._find_basis)
        self._expected = lru_cache(16)(self.rows.expected)
        self._past_basis = lru_cache(16)(self._find_past_basis)

    def pruned(
        self, inflations: dict[Pair, VarianceInflation], n_tests: float, fdr: float
    ) -> dict[Pair, float]:
        """The least sure go first, one at a time for each variable, as two edges may each hide the other."""
        pairs = sorted(inflations)
        while pairs:
            with one_blas_thread():
                p_values = np.array(
                    on_threads(partial(self._p_value, neighbours_of(pairs), inflations), pairs)
                )
            q = q_values(p_values, n_tests)
            failing = [pairs[i] for i in np.argsort(-p_values, kind="stable") if q[i] > fdr]
            if not (leaving := {*disjoint(failing), *failing[: np.count_nonzero(p_values > _HOPELESS)]}):
                return dict(zip(pairs, p_values.tolist(), strict=True))
            pairs = [pair for pair in pairs if pair not in leaving]
        return {}

    def _p_value(
        self, neighbours: dict[int, set[int]], inflations: dict[Pair, VarianceInflation], pair: Pair
    ) -> float:
        """The geometric mean of two tests, one given each end's neighbours."""
        inflation = inflations[pair]
        sides = [neighbours[end] - set(pair) for end in pair]
        if (
            not self.curved[[*pair, *sides[0], *sides[1]]].any()
            or self.shapes.widths[list(pair)].prod() > MOST_PRODUCTS
        ):
            self.judged.discard(pair)
            return self.earlier.get(pair, 1)
        self.judged.add(pair)
        needed = _AMPLE * inflation.factor[0] / max(self.sizes[pair] ** 2, 1e-9)
        for n_rows in (_FIRST_ROWS, max(needed, _FIRST_ROWS)):
            p_value, step = 1.0, max(int(len(self.rows) // n_rows), 1)
            for ends, given in sorted(
                zip((pair, pair[::-1]), sides, strict=True), key=lambda one: len(one[1])
            ):
                test = self._test(ends, tuple(sorted(given)), step)
                if (
                    p_value := p_value * test.p_value(inflation.design_effect[0], inflation.df[0]) ** 0.5
                ) < _SURE:
                    return float(p_value)
        return p_value

    def _find_test(self, ends: Pair, given: tuple[int, ...], step: int) -> SplineTest:
        """Given the first end's neighbours, on every `step`th row."""
        rows, some = self.rows, slice(0, None, step)
        kept = rows.seen(ends[0], some) & rows.seen(ends[1], some)
        gappy = [at for at in given if self.shapes.has_missing[at]]
        complete = np.logical_and.reduce([kept, *(self._has_value(at, some) for at in gappy)])
        if not (kept := complete if complete.sum() >= _LEAST_COMPLETE * kept.sum() else kept).any():
            return SplineTest(0, 1, None)
        n_given = len(given) + sum(len(rows.pasts(end)) for end in ends)
        n_pieces = int(np.clip(kept.sum() / _ROWS_A_SPLINE / max(n_given, 1) - 4, 1, _MOST_PIECES))
        places = np.arange(len(rows))[some]
        others = [np.ones((1, len(places))), rows.taken_out(places)]
        others += [self._past_basis(end, step, n_pieces) for end in ends if rows.pasts(end)]
        cells = [self._thinned(partial(rows.cells, np.array([end])), step) for end in ends]
        for i, end in enumerate(ends):
            # A curve bends the sum of what was expected and what is new, so the test needs both.
            if (expected := self._expected(end)) is not None:
                cells[i] = cells[i] + expected[:, some]
                others.append(expected[:, some])
        others += [self._basis(at, step, n_pieces) for at in given]
        cells.append(np.vstack(others, dtype=np.float32))
        first, second, basis = cells if kept.all() else (cell[:, kept] for cell in cells)
        left, right = map(self.shapes.trend_of, ends)
        return spline_test(
            (first, second),
            basis,
            None if rows.weights is None else rows.weights[places[kept]],
            None if left is None or right is None else (left, right),
            min(n_pieces, _INDEX_PIECES) if len(basis) > 1 + len(others[-1]) else 0,
        )

    def _has_value(self, variable: int, some: slice) -> Bools:
        if self.curved[variable]:
            return ~np.isnan(self.rows.scores(variable)[some])
        return self.rows.seen(variable, some)

    def _find_basis(self, variable: int, step: int, n_pieces: int) -> Floats:
        if not self.curved[variable]:
            return self._thinned(partial(self.rows.cells, np.array([variable])), step)
        scores, innovation = self.rows.scores(variable), self.rows.innovation(variable)
        return self._thinned(
            lambda some: np.vstack([splines(scores[some], n_pieces), innovation[:, some]]), step
        )

    def _find_past_basis(self, variable: int, step: int, n_pieces: int) -> Floats:
        """What polynomials miss of a shared past would look like an edge."""
        pasts = self.rows.pasts(variable)
        return self._thinned(
            lambda some: np.vstack([splines(scores[some], n_pieces) for scores in pasts]), step
        )

    def _thinned(self, cells_of: Callable[[slice], Floats], step: int) -> Floats:
        """Make the cells of every `step`th row. An entity's mean is that of all its rows."""
        if not self.rows.is_centred:
            return cells_of(slice(0, None, step))
        return self.rows.within_entities(cells_of(slice(None)))[:, ::step].copy()
