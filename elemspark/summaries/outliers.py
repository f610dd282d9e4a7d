"""The rows that hold a column's most extreme cells. One of them can outweigh all the rows of a sample.

Looking at every cell would slow the scan by 7%. But a cell that matters moves its column's skewness, which
the scan has anyway, so a column is watched only from the first batch that does so.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from elemspark.summaries.margins import Margins
from elemspark.summaries.row_block import RowBlock
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats, spans

_MOST_ROWS = 2000
_MOST_CELLS = 2**21
_ALARM = 4  # standard errors of the skewness of normal rows


@dataclass(frozen=True)
class Outliers:
    """`rows` are those with a cell beyond a bar. With k a side allowed, a bar is the (k + 1)th most extreme.

    bars       (2, numeric)  of −x and of x; NaN for a column that is not watched
    skewness   (numeric,)    of the rows so far
    """

    rows: RowBlock
    bars: Floats
    skewness: Floats

    @classmethod
    def none(cls, batch: Batch) -> Outliers:
        p = len(batch.numeric)
        return cls(RowBlock.from_batch(batch, np.arange(0)), np.full((2, p), np.nan), np.zeros(p))

    def add(self, batch: Batch, margins: Margins) -> Outliers:
        """`margins` are those of the rows so far, with this batch, and its columns come first in them."""
        p, bars = len(batch.numeric), self.bars.copy()
        skewness, n_observed = margins.skewness[:p], margins.n_observed[:p]
        if batch.is_sparse or not p:
            return self
        moved = np.abs(skewness - self.skewness) * n_observed > _ALARM * np.sqrt(6 * batch.n_rows)
        moved &= np.arange(p) % -(-2 * p * p // _MOST_CELLS) == 0  # of a wide table, every so many columns
        bars[:, moved & np.isnan(bars[0])] = -np.inf
        watched, beyond = np.flatnonzero(~np.isnan(bars[0])), np.zeros(batch.n_rows, bool)
        for span in spans(len(watched), 2**19 // batch.n_rows):
            for i, values in zip(watched[span], batch.columns(watched[span]), strict=True):
                beyond[_raise_bars(bars[:, i], values, _allowed(p))] = True
        rows = RowBlock.from_batch(batch, np.flatnonzero(beyond)) if beyond.any() else None
        return (
            _trimmed(RowBlock.joined([self.rows, rows]), bars, skewness)
            if rows
            else Outliers(self.rows, bars, skewness)
        )

    def merge(self, other: Outliers) -> Outliers:
        return _trimmed(
            RowBlock.joined([self.rows, other.rows]), np.fmax(self.bars, other.bars), self.skewness
        )

    @property
    def extremes(self) -> Floats:
        """(2, numeric) The least and the greatest value of each watched column; NaN for the others."""
        numbers = self.rows.numbers[: len(self.skewness)]
        seen = np.fmax.reduce(np.stack([-numbers, numbers]), axis=2, initial=-np.inf)
        reach = np.maximum(seen, self.bars)
        return np.asarray(np.where(np.isinf(reach), np.nan, reach) * [[-1], [1]])

    def beyond(self, mean: Floats, reach: Floats) -> RowBlock:
        """The rows with a cell beyond its bar and also further than `reach` from its column's `mean`."""
        return self.rows.take(
            _passing(self.rows, np.maximum(self.bars, [reach - mean, reach + mean]))
        ).in_order()


def outlier_deviations(n_rows: int) -> float:
    """How far out a cell is wild. It can make an edge from about 2n^¼ deviations; a batch shows one at 14."""
    return float(min(25, 1.5 * n_rows**0.25))


def most_outliers(p: int) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // max(p, 1))


def _allowed(p: int) -> int:
    return int(np.clip(_MOST_ROWS // (2 * p), 1, 32))


def _raise_bars(bars: Floats, values: Floats, allowed: int) -> list[int]:
    """Raise one column's two bars in place, until few enough `values` pass. Returns their positions."""
    passing: list[int] = []
    for side, (sign, passes) in enumerate(((-1.0, np.less), (1.0, np.greater))):
        rows = np.flatnonzero(passes(values, sign * bars[side]))
        if len(rows) > allowed:
            sizes = sign * values[rows].astype(np.float64)
            bars[side] = np.partition(sizes, -allowed - 1)[-allowed - 1]
            rows = rows[sizes > bars[side]]
        passing += rows.tolist()
    return passing


def _trimmed(rows: RowBlock, bars: Floats, skewness: Floats) -> Outliers:
    if len(rows) > (allowed := _allowed(max(len(skewness), 1))):
        watched = np.flatnonzero(~np.isnan(bars[0]))
        sizes = np.nan_to_num(np.stack([-rows.numbers[watched], rows.numbers[watched]]), nan=-np.inf)
        bars[:, watched] = np.maximum(bars[:, watched], np.partition(sizes, -allowed - 1)[..., -allowed - 1])
    return Outliers(rows.take(_passing(rows, bars)), bars, skewness)


def _passing(rows: RowBlock, bars: Floats) -> Bools:
    numbers = rows.numbers[: bars.shape[1]]
    return np.asarray(((numbers < -bars[0, :, None]) | (numbers > bars[1, :, None])).any(axis=0))
