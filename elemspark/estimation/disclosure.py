"""A summary as it may be saved: with no sums from which a row could be read back."""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial

from elemspark.estimation.temporal.disclosure import concealed_calendar, cycles_of
from elemspark.model.variables import with_identifiers
from elemspark.summaries.disclosure import (
    concealed,
    concealed_margins,
    weakened_columns,
    with_small_segments_joined,
)
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Sums
from elemspark.util.errors import InputError
from elemspark.util.notices import notice_on
from elemspark.util.redaction import LEAST_ROWS


def without_identifiers(summary: Summary, max_levels: int) -> Summary:
    summary = with_identifiers(summary, max_levels)
    return summary.select({*summary.margins.numeric, *summary.margins.categorical} - summary.identifiers)


def concealed_summary(summary: Summary, max_levels: int) -> Summary:
    """Drop the sample, and leave no set of fewer than LEAST_ROWS rows with sums of its own."""
    if summary.segments.margins.n_rows < LEAST_ROWS:
        raise InputError(
            f"The sums of fewer than {LEAST_ROWS} rows would give those rows away, so they are not saved. "
            "Summarise a longer period; or, to store rows, add --keep-sample."
        )
    cycles = cache(partial(cycles_of, summary, max_levels))

    def concealed_sums(sums: Sums) -> Sums:
        return replace(sums.changed(concealed), calendar=concealed_calendar(sums, summary, cycles))

    weakened = (name for name in weakened_columns(summary.margins) if name != summary.plan.segment)
    return replace(
        summary.with_notices(notice_on("rare_values_unsaved", weakened)),
        segments=with_small_segments_joined(summary.segments).changed(concealed_sums),
        counted=summary.counted and concealed_margins(summary.counted),
        sample=None,
    )
