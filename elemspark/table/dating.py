"""Which period each row belongs to, where one scan keeps sums for several."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from elemspark.table.predicate import Term
from elemspark.table.time_index import TimeIndex
from elemspark.util.arrays import Floats, Ints

UNCOUNTED = -1  # the period of a row that lies in none. It may still be the past of a step that does


@dataclass(frozen=True, eq=False)
class Dating:
    """Period i has the times from `bounds[i, 0]` up to `bounds[i, 1]`. The periods rise, and lie apart."""

    clock: TimeIndex
    bounds: Floats

    @property
    def column(self) -> str:
        assert self.clock.time
        return self.clock.time

    def of_rows(self, rows: pa.RecordBatch) -> Ints:
        return self.of_times(self.clock.times_of(rows))

    def of_times(self, times: Floats) -> Ints:
        periods = np.searchsorted(self.bounds[:, 0], times, "right") - 1
        return np.where((periods >= 0) & (times < self.bounds[periods, 1]), periods, UNCOUNTED)


@dataclass(frozen=True)
class Within(Term):
    """The condition that a row lies in some period. Its `arguments` are the time's fields and a `Dating`."""

    def __call__(self, rows: pa.RecordBatch) -> pa.Array:
        return pa.array(self.arguments[-1].of_rows(rows) != UNCOUNTED)
