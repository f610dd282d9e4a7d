"""Saved statistics: one slice a day, merged when a fit asks for them."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta, timezone
from functools import partial
from typing import Any, ClassVar

from elemspark import schemas
from elemspark.errors import InputError, listing
from elemspark.lake.store import Record, Store
from elemspark.statistics import saved_sample, stored
from elemspark.statistics.margins import Margins, mixed_kinds
from elemspark.statistics.pairs import Statistics
from elemspark.statistics.sample import Sample, sample_size
from elemspark.statistics.segmented import Segments
from elemspark.statistics.spelling import spelled_like

RANKED = ("rank", "curves")
KINDS = ("numeric", "categorical")

# The settings that shape a scan, each with what of it must agree among slices.
_ALIKE: dict[str, Callable[[Any], object]] = {
    "missing": lambda policy: policy == "drop",
    "transform": lambda transform: transform == "clr",
    "long": bool,
    "time": bool,
    "entity": bool,
    "lags": str,
    "every": str,
    "by": lambda name: name and name.lower(),
    "weights": bool,
}


class Slices(Store):
    what = "folder of statistics"
    remaking = "summarise that day again"
    key = "slice_id"
    record_folder = "slices"
    record_schema = schemas.SLICES
    schemas: ClassVar = {
        "tiles": stored.TILES,
        "quantiles": schemas.TABLES["quantiles"],
        "sample": saved_sample.SAMPLE,
        "series": schemas.SERIES,
    }
    # Sums neither repeat nor compress, and the minimum of a binary cell says nothing.
    write_options: ClassVar = {"use_dictionary": False, "write_statistics": False, "write_batch_size": 1}

    def current(self) -> dict[date | None, Record]:
        """The newest slice of each UTC day, and the newest with no date."""
        return {day_of(record): record for record in self.records()}

    def beyond(self, keep: int) -> list[str]:
        """The slices that were replaced, or whose day is not among the last `keep`.

        The oldest come first, so that a reader beside their removal never sees a hole or a replaced slice.
        """
        records = self.records()
        current = {day_of(record): record["slice_id"] for record in records}
        kept = {current.get(day) for day in [None, *sorted(day for day in current if day)[-keep:]]}
        return [one["slice_id"] for one in sorted(records, key=in_order) if one["slice_id"] not in kept]


Sources = list[tuple[Slices, Record]]


@dataclass(frozen=True)
class Chosen:
    """Slices that can be merged. `shaped_by` has the settings of their scans that a run must record."""

    sources: Sources
    shaped_by: Mapping[str, Any]
    notices: list[str]

    @property
    def is_long(self) -> bool:
        return bool(self.shaped_by["long"])


@dataclass(frozen=True)
class Merged:
    statistics: Statistics
    chosen: Chosen
    segments: Segments | None = None

    def parts(self) -> Iterator[Statistics]:
        """Each slice again, spelled like their sum."""
        for folder, record in self.chosen.sources:
            part = stored.from_table(folder.read("tiles", record))
            yield comparable(self.statistics, part, self.chosen.is_long)[1]


def joined_sample(
    sources: Sources, margins: Margins, asked: int, long: bool, sizes: Sequence[int] = ()
) -> Sample | None:
    """An equal share of every slice's rows, if they all kept some. `margins` are those of their sums.

    `sizes` has the rows that each sample was drawn from, where those are not the record's.
    """
    if not all(record["sample_rows"] for _, record in sources):
        return None
    size = sample_size(asked, len(margins.numeric), len(margins.categorical))
    sized = list(zip(sources, sizes or [record["n_rows"] for _, record in sources], strict=True))
    share = min(size / margins.n_rows, *(record["sample_rows"] / n_rows for (_, record), n_rows in sized))
    samples = (
        saved_sample.from_table(folder.read("sample", record), n_rows) for (folder, record), n_rows in sized
    )
    return saved_sample.joined(samples, margins, share, long)


def day_of(record: Record) -> date | None:
    as_of: datetime | None = record["as_of"]
    return as_of.date() if as_of else None


def in_order(record: Record) -> tuple[date, str]:
    return day_of(record) or date.min, record["slice_id"]


def comparable(first: Statistics, second: Statistics, long: bool) -> tuple[Statistics, Statistics]:
    """Two scans of one table, with their columns matched up.

    In the long form names are data, and stay as they are; a variable that one scan never saw is zero there.
    """
    if long:
        return first.with_zero_columns(second.margins.numeric), second.with_zero_columns(
            first.margins.numeric
        )
    return first, spelled_like(second, first.margins)


def chosen_slices(
    folders: Sequence[Slices], as_of: datetime | None = None, window: int | None = None
) -> Chosen:
    """The slices up to the day of `as_of`, and only those of the last `window` days if that is given."""
    sources, notices = _chosen(folders, as_of, window)
    records = [record for _, record in sources]
    if obstacle := merging_obstacle(records):
        raise InputError(obstacle)
    return Chosen(sources, {name: _scan(records[-1]).get(name) for name in _ALIKE}, notices)


def merging_obstacle(records: Sequence[Record]) -> str | None:
    """Why these slices cannot be merged, as far as their records tell. One may have only its `settings`."""
    scans = [_scan(record) for record in records]
    if len(scans) > 1 and (ranked := {scan["transform"] for scan in scans} & set(RANKED)):
        return (
            f"Statistics made with --transform {min(ranked)} cannot be merged, because each slice was ranked "
            "on its own. Fit one slice, or fit the rows themselves."
        )
    for name, kind in _ALIKE.items():
        if len({kind(scan.get(name)) for scan in scans}) > 1:
            return f"The slices were made with different --{name} settings. Summarise them alike."
    if len({frozenset(scan.get("adjust", ())) for scan in scans if scan["transform"] == "clr"}) > 1:
        return "The slices were made with --transform clr and different --adjust. Summarise them alike."
    if len(steps := {str(record["step"]).split()[0] for record in records if "step" in record}) > 1:
        return f"The slices have different steps: {listing(sorted(steps))}. Summarise them with one --every."
    columns = [json.loads(record.get("columns", "{}")) for record in records]
    numeric, categorical = ({name for one in columns for name in one.get(kind, ())} for kind in KINDS)
    return mixed_kinds(min(both)) if (both := numeric & categorical) else None


def _scan(record: Record) -> dict[str, Any]:
    scan: dict[str, Any] = json.loads(record["settings"])
    lags = (1 if scan["lags"] is None else scan["lags"]) if scan.get("time") else None
    return scan | {"long": tuple(scan["long"]), "lags": lags}


def merged(chosen: Chosen) -> Merged:
    total, segments = None, None
    for folder, record in chosen.sources:  # one at a time, so memory does not grow with the window
        table = folder.read("tiles", record)
        own = stored.segments_from(table, chosen.shaped_by["by"]) if chosen.shaped_by["by"] else None
        part = own.total() if own else stored.from_table(table)
        total = Statistics.merge(*comparable(total, part, chosen.is_long)) if total else part
        if own:
            own = own.changed(partial(spelled_like, known=total.margins))
            segments = segments.merge(own) if segments else own
    assert total is not None
    return Merged(total, chosen, segments)


def _chosen(
    folders: Sequence[Slices], as_of: datetime | None, n_days: int | None
) -> tuple[Sources, list[str]]:
    end = (as_of or datetime.now(timezone.utc)).date()
    window = [end - timedelta(days=back) for back in range(min(n_days or 0, 36_500))]
    chosen, notices = {}, []
    for folder in folders:
        current = folder.current()
        if not current:
            raise InputError(
                f"{folder.root} holds no statistics. Check the path, or run `elemspark summarize` first."
            )
        for day, record in current.items():
            wanted = day in window if window else not (day and as_of) or day <= end
            if wanted:
                # The same rows of the same day may have been saved to two folders, or one folder named twice.
                where = json.loads(record["settings"])["where"]
                chosen[day, tuple(record["inputs"]) or record["slice_id"], where, record["n_rows"]] = (
                    folder,
                    record,
                )
        if window and None in current:
            notices.append(f"The slice with no date in {folder.root} lies in no window, and was left out.")
        if absent := [day.isoformat() for day in reversed(window) if day not in current]:
            notices.append(
                f"{folder.root} has no slice for {len(absent)} of the {len(window)} days: "
                f"{listing(absent, 10)}."
            )
    if not chosen:
        span = f"the {len(window)} days " if window else ""
        raise InputError(
            f"No slice lies in {span}up to {end}. Change --as-of or --window, or summarise those days."
        )
    return sorted(chosen.values(), key=lambda pair: in_order(pair[1])), notices
