"""Find when a table's rows lie, in a pass over the one column that dates them."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from elemspark.engines.base import Rows
from elemspark.jobs.ordering import in_either_order
from elemspark.plan.step import DAY, Step
from elemspark.summaries.periods import MOST_SPANS, Spanning
from elemspark.table.columns import Layout
from elemspark.table.dating import Dating
from elemspark.table.decode import Decoder
from elemspark.table.time_index import TimeIndex, epoch_unit
from elemspark.table.types import is_number, plain
from elemspark.util.arrays import Floats
from elemspark.util.errors import InputError


def spans_of(rows: Rows, clock: TimeIndex) -> Floats:
    """(spans, 3) As `Spanning` gives them."""
    return rows.aggregate(Spanning(), Decoder(Layout((), {}), time_index=clock)).get((), np.zeros((0, 3)))


def clock_and_spans(rows: Rows, column: str, every: Step | None) -> tuple[TimeIndex, Floats]:
    """Also find how the times are written, as a series' survey does."""
    clock = TimeIndex(column, every=every)
    if is_number(plain(rows.schema.field(column).type)) and not (every and not every.dated):
        spans = spans_of(rows, replace(clock, every=None))
        if not (len(spans) and (unit := epoch_unit(spans[0, 0]))):
            return replace(clock, every=None), spans
        clock = replace(clock, unit=unit)
    return in_either_order(lambda clock: (clock, spans_of(rows, clock)), clock)


def require_dates(rows: Rows, clock: TimeIndex, flag: str) -> None:
    if is_number(plain(rows.schema.field(clock.time).type)) and not clock.unit:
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
