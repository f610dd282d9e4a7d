"""Saved statistics: slices of rows, each under its time, merged when a fit asks for them."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from typing import ClassVar

import pyarrow as pa

from elemspark.lake import stored_sample, stored_sums
from elemspark.lake.store import Store, is_misdated
from elemspark.lake.stored_folds import folds_from_table, folds_to_table
from elemspark.lake.stored_series import last_steps_in, series_from_table, series_to_table
from elemspark.lake.upgrade import replaces_its_whole_day, slice_plan, upgraded_sample, upgraded_slice
from elemspark.model import schemas
from elemspark.model.schemas import Record
from elemspark.model.stored_plan import plan_to_tables
from elemspark.plan.plan import Plan
from elemspark.summaries.likeness import Profile, profile_of
from elemspark.summaries.sample import Sample
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.last_steps import LastSteps
from elemspark.util.notices import notices_in, notices_to_record

Key = datetime | tuple[object, ...] | str


class Slices(Store):
    what = "folder of statistics"
    remaking = "summarise that day again"
    key = "slice_id"
    record_folder = "slices"
    record_schema = schemas.SLICES
    schemas: ClassVar = {
        "tiles": stored_sums.TILES,
        "plan": schemas.TABLES["plan"],
        "quantiles": schemas.TABLES["quantiles"],
        "sample": stored_sample.SAMPLE,
        "series": schemas.ARRAYS,
        "folds": schemas.ARRAYS,
    }
    # Sums neither repeat nor compress, and the minimum of a binary cell says nothing.
    write_options: ClassVar = {"use_dictionary": False, "write_statistics": False, "write_batch_size": 1}

    def current(self) -> dict[Key, Record]:
        """The slices that no later one has replaced, by their keys."""
        return _by_key(self.records())

    def beyond(self, keep: int) -> list[str]:
        """The slices that were replaced, or whose day is not among the last `keep`.

        A slice with no date or a mistyped one stays, uncounted. The oldest come first, so that a reader
        beside their removal never sees a hole or a replaced slice.
        """
        records = self.records()
        current = _by_key(records).values()
        days = sorted({day for record in current if (day := day_of(record)) and not is_misdated(record)})
        kept = {record["slice_id"] for record in current if day_of(record) not in days[:-keep]}
        by_day = sorted(records, key=lambda one: (day_of(one) or date.min, one["slice_id"]))
        return [one["slice_id"] for one in by_day if one["slice_id"] not in kept]


def key_of(record: Record) -> Key:
    """A later slice with the same key replaces it: its --key, its time, its input, or else nothing."""
    if given := json.loads(record["settings"]).get("key"):
        return (given,)
    key: Key = record["as_of"] or origin_of(record) or record["slice_id"]
    return key


def origin_of(record: Record) -> tuple[object, ...] | None:
    """Its input and condition, unless its rows were in memory."""
    inputs = record["locations"] or record["inputs"]
    return (*inputs, json.loads(record["settings"])["where"]) if inputs else None


def _by_key(records: list[Record]) -> dict[Key, Record]:
    """Of records in the order of their ids."""
    last_of_day = {day_of(record): record for record in records if replaces_its_whole_day(record)}
    return {
        key_of(record): record
        for record in records
        if not replaces_its_whole_day(record) or last_of_day[day_of(record)] is record
    }


@dataclass(frozen=True, eq=False)
class Slice:
    folder: Slices
    record: Record

    @classmethod
    def from_record(cls, folder: Slices, record: Record) -> Slice:
        return cls(folder, upgraded_slice(record, lambda table: folder.read(table, record)))

    @cached_property
    def plan(self) -> Plan:
        return slice_plan(self.record, self.read)

    @cached_property
    def profile(self) -> Profile:
        return dict(json.loads(self.record["profile"]))

    @cached_property
    def origin(self) -> tuple[object, ...] | None:
        return origin_of(self.record)

    @property
    def n_summed(self) -> int:
        """The rows in its sums. In a series, those are the steps that have a past."""
        return stored_sums.n_rows_in(self.read("tiles"))

    def read(self, table: str) -> pa.Table:
        return self.folder.read(table, self.record)

    def summary(self) -> Summary:
        """Read all but its sample."""
        segments, counted = stored_sums.segments_from(self.read("tiles"), self.plan.segment), None
        if self.plan.is_series:
            counted, segments = series_from_table(self.read("series"), segments)
        columns, notices = json.loads(self.record["columns"]), tuple(notices_in(self.record))
        return Summary(
            self.plan,
            segments,
            counted=counted,
            folds=folds_from_table(self.read("folds")),
            left_out=columns["left_out"],
            orders=columns["orders"],
            notices=notices,
        )

    def last_steps(self) -> LastSteps | None:
        return last_steps_in(self.read("series")) if self.record["sample_rows"] else None

    def sample(self, n_rows: int) -> Sample:
        """That was drawn from so many rows."""
        return upgraded_sample(self.record, stored_sample.from_table(self.read("sample"), n_rows))

    def __str__(self) -> str:
        as_of = self.record["as_of"]
        return f"{time_text(as_of) if as_of else self.record['slice_id']} in {self.folder.root}"


def slice_contents(summary: Summary) -> tuple[dict[str, pa.Table], Record]:
    """Make the tables of a slice, and those columns of its record that describe the rows."""
    margins, sample, counted = summary.margins, summary.sample, summary.counted
    tables = plan_to_tables(summary.plan) | {
        "tiles": stored_sums.segments_to_table(summary.segments),
        "series": series_to_table(counted, summary.segments, summary.last_steps)
        if counted
        else schemas.ARRAYS.empty_table(),
        "folds": folds_to_table(summary.folds),
        "sample": stored_sample.to_table(sample and stored_sample.hashed(sample, summary.left_out)),
    }
    columns = {
        "left_out": {**summary.left_out, **dict.fromkeys(sorted(summary.identifiers), "identifier")},
        "orders": {  # with only the levels that the slice stores
            name: [level for level in order if (name, level) in margins.position]
            for name, order in summary.orders.items()
        },
    }
    return tables, notices_to_record(summary.notices) | {
        "n_rows": margins.n_rows,
        "step": summary.plan.step and str(summary.plan.step),
        "columns": json.dumps(columns | margins.kinds()),
        "sample_rows": len(sample.rows) if sample else 0,
        "profile": json.dumps(profile_of(summary.statistics)),
    }


def empty_contents() -> tuple[dict[str, pa.Table], Record]:
    """Those of a day that has no rows."""
    columns = json.dumps({"left_out": {}, "orders": {}, "numeric": [], "categorical": []})
    record = notices_to_record([]) | {"n_rows": 0, "columns": columns, "sample_rows": 0, "profile": "{}"}
    return {name: schema.empty_table() for name, schema in Slices.schemas.items()}, record


def day_of(record: Record) -> date | None:
    as_of: datetime | None = record["as_of"]
    return as_of.date() if as_of else None


def time_text(as_of: datetime) -> str:
    """As --as-of takes it, with no time of day for a midnight."""
    return as_of.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")


def in_order(record: Record) -> tuple[float, str]:
    return record["as_of"].timestamp() if record["as_of"] else -math.inf, record["slice_id"]
