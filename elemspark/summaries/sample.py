"""The rows that a scan keeps beside its sums, so that the edges can be confirmed on them."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, Protocol, TypeVar

import numpy as np

from elemspark.summaries.aggregation import Label, Statistic
from elemspark.summaries.margins import Margins
from elemspark.summaries.outliers import Outliers, outlier_deviations
from elemspark.summaries.row_block import RowBlock
from elemspark.summaries.runs import Runs
from elemspark.table.batch import Batch
from elemspark.util.arrays import Bools, Floats

MOST_BYTES = 256 * 10**6
_OUTLIER_BYTES = 2**24
_BAND_BYTES = 32 * 10**6
_LABEL = -1  # begins the label of each part of the sample


class HasMargins(Protocol):
    @property
    def margins(self) -> Margins: ...


Sampled = TypeVar("Sampled", bound=HasMargins)


@dataclass(frozen=True, eq=False)
class Sample:
    """Some of a table's `n_rows`.

    rows       m of them in the table's order, as contiguous runs; all of them where there is room
    lots       (m,) one number for each run. Thinning keeps the lowest
    outliers   the table's wildest rows, whether or not they are among `rows`; none where those are all
    extremes   (2, numeric) the least and the greatest value of a column with wild cells, or else NaN
    """

    n_rows: int
    rows: RowBlock
    lots: Floats
    outliers: RowBlock
    extremes: Floats

    @property
    def is_whole(self) -> bool:
        return len(self.rows) >= self.n_rows

    def changed(self, change: Callable[[RowBlock], RowBlock]) -> Sample:
        """Make one change to the columns of both its rows and its outliers."""
        return replace(self, rows=change(self.rows), outliers=change(self.outliers))

    @property
    def outliers_in_rows(self) -> Bools:
        places, outliers = self.rows.places, self.outliers.places
        return np.searchsorted(places, outliers, "right") > np.searchsorted(places, outliers)


def sample_size(asked: int, n_numeric: int, n_tagged: int) -> int:
    """The rows that fit in MOST_BYTES, beside the wild ones."""
    return max(1, min(asked, (MOST_BYTES - _OUTLIER_BYTES) // _row_bytes(n_numeric, n_tagged)))


def bands_for(n_rows: float, n_numeric: int, n_tagged: int) -> int:
    """Parts that are small enough for Spark's default heap of 1 GB, which a whole sample would exhaust."""
    return max(1, math.ceil(n_rows * _row_bytes(n_numeric, n_tagged) / _BAND_BYTES))


def _row_bytes(n_numeric: int, n_tagged: int) -> int:
    return 8 * n_numeric + 4 * n_tagged + 16


@dataclass(frozen=True)
class Scanned(Generic[Sampled]):
    """The state of `Sampling`. A part of it has either the sums or the rows."""

    sums: Sampled | None
    runs: Runs | None = None
    outliers: Outliers | None = None

    @property
    def margins(self) -> Margins:
        assert self.sums
        return self.sums.margins

    def sample(self) -> Sample | None:
        if self.sums is None or self.runs is None or self.outliers is None or not self.runs.pieces:
            return None
        margins, (rows, lots) = self.sums.margins, self.runs.whole()
        where = {name: i for i, name in enumerate(margins.numeric)}
        order = [where[name] for name in rows.without_unsummed().numeric]
        deviations = outlier_deviations(margins.n_rows) if len(rows) < margins.n_rows else np.inf
        reach = deviations * np.sqrt(np.maximum(margins.variance, np.finfo(float).tiny))
        outliers = self.outliers.beyond((margins.centre + margins.offset)[order], reach[order])
        return Sample(margins.n_rows, rows, lots, outliers, self.outliers.extremes)


@dataclass(frozen=True)
class Sampling(Statistic[Scanned[Sampled], Scanned[Sampled]]):
    """A statistic `of` the rows, and beside it `size` of them. The table has at least `least_rows`.

    The sample's parts are `n_bands` shares of its columns.
    """

    of: Statistic[Sampled, Sampled]
    size: int
    least_rows: float = 0
    n_bands: int = 1

    def add(self, state: Scanned[Sampled] | None, batch: Batch) -> Scanned[Sampled]:
        state = state or Scanned(None, Runs.none(self.size, self.least_rows), Outliers.none(batch))
        assert state.runs and state.outliers
        sums = self.of.add(state.sums, batch)
        return Scanned(sums, state.runs.add(batch, self.size), state.outliers.add(batch, sums.margins))

    def merge(self, first: Scanned[Sampled], second: Scanned[Sampled]) -> Scanned[Sampled]:
        return Scanned(
            self.of.merge(first.sums, second.sums) if first.sums and second.sums else None,
            first.runs.merge(second.runs, self.size) if first.runs and second.runs else None,
            first.outliers.merge(second.outliers) if first.outliers and second.outliers else None,
        )

    def finish(self, state: Scanned[Sampled]) -> Scanned[Sampled]:
        return Scanned(self.of.finish(state.sums) if state.sums else None, state.runs, state.outliers)

    def split(self, state: Scanned[Sampled]) -> Iterable[tuple[Label, Scanned[Any]]]:
        assert state.sums and state.runs
        yield from ((label, Scanned(part)) for label, part in self.of.split(state.sums))
        for i in range(self.n_bands):
            yield (
                (_LABEL, i),
                Scanned(None, state.runs.band(i, self.n_bands), None if i else state.outliers),
            )

    def join(self, parts: Mapping[Label, Scanned[Sampled]]) -> Scanned[Sampled]:
        sums = self.of.join({label: part.sums for label, part in parts.items() if part.sums})
        bands = [runs for i in range(self.n_bands) if (runs := parts[_LABEL, i].runs)]
        return Scanned(sums, Runs.side_by_side(bands), parts[_LABEL, 0].outliers)

    def n_parts(self, n_variables: int) -> int:
        return self.of.n_parts(n_variables) + self.n_bands

    @property
    def least_tasks(self) -> int:
        return max(self.n_bands, self.of.least_tasks)
