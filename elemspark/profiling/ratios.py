"""Whether a wandering series moves by ratios, as a price does, or by amounts.

A short stretch of it has no long tail to show that. Its steps still grow a little with its level, and many
columns together tell what none does alone.
"""

from __future__ import annotations

import numpy as np

from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import standardised
from elemspark.profiling.preview import Preview
from elemspark.profiling.series import Series, persistence
from elemspark.util.arrays import Bools, Floats

_SHARES = np.linspace(0.05, 0.95, 19)  # of the columns that may move by ratios


def move_by_ratios(preview: Preview, values: Floats) -> Bools:
    """(columns,) Each one's evidence is weighed with the share of such columns that is likeliest for all."""
    chosen = np.asarray(~(values <= 0).any(axis=1))
    series = Series.from_plan(preview) if chosen.any() else None
    if series is None or (follows := series.follows()).sum() < thresholds.LEAST_ROWS:
        return np.zeros(len(values), bool)
    chosen[chosen] = persistence(series.centred(standardised(values[chosen])), follows) > thresholds.WANDERS
    rows, wandering = np.flatnonzero(follows), values[chosen]
    evidence = _log_likelihood_ratios(wandering[:, series.order[rows - 1]], wandering[:, series.order[rows]])
    odds = np.log(_SHARES / (1 - _SHARES))[:, None] + evidence
    totals = (np.logaddexp(odds, 0) + np.log1p(-_SHARES)[:, None]).sum(axis=1)
    chosen[chosen] = (odds[totals.argmax()] > 0) & (totals.max() > thresholds.RATIO_EVIDENCE)
    return chosen


def _log_likelihood_ratios(before: Floats, after: Floats) -> Floats:
    """(columns,) Of normal steps in the logs against normal steps in the values, after Box and Cox."""
    levels, steps = np.log(before * after) / 2, np.array([after - before, np.log(after / before)])
    amounts, ratios = np.log(np.nansum(steps**2, axis=2))
    count = np.count_nonzero(~np.isnan(levels), axis=1)
    return np.asarray(np.nan_to_num(count * (amounts - ratios) / 2 - np.nansum(levels, axis=1)))
