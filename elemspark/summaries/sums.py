"""The sums of some rows, and the statistic that takes them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from elemspark.summaries.aggregation import Label, Statistic, either
from elemspark.summaries.margins import Margins
from elemspark.summaries.moments import Moments
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.temporal.calendar import Calendar
from elemspark.table.batch import Batch
from elemspark.util.arrays import Floats

_FIRST_TILE = (0, 0)


@dataclass(frozen=True, eq=False)
class Sums:
    """The `statistics` of a plain table's rows, or of a series' stacked rows. Only a series has the rest.

    calendar   the sums against the clock, under --time
    lost       (variables, variables) the rows that centring cost each pair; one number while there is no gap
    spans      from `centring.span_weights`
    """

    statistics: Statistics
    calendar: Calendar | None = None
    lost: Floats | None = None
    spans: Floats | None = None

    @property
    def margins(self) -> Margins:
        return self.statistics.margins

    @property
    def n_bytes(self) -> int:
        against_clock = self.calendar.products.nbytes if self.calendar else 0
        return self.statistics.products.nbytes + self.statistics.level_bytes + against_clock

    def merge(self, other: Sums) -> Sums:
        """Stacked rows must have the same cells, as `Summary.like` gives them."""
        return Sums(
            self.statistics.merge(other.statistics),
            either(self.calendar, other.calendar, Calendar.merge),
            either(self.lost, other.lost, np.add),
            either(self.spans, other.spans, np.add),
        )

    def changed(self, change: Callable[[Statistics], Statistics]) -> Sums:
        return replace(self, statistics=change(self.statistics))


@dataclass(frozen=True, eq=False)
class Summing(Statistic[Sums, Sums]):
    """Its parts are the tiles of the `moments`. Whatever else the sums hold travels with the first."""

    moments: Moments

    def add(self, state: Sums | None, batch: Batch) -> Sums:
        return Sums(self.moments.add(state.statistics if state else None, batch))

    def merge(self, first: Sums, second: Sums) -> Sums:
        return first.merge(second).changed(self.moments.bounded)

    def finish(self, state: Sums) -> Sums:
        return state

    def split(self, state: Sums) -> Iterator[tuple[Label, Sums]]:
        for label, tile in self.moments.split(state.statistics):
            yield label, replace(state, statistics=tile) if label == _FIRST_TILE else Sums(tile)

    def join(self, parts: Mapping[Label, Sums]) -> Sums:
        whole = self.moments.join({label: part.statistics for label, part in parts.items()})
        return replace(parts[_FIRST_TILE], statistics=whole)

    def n_parts(self, n_variables: int) -> int:
        return self.moments.n_parts(n_variables)
