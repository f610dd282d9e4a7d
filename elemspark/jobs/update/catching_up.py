"""Bring a ledger up to a snapshot of its table, by scanning what no part covers."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timezone
from typing import Any

import numpy as np

from elemspark.engines.base import Engine
from elemspark.estimation.diagnostics import in_series
from elemspark.jobs.opening import Table
from elemspark.jobs.planning import Planning, outline
from elemspark.jobs.record import RunLog
from elemspark.jobs.slicing import scanned_slices
from elemspark.jobs.update.lots import Opened, clock_for, lots_of, part_rows
from elemspark.jobs.update.saving import AMPLE_ROWS, saved_parts
from elemspark.lake.following.ledger import ALL_TIME, Ledger, Lot
from elemspark.lake.following.state import State
from elemspark.lake.following.totals import Totals
from elemspark.lake.merging import merged_in_turn
from elemspark.lake.window import merging_obstacle
from elemspark.model.variables import with_identifiers
from elemspark.options.settings import Settings
from elemspark.plan.step import DAY
from elemspark.profiling.thresholds import YOUNG_ROWS
from elemspark.sources.snapshots import Snapshot
from elemspark.summaries.summary import Summary
from elemspark.table.dating import Dating
from elemspark.util.arrays import Floats
from elemspark.util.errors import InputError, NoRows

_REPLANNED_CELLS = 2**24  # up to which a table that has grown is planned again in any case


def window_of(settings: Settings) -> tuple[float, float]:
    """In microseconds: the whole UTC days up to that of --as-of."""
    if not settings.window:
        return ALL_TIME
    stop = ((settings.as_of or datetime.now(timezone.utc)).timestamp() * 1e6 // DAY + 1) * DAY
    return stop - settings.window * DAY, stop


@dataclass
class CatchingUp:
    engine: Engine
    settings: Settings
    log: RunLog
    state: State
    n_scanned: int = 0
    arrivals: list[Any] = field(default_factory=list)  # tables of the files that an earlier ledger lacked
    scanned: list[Summary] = field(default_factory=list)  # by the last scan

    def to(self, snapshot: Snapshot, ledger: Ledger) -> tuple[Ledger, list[Summary]]:
        """Also give the summaries that were not saved, as they are too few rows yet. They have no part."""
        ledger = ledger.with_files(snapshot.sizes).within(window_of(self.settings)).ready_to_scan()
        new = snapshot.sizes.keys() - ledger.files
        if not (files := new or ledger.files_in(ledger.gaps())):
            return ledger, []
        if new and ledger.plan:
            self.arrivals.append(snapshot.only(new))
        earlier_rows = YOUNG_ROWS + 1 if ledger.plan else None
        try:
            planning = Planning(
                self.engine, snapshot.only(files), self.settings, self.log, ledger.plan, earlier_rows
            )
        except NoRows:  # as in a text file that has only its header
            if not (new and ledger.plan):
                raise
            return self.to(snapshot, ledger.with_lots([Lot(frozenset(new), np.zeros((0, 3)))]))

        def work(table: Table) -> tuple[Ledger, Floats, dict[int, Summary]]:
            opened, grown = (
                Opened(self.engine, self.settings, snapshot, files, table, planning.decisions),
                ledger,
            )
            if new:
                grown = grown if ledger.plan else replace(grown, plan=table.plan)
                clock, lots = lots_of(opened, ledger, ledger.clock if ledger.plan else clock_for(opened))
                grown = replace(grown, clock=clock).with_lots(lots).ready_to_scan()
            cuts = grown.cuts(part_rows(table, grown, self.settings))
            scanned = self._scanned(opened, grown, cuts)
            if not ledger.plan:
                planning.check_each([summary for summary in scanned.values() if summary.segments.parts])
            return grown, cuts, scanned

        grown, cuts, scanned = planning.run(work)
        self.scanned = list(scanned.values())
        self.n_scanned += sum(summary.margins.n_rows for summary in scanned.values())
        n_new = sum(lot.spans[:, 2].sum() for lot in grown.lots if lot.files <= new) if ledger.plan else 0
        grown = self._with_plan(grown, list(scanned.values()), is_first=not ledger.plan)
        with self.log.stage("save"):
            return saved_parts(self.state, self.settings, grown, cuts, scanned, n_new)

    def total(self, ledger: Ledger, unsaved: list[Summary]) -> tuple[Ledger, Summary]:
        with self.log.stage("merge"):
            totals = Totals(dict(ledger.totals), self.state.load, self.state.save)
            ids = [part.slice_id for part in ledger.parts if part.slice_id]
            if not (summaries := [totals.of_all(ids, self.state.n_new(ids)), *unsaved] if ids else unsaved):
                days = f" in the last {self.settings.window} days" if self.settings.window else ""
                raise NoRows(f"The input has no rows{days}. Check any --where, --window and --as-of.")
            total = merged_in_turn(summaries)
        if not total.segments.parts:
            raise in_series.too_short(total.plan)
        notices = {(notice.code, *notice.columns): notice for notice in total.notices}
        total = replace(total, identifiers=ledger.identifiers, notices=tuple(notices.values()))
        return replace(
            ledger, totals=totals.saved if ids else {}
        ), total if self.settings.sample else replace(total, folds={})

    def needs_new_plan(self, snapshot: Snapshot, total: Summary) -> bool:
        """Of a table that has grown a lot since it was planned."""
        if total.margins.n_rows * len(total.margins.numeric + total.margins.categorical) <= _REPLANNED_CELLS:
            return True
        planning = Planning(self.engine, snapshot.only(snapshot.sizes), self.settings, self.log)
        keys = [
            {made for made in outline(one) if made[1] == "role"}
            for one in (planning.decisions, total.plan.decisions)
        ]
        return not keys[0] <= keys[1]

    def _scanned(self, opened: Opened, ledger: Ledger, cuts: Floats) -> dict[int, Summary]:
        """Give the sums of each cut that has rows."""
        scans = [cuts] if ledger.clock and len(cuts) else np.split(cuts, range(1, len(cuts)))[: len(cuts)]
        scanned = {}
        for first, stretches in enumerate(scans):
            with_past = np.maximum(stretches - [ledger.reach, 0], ledger.window[0])
            table = opened.table_of(ledger.files_in(with_past), ledger, with_past)
            dating = Dating(ledger.clock, stretches) if ledger.clock else None
            with suppress(NoRows):
                by_period = scanned_slices(
                    self.engine, replace(table, dating=dating), self.settings, self.log
                )
                for period, summary in sorted(by_period.items()):
                    plan = replace(summary.plan, named=opened.table.plan.named)
                    scanned[first + period] = replace(
                        summary, plan=plan, identifiers=summary.identifiers | ledger.identifiers
                    )
        return scanned

    def _with_plan(self, ledger: Ledger, scanned: list[Summary], is_first: bool) -> Ledger:
        assert ledger.plan
        if not scanned:
            return ledger
        if not is_first:
            if obstacle := merging_obstacle([ledger.plan, *(summary.plan for summary in scanned)]):
                raise InputError(obstacle)
            return replace(ledger, plan=scanned[-1].plan)
        largest = with_identifiers(
            max(scanned, key=lambda summary: summary.margins.n_rows), self.settings.max_levels
        )
        n_rows = sum(summary.margins.n_rows for summary in scanned)
        categories = (
            frozenset(largest.margins.categorical if n_rows >= AMPLE_ROWS else ()) - largest.identifiers
        )
        return replace(
            ledger,
            plan=largest.plan,
            planned_rows=n_rows,
            categories=categories,
            identifiers=largest.identifiers,
        )
