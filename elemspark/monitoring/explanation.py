"""What `explain` found, as users meet it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from elemspark.model.model import Model
from elemspark.monitoring.alarms import Monitor
from elemspark.monitoring.causes import Cause
from elemspark.monitoring.episodes import Tally
from elemspark.monitoring.timeline import Timeline
from elemspark.table.time_index import times_as_given
from elemspark.util.arrays import Floats


@dataclass(frozen=True)
class Explanation:
    """The times are `dated`, or else numbers of the column `clock`, or else the rows' positions."""

    model: Model
    monitor: Monitor
    causes: Sequence[Cause]
    tally: Tally
    timeline: Timeline
    clock: str | None
    dated: bool

    @property
    def standing_out(self) -> list[Cause]:
        return [cause for cause in self.causes if cause.kind]

    @property
    def bin_times(self) -> Floats:
        """(bins,) When each bin begins. Places may skip ahead, so positions are counted."""
        n_rows = self.timeline.rows[0]
        return self.timeline.first if self.clock else np.asarray(np.cumsum(n_rows) - n_rows)

    def to_table(self) -> pa.Table:
        causes, times = self.causes, self.bin_times
        since = np.array([times[cause.onset] if cause.kind else np.nan for cause in causes])
        return pa.table(
            {
                "name": pa.array([cause.name for cause in causes], pa.string()),
                "severity": pa.array([cause.severity for cause in causes], pa.float64()),
                "kind": pa.array([cause.kind for cause in causes], pa.string()),
                "since": times_as_given(since, self.dated),
                "follows": pa.array([cause.follows for cause in causes], pa.string()),
            }
        )
