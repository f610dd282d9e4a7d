"""Save one scan's statistics, and read saved ones back."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from elemspark import schemas
from elemspark.analysis.causes import in_rows, in_series
from elemspark.covariance.evidence import Whole
from elemspark.engines.base import Engine
from elemspark.errors import InputError
from elemspark.inference.on_slices import LEAST_SLICES
from elemspark.lake.slices import Chosen, Merged, Slices, chosen_slices, day_of, joined_sample, merged
from elemspark.lake.store import Record
from elemspark.pipeline.launch import on_engine
from elemspark.pipeline.record import Provenance
from elemspark.pipeline.rows import sampled_rows, whole_of
from elemspark.pipeline.saved_series import saved_series
from elemspark.pipeline.series import series_of
from elemspark.redaction import redact
from elemspark.series import lagged
from elemspark.series.lagged import Series
from elemspark.settings import Settings, flag
from elemspark.statistics import saved_sample, stored
from elemspark.statistics.pairs import Statistics
from elemspark.statistics.sample import Sample
from elemspark.table.columns import matches

_SCAN_ONLY = ("where", "input_format", "options", "categorical", "numeric", "missing_codes")


@dataclass(frozen=True)
class Saved:
    """`settings` has those that shaped the scans filled in. `unapplied` tells of any that came too late."""

    evidence: Whole | Series
    settings: Settings
    unapplied: list[str]


@dataclass(frozen=True)
class _Scanned:
    statistics: Statistics
    sample: Sample | None
    n_rows: int
    series: pa.Table
    step: str | None = None


def summarize(data: Any, settings: Settings, out: str) -> Record:
    """The slice's record, with the id of the one that it `replaces`, if any."""

    def job(engine: Engine) -> Record:
        about, slices = Provenance(), Slices(*engine.locate(out))
        with slices.attempt() as attempt:
            scanned = (_of_series if settings.is_series else _of_table)(engine, data, settings, about)
            kept = scanned.sample if settings.keep_sample else None
            record = {
                "as_of": settings.as_of,
                "inputs": [redact(name) for name in about.inputs],
                "engine": about.engine,
                "reader": about.reader,
                "n_rows": scanned.n_rows,
                "step": scanned.step,
                "settings": settings.recorded(),
                "columns": json.dumps(
                    {"asked": about.asked, "left_out": about.left_out, "orders": about.orders}
                ),
                "sample_rows": len(kept.rows) if kept else 0,
                "notices": about.notices,
            }
            earlier = slices.current().get(day_of(record))
            tables = {
                "tiles": stored.to_table(scanned.statistics),
                "series": scanned.series,
                "quantiles": about.quantiles,
                "sample": saved_sample.to_table(kept),
            }
            return attempt.commit(tables, record) | {"replaces": earlier["slice_id"] if earlier else None}

    return on_engine(job, settings, data, [out])


def _of_table(engine: Engine, data: Any, settings: Settings, about: Provenance) -> _Scanned:
    whole = whole_of(engine, data, settings, about)
    if whole.sample and not settings.keep_sample:
        about.notices += in_rows.need_confirming(sampled_rows(whole.sample, whole.margins, settings, about))
    return _Scanned(whole.statistics, whole.sample, whole.margins.n_rows, schemas.SERIES.empty_table())


def _of_series(engine: Engine, data: Any, settings: Settings, about: Provenance) -> _Scanned:
    series = series_of(engine, data, settings, about, whole=False)
    [part], step = series.parts(), str(series.step) if series.step else None
    about.notices += in_series.of_slice(part, series)
    return _Scanned(
        part.statistics, series.sample, series.margins.n_rows, lagged.to_table(part.summary), step
    )


def read_saved(folders: Sequence[Slices], settings: Settings, about: Provenance) -> Saved:
    with about.stage("merge"):
        chosen = chosen_slices(folders, settings.as_of, settings.window)
        is_series = chosen.shaped_by["time"] or chosen.shaped_by["entity"]
        whole = saved_series(chosen, settings.sample) if is_series else merged(chosen)
    left_out = _note_sources(chosen, about)
    about.inputs += [folder.root for folder in folders]
    # One settings file may serve both commands, so what the latest scan already did is no mistake here.
    mine, scanned_with = json.loads(settings.recorded()), json.loads(chosen.sources[-1][1]["settings"])
    new = {name for name, value in mine.items() if value and value != scanned_with.get(name)}

    margins = whole.statistics.margins if isinstance(whole, Merged) else whole.margins
    names = [*margins.numeric, *margins.categorical]
    kept = matches(settings.columns, names, "--columns", "columns" in new) if settings.columns else set(names)
    kept -= matches(settings.exclude, [*names, *left_out], "--exclude", "exclude" in new)
    if chosen.shaped_by["transform"] == "clr" and not kept.issuperset(margins.numeric):
        raise InputError(
            "Under --transform clr each saved column is a ratio to all the others, so none can be left out "
            "now. Remove --columns and --exclude, or give them to `summarize`."
        )
    left_out |= dict.fromkeys(names, "excluded")
    about.left_out |= {name: status for name, status in left_out.items() if name not in kept}
    shaped = settings.model_copy(update={**chosen.shaped_by, "missing_codes": _codes(chosen)})
    unapplied = _unapplied(settings, chosen.shaped_by, new)
    if isinstance(whole, Series):
        return Saved(replace(whole, margins=margins.select(kept)), shaped, unapplied)
    with about.stage("merge"):
        evidence = _evidence(whole, kept if len(kept) < len(names) else None, settings)
    if evidence.sample or evidence.slices:
        about.notices[:] = [notice for notice in about.notices if notice != in_rows.NEED_CONFIRMING]
    return Saved(evidence, shaped, unapplied)


def _evidence(whole: Merged, columns: Collection[str] | None, settings: Settings) -> Whole:
    statistics, sources = (
        whole.statistics if columns is None else whole.statistics.select(columns),
        whole.chosen.sources,
    )
    margins, long = whole.statistics.margins, whole.chosen.is_long
    sample = joined_sample(sources, margins, settings.sample, long) if settings.sample else None
    are_many = settings.sample and len(sources) >= LEAST_SLICES
    return Whole(statistics, settings.memory_bytes, sample, whole.parts if are_many and not sample else None)


def _codes(chosen: Chosen) -> tuple[str, ...]:
    """Those of any slice, so that scoring knows them all. Format 1 has none."""
    scans = (json.loads(record["settings"]) for _, record in chosen.sources)
    return tuple(dict.fromkeys(code for scan in scans for code in scan.get("missing_codes", ())))


def _note_sources(chosen: Chosen, about: Provenance) -> dict[str, str]:
    """Record the slices in `about`, and return the columns that their scans left out."""
    left_out: dict[str, str] = {}
    for folder, record in chosen.sources:
        columns = json.loads(record["columns"])
        left_out |= columns["left_out"]
        about.asked += columns["asked"]
        about.orders |= columns.get("orders", {})
        about.slices.append(record["slice_id"])
        about.notices += record["notices"]
        if chosen.shaped_by["transform"] == "rank":
            about.quantiles = folder.read("quantiles", record["slice_id"])
    about.notices += chosen.notices
    return left_out


def _unapplied(settings: Settings, shaped_by: Mapping[str, object], new: Collection[str]) -> list[str]:
    late = [flag(name) for name in _SCAN_ONLY if name in new] + ["--solver tiles"] * (
        settings.solver == "tiles"
    )
    return [
        f"The statistics were made with {f'no {flag(name)}' if value is None else f'{flag(name)} {value}'}. "
        "Remove that setting, or summarise again."
        for name, value in shaped_by.items()
        if name in settings.model_fields_set and getattr(settings, name) != value
    ] + [
        f"{name} shapes a scan, and none is made from saved statistics. Give it to `summarize`."
        for name in late
    ]
