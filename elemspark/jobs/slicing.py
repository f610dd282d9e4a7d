"""From an opened table to the summaries that are saved as slices: one, or one for each period."""

from __future__ import annotations

from dataclasses import replace

from elemspark.engines.base import Engine
from elemspark.estimation.diagnostics import in_series
from elemspark.estimation.disclosure import concealed_summary, without_identifiers
from elemspark.estimation.folds.making import SAMPLED_ROWS, with_folds
from elemspark.jobs.opening import Table
from elemspark.jobs.record import RunLog
from elemspark.jobs.scan import sums_by_period, sums_of
from elemspark.options.settings import Settings
from elemspark.summaries.summary import Summary
from elemspark.util.machine import one_blas_thread


def scanned_slices(engine: Engine, table: Table, settings: Settings, log: RunLog) -> dict[int, Summary]:
    """Scan once. Without a `dating` the table is the period 0. A period with no rows is absent."""
    if not settings.keep_sample:
        settings = settings.model_copy(update={"sample": min(settings.sample, SAMPLED_ROWS)})
    if table.dating:
        return sums_by_period(engine, table, settings, log)
    return {0: sums_of(engine, table, settings, log, is_slice=True)}


def concealed_slice(summary: Summary, settings: Settings) -> Summary:
    """Take out the identifiers; and unless rows are to be kept, all from which one could be read back."""
    saved = without_identifiers(summary.with_notices(in_series.of_slice(summary)), settings.max_levels)
    if settings.keep_sample:
        return saved
    with one_blas_thread():
        return replace(concealed_summary(saved, settings.max_levels), last_steps=None)


def folded(saved: Summary, scanned: Summary, settings: Settings) -> Summary:
    with one_blas_thread():
        return with_folds(saved, scanned.sample, settings.max_levels)
