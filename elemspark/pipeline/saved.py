"""Save one scan's statistics, and read saved ones back."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from elemspark.engines.base import Engine
from elemspark.lake.slices import Merged, Slices, day_of, merge_slices
from elemspark.lake.store import Record
from elemspark.pipeline.launch import on_engine
from elemspark.pipeline.record import Provenance
from elemspark.pipeline.rows import statistics_of
from elemspark.redaction import redact
from elemspark.settings import Settings, flag
from elemspark.statistics import stored
from elemspark.statistics.pairs import Statistics
from elemspark.table.columns import matches

_SCAN_ONLY = ("where", "input_format", "options", "categorical", "numeric")


@dataclass(frozen=True)
class Saved:
    """`settings` has those that shaped the scans filled in. `unapplied` tells of any that came too late."""

    statistics: Statistics
    settings: Settings
    unapplied: list[str]


def summarize(data: Any, settings: Settings, out: str) -> Record:
    """The slice's record, with the id of the one that it `replaces`, if any."""

    def job(engine: Engine) -> Record:
        about, slices = Provenance(), Slices(*engine.locate(out))
        with slices.attempt() as attempt:
            statistics = statistics_of(engine, data, settings, about)
            record = {
                "as_of": settings.as_of,
                "inputs": [redact(name) for name in about.inputs],
                "engine": about.engine,
                "reader": about.reader,
                "n_rows": statistics.margins.n_rows,
                "settings": settings.recorded(),
                "columns": json.dumps({"asked": about.asked, "left_out": about.left_out}),
                "notices": about.notices,
            }
            earlier = slices.current().get(day_of(record))
            tables = {"tiles": stored.to_table(statistics), "quantiles": about.quantiles}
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
    left_out |= dict.fromkeys(names, "excluded")
    about.left_out |= {name: status for name, status in left_out.items() if name not in kept}
    return Saved(
        merged.statistics if len(kept) == len(names) else merged.statistics.select(kept),
        settings.model_copy(update=dict(merged.shaped_by)),
        _unapplied(settings, merged.shaped_by, new),
    )


def _note_sources(merged: Merged, about: Provenance) -> dict[str, str]:
    """Record the slices in `about`, and return the columns that their scans left out."""
    left_out: dict[str, str] = {}
    for folder, record in merged.sources:
        columns = json.loads(record["columns"])
        left_out |= columns["left_out"]
        about.asked += columns["asked"]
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
