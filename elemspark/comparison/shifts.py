"""How far the means moved between two tables."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from elemspark.estimation.temporal.stack import Stack
from elemspark.estimation.temporal.tables import cell_baseline
from elemspark.model.features import Features
from elemspark.plan.plan import Plan
from elemspark.summaries.temporal.calendar import DEGREE
from elemspark.util.arrays import Floats

_LEAST_TREND = 30  # χ², which five powers of the time give a column with no trend once in 70,000
_TREND_POINTS = 64
_SCORES = special.ndtri((np.arange(200) + 0.5) / 200)


def mean_shift(before: Features, after: Features, offsets: Floats, factors: Floats) -> Floats:
    """(cells,) The later means, rescaled, less the earlier ones."""
    old, new = (
        np.concatenate(
            [list(side.numbers.values()), *(one.group_shares for one in side.variables if one.levels)]
        )
        for side in (before, after)
    )
    return np.asarray(offsets + factors * new - old)


def rescaling_by_knots(features: Features, before: Plan, after: Plan) -> tuple[Floats, Floats]:
    """(cells,) Each plain table is ranked by itself. These offsets and factors put the later scores back."""
    offsets, factors = np.zeros(len(features.cell_owner)), np.ones(len(features.cell_owner))
    for variable, cell in zip(features.variables, features.cell_starts.tolist(), strict=False):
        old, new = before.knots.get(variable.name), after.knots.get(variable.name)
        if old and new and old is not new and min(len(old.values), len(new.values)) > 1:
            own = np.interp(_SCORES, new.scores, new.values)
            earlier = own.copy()
            new.map(own)
            replace(old, straight=True).map(earlier)
            factors[cell] = max(earlier.std(), 1e-3) / max(own.std(), 1e-3)
            offsets[cell] = earlier.mean() - factors[cell] * own.mean()
    return offsets, factors


def unforeseen_shift(before: Stack, after: Stack) -> Floats:
    """(stacked,) How far each feature's mean moved, beyond what its own earlier trend leaves open.

    A trend may stop, or go on at up to twice its pace. Entities have their own means, so they give no shift.
    """
    shift = (after.level() - before.level()) * (not before.summary.plan.is_centred)
    baseline, calendars = cell_baseline(before), [stack.totals.calendar for stack in (before, after)]
    if baseline is None:
        return shift
    trend = replace(baseline, slopes=np.vstack([baseline.slopes[:DEGREE], 0 * baseline.slopes[DEGREE:]]))
    earlier, later = (
        before.columns.coding.T @ (trend.at(times) + trend.further_trend(times))
        for times in (np.linspace(one.start, one.end, _TREND_POINTS) for one in calendars if one)
    )
    spread, drift = earlier.std(axis=1), later.mean(axis=1) - earlier.mean(axis=1)
    scale = before.stacked_scale[: len(spread)]
    has_trend = (spread / scale) ** 2 * before.shapes.n_rows > _LEAST_TREND
    low, high = (
        np.tile(2 * has_trend * bound, before.summary.plan.lags + 1)
        for bound in (np.minimum(drift, 0) - spread, np.maximum(drift, 0) + spread)
    )
    return np.asarray(shift - np.clip(shift, low, high))
