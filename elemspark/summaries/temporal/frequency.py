"""The step of a series, from the times between its rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elemspark.plan.step import DAY, WEEK, Step
from elemspark.summaries.temporal.survey import Intervals, Survey
from elemspark.util.arrays import Bools, Floats, Ints
from elemspark.util.notices import Notice

REACH = 1.5  # a row follows the one before it if fewer steps than this lie between them
NEAR = 1.11  # February is this much shorter than January
_REGULAR = 0.25  # of all intervals lie near the commonest. Arrivals at random have 0.08
_MOST_CLOSED, _LEAST_WEEKS = 2, 2
_OFF_BEAT, _MOSTLY_GAPS = 0.2, 0.5  # the shares of the intervals from which the user is told


def infer_frequency(survey: Survey, dated: bool) -> Step | None:
    """The commonest interval, or the median where none is common. None if no entity has two times."""
    if not survey.intervals.bins:
        return None
    counts, lengths = _histogram(survey.intervals)
    near = _are_near(lengths)
    around = near[(near @ counts).argmax()]
    among = around if counts[around].sum() >= _REGULAR * counts.sum() else counts > 0
    median = lengths[among][np.searchsorted(np.cumsum(counts[among]), counts[among].sum() / 2)]
    is_steady = np.ptp(lengths[among]) < 1e-6 * median
    return Step.near(float(median), dated, 1e-6 if is_steady and median < 4 * WEEK else NEAR - 1)


def regular_share(survey: Survey) -> float:
    """The share of the intervals that lie near the commonest."""
    if not survey.intervals.bins:
        return 0
    counts, lengths = _histogram(survey.intervals)
    return float((_are_near(lengths) @ counts).max() / counts.sum())


def with_closed_days(step: Step, survey: Survey) -> Step:
    """A daily series that never has one or two of the weekdays goes straight on after them."""
    closed = tuple(np.flatnonzero(survey.by_weekday == 0).tolist())
    is_daily = step.dated and step.length == DAY and survey.end - survey.start >= _LEAST_WEEKS * WEEK
    return replace(step, closed=closed) if is_daily and len(closed) <= _MOST_CLOSED else step


def notices(survey: Survey, step: Step, time: str) -> list[Notice]:
    if not survey.intervals.bins:
        return []
    counts, lengths = _histogram(survey.intervals)
    steps = lengths / step.length
    off_beat = (np.abs(steps - np.maximum(np.round(steps), 1)) > 0.25) & (steps < 8)
    if (share := counts[off_beat].sum() / counts.sum()) > _OFF_BEAT:
        return [Notice("uneven_times", [time], {"step": str(step), "share": float(share)})]
    if (share := counts[steps >= REACH].sum() / counts.sum()) > _MOSTLY_GAPS:
        return [Notice("mostly_gaps", [time], {"step": str(step), "share": float(share)})]
    return []


def _histogram(intervals: Intervals) -> tuple[Ints, Floats]:
    counts, least, greatest = np.array([intervals.bins[key] for key in sorted(intervals.bins)]).T
    return counts, (least + greatest) / 2


def _are_near(lengths: Floats) -> Bools:
    return np.asarray(np.abs(np.log(lengths[:, None] / lengths)) <= np.log(NEAR))
