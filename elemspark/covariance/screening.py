"""Each variable's strongest scores, which become its candidates."""

from __future__ import annotations

import numpy as np

from elemspark.util.arrays import Floats, Ints, starts

Entries = tuple[Floats, Ints, Ints]  # the values, rows and columns of a sparse matrix

SCREENED = 25  # candidates that a variable brings from each look at all the others


def strongest(scores: Floats, targets: Ints, count: int, cutoff: float = 0.0) -> Entries:
    """Each row's `count` largest scores above `cutoff`, as (score, target, column)."""
    leaders = Leaders(np.full(len(scores), cutoff, scores.dtype), count)
    leaders.look(scores, scores, 0, np.arange(scores.shape[1]))
    values, rows, columns = leaders.entries()
    return values, targets[rows], columns


def top_entries(values: Floats, rows: Ints, columns: Ints, count: int) -> Entries:
    """The `count` entries of largest size in each row of a sparse matrix, row by row."""
    order = np.lexsort((columns, -np.abs(values), rows))
    rows = rows[order]
    kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < count
    return values[order][kept], rows[kept], columns[order][kept]


def block_sizes(correlations: Floats, heights: Ints, widths: Ints, n_rows: int) -> Floats:
    """Each block of correlations as one number, less what noise alone would give: ‖R‖ − (√df − 1)/√n.

    From (Σ heights, Σ widths) to (heights, widths).
    """
    squares = np.add.reduceat(correlations**2, starts(heights)[:-1], axis=0)
    squares = np.add.reduceat(squares, starts(widths)[:-1], axis=1)
    noise = np.outer(np.sqrt(heights / n_rows), np.sqrt(widths)) - n_rows**-0.5
    return np.asarray(np.maximum(np.sqrt(squares) - noise, 1e-12), correlations.dtype)


class Leaders:
    """For each of some variables, the `count` largest entries so far, of those beyond its floor.

    A floor rises once its variable has `count` entries, so it bounds all that were left out, and most later
    ones cost one comparison.
    """

    def __init__(self, floors: Floats, count: int) -> None:
        self.floors, self.count = floors.copy(), count
        none = np.zeros(0, np.int32)
        self._held: list[Entries] = [(floors[:0], none, none)]
        self._n_new = 0

    def look(self, values: Floats, sizes: Floats, first: int, others: Ints, axis: int = 0) -> None:
        """At a tile whose `axis` runs over the variables from `first` on. `sizes` are |values|."""
        floors = np.expand_dims(self.floors[first : first + sizes.shape[axis]], 1 - axis)
        passing = sizes > floors
        if np.count_nonzero(passing) > 2 * self.count * len(floors.flat):
            kth = len(others) - self.count
            passing &= sizes >= np.partition(sizes, kth, axis=1 - axis).take([kth], axis=1 - axis)
        where = np.divmod(np.flatnonzero(passing), sizes.shape[1])
        self.add((values[where], first + where[axis], others[where[1 - axis]]))

    def add(self, entries: Entries) -> None:
        values, owners, others = entries
        kept = np.abs(values) > self.floors[owners]
        self._held.append((values[kept], owners[kept].astype(np.int32), others[kept].astype(np.int32)))
        self._n_new += len(self._held[-1][0])
        if self._n_new >= self.count * len(self.floors):
            self.entries()

    def entries(self) -> Entries:
        """In no order. The floors are then up to date."""
        values, owners, others = map(np.concatenate, zip(*self._held, strict=True))
        self._held, self._n_new = [], 0
        counts = np.bincount(owners, minlength=len(self.floors))
        if len(full := np.flatnonzero(counts >= self.count)):
            # A float32 sorts as its bits do, and a sort of whole numbers is many times as fast as lexsort.
            sizes = np.abs(values).astype(np.float32)
            keys = np.sort(owners.astype(np.int64) << 32 | sizes.view(np.int32))
            bars = np.zeros(len(counts), np.float32)
            bars[full] = keys[np.cumsum(counts)[full] - self.count].astype(np.int32).view(np.float32)
            self.floors[full] = bars[full]
            kept = sizes >= bars[owners]
            tied = kept & (np.bincount(owners[kept], minlength=len(counts)) > self.count)[owners]
            self._held = [top_entries(values[tied], owners[tied], others[tied], self.count)]
            values, owners, others = (
                np.append(latest[kept & ~tied], rest)
                for latest, rest in zip((values, owners, others), self._held[0], strict=True)
            )
        self._held = [(values, owners, others)]
        return self._held[0]
