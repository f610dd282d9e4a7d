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
from elemspark.lake.store import Record, Store, is_misdated
from elemspark.lake.upgrade import replaces_its_whole_day, slice_plan, upgraded_sample, upgraded_slice
from elemspark.model import schemas
from elemspark.plan.plan import Plan
from elemspark.summaries.likeness import Profile
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.sample import Sample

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
        "series": schemas.SERIES,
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
        days = sorted({day for one in current if (day := day_of(one)) and not is_misdated(one)})
        kept = {one["slice_id"] for one in current if day_of(one) not in days[:-keep]}
        by_day = sorted(records, key=lambda one: (day_of(one) or date.min, one["slice_id"]))
        return [one["slice_id"] for one in by_day if one["slice_id"] not in kept]


def key_of(record: Record) -> Key:
    """A later slice with the same key replaces it: its time, or else its input, or else nothing."""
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

    def read(self, table: str) -> pa.Table:
        return self.folder.read(table, self.record)

    def statistics(self) -> Statistics:
        """Of all its segments together."""
        tiles, by = self.read("tiles"), self.plan.segment
        return stored_sums.segments_from(tiles, by).total() if by else stored_sums.from_table(tiles)

    def sample(self, n_rows: int) -> Sample:
        """That was drawn from so many rows."""
        return upgraded_sample(self.record, stored_sample.from_table(self.read("sample"), n_rows))

    def __str__(self) -> str:
        as_of = self.record["as_of"]
        return f"{time_text(as_of) if as_of else self.record['slice_id']} in {self.folder.root}"


def day_of(record: Record) -> date | None:
    as_of: datetime | None = record["as_of"]
    return as_of.date() if as_of else None


def time_text(as_of: datetime) -> str:
    """As --as-of takes it, with no time of day for a midnight."""
    return as_of.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")


def in_order(record: Record) -> tuple[float, str]:
    return record["as_of"].timestamp() if record["as_of"] else -math.inf, record["slice_id"]
