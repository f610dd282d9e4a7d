"""Each variable's strongest scores, which become its candidates."""

from __future__ import annotations

import numpy as np

from elemspark.arrays import Floats, Ints

SCREENED = 25  # candidates that a variable brings from each look at all the others


def strongest(scores: Floats, targets: Ints, count: int, cutoff: float = 0.0) -> tuple[Floats, Ints, Ints]:
    """Each row's `count` largest scores above `cutoff`, as (score, target, column)."""
    flat = np.flatnonzero(scores > cutoff) if cutoff else np.arange(0)
    if not cutoff or len(flat) > 8 * count * len(scores):
        kth = max(scores.shape[1] - count, 0)
        floor = np.partition(scores, kth, axis=1)[:, kth, None]
        flat = np.flatnonzero((scores >= floor) & (scores > cutoff))
    rows, columns = np.divmod(flat, scores.shape[1])
    return top_entries(scores[rows, columns], targets[rows], columns, count)


def top_entries(values: Floats, rows: Ints, columns: Ints, count: int) -> tuple[Floats, Ints, Ints]:
    """The `count` entries of largest size in each row of a sparse matrix."""
    order = np.lexsort((columns, -np.abs(values), rows))
    rows = rows[order]
    kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < count
    return values[order][kept], rows[kept], columns[order][kept]
