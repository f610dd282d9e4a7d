"""A step for rows that are written more often than their gauges are read."""

from __future__ import annotations

import numpy as np

from elemspark.plan.decision import ROW_ORDER, Decision
from elemspark.plan.step import Step
from elemspark.profiling.preview import Preview
from elemspark.profiling.series import Series
from elemspark.profiling.thresholds import HELD_SHARE, LEAST_HELD_STEPS
from elemspark.table.text import FEW_VALUES


def decide(preview: Preview) -> list[Decision]:
    """Each gauge then jumps at moments of its own, and no two seem to move together."""
    plan, series = preview.plan, Series.from_plan(preview)
    if (
        series is None
        or series.scattered
        or plan.every
        or plan.time == ROW_ORDER
        or not plan.has_decided("role", "time")
    ):
        return []
    rows, shares = np.flatnonzero(series.follows()), []
    for name in filter(preview.numbers.__contains__, preview.probes[0]):
        values = preview.numbers[name][series.order]
        _, counts = np.unique(values, return_counts=True)
        if len(counts) > FEW_VALUES and 2 * counts.max() < len(values):
            shares.append(np.mean(values[rows] == values[rows - 1]))
    if len(shares) < 2 or (share := float(np.median(shares))) < HELD_SHARE:
        return []
    if (n_rows := 2 / (1 - share)) * LEAST_HELD_STEPS > preview.table_rows / (series.entities.max() + 1):
        return []
    step = Step.near(round(n_rows) * series.beat[0], series.dated, 0.3 * series.dated)
    return [
        Decision(
            None, "every", str(step), f"the usual column repeats its last value in {share:.0%} of the rows"
        )
    ]
