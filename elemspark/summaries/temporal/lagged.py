"""The moments of stacked rows from L + 1 blocks of products, where the plain kernel makes (L + 1)² / 2.

Along a stretch of steps, a row's lags 1 to L are the lags 0 to L − 1 of the row before it. So the block of
the lags (a + 1, b + 1) is that of (a, b), with each stretch's first row and without its last.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np
from scipy import sparse

from elemspark.summaries.kernel import numeric_margins
from elemspark.summaries.margins import EVERY_ROW, Margins
from elemspark.summaries.pairs import Statistics
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats, mirrored, spans

_ROWS_A_LAG = 8  # that the mean stretch needs, for the corrections to cost less than they save
_LEAST_CELLS = 2**16
_CHUNK_ROWS = 2**11
_LEAST_LEFT = 1e-4  # of a column's squares, once those of the last rows are taken off


def lagged_statistics(batch: Batch) -> Statistics | None:
    """Of a batch that has one part for each lag. None with gaps or weights, and where stretches are short."""
    blocks, n = [part.T for part in batch.parts], batch.n_rows
    if len(blocks) < 2 or batch.weights is not None or batch.labels or blocks[0].size < _LEAST_CELLS:
        return None
    if (begins := _begins(blocks)) is None:
        return None
    k, first = len(blocks[0]), np.flatnonzero(begins)
    present = numeric_margins(Batch(n, batch.numeric[:k], batch.parts[:1]))
    centre = np.tile(present.centre, len(blocks))
    heads, tails = (
        np.vstack([block[:, rows] for block in blocks]) - centre[:, None]
        for rows in (first, np.append(first[1:], n) - 1)
    )
    heads, tails = heads[k:], tails[:-k]
    with np.errstate(over="ignore", invalid="ignore"):
        gained = np.array([(heads**power - tails**power).sum(axis=1) for power in (1, 2, 3)])
        powers = np.hstack([present.powers, gained]).reshape(3, -1, k).cumsum(axis=1)
    if len(present.indicators) > 1 or not np.isfinite(powers).all():
        return None
    if (powers[1] < _LEAST_LEFT * np.maximum.accumulate(powers[1])).any():
        return None

    products, corrections = np.empty((len(centre),) * 2), heads @ heads.T - tails @ tails.T
    products[:k] = _with_present(blocks, begins, present.centre)
    for start in range(k, len(centre), k):
        above = slice(start - k, start)
        products[start : start + k, start:] = (
            products[above, start - k : -k] + corrections[above, start - k :]
        )
    margins = Margins(batch.numeric, centre, powers.reshape(3, -1), (), (EVERY_ROW,), np.array([n]))
    by_level, counts = margins.powers[:2, :, None].copy(), sparse.csr_array(margins.counts[None])
    return Statistics.whole(margins, mirrored(np.asfortranarray(products)), by_level, counts)


def _begins(blocks: list[Floats]) -> Bools | None:
    """(rows,) Whether each row's past is not the row before it. None where too many are not."""
    n = blocks[0].shape[1]
    begins: Bools = np.arange(n) == 0
    for later, earlier in pairwise(blocks):
        shifted, before = earlier[:, 1:], later[:, :-1]
        if shifted.__array_interface__ != before.__array_interface__:  # or both are views of the same cells
            begins[1:] |= (shifted != before).any(axis=0)
        if _ROWS_A_LAG * (len(blocks) - 1) * np.count_nonzero(begins) > n:
            return None
    return begins


def _with_present(blocks: list[Floats], begins: Bools, centre: Floats) -> Floats:
    """(k, stacked cells) The products of lag 0 with each lag.

    The stretches are laid end to end, each after its own past, so that every lag is a view of one matrix.
    """
    lags, (k, n) = len(blocks) - 1, blocks[0].shape
    sums = np.zeros((lags + 1, k, k))
    for rows in spans(n, _CHUNK_ROWS):
        first = rows.start + np.union1d(0, np.flatnonzero(begins[rows]))
        pasts = np.stack([block[:, first] for block in blocks[:0:-1]], axis=2)
        stretches = np.split(blocks[0][:, rows], first[1:] - rows.start, axis=1)
        steps = np.hstack([part for i, own in enumerate(stretches) for part in (pasts[:, i], own)])
        steps -= centre[:, None]
        present = steps[:, lags:]
        if len(first) > 1:
            present = present.copy()
            present[
                :, np.add.outer(first[1:] - rows.start + lags * np.arange(len(first) - 1), range(lags))
            ] = 0
        for lag in range(lags + 1):
            sums[lag] += present @ steps[:, lags - lag : steps.shape[1] - lag].T
    return np.hstack(list(sums))
