"""Save one scan's statistics as a slice, or as a slice for each day."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from elemspark.engines.base import Engine
from elemspark.jobs.dates import days_of
from elemspark.jobs.launch import on_engine
from elemspark.jobs.opening import Table, no_rows
from elemspark.jobs.planning import Planning, expected_plan
from elemspark.jobs.record import RunLog
from elemspark.jobs.slicing import concealed_slice, folded, scanned_slices
from elemspark.lake.slices import Slice, Slices, empty_contents, in_order, key_of, slice_contents, time_text
from elemspark.lake.store import Attempt
from elemspark.lake.window import merging_obstacle, mixed_columns
from elemspark.model.schemas import Record
from elemspark.options.settings import Settings
from elemspark.plan.decision import Decision
from elemspark.plan.plan import unlike_flags
from elemspark.summaries.summary import Summary
from elemspark.util.errors import InputError, NoRows
from elemspark.util.notices import Notice, notice_on
from elemspark.util.redaction import LEAST_ROWS

Warn = Callable[[Notice], None]
_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)


@dataclass(frozen=True)
class Summarized:
    """The `records` of the new slices, in order; the ids that they replace; and the identifiers left out."""

    records: list[Record]
    replaced: list[str]
    withheld: list[str] = field(default_factory=list)
    decisions: Sequence[Decision] = ()


def summarize(data: Any, settings: Settings, out: str, warn: Warn) -> Summarized:
    """`warn` hears how the slices stand to the folder's others: before the scan, where the flags show it."""

    if settings.by_day and (settings.as_of or settings.key):
        raise InputError(
            "--by-day names each slice by its day, so it cannot go with --as-of or --key. Remove one."
        )

    def job(engine: Engine) -> Summarized:
        with Slices(*engine.locate(out)).attempt() as attempt:
            return _Saving(engine, data, settings, attempt, warn).run()

    return on_engine(job, settings, data, [out])


class _Saving:
    """The first slice is committed by the `attempt` that has shown the folder to be writable."""

    def __init__(self, engine: Engine, data: Any, settings: Settings, attempt: Attempt, warn: Warn) -> None:
        assert isinstance(attempt.store, Slices)
        self.engine, self.data, self.settings, self.attempt, self.warn = engine, data, settings, attempt, warn
        self.slices, self.log = attempt.store, RunLog(engine=engine.name)
        (origin := RunLog(engine=engine.name)).note_input(engine, data)
        self.about = origin.origin | {"as_of": settings.as_of, "settings": settings.recorded()}
        self.key, self.current = key_of(self.about | {"slice_id": attempt.id}), self.slices.current()
        self.others = [record for key, record in self.current.items() if key != self.key and record["n_rows"]]
        self.latest = [Slice.from_record(self.slices, record) for record in self.others[-1:]]

    def run(self) -> Summarized:
        settings, plans = self.settings, [stored.plan for stored in self.latest]
        inherited = plans[0] if plans else None
        if obstacle := merging_obstacle([*plans, expected_plan(settings, inherited)], unlike=unlike_flags):
            self.warn(Notice("will_not_merge", values={"obstacle": obstacle}))
        try:
            earlier_rows = sum(record["n_rows"] for record in self.others)
            numbers = json.loads(self.latest[0].record["columns"])["numeric"] if self.latest else ()
            planning = Planning(self.engine, self.data, settings, self.log, inherited, earlier_rows, numbers)
            by_time = planning.run(lambda table: self._scanned(planning, table))
        except NoRows:
            if settings.by_day or not (settings.as_of or settings.key):
                raise
            self.warn(Notice("empty_slice"))
            tables, record = empty_contents()
            return Summarized([self.attempt.commit(tables, record | self.about)], self._replaced([self.key]))
        planned_in = self.latest[0].record["planned_in"] if planning.inherited else self.attempt.id
        self.about |= self.log.origin | {
            "planned_in": planned_in,
            "entity_is_open": settings.leaves_open("entity"),
        }
        records, withheld = list[Record](), set[str]()
        for as_of, scanned in by_time.items():
            summary = folded(concealed_slice(scanned, settings), scanned, settings)
            records.append(self._committed(summary, as_of, is_first=not records))
            withheld |= summary.identifiers
        if not obstacle and (planning.inherited or not inherited):
            self._warn_of_others(summary, records[-1])
        replaced = self._replaced([key_of(record) for record in records])
        if not (replaced or settings.key or records[0]["as_of"]) and any(
            not other["as_of"] for other in self.others
        ):
            self.warn(Notice("adds_to_undated"))
        return Summarized(records, replaced, sorted(withheld), summary.plan.decisions)

    def _scanned(self, planning: Planning, table: Table) -> dict[datetime | None, Summary]:
        settings, table = self.settings, self._with_past(table)
        if not table.date_column:
            [summary] = scanned_slices(self.engine, table, settings, self.log).values()
            return {settings.as_of: planning.check(summary)}
        dating, n_undated = days_of(table.rows, table.date_column)
        if not len(dating.bounds):
            raise no_rows(table.plan, bool(settings.where))
        by_period = scanned_slices(self.engine, replace(table, dating=dating), settings, self.log)
        days = {
            period: _EPOCH + timedelta(microseconds=dating.bounds[period, 0]) for period in sorted(by_period)
        }
        least = 1 if settings.keep_sample else LEAST_ROWS
        small = [
            i for i, one in by_period.items() if not one.segments.parts or one.segments.margins.n_rows < least
        ]
        if len(small) == len(by_period):
            raise InputError(
                "No day has enough rows for a slice of its own. Remove --by-day, or use `elemspark update`."
            )
        planning.check_each([by_period[period] for period in days if period not in small])
        for notice in notice_on("missing_keys", [table.date_column] * bool(n_undated), n_rows=n_undated):
            self.warn(notice)
        if small:
            self.warn(
                Notice("small_days", values={"days": [time_text(days[period]) for period in sorted(small)]})
            )
        return {day: by_period[period] for period, day in days.items() if period not in small}

    def _with_past(self, table: Table) -> Table:
        """The slice before this one may have kept its last steps."""
        as_of = self.settings.as_of
        earlier = [one for one in self.others if not (as_of and one["as_of"] and one["as_of"] > as_of)]
        if not (table.plan.time and earlier):
            return table
        return replace(table, past=Slice.from_record(self.slices, max(earlier, key=in_order)).last_steps())

    def _committed(self, summary: Summary, as_of: datetime | None, is_first: bool) -> Record:
        tables, record = slice_contents(summary)
        record |= self.about | {"as_of": as_of}
        if is_first:
            return self.attempt.commit(tables, record)
        with self.slices.attempt() as attempt:
            return attempt.commit(tables, record)

    def _replaced(self, keys: Sequence[Any]) -> list[str]:
        return [self.current[key]["slice_id"] for key in keys if key in self.current]

    def _warn_of_others(self, summary: Summary, record: Record) -> None:
        mixed = mixed_columns([*(stored.record for stored in self.latest), record])
        if obstacle := merging_obstacle([*(stored.plan for stored in self.latest), summary.plan], mixed):
            self.warn(Notice("will_not_merge", values={"obstacle": obstacle}))
