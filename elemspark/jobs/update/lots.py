"""New files as lots: where their rows lie on the ledger's axis, and how any of a table's files are opened."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone

import numpy as np

from elemspark.engines.base import Engine
from elemspark.jobs.dates import clock_and_spans, date_columns, require_dates, spans_of
from elemspark.jobs.opening import Table, opened_table
from elemspark.jobs.sizing import level_budget
from elemspark.lake.following.ledger import SPANS_A_LOT, Ledger, Lot
from elemspark.options.settings import Settings
from elemspark.plan.decision import ROW_ORDER, Decision
from elemspark.plan.step import SECOND
from elemspark.sources.snapshots import Snapshot
from elemspark.summaries.periods import fewer_spans
from elemspark.table.dating import Dating, Within
from elemspark.table.time_index import TimeIndex
from elemspark.util.arrays import Floats, runs_within
from elemspark.util.errors import InputError, listing

# One scan makes at most about so many parts, of so many cells or more. A change then costs a part's rows.
_MOST_PARTS, _MOST_CENTRED_PARTS, _LEAST_PART_CELLS = 16, 4, 2**24


@dataclass(frozen=True)
class Opened:
    """The `table` of some `files` of a snapshot, under the `decisions` that were made on those."""

    engine: Engine
    settings: Settings
    snapshot: Snapshot
    files: Collection[int]
    table: Table
    decisions: Sequence[Decision]

    @property
    def file_rows(self) -> dict[int, float] | None:
        """About how many rows each file has, if some of them can be read alone."""
        source, keys = self.table.rows.source, [key for key in self.snapshot.sizes if key in self.files]
        if self.table.rows.former_columns:  # a row of a tidy table may have its cells in any of the files
            return None
        if not (source and len(source.files) == len(keys) and self.table.rows.narrowed(lambda same: same)):
            return None
        return {key: sum(file.chunk_rows) for key, file in zip(keys, source.files, strict=True)}

    def rows_of(self, files: Collection[int], column: str | None = None) -> Table:
        """Open other files in the same way. Some of its own keep the columns and types of them all."""
        table, sizes = self.table, self.file_rows
        if column is None or column == table.date_column or column == table.plan.time:
            if set(files) == set(self.files):
                return table
            if sizes and set(files) <= sizes.keys():
                others = frozenset(i for i, key in enumerate(sizes) if key not in files)
                return replace(
                    table,
                    rows=table.rows.narrowed(lambda source: replace(source, pruned=source.pruned | others))
                    or table.rows,
                )
        settings = self.settings.model_copy(update={"by_day": column if column != table.plan.time else None})
        keys = [table.plan.time, table.plan.entity]
        return opened_table(self.engine, self.snapshot.only(files), settings, keys, table.plan.tidy).under(
            self.decisions, settings.lags
        )

    def table_of(self, files: Collection[int], ledger: Ledger, stretches: Floats) -> Table:
        """Open the rows in these stretches, with the ledger's step and its kinds of columns."""
        table = self.rows_of(files, ledger.clock.time if ledger.clock else None)
        rows, layout = table.rows, table.layout
        if ledger.clock and ledger.has_rows_beside(files, stretches):
            fields = map(rows.schema.field, ledger.clock.time_columns)
            term = Within("Within", (*fields, Dating(ledger.clock, stretches)))
            rows = (
                rows.narrowed(lambda source: replace(source, conditions=(*source.conditions, term))) or rows
            )
        if table.plan.is_series:  # where each level would be a cell of the stacked rows
            columns = tuple(
                column for column in layout.columns if ledger.identifiers.isdisjoint(column.variables)
            )
            layout = replace(layout, columns=columns)
        step = ledger.plan and ledger.plan.step
        plan = replace(table.plan, step=step or table.plan.step, named=table.plan.named | ledger.categories)
        return replace(table, rows=rows, layout=layout, plan=plan)


def clock_for(opened: Opened) -> TimeIndex | None:
    """Choose the axis: a series' time, or for a window the column that dates the rows, if one does."""
    table, plan = opened.table, opened.table.plan
    if plan.time and plan.time != ROW_ORDER:
        return TimeIndex(plan.time, every=plan.every)
    if not opened.settings.window:
        return None
    dates = date_columns(table.layout, plan.entity, table.rows)
    dates = (
        [table.date_column]
        if table.date_column
        else [name for name in dates if name in opened.snapshot.partitions] or dates
    )
    if len(dates) > 1:
        raise InputError(f"--window could count the days of {listing(dates)}. Name one in --by-day.")
    return TimeIndex(dates[0]) if dates else None


def lots_of(opened: Opened, ledger: Ledger, clock: TimeIndex | None) -> tuple[TimeIndex | None, list[Lot]]:
    """Group the opened files. The first update also finds how the `clock`'s times are written."""
    table, sizes, groups = opened.table, opened.file_rows, [frozenset(opened.files)]
    if sizes and (clock or not (table.plan.is_series or table.plan.lacks_knots)):
        keys, counts = list(sizes), np.array(list(sizes.values()), np.int64)
        most = max(counts.sum() / _MOST_PARTS, _LEAST_PART_CELLS / max(table.layout.width, 1))
        groups = [frozenset(keys[run]) for run in runs_within(counts, most)]
    if clock is None:
        arrival = (opened.settings.as_of or datetime.now(timezone.utc)).timestamp() * 1e6 // 1
        taken = ledger.spans[:, 0]
        times = np.max(
            taken[(taken >= arrival) & (taken < arrival + SECOND)] + 1, initial=arrival
        ) + np.arange(len(groups))
        n_rows = [sum(map(sizes.__getitem__, group)) if sizes else 1 for group in groups]
        return None, [
            Lot(group, np.array([[time, time, count]]))
            for group, time, count in zip(groups, times, n_rows, strict=True)
        ]
    assert clock.time
    if not ledger.plan:
        clock, spans = clock_and_spans(
            rows := opened.rows_of(opened.files, clock.time).rows, clock.time, clock.every
        )
        if opened.settings.window and len(spans):
            require_dates(rows, clock, "--window")
    by_lot = (
        [spans]
        if len(groups) == 1 and not ledger.plan
        else [spans_of(opened.rows_of(group, clock.time).rows, clock) for group in groups]
    )
    return clock, [
        Lot(group, fewer_spans(spans[~np.isnan(spans[:, 0])], SPANS_A_LOT))
        for group, spans in zip(groups, by_lot, strict=True)
    ]


def part_rows(table: Table, ledger: Ledger, settings: Settings) -> float:
    """The rows that a part should have. Entities lose their means in each, so they get few parts."""
    width = max(table.layout.width, 1) * (table.plan.lags + 1)
    room = level_budget(settings.memory_bytes, table.rows.local_tasks) // (8 * width**2) // 4
    most = _MOST_PARTS if not table.plan.is_centred else _MOST_CENTRED_PARTS if settings.window else 1
    return float(max(ledger.n_rows / np.clip(room, 1, most), _LEAST_PART_CELLS / width, 1))
