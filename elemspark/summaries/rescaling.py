"""A summary whose numbers are moved and scaled, so that slices under different transforms can merge.

A dependence graph does not change with a monotone transform, so each slice may have its own. Equal means and
spreads then keep the change of transform from showing as a shared cause.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from elemspark.plan.plan import columns_in_other_units
from elemspark.summaries.folds import Folds, Parts
from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Sums
from elemspark.summaries.temporal.stacked import seen_columns, stacked_name
from elemspark.util.arrays import Floats

Lines = Mapping[str, tuple[float, float]]  # for some numbers, a and b of the map to ax + b


def merged_across_units(earlier: Summary, later: Summary) -> Summary:
    """Merge in the units of `later`."""
    later = later.like(earlier)
    names = columns_in_other_units(earlier.plan, later.plan, earlier.margins.numeric)
    lines = {}
    for name in set(names).intersection(later.margins.numeric):
        (mean, spread), (new_mean, new_spread) = _location(earlier, name), _location(later, name)
        slope = new_spread / spread if spread and new_spread else 1
        lines[name] = slope, new_mean - slope * mean
    return mapped(earlier, lines).merge(later)


def with_means_of(summary: Summary, margins: Margins) -> Summary:
    """Move each number to the mean that it has in `margins`."""
    own, means = summary.margins, dict(zip(margins.numeric, margins.centre + margins.offset, strict=True))
    moves = zip(own.numeric, own.centre + own.offset, strict=True)
    return mapped(summary, {name: (1, means[name] - mean) for name, mean in moves if name in means})


def _location(summary: Summary, name: str) -> tuple[float, float]:
    """A number's mean, and the deviation of what its entity and its last step leave."""
    margins = summary.margins
    i = margins.numeric_position[name]
    variance = margins.variance[i]
    if summary.plan.is_series and summary.segments.parts:
        stacked = summary.statistics.margins
        lags = [
            stacked.numeric_position[stacked_name((name, None), lag)]
            for lag in (0, min(summary.plan.lags, 1))
        ]
        variance, past = stacked.variance[lags]
        if summary.plan.lags and past:
            across = (
                summary.statistics.products[lags[0], lags[1]] / stacked.mass[lags[0]]
                - stacked.offset[lags].prod()
            )
            variance = max(variance - across**2 / past, 0)
    return float(margins.centre[i] + margins.offset[i]), float(np.sqrt(variance))


def mapped(summary: Summary, lines: Lines) -> Summary:
    if not lines:
        return summary
    plan = summary.plan

    def of_sums(sums: Sums) -> Sums:
        if not plan.is_series:
            return sums.changed(
                lambda statistics: _of_statistics(statistics, *_along(sums.margins.numeric, lines))
            )
        slopes, shifts = (
            np.tile(side, plan.lags + 1) for side in _along([cell[0] for cell in summary.cells], lines)
        )
        shifts *= not plan.is_centred
        if calendar := sums.calendar:
            owners = seen_columns(calendar, summary.cells, plan.lags)
            calendar = replace(
                calendar, products=calendar.products * slopes + calendar.seen[:, owners] * shifts
            )
        return replace(sums, statistics=_of_statistics(sums.statistics, slopes, shifts), calendar=calendar)

    def of_folds(folds: Folds) -> Folds:
        slopes, shifts = _along([cell[0] for cell in folds.cells], lines)
        pairs = np.outer(*[slopes[: folds.n_paired]] * 2)
        scaled = folds.changed(
            lambda parts: Parts(parts.mass, parts.seen, parts.sums * slopes, parts.products * pairs)
        )
        centre = folds.centre * slopes + shifts * (not plan.is_series)
        return replace(scaled, centre=centre, wild=folds.wild * slopes**2)

    counted = summary.counted and _of_margins(summary.counted, *_along(summary.counted.numeric, lines))
    folds = {level: of_folds(own) for level, own in summary.folds.items()}
    return replace(summary.changed(of_sums), counted=counted, folds=folds)


def _along(names: Sequence[str], lines: Lines) -> tuple[Floats, Floats]:
    slopes, shifts = np.array([lines.get(name, (1, 0)) for name in names], float).reshape(-1, 2).T
    return slopes, shifts


def _of_margins(margins: Margins, slopes: Floats, shifts: Floats) -> Margins:
    powers = margins.powers * slopes ** np.arange(1, 4)[:, None]
    return replace(margins, centre=margins.centre * slopes + shifts, powers=powers)


def _of_statistics(statistics: Statistics, slopes: Floats, shifts: Floats) -> Statistics:
    return Statistics.whole(
        _of_margins(statistics.margins, slopes, shifts),
        statistics.products * np.outer(slopes, slopes),
        statistics.left_by_level * np.stack([slopes, slopes**2])[..., None],
        statistics.pair_counts,
    )
