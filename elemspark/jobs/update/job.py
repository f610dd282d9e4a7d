"""One update, from the lake's last ledger to a new ledger and a new run.

A ledger is right by itself for the files that it lists, so no lock is needed. It is committed before its run,
and an update that finds the run absent publishes it. One that another has overtaken starts again.
"""

from __future__ import annotations

import hashlib
import json
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from elemspark.engines.base import Engine
from elemspark.jobs.fit import estimated
from elemspark.jobs.launch import on_engine
from elemspark.jobs.opening import reading_of
from elemspark.jobs.record import RunLog, published
from elemspark.jobs.update.catching_up import CatchingUp, window_of
from elemspark.jobs.update.watching import with_alarms, with_sample
from elemspark.lake.following.ledger import Ledger
from elemspark.lake.following.state import State
from elemspark.lake.runs import Lake
from elemspark.lake.store import Attempt, Pruned, despite_pruning
from elemspark.model.model import Model
from elemspark.monitoring.calibrating import calibrated, reads_alike
from elemspark.monitoring.episodes import Tally
from elemspark.options.plan_file import read_plan_file
from elemspark.options.settings import (
    ALARM_SETTINGS,
    ENGINE_SETTINGS,
    SUMMARIZE_SETTINGS,
    UPDATE_SETTINGS,
    Settings,
)
from elemspark.profiling.thresholds import OUTGROWN
from elemspark.sources.snapshots import Snapshot
from elemspark.summaries.likeness import have_one_signature, signature_of
from elemspark.summaries.summary import Summary
from elemspark.util.errors import InputError, NeedsSpark, NoRows

_IDLE = (*ENGINE_SETTINGS, "reader", "memory", "as_of", *ALARM_SETTINGS)  # the settings that change no result
_MOST_COMPACTIONS = 8  # that are followed one by one. After more, the files that they wrote are scanned


@dataclass(frozen=True)
class Updated:
    """The run that has the table's present rows, in the `lake`; and whether this update published it."""

    model: Model
    lake: str
    is_new: bool
    n_scanned: int = 0
    tally: Tally | None = None  # of the new rows' alarms


def update(data: str, settings: Settings, out: str, n_kept: int | None = None) -> Updated:
    """Afterwards the lake has only its last `n_kept` runs, if that is given."""

    def job(engine: Engine) -> Updated:
        try:
            with (lake := Lake(*engine.locate(out))).attempt() as attempt:
                updated = _Update(engine, data, settings, attempt).run()
        except NeedsSpark as need:
            if engine.name == "local":
                raise
            raise InputError(
                f"`update` cannot tell which rows are new, as {need.reason}. Use `summarize` for each day's "
                "rows, and then `fit --stats`."
            ) from need
        for run_id in lake.beyond(n_kept) if n_kept else ():
            lake.remove(run_id)
        return updated

    return despite_pruning(lambda: on_engine(job, settings, data, [out]))


class _Update:
    def __init__(self, engine: Engine, data: str, settings: Settings, attempt: Attempt) -> None:
        assert isinstance(attempt.store, Lake)
        self.settings, self.attempt, self.lake, self.log = (
            settings,
            attempt,
            attempt.store,
            RunLog(engine=engine.name),
        )
        self.log.note_input(engine, data)
        self.state = State(self.lake, attempt.id)
        with self.log.stage("read"):
            self.snapshot = engine.snapshot(data, reading_of(settings))
        self.catching_up = CatchingUp(engine, settings, self.log, self.state)
        self.reading = _digest(
            settings, {*SUMMARIZE_SETTINGS, "factors"}, settings.is_planned, bool(settings.window)
        )

    def run(self) -> Updated:
        known, fitting = self.state.ledger, _digest(self.settings, UPDATE_SETTINGS)
        is_published = known and known.fitting == fitting and known.run_id in self.lake.committed()
        if known and (known.reading != self.reading or not known.columns <= self.snapshot.columns):
            known = None
        ledger, is_same = self._past_compactions(known) if known else (None, False)
        total, signature = None, list[float]()
        if not (ledger and is_published and is_same and self._has_nothing_new(ledger)):
            ledger, total = self._caught_up(ledger)
            signature = signature_of(total.statistics)
            is_same = bool(known and is_published and have_one_signature(signature, known.signature))
        if known and is_published and is_same:
            if total or ledger.version != known.version:
                self._commit(replace(ledger, run_id=known.run_id, fitting=fitting, signature=known.signature))
            return Updated(self.lake.load(known.run_id), self.lake.root, is_new=False)
        assert total
        model, tally = self._fitted(total, known)
        self._commit(replace(ledger, run_id=self.attempt.id, fitting=fitting, signature=signature))
        return Updated(
            published(model, self.attempt), self.lake.root, True, self.catching_up.n_scanned, tally
        )

    def _fitted(self, total: Summary, known: Ledger | None) -> tuple[Model, Tally | None]:
        """The `known` ledger's run judges the new rows, and lends its thresholds if they are few or odd."""
        earlier = self.lake.load(known.run_id) if known and known.run_id in self.lake.committed() else None
        catching_up, tally = self.catching_up, None
        model = estimated(total, self.settings, self.log)
        if earlier and self.settings.alarm_rate:
            with self.log.stage("score"):
                model, tally = with_alarms(
                    catching_up.engine, model, earlier, catching_up.arrivals, self.settings
                )
        with self.log.stage("calibrate"):
            is_usual = not (earlier and tally and tally.stands_out and reads_alike(earlier, model))
            return calibrated(
                model, with_sample(total, catching_up.scanned if is_usual else ()), earlier
            ), tally

    def _commit(self, ledger: Ledger) -> None:
        self.state.commit(replace(ledger, version=self.snapshot.version, columns=self.snapshot.columns))

    def _has_nothing_new(self, ledger: Ledger) -> bool:
        starts, stops = map(sorted, zip(ledger.window, window_of(self.settings), strict=True))
        return ledger.files == self.snapshot.sizes.keys() and not (
            ledger.has_rows_in(*starts) or ledger.has_rows_in(*stops)
        )

    def _past_compactions(self, known: Ledger) -> tuple[Ledger, bool]:
        """Catch up to just before each, and then rename its files. Also say whether no row came or went.

        Where the log or a file of that time has expired, the files that the compaction wrote count as new.
        """
        log, ledger, is_same = self.snapshot.log, known, True
        compactions = log.compactions(known.version) if log and known.version is not None else []
        with suppress(InputError):
            for versions in compactions if len(compactions) <= _MOST_COMPACTIONS else ():
                assert log
                before, after = (Snapshot.from_log(log, version) for version in versions)
                if ledger.files != before.sizes.keys():
                    ledger, is_same = self.catching_up.to(before, ledger)[0], False
                ledger = ledger.compacted(
                    before.sizes.keys() - after.sizes.keys(), after.sizes.keys() - before.sizes.keys()
                )
        return replace(ledger, version=self.snapshot.version), is_same

    def _caught_up(self, known: Ledger | None) -> tuple[Ledger, Summary]:
        """Start from nothing where the new rows do not suit the plan, or the table has outgrown it.

        So does a tidy table with no time, in which a new file may bring cells of any earlier row.
        """
        catching_up, snapshot, fresh = self.catching_up, self.snapshot, Ledger(self.reading)
        if known is None or (known.plan and known.plan.tidy and not (known.clock or self.settings.window)):
            return catching_up.total(*catching_up.to(snapshot, fresh))
        try:
            ledger, total = catching_up.total(*catching_up.to(snapshot, known))
        except (Pruned, NeedsSpark, NoRows):
            raise
        except InputError:
            return self._caught_up(None)
        if self.settings.plan_file or total.margins.n_rows < OUTGROWN * ledger.planned_rows:
            return ledger, total
        with suppress(InputError):  # the sums so far still hold
            if catching_up.needs_new_plan(snapshot, total):
                return self._caught_up(None)
        return replace(ledger, planned_rows=total.margins.n_rows), total


def _digest(settings: Settings, names: Collection[str], *more: object) -> str:
    """Of the settings among `names` that were given, and of the plan's file."""
    values = json.loads(settings.recorded())
    given = {
        name: values[name]
        for name in sorted(settings.model_fields_set)
        if name in names and name not in _IDLE
    }
    plan = read_plan_file(settings.plan_file) if settings.plan_file else []
    decisions = [
        (made.name, made.decision, made.value, made.knots and made.knots.values.tolist()) for made in plan
    ]
    return hashlib.blake2b(json.dumps([given, decisions, more]).encode(), digest_size=8).hexdigest()
