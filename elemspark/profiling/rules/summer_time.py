"""The clock that a daily cycle follows. Where it has summer time, the cycle moves by an hour in UTC."""

from __future__ import annotations

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.plan.step import DAY, HOUR, MONTH
from elemspark.profiling.columnwise import residuals, standardised
from elemspark.profiling.preview import Preview
from elemspark.profiling.series import Series, persistence
from elemspark.profiling.thresholds import LEAST_ROWS, ZONE_GAIN
from elemspark.summaries.temporal.calendar import local_times
from elemspark.util.arrays import Floats

# One for each of the rules by which most clocks change. The offset itself does not matter to a cycle.
_ZONES = ("Europe/Paris", "America/New_York", "Australia/Sydney", "Pacific/Auckland")
_WAVES = 4
_SURE = 30  # χ² of the gain


def decide(preview: Preview) -> list[Decision]:
    """The time's own zone is taken unless the rows show another."""
    series = Series.from_plan(preview)
    if series is None or not series.dated or series.beat[0] > 6 * HOUR or series.follows().sum() < LEAST_ROWS:
        return []
    own = getattr(preview.types.get(preview.plan.time or ""), "tz", None)
    a_year = series.times[0] + np.arange(12) * MONTH
    best = own if own and _changes(a_year, own) else None
    zones = [zone for zone in _ZONES if _changes(series.times, zone)]
    reason = "the times are in this zone, which has summer time"
    if zones and len(preview.probes[1]):
        cells, follows = series.centred(preview.probes[1]), series.follows()
        rows = np.flatnonzero(follows)
        cells = standardised(cells[:, rows] - persistence(cells, follows)[:, None] * cells[:, rows - 1])
        left = {
            zone: _unexplained(cells, local_times(series.times[rows], zone)) for zone in [best, None, *zones]
        }
        rival = min(left, key=left.__getitem__)
        if 1 - left[rival] / left[best] > max(ZONE_GAIN, _SURE / cells.size):
            best, reason = rival, "the daily cycle moves by an hour when that zone's clocks do"
    return [Decision(None, "zone", best, reason)] if best else []


def _changes(times: Floats, zone: str) -> bool:
    return bool(np.ptp(local_times(times, zone) - times) > HOUR / 4)


def _unexplained(cells: Floats, times: Floats) -> float:
    angles = 2 * np.pi * np.outer(np.arange(1, _WAVES + 1), times % DAY / DAY)
    return float(residuals(cells, np.vstack([np.cos(angles), np.sin(angles)])).var()) + 1e-12
