"""Edges that need not be monotone. Polynomials find the candidates, and splines on the rows judge them.

What a few polynomials miss of one link looks like another edge, and more rows only make that surer.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from elemspark.covariance.dense import DenseCovariances
from elemspark.covariance.problems import Covariances
from elemspark.estimation.search.candidates import EdgeCriteria
from elemspark.estimation.search.confirmation import Confirmed, confirmed
from elemspark.estimation.search.edges import Edges, Pair, among, large_enough, neighbours_of, significant
from elemspark.estimation.search.neighbours import MAX_FEATURES, search, select_all
from elemspark.estimation.search.on_splines import SplineJudge
from elemspark.estimation.search.pairs import residual_pairs
from elemspark.estimation.search.stepwise import EVERYONE
from elemspark.inference.inflation import VarianceEstimator
from elemspark.inference.pair import pair_test
from elemspark.inference.sandwich import SandwichVariance
from elemspark.inference.significance import error_given_sign
from elemspark.model.features import Features
from elemspark.model.neighbourhood import Search
from elemspark.model.shapes import Shapes
from elemspark.plan.terms import CURVES
from elemspark.util.arrays import Bools, Floats, Ints

_BETWEEN_CURVES = 0.1  # the least weight of an edge that neither end's value has a part in
_STRAIGHT_SHARE, _CLEAR = 0.8, 3  # for a sign: of each end's dependence on the other, and in standard errors


def confirmed_curves(
    source: Covariances,
    features: Features,
    criteria: EdgeCriteria,
    variance_estimator: VarianceEstimator | None,
    curved: Bools,
) -> Confirmed:
    """`curved` marks the variables that have curves."""
    blocks, shapes = confirmed(source, features, criteria, variance_estimator), source.shapes
    if not isinstance(variance_estimator, SandwichVariance):
        return replace(blocks, edges=_with_signs(blocks.edges, blocks.searched, shapes, curved))
    assert isinstance(source, DenseCovariances)
    redundant = list(blocks.searched.redundant)
    is_fixed = np.isin(blocks.edges.first, redundant) | np.isin(blocks.edges.second, redundant)
    found = blocks.edges[~is_fixed]
    weak = _weak_and_straight(source, blocks.searched, features.name_rank, criteria, curved)
    found = found[are_plausible(found, blocks.searched, shapes, curved, criteria.min_weight)]
    pairs = {*found.pairs, *(pair for pair in weak if set(pair).isdisjoint(redundant))}

    searched = _regressed(source, blocks.searched, pairs)
    edges = among(searched, shapes, pairs)
    inflation = variance_estimator.inflation(
        residual_pairs(searched.neighbourhoods, edges.first, edges.second, shapes)
    )
    places = {pair: i for i, pair in enumerate(edges.pairs)}
    judge = SplineJudge(
        variance_estimator, curved, dict(zip(found.pairs, found.p_value.tolist(), strict=True)), edges
    )
    p_values = judge.pruned(
        {pair: inflation[np.array([i])] for pair, i in places.items()}, searched.n_pairs, criteria.fdr
    )

    searched = _regressed(source, searched, p_values)
    unjudged = found[np.array([pair in p_values and pair not in judge.judged for pair in found.pairs], bool)]
    edges = among(searched, shapes, judge.judged & p_values.keys())
    error = inflation[np.array([places[pair] for pair in edges.pairs], np.int64)].error(edges.error)
    edges = replace(edges, error=error)
    edges = edges[large_enough(edges, searched, shapes, criteria.min_weight)]
    edges = _with_signs(edges, searched, shapes, curved) + unjudged
    edges = replace(edges, error=error_given_sign(edges.weight, edges.error))
    edges = edges.benjamini_hochberg(
        np.array([p_values[pair] for pair in edges.pairs]), searched.n_pairs, criteria.fdr
    )
    return replace(blocks, searched=searched, edges=edges + blocks.edges[is_fixed])


def are_plausible(edges: Edges, searched: Search, shapes: Shapes, curved: Bools, min_weight: float) -> Bools:
    """Two columns that share two neighbours have curves that go together a little, and no edge."""
    plausible = np.abs(edges.weight) >= _BETWEEN_CURVES
    for i in np.flatnonzero(~plausible):
        s, t = int(edges.first[i]), int(edges.second[i])
        squares = searched.neighbourhoods[s].slopes_on(t, shapes) ** 2
        between = squares[1 : 1 + len(CURVES), 1 : 1 + len(CURVES)].sum() if curved[s] and curved[t] else 0
        rest = edges.weight[i] ** 2 * (1 - between / max(squares.sum(), 1e-300))
        plausible[i] = not between or rest >= max(min_weight / 2, _CLEAR * edges.error[i]) ** 2
    return plausible


def _weak_and_straight(
    source: DenseCovariances, searched: Search, name_rank: Ints, criteria: EdgeCriteria, curved: Bools
) -> Iterator[Pair]:
    """The edges among the values alone, which a test of one number sees where one of sixteen does not.

    Most are the work of curves, and those vanish once an end's neighbours are given as blocks.
    """
    shapes, fits = source.shapes, searched.neighbourhoods | searched.redundant
    straight = replace(
        shapes,
        widths=np.where(curved, 1, shapes.widths),
        skewness=np.where(curved, 0, shapes.skewness),
        levels={i: cells for i, cells in shapes.levels.items() if not curved[i]},
    )
    kept = ~np.repeat(curved, shapes.widths)
    kept[shapes.starts[:-1]] = True
    values = search(
        DenseCovariances(source.correlation.among(np.flatnonzero(kept)), straight),
        criteria.min_weight,
        name_rank,
    )
    for pair in significant(values, straight, criteria.fdr, criteria.min_weight).pairs:
        given = np.union1d(*(fits[end].members for end in pair))
        [problem] = source.problems([np.append(pair, np.setdiff1d(given, pair))])
        test = pair_test(problem, shapes)
        z = (test.fisher_z / test.std_error((False, False)))[
            tuple(0 if curved[end] else slice(None) for end in pair)
        ]
        if np.abs(z).max() >= _CLEAR:
            yield pair


def _regressed(source: Covariances, searched: Search, pairs: Collection[Pair]) -> Search:
    """Each variable on just these neighbours, however weak they are."""
    shapes, neighbours, lists = source.shapes, neighbours_of(pairs), []
    for target, before in searched.neighbourhoods.items():
        adjacent = np.array(sorted(neighbours[target]), np.int64)
        if not np.array_equal(adjacent, before.members[1:]):
            lists.append(np.append(target, adjacent[np.cumsum(shapes.widths[adjacent]) <= MAX_FEATURES]))
    solved = source.solve(partial(select_all, shapes, EVERYONE), lists)
    return replace(
        searched,
        neighbourhoods=searched.neighbourhoods | {regression.target: regression for regression in solved},
    )


def _with_signs(edges: Edges, searched: Search, shapes: Shapes, curved: Bools) -> Edges:
    """A curved end leaves an edge a sign only where each end's value follows the other's nearly straight."""
    weight, signed = edges.weight.copy(), edges.signed.copy()
    for i, pair in enumerate(edges.pairs):
        left, right = map(shapes.trend_of, pair)
        if not curved[list(pair)].any() or not searched.redundant.keys().isdisjoint(pair):
            continue
        signs = [0.0]
        if left is not None and right is not None:
            signs = [
                _sign(trend @ slopes, other, np.linalg.norm(slopes) * edges.error[i] / abs(weight[i]))
                for (s, t), trend, other in ((pair, left, right), (pair[::-1], right, left))
                if (slopes := searched.neighbourhoods[s].slopes_on(t, shapes)).size
            ]
        signed[i] = abs(sum(signs)) == len(signs)
        weight[i] = abs(weight[i]) * (signs[0] if signed[i] else 1)
    return replace(edges, weight=weight, signed=signed)


def _sign(slopes: Floats, trend: Floats, error: float) -> float:
    along = float(slopes @ trend)
    bent = slopes @ slopes - along**2 - 2 * (len(slopes) - 1) * error**2
    is_straight = along**2 >= _STRAIGHT_SHARE * (along**2 + bent) and abs(along) >= _CLEAR * error
    return float(np.sign(along)) if is_straight else 0.0
