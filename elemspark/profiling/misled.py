"""Whether a scan shows that a preview was not like the table that it came from."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from elemspark.profiling import thresholds
from elemspark.profiling.columnwise import shape_of, spaced, standardised, upper_quartile
from elemspark.profiling.preview import Preview, ScanFindings
from elemspark.profiling.rules.spellings import twin_levels
from elemspark.summaries.margins import Margins
from elemspark.summaries.summary import Summary
from elemspark.table.batch import Batch
from elemspark.table.cells import transformed
from elemspark.util.arrays import Bools, Floats

_UNEVEN = ("uneven_times", "mostly_gaps")
_BLOCKS, _BLOCK_ROWS, _DRIFT_COLUMNS = 128, 64, 16  # of the scan's sample, in which a drift is sought


@dataclass(frozen=True)
class _Mismatch:
    """For each number: how far its mean `moved`, in deviations; and whether it is wider or more skewed."""

    names: list[str]
    moved: Floats
    is_wider: Bools
    is_skewed: Bools

    @classmethod
    def from_margins(cls, margins: Margins, preview: Preview) -> _Mismatch:
        names = [name for name in preview.numeric if name in margins.numeric_position]
        at, cells = [margins.numeric_position[name] for name in names], preview.matrix(names)
        if preview.plan.bent:
            cells = transformed(Batch(len(preview), tuple(names), [cells.T]), preview.plan).dense().T
        with np.errstate(all="ignore"):
            seen = np.maximum(np.count_nonzero(~np.isnan(cells), axis=1), 1)
            mean = np.nansum(cells, axis=1) / seen
            deviation = np.sqrt(np.nansum((cells - mean[:, None]) ** 2, axis=1) / seen)
            skewness, kurtosis = shape_of(cells)
            whole, error = np.sqrt(margins.variance[at]), thresholds.CHANCE_ERRORS / np.sqrt(seen)
            return cls(
                names,
                np.nan_to_num(np.abs((margins.centre + margins.offset)[at] - mean) / whole) - error,
                whole
                > thresholds.SPREAD_RATIO * (1 + error * np.sqrt(np.maximum(kurtosis + 2, 0))) * deviation,
                np.abs(margins.skewness[at]) > thresholds.SKEWNESS + 2 * np.abs(skewness),
            )


def findings_of(summary: Summary, preview: Preview) -> ScanFindings | None:
    """None where the preview, under the summary's plan, gave what the scan did."""
    if preview.is_whole:
        return None
    plan, levels = summary.plan, _level_counts(summary)
    if len(preview) < thresholds.LEAST_ROWS:
        return ScanFindings(levels=levels)

    mismatch = _Mismatch.from_margins(summary.margins, replace(preview, plan=plan))
    has_knots = np.array([name in plan.knots for name in mismatch.names], bool)
    counts = has_knots if plan.time and not plan.has_decided("role", "time") else True  # a series may wander
    moved, is_wider = mismatch.moved * counts, mismatch.is_wider & counts
    signs = (
        max(upper_quartile(moved), moved.max(initial=0) / 4) > thresholds.MOVED_DEVIATIONS,
        is_wider.any() or mismatch.is_skewed.any(),
        plan.has_decided("role", "time") and any(notice.code in _UNEVEN for notice in summary.notices),
        any(
            twin_levels(seen) and seen.keys() - preview.labels[name].levels
            for name, seen in levels.items()
            if name in preview.labels
        ),
        not plan.is_series and _drifts(summary),
    )
    if not any(signs):
        return None

    extremes = {}
    if (sample := summary.sample) and not plan.is_series:
        ends = zip(sample.rows.numeric, sample.extremes.T.tolist(), strict=False)
        extremes = {
            name: (least, most)
            for name, (least, most) in ends
            if not np.isnan(least) and name not in plan.bent
        }
    is_wild = mismatch.is_skewed & is_wider & (not plan.is_series)
    has_stale_knots = (has_knots & (is_wider | (moved > thresholds.MOVED_DEVIATIONS))).any()
    return ScanFindings(extremes, frozenset(compress(mismatch.names, is_wild)), levels, bool(has_stale_knots))


def beyond_knots(preview: Preview, share: float = thresholds.BEYOND_KNOTS_SHARE) -> list[str]:
    """The columns that have left the range on which other rows fixed their normal scores."""
    names = []
    for name, knots in preview.plan.knots.items():
        if name in preview.numbers and len(knots.values) and len(preview) >= thresholds.LEAST_ROWS:
            values = preview.numbers[name]
            if np.mean((values < knots.values[0]) | (values > knots.values[-1])) > share:
                names.append(name)
    return names


def _level_counts(summary: Summary) -> dict[str, dict[str, int]]:
    """Of the categories whose spellings the plan has left as they came."""
    levels, margins = defaultdict[str, dict[str, int]](dict), summary.margins
    for (name, level), count in zip(margins.indicators, margins.row_counts.tolist(), strict=True):
        if (
            name
            and level is not None
            and name not in summary.identifiers
            and name not in summary.plan.spellings
        ):
            levels[name][level] = count
    return dict(levels)


def _drifts(summary: Summary) -> bool:
    """Whether blocks of rows from all over the scan's sample differ in their means."""
    if not summary.sample or len(rows := summary.sample.rows) < _BLOCKS * _BLOCK_ROWS:
        return False
    picked = (np.arange(_BLOCKS) * len(rows) // _BLOCKS)[:, None] + np.arange(_BLOCK_ROWS)
    lines = spaced(range(len(rows.numeric)), _DRIFT_COLUMNS)
    cells = standardised(rows.numbers[np.array(lines, int)[:, None], picked.ravel()].astype(float))
    between = cells.reshape(len(lines), _BLOCKS, _BLOCK_ROWS).mean(axis=2).var(axis=1)
    return upper_quartile(between) - 1 / _BLOCK_ROWS > thresholds.DRIFT_SHARE
