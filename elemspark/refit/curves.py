"""Edges that need not be monotone. Polynomials find the candidates, and splines on the rows judge them.

What a few polynomials miss of one link looks like another edge, and more rows only make that surer.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from elemspark.arrays import Bools, Floats, Ints
from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.problems import Covariances
from elemspark.inference.conditional import pair_test
from elemspark.inference.on_rows import RowWitness
from elemspark.inference.significance import q_values
from elemspark.inference.splines import MOST_PRODUCTS, SplineTest, spline_test, splines
from elemspark.inference.worth import Witness, Worth
from elemspark.machine import on_threads, one_blas_thread
from elemspark.model.neighbourhood import Search
from elemspark.model.shapes import Shapes
from elemspark.refit.confirmation import Confirmed, Standard, confirmed
from elemspark.refit.edges import Edges, Pair, among, disjoint, large_enough, significant
from elemspark.refit.pairs import residual_pairs
from elemspark.refit.search import MAX_FEATURES, search, select_all
from elemspark.refit.stepwise import EVERYONE

_MOST_PIECES, _ROWS_A_SPLINE = 15, 20  # which is 14 inner knots
_FIRST_ROWS, _SURE = 20_000, 1e-12  # a pair that is this sure on these rows needs no more of them
_HOPELESS = 0.01  # a p-value beyond which a pair need not wait for its turn to go
_LEAST_COMPLETE = 0.25  # of the rows, below which a gap in what is given counts as a value
_STRAIGHT_SHARE, _CLEAR = 0.8, 3  # for a sign: of each end's dependence on the other, and in standard errors


def confirmed_curves(
    source: Covariances, name_rank: Ints, standard: Standard, witness: Witness | None, curved: Bools
) -> Confirmed:
    """`curved` marks the variables that have curves."""
    blocks, shapes = confirmed(source, name_rank, standard, witness), source.shapes
    if not isinstance(witness, RowWitness):
        return replace(blocks, edges=_with_signs(blocks.edges, blocks.searched, shapes, curved))
    assert isinstance(source, DenseCovariances)
    redundant = list(blocks.searched.redundant)
    is_fixed = np.isin(blocks.edges.first, redundant) | np.isin(blocks.edges.second, redundant)
    found = blocks.edges[~is_fixed]
    weak = _weak_and_straight(source, blocks.searched, name_rank, standard, curved)
    pairs = {*found.pairs, *(pair for pair in weak if set(pair).isdisjoint(redundant))}

    searched = _regressed(source, blocks.searched, pairs)
    edges = among(searched, shapes, pairs)
    worth = witness.worth(residual_pairs(searched.neighbourhoods, edges.first, edges.second, shapes))
    places = {pair: at for at, pair in enumerate(edges.pairs)}
    judge = _Judge(witness, curved, dict(zip(found.pairs, found.p_value.tolist(), strict=True)))
    p_values = judge.pruned(
        {pair: worth[np.array([at])] for pair, at in places.items()}, searched.n_pairs, standard.fdr
    )

    searched = _regressed(source, searched, p_values)
    unjudged = found[np.array([pair in p_values and pair not in judge.judged for pair in found.pairs], bool)]
    edges = among(searched, shapes, judge.judged & p_values.keys())
    edges = replace(
        edges, error=worth[np.array([places[pair] for pair in edges.pairs], np.int64)].error(edges.error)
    )
    edges = (
        _with_signs(
            edges[large_enough(edges, searched, shapes, standard.min_weight)], searched, shapes, curved
        )
        + unjudged
    )
    edges = edges.at_rate(np.array([p_values[pair] for pair in edges.pairs]), searched.n_pairs, standard.fdr)
    return replace(blocks, searched=searched, edges=edges + blocks.edges[is_fixed])


class _Judge:
    """`earlier` has the p-values that stand where splines have nothing to add. The others are `judged`."""

    def __init__(self, witness: RowWitness, curved: Bools, earlier: dict[Pair, float]) -> None:
        self.rows, self.shapes, self.curved, self.earlier = witness.rows, witness.rows.shapes, curved, earlier
        self.judged: set[Pair] = set()
        self._test = lru_cache(None)(self._find_test)
        self._basis = lru_cache(64)(self._find_basis)

    def pruned(self, worths: dict[Pair, Worth], n_tests: float, fdr: float) -> dict[Pair, float]:
        """The least sure go first, one at a time for each variable, as two edges may each hide the other."""
        pairs = sorted(worths)
        while pairs:
            with one_blas_thread():
                p_values = np.array(on_threads(partial(self._p_value, _neighbours(pairs), worths), pairs))
            q = q_values(p_values, n_tests)
            failing = [pairs[at] for at in np.argsort(-p_values, kind="stable") if q[at] > fdr]
            if not (leaving := {*disjoint(failing), *failing[: np.count_nonzero(p_values > _HOPELESS)]}):
                return dict(zip(pairs, p_values.tolist(), strict=True))
            pairs = [pair for pair in pairs if pair not in leaving]
        return {}

    def _p_value(self, neighbours: dict[int, set[int]], worths: dict[Pair, Worth], pair: Pair) -> float:
        """The geometric mean of two tests, one given each end's neighbours."""
        worth = worths[pair]
        sides = [neighbours[end] - set(pair) for end in pair]
        if (
            not self.curved[[*pair, *sides[0], *sides[1]]].any()
            or self.shapes.widths[list(pair)].prod() > MOST_PRODUCTS
        ):
            self.judged.discard(pair)
            return self.earlier.get(pair, 1)
        self.judged.add(pair)
        for step in dict.fromkeys([-(-len(self.rows) // _FIRST_ROWS), 1]):
            p_value = 1.0
            for given in sorted(sides, key=len):
                test = self._test(pair, tuple(sorted(given)), step)
                if (p_value := p_value * test.p_value(worth.dependence[0], worth.df[0]) ** 0.5) < _SURE:
                    return float(p_value)
        return p_value

    def _find_test(self, pair: Pair, given: tuple[int, ...], step: int) -> SplineTest:
        """On every `step`th row."""
        rows, some = self.rows, slice(0, None, step)
        kept = rows.seen(pair[0], some) & rows.seen(pair[1], some)
        gappy = [at for at in given if self.shapes.has_gaps[at]]
        complete = np.logical_and.reduce([kept, *(self._has_value(at, some) for at in gappy)])
        kept = complete if complete.sum() >= _LEAST_COMPLETE * kept.sum() else kept
        n_pieces = int(np.clip(kept.sum() / _ROWS_A_SPLINE / max(len(given), 1) - 4, 1, _MOST_PIECES))
        places = np.arange(len(rows))[some]
        others = [
            np.ones((1, len(places))),
            rows.taken_out(places),
            *(self._basis(at, step, n_pieces) for at in given),
        ]
        cells = [*(rows.cells(np.array([end]), some) for end in pair), np.vstack(others, dtype=np.float32)]
        first, second, basis = cells if kept.all() else (own[:, kept] for own in cells)
        left, right = map(self.shapes.trend_of, pair)
        weights = None if rows.weights is None else rows.weights[places[kept]]
        if not kept.any():
            return SplineTest(0, 1, None)
        return spline_test(
            first, second, basis, weights, None if left is None or right is None else (left, right)
        )

    def _has_value(self, variable: int, some: slice) -> Bools:
        if self.curved[variable]:
            return ~np.isnan(self.rows.scores(variable)[some])
        return self.rows.seen(variable, some)

    def _find_basis(self, variable: int, step: int, n_pieces: int) -> Floats:
        if self.curved[variable]:
            return splines(self.rows.scores(variable)[::step], n_pieces)
        return self.rows.cells(np.array([variable]), slice(0, None, step))


def _weak_and_straight(
    source: DenseCovariances, searched: Search, name_rank: Ints, standard: Standard, curved: Bools
) -> Iterator[Pair]:
    """The edges among the values alone, which a test of one number sees where one of sixteen does not.

    Most are the work of curves, and those vanish once an end's neighbours are given as blocks.
    """
    shapes, fits = source.shapes, searched.neighbourhoods | searched.redundant
    straight = replace(
        shapes,
        widths=np.where(curved, 1, shapes.widths),
        skewness=np.where(curved, 0, shapes.skewness),
        levels={at: own for at, own in shapes.levels.items() if not curved[at]},
    )
    kept = ~np.repeat(curved, shapes.widths)
    kept[shapes.starts[:-1]] = True
    values = search(
        DenseCovariances(source.correlation.among(np.flatnonzero(kept)), straight),
        standard.min_weight,
        name_rank,
    )
    for pair in significant(values, straight, standard.fdr, standard.min_weight).pairs:
        given = np.union1d(*(fits[end].members for end in pair))
        [problem] = source.problems([np.append(pair, np.setdiff1d(given, pair))])
        test = pair_test(problem, shapes)
        z = (test.fisher_z / test.std_error((False, False)))[
            tuple(0 if curved[end] else slice(None) for end in pair)
        ]
        if np.abs(z).max() >= _CLEAR:
            yield pair


def _neighbours(pairs: Collection[Pair]) -> dict[int, set[int]]:
    neighbours = defaultdict(set)
    for first, second in pairs:
        neighbours[first].add(second)
        neighbours[second].add(first)
    return neighbours


def _regressed(source: Covariances, searched: Search, pairs: Collection[Pair]) -> Search:
    """Each variable on just these neighbours, however weak they are."""
    shapes, neighbours, lists = source.shapes, _neighbours(pairs), []
    for target, before in searched.neighbourhoods.items():
        own = np.array(sorted(neighbours[target]), np.int64)
        if not np.array_equal(own, before.members[1:]):
            lists.append(np.append(target, own[np.cumsum(shapes.widths[own]) <= MAX_FEATURES]))
    solved = source.solve(partial(select_all, shapes, EVERYONE), lists)
    return replace(searched, neighbourhoods=searched.neighbourhoods | {one.target: one for one in solved})


def _with_signs(edges: Edges, searched: Search, shapes: Shapes, curved: Bools) -> Edges:
    """A curved end leaves an edge a sign only where each end's value follows the other's nearly straight."""
    weight, signed = edges.weight.copy(), edges.signed.copy()
    for at, pair in enumerate(edges.pairs):
        left, right = map(shapes.trend_of, pair)
        if not curved[list(pair)].any() or not searched.redundant.keys().isdisjoint(pair):
            continue
        signs = [0.0]
        if left is not None and right is not None:
            signs = [
                _sign(own @ slopes, other, np.linalg.norm(slopes) * edges.error[at] / abs(weight[at]))
                for (s, t), own, other in ((pair, left, right), (pair[::-1], right, left))
                if (slopes := searched.neighbourhoods[s].slopes_on(t, shapes)).size
            ]
        signed[at] = abs(sum(signs)) == len(signs)
        weight[at] = abs(weight[at]) * (signs[0] if signed[at] else 1)
    return replace(edges, weight=weight, signed=signed)


def _sign(slopes: Floats, trend: Floats, error: float) -> float:
    along = float(slopes @ trend)
    bent = slopes @ slopes - along**2 - 2 * (len(slopes) - 1) * error**2
    is_straight = along**2 >= _STRAIGHT_SHARE * (along**2 + bent) and abs(along) >= _CLEAR * error
    return float(np.sign(along)) if is_straight else 0.0
