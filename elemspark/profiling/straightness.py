"""Whether some skewed columns are related by straight lines, which a transform would bend."""

from __future__ import annotations

import numpy as np
from scipy.sparse.csgraph import connected_components

from elemspark.profiling.columnwise import spaced, standardised
from elemspark.util.arrays import Floats, Ints, mid_ranks

_MOST_PAIRS, _MOST_ROWS = 24, 2**13
_ROWS_A_COLUMN = 10
_EXPLAINS_AS_MUCH, _SPARSER = 0.8, 0.8  # of the transformed columns' information, and of their edges
_LEAST_WEIGHT = 0.03
_EXACT = 1e-6  # of the variance, in rows of one size


def is_straight(raw: Floats, transformed: Floats) -> bool:
    """Both are standardised (columns, rows). The raw columns must be clearly better, in one of two ways.

    Their lines leave noise that is independent of the other end. Or they explain as much with fewer edges.
    """
    n_rows = raw.shape[1]
    correlation = np.abs(transformed @ transformed.T) - n_rows * np.eye(len(raw))
    pairs = sorted({(min(i, j), max(i, j)) for i, j in enumerate(correlation.argmax(axis=1).tolist())})
    pairs, rows = spaced(pairs, _MOST_PAIRS), slice(0, None, -(-n_rows // _MOST_ROWS))
    before, after = (
        sum(
            min(_dependence_left(*cells[[i, j], rows]), _dependence_left(*cells[[j, i], rows]))
            for i, j in pairs
        )
        for cells in (raw, transformed)
    )
    if after > 2 * before and after > 4 * len(pairs) + 10 * np.sqrt(len(pairs)):
        return True
    if n_rows < _ROWS_A_COLUMN * len(raw):
        return False
    (raw_information, raw_edges), (information, edges) = _graph(raw), _graph(transformed)
    return raw_information > _EXPLAINS_AS_MUCH * information and raw_edges < _SPARSER * edges


def exact_relations(values: Floats) -> list[Ints]:
    """The columns of each copy and each total. All rows are made one size, so that wild ones feign none."""
    values = values[:, np.isfinite(values).all(axis=0)]
    if values.shape[1] < 3 * len(values):
        return []
    cells = values - np.median(values, axis=1, keepdims=True)
    cells = np.vstack(
        [cells / np.maximum(np.abs(cells).mean(axis=1, keepdims=True), 1e-300), np.ones(cells.shape[1])]
    )
    cells /= np.sqrt((cells**2).mean(axis=0))
    cells /= np.maximum(np.linalg.norm(cells, axis=1, keepdims=True), 1e-300)
    sizes, vectors = np.linalg.eigh(cells @ cells.T)
    null = vectors[:-1, sizes < _EXACT]
    relations = connected_components(np.abs(null @ null.T) > 1e-3, directed=False)[1]
    return [np.flatnonzero(relations == one) for one in np.flatnonzero(np.bincount(relations) > 1)]


def _dependence_left(cause: Floats, effect: Floats) -> float:
    """χ² on 4 degrees of freedom, of the level and the spread of a line's residuals against its regressor."""
    cause, effect = standardised(np.array([cause, effect]))
    ranks = np.array([mid_ranks(cause), mid_ranks(effect - cause * (cause @ effect) / len(cause))]) - 0.5
    terms = standardised(np.vstack([ranks, ranks**2]))
    return float(((terms[::2] @ terms[1::2].T) ** 2).sum() / len(cause))


def _graph(cells: Floats) -> tuple[float, int]:
    """−log det R, and the number of partial correlations that are neither chance nor tiny."""
    correlation = cells @ cells.T / cells.shape[1] + 1e-6 * np.eye(len(cells))
    precision = np.linalg.inv(correlation)
    partial = np.abs(precision) / np.sqrt(np.outer(np.diagonal(precision), np.diagonal(precision)))
    least = max(_LEAST_WEIGHT, 4 / np.sqrt(cells.shape[1]))
    return -float(np.linalg.slogdet(correlation)[1]), int(np.count_nonzero(np.triu(partial, 1) > least))
