"""Save one scan's statistics as a slice."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from elemspark.covariance.evidence import Whole
from elemspark.engines.base import Engine
from elemspark.estimation.diagnostics import in_rows, in_series
from elemspark.estimation.temporal.disclosure import concealed_series
from elemspark.inference.inflation import VarianceEstimator
from elemspark.inference.sandwich import SandwichVariance
from elemspark.jobs.launch import on_engine
from elemspark.jobs.record import Provenance
from elemspark.jobs.rows import sampled_rows, whole_of
from elemspark.jobs.series import series_of
from elemspark.lake import stored_sample, stored_sums
from elemspark.lake.slices import Slice, Slices, key_of
from elemspark.lake.store import Record
from elemspark.lake.window import merging_obstacle, mixed_columns
from elemspark.model import schemas
from elemspark.model.stored_plan import plan_to_tables
from elemspark.model.variables import USED
from elemspark.options.settings import Settings
from elemspark.plan.plan import unlike_flags
from elemspark.summaries.disclosure import concealed, concealed_segments, weakened_columns
from elemspark.summaries.likeness import profile_of
from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.sample import Sample
from elemspark.summaries.temporal import lagged
from elemspark.summaries.terms import without_terms
from elemspark.util.errors import InputError
from elemspark.util.notices import Notice, notice_on, notices_to_record
from elemspark.util.redaction import LEAST_ROWS


@dataclass(frozen=True)
class _Scanned:
    statistics: Statistics
    tiles: pa.Table
    sample: Sample | None
    margins: Margins
    series: pa.Table
    step: str | None = None


def summarize(data: Any, settings: Settings, out: str, warn: Callable[[Notice], None]) -> Record:
    """The slice's record, with the id of any that it `replaces`, and the identifiers that it has `withheld`.

    `warn` hears how the slice stands to the folder's others: before the scan, where the settings show it.
    """

    def job(engine: Engine) -> Record:
        about, slices = Provenance(), Slices(*engine.locate(out))
        with slices.attempt() as attempt:
            others = [one for one in slices.current().values() if one["as_of"] != settings.as_of]
            latest = [Slice.from_record(slices, record) for record in others[-1:]]
            plans = [stored.plan for stored in latest]
            # Twice, since a ranked slice does not merge even with its like.
            if obstacle := merging_obstacle([*plans, settings.plan(), settings.plan()], unlike=unlike_flags):
                warn(Notice("will_not_merge", values={"obstacle": obstacle}))
            scanned = (_of_series if settings.plan().is_series else _of_table)(engine, data, settings, about)
            kept = scanned.sample if settings.keep_sample else None
            record = {
                "as_of": settings.as_of,
                **about.origins,
                "engine": about.engine,
                "reader": about.reader,
                "n_rows": scanned.margins.n_rows,
                "step": scanned.step,
                "settings": settings.recorded(),
                "columns": _columns(about, scanned.margins),
                "sample_rows": len(kept.rows) if kept else 0,
                "profile": json.dumps(profile_of(scanned.statistics)),
                **notices_to_record(about.notices + notice_on("rare_values_unsaved", about.weakened)),
            }
            current = slices.current()
            earlier = current.pop(key_of(record | {"slice_id": attempt.id}), None)
            latest = [Slice.from_record(slices, record) for record in list(current.values())[-1:]]
            mixed = mixed_columns([*(stored.record for stored in latest), record])
            if not obstacle and (
                obstacle := merging_obstacle([*(stored.plan for stored in latest), about.plan], mixed)
            ):
                warn(Notice("will_not_merge", values={"obstacle": obstacle}))
            if not (earlier or settings.as_of) and any(not one["as_of"] for one in current.values()):
                warn(Notice("adds_to_undated"))
            tables = {
                "tiles": scanned.tiles,
                "series": scanned.series,
                **plan_to_tables(about.plan),
                "sample": stored_sample.to_table(kept and stored_sample.hashed(kept, about.left_out)),
            }
            replaces = earlier["slice_id"] if earlier else None
            return attempt.commit(tables, record) | {
                "replaces": replaces,
                "withheld": sorted(about.identifiers),
            }

    return on_engine(job, settings, data, [out])


def _of_table(engine: Engine, data: Any, settings: Settings, about: Provenance) -> _Scanned:
    whole = whole_of(engine, data, settings, about)
    if not settings.keep_sample:
        about.notices += in_rows.need_confirming(_variance_estimator(whole, settings, about))
    margins = whole.statistics.margins
    about.note_identifiers(margins, settings.max_levels)
    if about.identifiers:
        kept = {*margins.numeric, *margins.categorical} - about.identifiers
        whole = whole.changed(lambda sums: sums.select(kept))
    statistics, segments = whole.statistics, whole.segments
    if not settings.keep_sample:
        _require_enough(margins.n_rows)
        about.weakened += weakened_columns(whole.margins)
        segments = segments and concealed_segments(segments)
        statistics = segments.total() if segments else concealed(statistics)
    tiles = stored_sums.segments_to_table(segments) if segments else stored_sums.to_table(statistics)
    margins = without_terms(statistics.margins)
    return _Scanned(statistics, tiles, whole.sample, margins, schemas.SERIES.empty_table())


def _variance_estimator(whole: Whole, settings: Settings, about: Provenance) -> VarianceEstimator | None:
    """Of what covariates and segments leave, since rows that share only those are still independent."""
    if not whole.sample:
        return None
    if not (settings.by or settings.adjust):
        return SandwichVariance(sampled_rows(whole.sample, whole.margins, settings, about))
    usable = [one for one in about.variables(whole.margins, settings.max_levels) if one.status == USED]
    given = [one for one in usable if one.name in about.covariates]
    some = in_rows.probed([one for one in usable if one.name not in about.covariates])
    accounting = replace(about.accounting(settings), transform="none")
    return accounting.covariance(whole, [*some, *given]).variance_estimator if len(some) > 1 else None


def _of_series(engine: Engine, data: Any, settings: Settings, about: Provenance) -> _Scanned:
    series = series_of(engine, data, settings, about, is_slice=True)
    [part], step = series.parts(), str(series.step) if series.step else None
    about.notices += in_series.of_slice(part, series)
    if not settings.keep_sample:
        _require_enough(part.statistics.margins.n_rows)
        about.weakened += weakened_columns(without_terms(part.summary.beside.numbers))
        part = concealed_series(series, about.variables(series.margins, settings.max_levels))
    levels = part.summary.levels
    summary = replace(part.summary, levels=levels.select(set(levels.categorical) - about.identifiers))
    tiles = stored_sums.to_table(part.statistics)
    return _Scanned(part.statistics, tiles, series.sample, summary.margins, lagged.to_table(summary), step)


def _require_enough(n_rows: int) -> None:
    if n_rows < LEAST_ROWS:
        raise InputError(
            f"The sums of fewer than {LEAST_ROWS} rows would give those rows away, so they are not saved. "
            "Summarise a longer period; or, to store rows, add --keep-sample."
        )


def _columns(about: Provenance, margins: Margins) -> str:
    """As the record has them. An order lists only the levels that the slice stores."""
    left_out = about.left_out | dict.fromkeys(sorted(about.identifiers), "identifier")
    orders = {
        name: [level for level in order if (name, level) in margins.position]
        for name, order in about.orders.items()
    }
    return json.dumps({"left_out": left_out, "orders": orders} | margins.kinds())
