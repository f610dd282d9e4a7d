"""A second test for a strong edge that its variance would erase: whether every block of rows shows it.

Wild rows, or blocks that differ in the edge's size, inflate that variance without putting its sign in doubt.
So each block gets a partial correlation of its own, on normal scores, and those get a t test (Ibragimov and
Müller, 2010). Equation 39 of docs/inference.md.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from elemspark.estimation.search.edges import Edges
from elemspark.inference.sandwich import SandwichVariance
from elemspark.model.neighbourhood import Search
from elemspark.util.arrays import Bools, Floats, Ints

_STRONG = 0.1  # of the weight, and of the blocks' mean partial correlation
_LEAST_BLOCKS, _MOST_BLOCKS = 4, 16
_SMOOTH = 0.5  # two ends that follow their last row this closely may share a trend in every block
_WINSORISED = 2  # times the median size, so that one block with a far larger edge does not count against it
_SPARE_ROWS = 10  # of a block, beyond twice its features
_MOST_BLOCK_ROWS, _MOST_FEATURES, _MOST_EDGES = 256, 40, 1000


def block_p_values(edges: Edges, doubtful: Bools, searched: Search, estimator: SandwichVariance) -> Floats:
    """(edges,) 1 for any edge that is not `doubtful`, not strong, or not between two single features."""
    rows, p_values = estimator.rows, np.ones(len(edges))
    widths = rows.shapes.widths
    tested = doubtful & (np.abs(edges.weight) >= _STRONG) & (widths[edges.first] * widths[edges.second] == 1)
    tested &= ~(rows.shapes.discrete[edges.first] & rows.shapes.discrete[edges.second])
    if rows.weights is not None or not tested.any():
        return p_values
    # Rows that belong together must lie in one block, whichever way they are grouped.
    orders = [np.arange(len(rows)), *(grouping.order for grouping in estimator.groupings)]
    for i in np.flatnonzero(tested)[np.argsort(-np.abs(edges.weight[tested]), kind="stable")][:_MOST_EDGES]:
        pair = np.array([edges.first[i], edges.second[i]])
        given = np.setdiff1d(
            np.union1d(*(searched.neighbourhoods[end].members for end in pair.tolist())), pair
        )
        if widths[given].sum() > _MOST_FEATURES:
            continue
        members = np.union1d(pair, given)
        gappy = members[rows.shapes.has_missing[members]].tolist()
        complete = np.all([np.ones(len(rows), bool), *map(rows.seen, gappy)], axis=0)
        ends = np.searchsorted(rows.shapes.features_of(members), rows.shapes.starts[pair])
        p_values[i] = 0
        for order in orders:
            blocks = _blocks(order[complete[order]], int(widths[members].sum()))
            cells = (
                rows.cells(members, blocks.ravel(), np.float64).reshape(-1, *blocks.shape)
                if blocks.size
                else None
            )
            p_value = 1 if cells is None else _p_value(cells, ends, np.sign(edges.weight[i]))
            p_values[i] = max(p_values[i], p_value)
    return p_values


def _blocks(rows: Ints, n_features: int) -> Ints:
    """(blocks, rows) Evenly spaced rows of equal stretches; none where there are too few."""
    count = min(len(rows) // (2 * n_features + _SPARE_ROWS), _MOST_BLOCKS)
    if count < _LEAST_BLOCKS:
        return np.zeros((0, 0), np.int64)
    size = min(len(rows) // count, _MOST_BLOCK_ROWS)
    return np.asarray(rows[np.arange(count * size) * len(rows) // (count * size)].reshape(count, size))


def _p_value(cells: Floats, ends: Ints, sign: float) -> float:
    """`cells` is (features, blocks, rows). A block in which an end does not vary counts as 0."""
    flat = cells.reshape(len(cells), -1)
    ordered = np.sort(flat, axis=1)
    ranks = [
        np.searchsorted(known, line) + np.searchsorted(known, line, "right")
        for known, line in zip(ordered, flat, strict=True)
    ]
    scores = special.ndtri(np.array(ranks) / (2 * flat.shape[1])).reshape(cells.shape).swapaxes(0, 1)
    scores -= scores.mean(axis=2, keepdims=True)
    present = scores[:, ends]
    following = (present[..., 1:] * present[..., :-1]).sum(axis=(0, 2)) / np.maximum(
        (present**2).sum(axis=(0, 2)), 1e-9
    )
    if following.min() > _SMOOTH:
        return 1
    precision = np.linalg.inv(scores @ scores.swapaxes(1, 2) + 1e-6 * np.eye(len(cells)))
    i, j = ends
    z = sign * np.arctanh(
        np.clip(-precision[:, i, j] / np.sqrt(precision[:, i, i] * precision[:, j, j]), -0.999, 0.999)
    )
    z = np.clip(z, *np.array([-1, 1]) * _WINSORISED * np.median(np.abs(z)))
    if z.mean() < _STRONG:
        return 1
    return float(2 * special.stdtr(len(z) - 1, -z.mean() / max(z.std(ddof=1), 1e-9) * np.sqrt(len(z))))
