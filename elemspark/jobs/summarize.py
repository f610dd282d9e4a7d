"""Save one scan's statistics as a slice."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from elemspark.engines.base import Engine
from elemspark.estimation.diagnostics import in_series
from elemspark.estimation.diagnostics.dependence import dependent_rows
from elemspark.estimation.disclosure import concealed_summary, without_identifiers
from elemspark.jobs.launch import on_engine
from elemspark.jobs.planning import expected_plan
from elemspark.jobs.record import RunLog
from elemspark.jobs.scan import summary_of
from elemspark.lake.slices import Slice, Slices, key_of, slice_contents
from elemspark.lake.window import merging_obstacle, mixed_columns
from elemspark.model.schemas import Record
from elemspark.options.settings import Settings
from elemspark.plan.plan import unlike_flags
from elemspark.summaries.summary import Summary
from elemspark.util.notices import Notice


def summarize(data: Any, settings: Settings, out: str, warn: Callable[[Notice], None]) -> Record:
    """The slice's record; also its `decisions`, any id that it `replaces`, and the identifiers `withheld`.

    `warn` hears how the slice stands to the folder's others: before the scan, where the flags show it.
    """

    def job(engine: Engine) -> Record:
        log, slices = RunLog(), Slices(*engine.locate(out))
        with slices.attempt() as attempt:
            log_before = RunLog()
            log_before.note_input(engine, data)
            key = key_of(
                log_before.origin
                | {"as_of": settings.as_of, "settings": settings.recorded(), "slice_id": attempt.id}
            )
            latest = _latest(slices, [record for other, record in slices.current().items() if other != key])
            inherited = latest[0].plan if latest else None
            expected = expected_plan(settings, inherited)
            # Twice, since a ranked slice does not merge even with its like.
            plans = [*(stored.plan for stored in latest), expected, expected]
            if obstacle := merging_obstacle(plans, unlike=unlike_flags):
                warn(Notice("will_not_merge", values={"obstacle": obstacle}))
            summary = _to_be_saved(summary_of(engine, data, settings, log, True, inherited), settings)
            tables, record = slice_contents(summary)
            record |= log.origin | {"as_of": settings.as_of, "settings": settings.recorded()}

            current = slices.current()
            earlier = current.pop(key, None)
            latest = _latest(slices, list(current.values()))
            mixed = mixed_columns([*(stored.record for stored in latest), record])
            plans = [*(stored.plan for stored in latest), summary.plan]
            if not obstacle and (obstacle := merging_obstacle(plans, mixed)):
                warn(Notice("will_not_merge", values={"obstacle": obstacle}))
            if not (earlier or settings.as_of) and any(not other["as_of"] for other in current.values()):
                warn(Notice("adds_to_undated"))
            outcome = {
                "replaces": earlier and earlier["slice_id"],
                "withheld": sorted(summary.identifiers),
                "decisions": summary.plan.decisions,
            }
            return attempt.commit(tables, record) | outcome

    return on_engine(job, settings, data, [out])


def _latest(slices: Slices, records: Sequence[Record]) -> list[Slice]:
    return [Slice.from_record(slices, record) for record in records[-1:]]


def _to_be_saved(summary: Summary, settings: Settings) -> Summary:
    summary = summary.with_notices(in_series.of_slice(summary))
    if settings.keep_sample:
        return without_identifiers(summary, settings.max_levels)
    summary = summary.with_notices(dependent_rows(summary, settings.fitting()))
    return concealed_summary(without_identifiers(summary, settings.max_levels), settings.max_levels)
