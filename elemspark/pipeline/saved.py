"""Save one scan's statistics, and fit or compare saved ones without reading a row."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from elemspark.analysis.difference import difference
from elemspark.covariance.evidence import Whole
from elemspark.errors import InputError
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slices, day_of, merge_slices
from elemspark.lake.store import Record
from elemspark.model.variables import describe
from elemspark.network import Network
from elemspark.pipeline.fit import estimated, published
from elemspark.pipeline.record import Provenance
from elemspark.pipeline.rows import scanned
from elemspark.settings import Settings, flag, redact
from elemspark.statistics import stored
from elemspark.statistics.pairs import Statistics
from elemspark.table.columns import matches

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

_SCAN_ONLY = ("where", "input_format", "options", "categorical", "numeric")


def summarize(spark: SparkSession, data: Any, settings: Settings, slices: Slices) -> Record:
    from elemspark.spark.task import plain_errors

    about = Provenance()
    with plain_errors(), slices.attempt() as attempt:
        with scanned(spark, data, settings, about, attempt, whole=True) as evidence:
            assert isinstance(evidence, Whole)
        record = {
            "as_of": settings.as_of,
            "inputs": [redact(name) for name in about.inputs],
            "reader": about.reader,
            "n_rows": evidence.margins.n_rows,
            "settings": settings.recorded(),
            "columns": json.dumps({"asked": about.asked, "left_out": about.left_out}),
            "notices": about.notices,
        }
        earlier = slices.current().get(day_of(record))
        tables = {"tiles": stored.to_table(evidence.statistics), "quantiles": about.quantiles}
        return attempt.commit(tables, record) | {"replaces": earlier["slice_id"] if earlier else None}


def fit_saved(folders: Sequence[Slices], settings: Settings, lake: Lake) -> Network:
    about = Provenance()
    with lake.attempt() as attempt:
        statistics, settings = _merged(folders, settings, about)
        return published(estimated(Whole(statistics, settings.memory_bytes), settings, about), attempt)


def diff_saved(before: Slices, after: Slices, settings: Settings, lake: Lake) -> Network:
    """`as_of` dates the run; each side is all the slices of its folder."""
    about, undated = Provenance(), settings.model_copy(update={"as_of": None})
    with lake.attempt() as attempt:
        (first, shaped), (second, other) = (_merged([folder], undated, about) for folder in (before, after))
        if shaped.transform != other.transform or bool(shaped.long) != bool(other.long):
            raise InputError("The two sides differ in --transform or --long. Summarise them alike.")
        if shaped.long:
            first = first.with_zero_columns(second.margins.numeric)
            second = second.with_zero_columns(first.margins.numeric)
        with about.stage("estimate"):
            variables = describe(first.margins.merge(second.margins), shaped.max_levels, set(about.asked))
            found = difference(
                first, second, variables + about.unread, shaped.fdr, shaped.min_weight, shaped.memory_bytes
            )
        n_rows = first.margins.n_rows + second.margins.n_rows
        return published(
            about.network(found, n_rows, shaped.model_copy(update={"as_of": settings.as_of}), "diff"), attempt
        )


def _merged(folders: Sequence[Slices], settings: Settings, about: Provenance) -> tuple[Statistics, Settings]:
    """The statistics, and the settings with those that shaped their scans filled in."""
    with about.stage("merge"):
        merged = merge_slices(folders, settings)
    # One settings file may serve both commands, so what the latest scan already did is no mistake here.
    mine, scanned_with = json.loads(settings.recorded()), json.loads(merged.sources[-1][1]["settings"])
    new = {name for name, value in mine.items() if value and value != scanned_with.get(name)}
    if given := [flag(name) for name in _SCAN_ONLY if name in new] + ["--solver tiles"] * (
        settings.solver == "tiles"
    ):
        raise InputError(f"{given[0]} shapes a scan, and none is made from --stats. Give it to `summarize`.")
    statistics = merged.statistics
    names = [*statistics.margins.numeric, *statistics.margins.categorical]
    left_out: dict[str, str] = {}
    for folder, record in merged.sources:
        columns = json.loads(record["columns"])
        left_out |= columns["left_out"]
        about.asked = [*about.asked, *columns["asked"]]
        about.slices.append(record["slice_id"])
        about.notices += record["notices"]
        if merged.shaped_by["transform"] == "rank":
            about.quantiles = folder.read("quantiles", record["slice_id"])
    kept = matches(settings.columns, names, "--columns", "columns" in new) if settings.columns else set(names)
    kept -= matches(settings.exclude, [*names, *left_out], "--exclude", "exclude" in new)
    left_out |= dict.fromkeys(names, "excluded")
    about.left_out = {name: status for name, status in left_out.items() if name not in kept}
    about.inputs += [folder.root for folder in folders]
    about.notices += merged.notices
    return statistics if len(kept) == len(names) else statistics.select(kept), settings.model_copy(
        update=dict(merged.shaped_by)
    )
