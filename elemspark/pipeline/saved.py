"""Save one scan's statistics, and read saved ones back."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from elemspark.analysis.causes import in_rows
from elemspark.covariance.evidence import Whole
from elemspark.engines.base import Engine
from elemspark.errors import InputError
from elemspark.inference.on_slices import LEAST_SLICES
from elemspark.lake.slices import Merged, Slices, day_of, merge_slices
from elemspark.lake.store import Record
from elemspark.pipeline.launch import on_engine
from elemspark.pipeline.record import Provenance
from elemspark.pipeline.rows import sampled_rows, whole_of
from elemspark.redaction import redact
from elemspark.settings import Settings, flag
from elemspark.statistics import saved_sample, stored
from elemspark.table.columns import matches

_SCAN_ONLY = ("where", "input_format", "options", "categorical", "numeric", "missing_codes")


@dataclass(frozen=True)
class Saved:
    """`settings` has those that shaped the scans filled in. `unapplied` tells of any that came too late."""

    evidence: Whole
    settings: Settings
    unapplied: list[str]


def summarize(data: Any, settings: Settings, out: str) -> Record:
    """The slice's record, with the id of the one that it `replaces`, if any."""

    def job(engine: Engine) -> Record:
        about, slices = Provenance(), Slices(*engine.locate(out))
        with slices.attempt() as attempt:
            whole = whole_of(engine, data, settings, about)
            statistics, kept = whole.statistics, whole.sample if settings.keep_sample else None
            if whole.sample and not kept:
                about.notices += in_rows.need_confirming(
                    sampled_rows(whole.sample, whole.margins, settings, about)
                )
            record = {
                "as_of": settings.as_of,
                "inputs": [redact(name) for name in about.inputs],
                "engine": about.engine,
                "reader": about.reader,
                "n_rows": statistics.margins.n_rows,
                "settings": settings.recorded(),
                "columns": json.dumps(
                    {"asked": about.asked, "left_out": about.left_out, "orders": about.orders}
                ),
                "sample_rows": len(kept.rows) if kept else 0,
                "notices": about.notices,
            }
            earlier = slices.current().get(day_of(record))
            tables = {
                "tiles": stored.to_table(statistics),
                "quantiles": about.quantiles,
                "sample": saved_sample.to_table(kept),
            }
            return attempt.commit(tables, record) | {"replaces": earlier["slice_id"] if earlier else None}

    return on_engine(job, settings, data, [out])


def read_saved(folders: Sequence[Slices], settings: Settings, about: Provenance) -> Saved:
    with about.stage("merge"):
        merged = merge_slices(folders, settings.as_of, settings.window)
    left_out = _note_sources(merged, about)
    about.inputs += [folder.root for folder in folders]
    # One settings file may serve both commands, so what the latest scan already did is no mistake here.
    mine, scanned_with = json.loads(settings.recorded()), json.loads(merged.sources[-1][1]["settings"])
    new = {name for name, value in mine.items() if value and value != scanned_with.get(name)}

    margins = merged.statistics.margins
    names = [*margins.numeric, *margins.categorical]
    kept = matches(settings.columns, names, "--columns", "columns" in new) if settings.columns else set(names)
    kept -= matches(settings.exclude, [*names, *left_out], "--exclude", "exclude" in new)
    if merged.shaped_by["transform"] == "clr" and not kept.issuperset(merged.statistics.margins.numeric):
        raise InputError(
            "Under --transform clr each saved column is a ratio to all the others, so none can be left out "
            "now. Remove --columns and --exclude, or give them to `summarize`."
        )
    left_out |= dict.fromkeys(names, "excluded")
    about.left_out |= {name: status for name, status in left_out.items() if name not in kept}
    with about.stage("merge"):
        evidence = _evidence(merged, kept if len(kept) < len(names) else None, settings)
    if evidence.sample or evidence.slices:
        about.notices[:] = [notice for notice in about.notices if notice != in_rows.NEED_CONFIRMING]
    return Saved(
        evidence,
        settings.model_copy(update={**merged.shaped_by, "missing_codes": _codes(merged)}),
        _unapplied(settings, merged.shaped_by, new),
    )


def _evidence(merged: Merged, columns: Collection[str] | None, settings: Settings) -> Whole:
    statistics = merged.statistics if columns is None else merged.statistics.select(columns)
    sample = merged.sample(settings.sample) if settings.sample else None
    are_many = settings.sample and len(merged.sources) >= LEAST_SLICES
    return Whole(statistics, settings.memory_bytes, sample, merged.parts if are_many and not sample else None)


def _codes(merged: Merged) -> tuple[str, ...]:
    """Those of any slice, so that scoring knows them all. Format 1 has none."""
    scans = (json.loads(record["settings"]) for _, record in merged.sources)
    return tuple(dict.fromkeys(code for scan in scans for code in scan.get("missing_codes", ())))


def _note_sources(merged: Merged, about: Provenance) -> dict[str, str]:
    """Record the slices in `about`, and return the columns that their scans left out."""
    left_out: dict[str, str] = {}
    for folder, record in merged.sources:
        columns = json.loads(record["columns"])
        left_out |= columns["left_out"]
        about.asked += columns["asked"]
        about.orders |= columns.get("orders", {})
        about.slices.append(record["slice_id"])
        about.notices += record["notices"]
        if merged.shaped_by["transform"] == "rank":
            about.quantiles = folder.read("quantiles", record["slice_id"])
    about.notices += merged.notices
    return left_out


def _unapplied(settings: Settings, shaped_by: Mapping[str, object], new: Collection[str]) -> list[str]:
    late = [flag(name) for name in _SCAN_ONLY if name in new] + ["--solver tiles"] * (
        settings.solver == "tiles"
    )
    return [
        f"The statistics were made with {flag(name)} {value}. Remove that setting, or summarise again."
        for name, value in shaped_by.items()
        if name in settings.model_fields_set and getattr(settings, name) != value
    ] + [
        f"{name} shapes a scan, and none is made from saved statistics. Give it to `summarize`."
        for name in late
    ]
