"""A table's plan over the course of a job: made from a glance, made again, or given up step by step."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, TypeVar

from elemspark.engines.base import Engine
from elemspark.jobs import infinities
from elemspark.jobs.opening import Table, opened_table
from elemspark.jobs.previews import excerpt_of, glance_at
from elemspark.jobs.record import RunLog
from elemspark.options.plan_file import read_plan_file
from elemspark.options.settings import Settings
from elemspark.plan.applying import with_decisions, with_open_decisions
from elemspark.plan.decision import FLAG, INFINITIES, INHERITED, ROW_ORDER, Decision, followed_by
from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.profiling import precision, transposition
from elemspark.profiling.misled import beyond_knots, findings_of
from elemspark.profiling.planner import OF_CELLS, TOPICS, decisions_from
from elemspark.profiling.preview import Preview, ScanFindings
from elemspark.profiling.revision import finds_more, revisions
from elemspark.profiling.series import Series
from elemspark.profiling.thresholds import LEAST_ROWS, OUTGROWN, YOUNG_ROWS
from elemspark.summaries.summary import Summary
from elemspark.table.tidy import VALUE, column_with
from elemspark.util import progress
from elemspark.util.errors import (
    InputError,
    NeedsSpark,
    NotFinite,
    RepeatedTimes,
    UnknownZone,
    listing,
    nearest,
)
from elemspark.util.names import first_spellings, names_within
from elemspark.util.notices import Notice, notice_on

Outcome = TypeVar("Outcome")


class _PlannedAgain(Exception):
    """The scan has led to another plan, so the work starts over."""


class Planning:
    """Opens a table, and decides what the flags leave open.

    A plan file, or else the `inherited` plan of other rows, takes the place of the rules. Beside an inherited
    one, the rows may still add missing codes and spellings of their own. A slice comes after `earlier_rows`,
    and revises what no longer suits it; after few, it may be planned afresh. A tidy table's lines stay
    rows where its column of values is among the `earlier_numbers`.
    """

    def __init__(
        self,
        engine: Engine,
        data: Any,
        settings: Settings,
        log: RunLog,
        inherited: Plan | None = None,
        earlier_rows: int | None = None,
        earlier_numbers: Collection[str] = (),
    ) -> None:
        self._engine, self._data, self._settings, self._log = engine, data, settings, log
        filed = read_plan_file(path) if (path := settings.plan_file) else []
        tidy = with_decisions(Plan(), filed).tidy if path else (inherited and inherited.tidy) or None
        with log.stage("read"), progress.stage("Opening", 0.02):
            self._table = opened_table(engine, data, settings, tidy=tidy)
            if (found := self._table.plan.tidy) and not tidy and column_with(VALUE, found) in earlier_numbers:
                self._table = opened_table(engine, data, settings, tidy={})
        log.note_table(engine, data, self._table.rows)

        self._topics = {topic for topic in TOPICS if settings.leaves_open(topic)}
        self._earlier_rows, self._revisable = earlier_rows, set[str]()
        self._skipped: list[Decision] = []
        with log.stage("plan"), progress.stage("Planning", 0.02):
            may_revise = inherited and earlier_rows is not None and not settings.plan_file
            self._given = self._applicable(filed, path) if path else []
            may_differ = inherited and (inherited.knots or (inherited.step and not inherited.step.dated))
            is_needed = self._topics or (may_differ and earlier_rows is not None)
            self._preview = (
                self._own(glance_at(self._table, self._given, settings.max_levels)) if is_needed else None
            )
            self.inherited = None if may_revise and self._has_outgrown(inherited) else inherited
            if self.inherited:
                self._inherit(self.inherited)
            self._is_bound = bool(settings.plan_file or self.inherited)
            self._may_look_again = bool(self._topics)
            if self._preview:
                self._leaves_out_infinities(self._preview.with_infinities)
            self._found = self._decided()
            if self._preview and not self._table.rows.former_columns:
                self._tell(
                    transposition.notices(self._preview.under(self._found), self._table.rows.schema.names[0])
                )

    @property
    def decisions(self) -> list[Decision]:
        return list(followed_by([*self._table.shaping, *self._given], [*self._found, *self._skipped]))

    @property
    def preview(self) -> Preview | None:
        return self._preview

    @property
    def table(self) -> Table:
        """Under the decisions so far. A reader of text must know of a key that the flags had left out."""
        table = self._table.under(self.decisions, self._settings.lags)
        keys = {table.plan.time, table.plan.entity} - {self._table.plan.time, self._table.plan.entity}
        left_out = self._table.layout.left_out
        is_excluded = any(
            left_out.get(name) == "excluded" for key in keys for name in names_within(key, left_out)
        )
        if is_excluded and not table.rows.former_columns:
            rows = opened_table(self._engine, self._data, self._settings, keys, {}).rows
            rows.notices = table.rows.notices
            return replace(table, rows=rows)
        return table

    def allows_float32(self, table: Table) -> bool:
        """Whether such products would be faster, and seem precise enough."""
        if not precision.may_gain(table.plan, len(table.layout.numeric), table.rows.likely_rows):
            return False
        with self._log.stage("plan"):
            preview = self._preview or glance_at(table, (), self._settings.max_levels)
            return not preview or precision.looks_precise(preview.under(self._found))

    def run(self, work: Callable[[Table], Outcome]) -> Outcome:
        """Do the work, which calls `check` after its scan. If a decision stops it, take the next best."""
        last_error = None
        while True:
            try:
                return work(self.table)
            except _PlannedAgain:
                continue
            except (NeedsSpark, UnknownZone):
                raise
            except InputError as error:
                if isinstance(error, NotFinite) and self._leaves_out_infinities(
                    error.columns or self._table.layout.numeric
                ):
                    continue
                if not self._falls_back(error, is_same=str(error) == last_error):
                    raise
                last_error = str(error)

    def check_each(self, parts: Sequence[Summary]) -> None:
        """Start the work over if the glance misled, and a better sample decides otherwise."""
        if self._may_look_again and self._preview and not self._preview.is_whole and parts:
            with self._log.stage("plan"):
                whole = reduce(Summary.merge, parts)
                findings = findings_of(replace(whole, sample=parts[0].sample), self._preview)
            if findings and self._looks_again(findings):
                raise _PlannedAgain

    def check(self, summary: Summary) -> Summary:
        """`check_each` for a whole table. It is told where it has left knots that it cannot revise."""
        self.check_each([summary])
        if self._is_bound and self._preview and self._earlier_rows is None:
            return summary.with_notices(notice_on("beyond_knots", beyond_knots(self._preview)))
        return summary

    def _leaves_out_infinities(self, names: Collection[str]) -> bool:
        """Take those of these columns as missing, unless a flag rules that out. Say if there were any."""
        table = self._table.under(self._given, self._settings.lags)
        if not names or table.plan.missing == "error" or (table.plan.long and table.plan.is_series):
            return False
        decisions, notices = infinities.as_missing(table, set(names))
        self._given, self._preview = self._given + decisions, self._preview and self._preview.under(decisions)
        self._tell(notices)
        return bool(decisions)

    def _tell(self, notices: Sequence[Notice]) -> None:
        self._table.rows.notices = [*self._table.rows.notices, *notices]

    def _own(self, preview: Preview | None) -> Preview | None:
        return preview and replace(preview, is_slice=self._earlier_rows is not None)

    @property
    def _is_young(self) -> bool:
        return self._earlier_rows is not None and self._earlier_rows <= YOUNG_ROWS

    def _has_outgrown(self, inherited: Plan | None) -> bool:
        if not (self._is_young and self._preview and inherited):
            return False
        if self._preview.table_rows >= max(OUTGROWN * (self._earlier_rows or 0), LEAST_ROWS):
            return True
        return finds_more(decisions_from(self._preview, self._topics), inherited)

    def _inherit(self, inherited: Plan) -> None:
        """The knots of --transform are passed on to slices alone. A diff ranks each table by itself."""
        if self._settings.is_planned and not self._settings.plan_file:
            self._given = self._applicable(heritage(inherited, straight=self._earlier_rows is None))
        if self._earlier_rows is not None and self._table.plan.is_ranked and inherited.is_ranked:
            spelled = first_spellings([list(self._table.plan.chains), list(inherited.knots)])
            self._given += [
                Decision(spelled.get(name, name), "transform", "normal_scores", origin=FLAG, knots=knots)
                for name, knots in inherited.knots.items()
            ]
        if inherited.step and self._earlier_rows is not None and self._keeps_step(inherited):
            self._given = [made for made in self._given if made.decision != "step"]
            self._given.append(
                Decision(None, "step", str(inherited.step), "that of the earlier slices", INHERITED)
            )
        self._revisable, self._topics = self._topics, self._topics & set(OF_CELLS)
        self._preview = self._preview and self._preview.under(self._given)

    def _keeps_step(self, inherited: Plan) -> bool:
        """A few rows show no step. Numbers that the earlier slices took as they are do not become dates."""
        if self._table.rows.likely_rows < LEAST_ROWS:
            return True
        is_plain = inherited.step and not inherited.step.dated
        times = is_plain and self._preview and inherited.time and self._preview.times(inherited.time)
        return bool(times and times.dated)

    def _decided(self) -> list[Decision]:
        if not self._preview:
            return []
        found = decisions_from(self._preview, self._topics)
        if self.inherited and self._earlier_rows is not None:
            found += revisions(self._preview.under(found), self._revisable, self._is_young)
        return found

    def _looks_again(self, findings: ScanFindings) -> bool:
        """Plan once more, from runs of rows all over the table. Returns whether that changed anything."""
        self._may_look_again = False
        with self._log.stage("plan"), progress.stage("Planning again", 0.3):
            preview = self._own(excerpt_of(self._table, self._given, self._settings.max_levels))
            self._preview = replace(preview, findings=findings) if preview else self._preview
            before, self._found = self._found, self._decided()
        return outline(before) != outline(self._found) or (findings.has_stale_knots and not self._is_bound)

    def _falls_back(self, error: InputError, is_same: bool) -> bool:
        """Returns whether there is another plan to try."""
        plan = self._table.under(self.decisions, self._settings.lags).plan
        is_repeat = isinstance(error, RepeatedTimes) and plan.has_decided("role", "time") and not plan.every
        if (
            self._found
            and not self._is_bound
            and self._may_look_again
            and self._preview
            and not self._preview.is_whole
            and self._looks_again(ScanFindings())
        ):
            return True
        if is_repeat and (step := plan.step or self._usual_step(plan)):
            self._skipped.append(Decision(None, "every", str(step), "some times are repeated"))
            return True
        if self._is_bound or not self._found:
            return False

        made = {decision.topic: decision for decision in reversed(self._found)}
        topics = [topic for topic in ("time", "entity", "transform") if topic in made][:1]
        cause = str(error).split(". ")[0].rstrip(".")
        self._skipped = [decision for decision in self._skipped if decision.decision == "skipped"]
        for topic in made if is_same or not topics else topics:
            self._skipped.append(Decision(made[topic].name, "skipped", topic, cause))
        self._topics = set() if is_same or not topics else self._topics - set(topics)
        self._found = self._decided()
        if topics == ["entity"] and not (is_same or plan.period) and made["entity"].value == "entity":
            self._found.append(replace(made["entity"], value="cluster"))
        return True

    def _usual_step(self, plan: Plan) -> Step | None:
        series = self._preview and Series.from_plan(replace(self._preview, plan=plan))
        return Step.near(series.beat[0], series.dated, 0.1) if series and len(series.lengths) else None

    def _applicable(self, decisions: Sequence[Decision], path: str | None = None) -> list[Decision]:
        """Spell the columns as this table does, and drop what a flag overrules."""
        table, settings = self._table, self._settings
        decisions = [made for made in decisions if made.decision != "tidy"]  # which opening has applied
        names = list(
            dict.fromkeys([*table.rows.schema.names, *table.layout.numeric, *table.layout.categorical])
        )
        spelled = first_spellings([names, list({made.name for made in decisions if made.name})])
        decisions = [replace(made, name=spelled.get(made.name or "", made.name)) for made in decisions]
        named = {made.name for made in decisions if made.name and (path or made.decision == "role")}
        named = {part for name in named for part in names_within(name, names)}
        if unknown := sorted(named - {*names, ROW_ORDER, *first_spellings([names, list(named)])}):
            raise InputError(
                f"The plan in {path or 'force'} names {listing(unknown)}, which the table lacks."
                f"{nearest(unknown[0], names[:5000])} Add that column, or give another --plan."
            )
        of_numbers = {
            made.name or "" for made in decisions if made.decision in ("transform", "terms", "gauge")
        }
        if path and (texts := sorted(of_numbers.intersection(table.layout.categorical) - table.plan.named)):
            raise InputError(
                f"The plan in {path} transforms {listing(texts)}, which is no number. Remove that line."
            )
        fixed = table.plan.named | table.plan.accounted
        return [
            made
            for made in decisions
            if not settings.overrules(made.topic, made.decision)
            and not (made.name in fixed and made.decision in ("role", "kind", "one_hot"))
            and not (made.decision == "missing_code" and made.name in table.plan.codes)
        ]


def heritage(plan: Plan, straight: bool = True) -> list[Decision]:
    """The decisions that other rows take over, so that their sums are alike.

    Those rows may lie far beyond the knots. Unless they may get new ones, the knots go on `straight` there.
    """
    decisions = [
        made
        for made in plan.decisions
        if made.decision not in ("step", "skipped", "tidy") and made.value not in ("key", *INFINITIES)
    ]
    if plan.step and plan.has_decided("role", "time"):
        decisions.append(
            Decision(None, "step", str(replace(plan.step, closed=())), "the usual time between two rows")
        )
    return [
        replace(made, origin=INHERITED, knots=made.knots and replace(made.knots, straight=straight))
        for made in decisions
    ]


def expected_plan(settings: Settings, inherited: Plan | None) -> Plan:
    """What a table will be read under, as far as that is known before it is opened."""
    decisions = (
        read_plan_file(settings.plan_file)
        if settings.plan_file
        else heritage(inherited)
        if inherited and settings.is_planned
        else []
    )
    decisions = [made for made in decisions if not settings.overrules(made.topic, made.decision)]
    return with_open_decisions(settings.flagged_plan(), decisions, settings.lags)


def outline(decisions: Sequence[Decision]) -> set[tuple[str | None, str, str]]:
    """What is worth another scan. A log's floor and a period's length are not."""
    return {
        (made.name, made.decision, "" if made.decision == "period" else made.value.split(" above ")[0])
        for made in decisions
    }
