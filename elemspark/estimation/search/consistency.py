"""A second test for a strong edge that its variance would erase: whether every block of rows shows it.

Wild rows, or blocks that differ in the edge's size, inflate that variance without putting its sign in doubt.
So each block gets a partial correlation of its own, on normal scores, and those get a t test (Ibragimov and
Müller, 2010). Equation 39 of docs/inference.md.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import special

from elemspark.estimation.search.edges import Edges
from elemspark.estimation.search.pairs import residual_pairs
from elemspark.inference.fold_variance import LEAST_PARTS, FoldVariance
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.neighbourhood import Search
from elemspark.model.shapes import Shapes
from elemspark.util.arrays import Bools, Floats, Ints, mid_ranks

_STRONG = 0.1  # of the weight, and of the blocks' mean partial correlation
_LEAST_BLOCKS, _MOST_BLOCKS = 4, 16
_SMOOTH = 0.5  # two ends that follow their last row this closely may share a trend in every block
_DRIFTING = 0.25  # the same for folds: the share of both ends' variance that lies between the blocks
_WINSORISED = 2  # times the median size, so that one block with a far larger edge does not count against it
_SPARE_ROWS = 10  # of a block, beyond twice its features
_MOST_BLOCK_ROWS, _MOST_FEATURES, _MOST_EDGES = 256, 40, 1000


class BlockTest:
    """Remembers each variable's normal scores, and each answer, for the next round of regressions."""

    def __init__(self, estimator: SandwichVariance) -> None:
        self._rows = estimator.rows
        # Rows that belong together must lie in one block, whichever way they are grouped.
        self._orders = [np.arange(len(self._rows)), *(grouping.order for grouping in estimator.groupings)]
        self._scores: dict[int, Floats] = {}
        self._answers: dict[tuple[float, ...], float] = {}

    def p_values(self, edges: Edges, doubtful: Bools, searched: Search) -> Floats:
        """(edges,) 1 for any edge that is not `doubtful`, not strong, or not between two single features."""
        shapes, p_values, size = self._rows.shapes, np.ones(len(edges)), np.abs(edges.weight)
        tested = _are_tested(edges, doubtful, shapes)
        if self._rows.weights is not None:
            return p_values
        for i in np.flatnonzero(tested)[np.argsort(-size[tested], kind="stable")][:_MOST_EDGES]:
            pair, sign = [int(edges.first[i]), int(edges.second[i])], np.sign(edges.weight[i])
            members = np.unique(
                np.concatenate([pair, *(searched.neighbourhoods[end].members for end in pair)])
            )
            if shapes.widths[members].sum() > _MOST_FEATURES + 2:
                continue
            if (key := (sign, *pair, *members.tolist())) not in self._answers:
                self._answers[key] = self._worst_p_value(pair, members, sign)
            p_values[i] = self._answers[key]
        return p_values

    def _worst_p_value(self, pair: list[int], members: Ints, sign: float) -> float:
        rows, shapes, worst = self._rows, self._rows.shapes, 0.0
        gappy = members[shapes.has_missing[members]].tolist()
        complete = np.all([np.ones(len(rows), bool), *map(rows.seen, gappy)], axis=0)
        ends = np.searchsorted(shapes.features_of(members), shapes.starts[pair])
        for order in self._orders:
            blocks = _blocks(order[complete[order]], int(shapes.widths[members].sum()))
            if not blocks.size:
                return 1
            scores = [self._normal_scores(member).take(blocks, axis=1) for member in members.tolist()]
            if (worst := max(worst, _p_value(np.concatenate(scores, dtype=np.float64), ends, sign))) == 1:
                break
        return worst

    def _normal_scores(self, variable: int) -> Floats:
        """(features, rows) Among the rows that have the variable."""
        if variable not in self._scores:
            scores, seen = self._rows.cells(np.array([variable])), self._rows.seen(variable)
            for line in scores:
                line[seen] = special.ndtri(mid_ranks(line[seen]))
            self._scores[variable] = scores
        return self._scores[variable]


@dataclass(frozen=True)
class FoldTest:
    """The same from saved folds. A block's partial correlation is that of the two residuals within it."""

    estimator: FoldVariance

    def p_values(self, edges: Edges, doubtful: Bools, searched: Search) -> Floats:
        estimator, p_values = self.estimator, np.ones(len(edges))
        ends = np.array([edges.first, edges.second])
        tested = np.flatnonzero(_are_tested(edges, doubtful, estimator.shapes) & estimator.are_paired(ends))
        if not len(tested):
            return p_values
        first, second = ends[:, tested]
        pairs, worst = residual_pairs(searched.neighbourhoods, first, second, estimator.shapes), 0 * tested
        for sums in estimator.part_sums(*pairs.sides(), ends[:, tested]):
            if sums.mass.shape[2] >= LEAST_PARTS:
                by_block, between = sums.in_stretches(min(sums.mass.shape[2], _MOST_BLOCKS)).correlations()
                signed = by_block * np.sign(edges.weight[tested, None])
                worst = np.maximum(worst, np.where(between > _DRIFTING, 1, list(map(_t_test, signed))))
        p_values[tested] = np.where(worst > 0, worst, 1)
        return p_values


def _are_tested(edges: Edges, doubtful: Bools, shapes: Shapes) -> Bools:
    are_single = shapes.widths[edges.first] * shapes.widths[edges.second] == 1
    are_flags = shapes.discrete[edges.first] & shapes.discrete[edges.second]
    return np.asarray(doubtful & (np.abs(edges.weight) >= _STRONG) & are_single & ~are_flags)


def _blocks(rows: Ints, n_features: int) -> Ints:
    """(blocks, rows) Evenly spaced rows of equal stretches; none where there are too few."""
    count = min(len(rows) // (2 * n_features + _SPARE_ROWS), _MOST_BLOCKS)
    if count < _LEAST_BLOCKS:
        return np.zeros((0, 0), np.int64)
    size = min(len(rows) // count, _MOST_BLOCK_ROWS)
    return np.asarray(rows[np.arange(count * size) * len(rows) // (count * size)].reshape(count, size))


def _p_value(scores: Floats, ends: Ints, sign: float) -> float:
    """`scores` is (features, blocks, rows). A block in which an end does not vary counts as 0."""
    scores = scores.swapaxes(0, 1)
    scores -= scores.mean(axis=2, keepdims=True)
    present = scores[:, ends]
    following = (present[..., 1:] * present[..., :-1]).sum(axis=(0, 2)) / np.maximum(
        (present**2).sum(axis=(0, 2)), 1e-9
    )
    if following.min() > _SMOOTH:
        return 1
    precision = np.linalg.inv(scores @ scores.swapaxes(1, 2) + 1e-6 * np.eye(scores.shape[1]))
    i, j = ends
    return _t_test(-sign * precision[:, i, j] / np.sqrt(precision[:, i, i] * precision[:, j, j]))


def _t_test(correlations: Floats) -> float:
    """Of the blocks' correlations, with the edge's sign taken as positive. NaN is no block."""
    if len(z := np.arctanh(np.clip(correlations[~np.isnan(correlations)], -0.999, 0.999))) < _LEAST_BLOCKS:
        return 1
    z = np.clip(z, *np.array([-1, 1]) * _WINSORISED * np.median(np.abs(z)))
    if z.mean() < _STRONG:
        return 1
    return float(2 * special.stdtr(len(z) - 1, -z.mean() / max(z.std(ddof=1), 1e-9) * np.sqrt(len(z))))
