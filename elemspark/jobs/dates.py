"""Find when a table's rows lie, in a pass over the one column that dates them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pyarrow as pa

from elemspark.engines.base import Rows
from elemspark.plan.step import DAY, Step
from elemspark.summaries.periods import MOST_SPANS, Spanning
from elemspark.table.columns import Layout
from elemspark.table.dating import Dating
from elemspark.table.decode import Decoder
from elemspark.table.time_index import TimeIndex, as_dates, in_either_order
from elemspark.table.types import plain
from elemspark.util.arrays import Floats
from elemspark.util.errors import InputError, listing


def spans_of(rows: Rows, clock: TimeIndex) -> Floats:
    """(spans, 3) As `Spanning` gives them."""
    return rows.aggregate(
        Spanning(), Decoder(Layout((), {}), placed=clock.needs_places, time_index=clock)
    ).get((), np.zeros((0, 3)))


def clock_and_spans(rows: Rows, column: str, every: Step | None) -> tuple[TimeIndex, Floats]:
    """Also find how the times are written, as a series' survey does."""
    clock = TimeIndex(column, every=every).within(rows.schema.names)

    def look(clock: TimeIndex) -> tuple[TimeIndex, Floats]:
        return clock, spans_of(rows, clock)

    if clock.needs_places or clock.is_dated(rows.schema) or (every and not every.dated):
        return in_either_order(look, clock)
    plain_clock, spans = look(replace(clock, every=None))
    seen = spans[~np.isnan(spans[:, 0])]
    return (as_dates(look, clock, seen[0, 0], seen[-1, 1]) if len(seen) else None) or (plain_clock, spans)


def date_columns(layout: Layout, entity: str | None, rows: Rows) -> list[str]:
    """Those that could date a table's rows. One may have served as their `entity`."""
    dates = [name for name, why in layout.left_out.items() if why == "date"]
    return [*dates, entity] if entity and entity in rows.schema.names and _is_date(rows, entity) else dates


def date_column(layout: Layout, entity: str | None, rows: Rows) -> str | None:
    """The one of `date_columns`, if there is one."""
    dates = date_columns(layout, entity, rows)
    if len(dates) > 1:
        raise InputError(f"The rows could be put in the order of {listing(dates)}. Name one in --by-day.")
    return dates[0] if dates else None


def clock_of(rows: Rows, column: str) -> TimeIndex:
    """For a column of dates. Only text needs a pass."""
    return TimeIndex(column) if _is_date(rows, column) else clock_and_spans(rows, column, None)[0]


def _is_date(rows: Rows, name: str) -> bool:
    return bool(pa.types.is_temporal(plain(rows.schema.field(name).type)))


def require_dates(rows: Rows, clock: TimeIndex, flag: str) -> None:
    if not clock.is_dated(rows.schema):
        raise InputError(
            f"{flag} counts days, but {clock.time!r} holds plain numbers. Remove it, or have the rows dated "
            "by a column of dates, of times, or of seconds since 1970."
        )


def days_of(rows: Rows, column: str) -> tuple[Dating, int]:
    """Make a period of each UTC day that has rows. Also count the rows with no date."""
    clock, spans = clock_and_spans(rows, column, Step(DAY, True))
    if len(spans):
        require_dates(rows, clock, "--by-day")
    days = spans[~np.isnan(spans[:, 0])]
    if (days[:, 0] < days[:, 1]).any():
        raise InputError(
            f"--by-day finds more than {MOST_SPANS:,} days in {column!r}, the limit. Choose fewer with "
            "--where."
        )
    return Dating(clock, days[:, :2] + [0, DAY]), int(spans[len(days) :, 2].sum())
