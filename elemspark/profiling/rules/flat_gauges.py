"""Gauges such as a memory size, which mostly stand still and then move by a million of their deviations."""

from __future__ import annotations

import numpy as np

from elemspark.plan.decision import Decision
from elemspark.plan.transforms import FLAT_GAUGE
from elemspark.profiling.preview import Preview
from elemspark.profiling.series import Series


def decide(preview: Preview) -> list[Decision]:
    """Such a gauge gets no transform, which would stretch its few tiny moves; and its scores are tempered."""
    if (series := Series.from_plan(preview)) is None or not len(rows := np.flatnonzero(series.follows())):
        return []
    decisions = []
    for name in preview.numeric:
        values = preview.numbers[name][series.order]
        if np.mean(values[rows] == values[rows - 1]) > 0.5 and 0 < np.nanstd(values) < FLAT_GAUGE * abs(
            np.nanmean(values)
        ):
            reason = f"it mostly stands still, and varies by under {FLAT_GAUGE:.0%} of its size"
            decisions.append(Decision(name, "gauge", "flat", reason))
    return decisions
