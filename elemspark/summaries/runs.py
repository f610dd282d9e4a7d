"""Contiguous runs of rows, spread evenly over a table whose length need not be known.

The table's places are cut into runs of one length. Run r has the lot frac(rφ), for the golden ratio φ, and
the runs with the lowest lots are kept. So the choice depends on the places alone, and not on who read them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from elemspark.summaries.row_block import RowBlock
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats, Ints

N_RUNS = 256
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴/φ
_SLACK = 1.05  # on the share of runs that a table of known length needs
_MOST_HELD = 1.125  # times the rows that stay
# Where the length is unknown, task t keeps room for 4/(t + 1) of the sample, and at least for 1/64 of it.
# With no such rule every task would send a whole sample, and together they might send the table.
_ROOMY_TASKS, MOST_CROWDED = 4, 64


@dataclass(frozen=True)
class Runs:
    """All the rows seen so far whose lot is below `ceiling`. `lots` has each piece's, row by row.

    After a merge the pieces may hold a few rows more, which `whole` leaves out as it joins them.
    """

    pieces: tuple[RowBlock, ...]
    lots: tuple[Floats, ...]
    ceiling: float

    @classmethod
    def none(cls, size: int, least_rows: float) -> Runs:
        """For a sample of `size` rows, of a table that has at least `least_rows`."""
        return cls((), (), _SLACK * size / max(least_rows, 1))

    def add(self, batch: Batch, size: int) -> Runs:
        assert batch.places is not None
        lots, lengths = _lots(batch.places, size)
        if not (lots < self.ceiling).any():
            return self
        room = size * max(min(_ROOMY_TASKS / (batch.task + 1), 1), 1 / MOST_CROWDED)
        ceiling = self._ceiling(room, lots, lengths)
        rows, earlier = np.flatnonzero(np.repeat(lots < ceiling, lengths)), self._below(ceiling)
        if not len(rows):
            return earlier
        piece, piece_lots = (
            RowBlock.from_batch(batch, rows, may_narrow=True),
            np.repeat(lots[lots < ceiling], lengths[lots < ceiling]),
        )
        return Runs((*earlier.pieces, piece), (*earlier.lots, piece_lots), ceiling)

    def merge(self, other: Runs, size: int) -> Runs:
        both = Runs(self.pieces + other.pieces, self.lots + other.lots, min(self.ceiling, other.ceiling))
        ceiling = both._ceiling(size, np.zeros(0), np.zeros(0, int))
        n_staying = sum(np.count_nonzero(lot < ceiling) for lot in both.lots)
        if _MOST_HELD * n_staying >= sum(map(len, both.lots)):
            return Runs(both.pieces, both.lots, ceiling)
        return both._below(ceiling, force=True)

    def band(self, at: int, n_bands: int) -> Runs:
        """A share of the columns. Bands merge apart and still keep the same rows, as only the lots decide."""
        return Runs(tuple(piece.band(at, n_bands) for piece in self.pieces), self.lots, self.ceiling)

    @classmethod
    def side_by_side(cls, bands: Sequence[Runs]) -> Runs:
        if len(bands) == 1 or not bands[0].pieces:
            return bands[0]
        rows, lots = zip(*(band.whole() for band in bands), strict=True)
        return cls((RowBlock.side_by_side(rows),), lots[:1], bands[0].ceiling)

    def whole(self) -> tuple[RowBlock, Floats]:
        """The rows in the table's order, and their lots."""
        stretches = [
            (piece, lot, slice(begin, end))
            for piece, lot in sorted(
                zip(self.pieces, self.lots, strict=True), key=lambda one: one[0].places[0]
            )
            for changes in [np.flatnonzero(np.diff(lot < self.ceiling, prepend=False, append=False))]
            for begin, end in changes.reshape(-1, 2).tolist()
        ]
        rows = RowBlock.joined([piece.take(span) for piece, _, span in stretches])
        lots = np.concatenate([lot[span] for _, lot, span in stretches])
        return rows.in_order(), lots[np.argsort(rows.places, kind="stable")]

    def _ceiling(self, room: float, lots: Floats, lengths: Ints) -> float:
        """The lot of the first run that has no room, once runs of these `lots` and `lengths` are added."""
        if sum(map(len, self.lots)) + lengths[lots < self.ceiling].sum() <= room:
            return self.ceiling
        held = [_stretches(lot) for lot in self.lots]
        lots, lengths = (np.concatenate(side) for side in zip((lots, lengths), *held, strict=True))
        order = np.argsort(lots)
        first_out = lots[order][np.searchsorted(np.cumsum(lengths[order]), room, "right")]
        return min(self.ceiling, float(first_out))

    def _below(self, ceiling: float, force: bool = False) -> Runs:
        if ceiling == self.ceiling and not force:
            return self
        pieces, lots = [], []
        for piece, lot in zip(self.pieces, self.lots, strict=True):
            if (stays := lot < ceiling).any():
                pieces.append(piece if stays.all() else piece.take(stays))
                lots.append(lot[stays])
        return Runs(tuple(pieces), tuple(lots), ceiling)


def _lots(places: Ints, size: int) -> tuple[Floats, Ints]:
    """The lot and the length of each stretch of rows that lie in one run."""
    runs, lengths = _stretches(places // max(size // N_RUNS, 1))
    return np.asarray((runs.astype(np.uint64) * _GOLDEN >> np.uint64(11)) / 2**53), lengths


def _stretches(values: Floats | Ints) -> tuple[Floats, Ints]:
    changes: Bools = np.concatenate([[True], values[1:] != values[:-1]])
    first = np.flatnonzero(changes)
    return np.asarray(values[first]), np.diff(first, append=len(values))
