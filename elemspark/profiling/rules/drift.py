"""Levels that drift from day to day, or along the rows, in no series. Each period gets its own means."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from elemspark.plan.decision import ROW_ORDER, Decision
from elemspark.plan.plan import Plan, columns_in_other_units
from elemspark.plan.step import Step
from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import upper_quartile
from elemspark.profiling.grouping import GroupEffect, group_effect
from elemspark.profiling.preview import Preview, Times
from elemspark.profiling.rules.time_columns import time_columns
from elemspark.profiling.series import indicators, periods, sort_keys
from elemspark.summaries.margins import Margins
from elemspark.summaries.summary import Summary
from elemspark.util.arrays import Floats

_ROWS_A_TIME = 8  # from which each date is a period by itself
_LEAST_TIMES = 4
_FIXED = 1e-3  # of its variance, that lies within the slices


def decide(preview: Preview) -> list[Decision]:
    for name, period, effect in _effects(preview):
        if _drifts(effect):
            share = upper_quartile(effect.shares)
            reason = f"the columns' levels drift with it, which holds {share:.0%} of their variance"
            length = f"each period has {thresholds.PERIOD_ROWS} rows or more"
            return [
                Decision(name, "role", "entity", reason),
                *([Decision(None, "period", str(period), length)] if period else []),
            ]
    return []


def decide_between_slices(whole: Summary, slices: Sequence[Margins], plans: Sequence[Plan]) -> list[Decision]:
    """The same for a drift that no slice shows by itself. Only slices in the same units are compared."""
    margins, n_slices = whole.margins, len(slices)
    if whole.plan.is_series or whole.plan.accounted or not 1 < n_slices <= margins.n_rows / _ROWS_A_TIME:
        return []
    left, n_runs = _within_slices(margins, slices, plans)
    shares = 1 - left * (margins.n_rows - n_runs) / (margins.n_rows - n_slices)
    sizes = Counter(name for one in slices for name, level in one.indicators if level is not None)
    in_whole = Counter(name for name, level in margins.indicators if level is not None)
    if (
        any(sizes[name] <= n_slices and count > 1 for name, count in in_whole.items())
        or (left < _FIXED).any()
    ):
        return []  # a column that is fixed within each slice may be what moves the others
    if not _drifts(GroupEffect(shares, 0, np.sqrt(2 * n_slices) / margins.n_rows, 0)):
        return []
    reason = (
        f"the levels drift from slice to slice, which holds {upper_quartile(shares):.0%} of their variance"
    )
    period = Decision(None, "period", str(margins.n_rows // n_slices), "the rows of the mean slice")
    return [Decision(ROW_ORDER, "role", "entity", reason), period]


def _within_slices(whole: Margins, slices: Sequence[Margins], plans: Sequence[Plan]) -> Floats:
    """(2, numbers that vary) The share of its variance within slices, and its runs of slices in one unit."""
    laid_out = [one.laid_out(whole) for one in slices]
    mass, means, variances = np.stack(
        [(one.mass, one.centre + one.offset, one.variance) for one in laid_out], 2
    )
    revised = [set(columns_in_other_units(*pair, whole.numeric)) for pair in pairwise(plans)]
    found = []
    for i in np.flatnonzero(whole.variance > 0).tolist():
        runs = np.cumsum([False, *(whole.numeric[i] in names for names in revised)])
        run_mass, within = np.bincount(runs, mass[i]), np.bincount(runs, mass[i] * variances[i])
        run_means = np.bincount(runs, mass[i] * means[i]) / np.maximum(run_mass, 1e-300)
        total = within + np.bincount(runs, mass[i] * (means[i] - run_means[runs]) ** 2)
        found.append((np.average(within / np.maximum(total, 1e-300), weights=run_mass), len(run_mass)))
    return np.reshape(found, (-1, 2)).T


def _effects(preview: Preview) -> Iterator[tuple[str, Step | None, GroupEffect]]:
    for name, times in time_columns(preview):
        if not times.dated or (name in preview.numeric and name not in preview.whole_numbered):
            continue
        groups = preview.groups(name)
        if name in preview.categorical and groups.max() < preview.max_levels:
            continue
        if _LEAST_TIMES <= groups.max() + 1 <= len(preview) / _ROWS_A_TIME:
            yield name, None, group_effect(preview, groups, name)
        elif name not in preview.numeric or len(set(np.sign(np.diff(times.values))) - {0}) == 1:
            yield from _by_period(preview, name, times)

    if not any(name in preview.numbers for name in preview.probes[0]):
        return
    for name, period, effect in _by_period(preview, ROW_ORDER, Times(preview.places.astype(float), False)):
        if _drifts(effect) and period:
            numbers, categories = sort_keys(preview)
            if not numbers:
                groups = periods(period.floor(preview.places.astype(float)))
                yield name, period, group_effect(preview, groups, name, indicators(preview, categories), True)


def _by_period(preview: Preview, name: str, times: Times) -> Iterator[tuple[str, Step | None, GroupEffect]]:
    rows = thresholds.PERIOD_ROWS
    if len(ordered := np.sort(times.values[~np.isnan(times.values)])) < rows * thresholds.LEAST_PERIODS:
        return
    if not (length := float(np.median(ordered[rows:] - ordered[:-rows]))):
        return
    judged = Step.near(length, times.dated, 0.3 if times.dated else 0)
    # In a long table the periods are longer, so that their means fit in memory.
    is_contiguous = name == ROW_ORDER or (np.diff(times.values) >= 0).mean() > 0.9
    factor = max(preview.table_rows / rows / thresholds.MOST_PERIODS, 1) if is_contiguous else 1
    period = Step.near(judged.length * factor, times.dated, 0.3 * (factor > 1))
    yield (
        name,
        period,
        group_effect(preview, periods(judged.floor(times.values)), name, None, name == ROW_ORDER),
    )


def _drifts(effect: GroupEffect) -> bool:
    """A column that is fixed within each period would leave the network, so few may be."""
    if len(effect.shares) < max(2, 3 * effect.n_fixed):
        return False
    usual = min(upper_quartile(effect.shares), np.sort(effect.shares)[-2])
    return bool(usual > thresholds.DRIFT_SHARE + thresholds.CHANCE_ERRORS * effect.error)
