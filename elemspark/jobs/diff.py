"""Compare two tables, either of which may be saved statistics."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta, timezone
from typing import Any

from elemspark.comparison.difference import difference
from elemspark.engines.base import Engine
from elemspark.estimation.temporal.tables import span_of
from elemspark.jobs.launch import on_engine
from elemspark.jobs.planning import expected_plan, heritage
from elemspark.jobs.record import RunLog, published, publishing
from elemspark.jobs.saved import read_saved
from elemspark.jobs.scan import summary_of
from elemspark.lake.slices import Slices
from elemspark.lake.store import despite_pruning
from elemspark.lake.window import chosen_slices
from elemspark.model.model import Model
from elemspark.options.settings import Settings
from elemspark.plan.applying import with_decisions
from elemspark.plan.decision import Decision
from elemspark.plan.plan import DIFFERENT_PLANS, Plan, columns_in_other_units, unlike_plans
from elemspark.summaries.summary import Summary
from elemspark.util import progress
from elemspark.util.errors import InputError
from elemspark.util.names import matches


@dataclass(frozen=True)
class _Side:
    """`settings` are those that shaped the summary, and `period` is its entry in `runs.periods`."""

    summary: Summary
    settings: Settings
    period: dict[str, Any]


def diff(before: Any, after: Any, settings: Settings, out: str | None = None) -> Model:
    """`as_of` dates the run. A folder of statistics, or a list of them, stands for all its slices, or for
    those of the `window`. With one folder on both sides, the earlier side is the window before that.
    """

    def job(engine: Engine) -> Model:
        log = RunLog(engine=engine.name)
        folders = [saved_folders(engine, side) for side in (before, after)]
        with publishing(engine, out) as attempt:
            first, second = _sides((before, after), folders, _of_each_side(folders, settings), log)
            _require_alike(_unlike([first.summary.plan, second.summary.plan], folders))
            with log.stage("estimate"):
                changes = difference(first.summary, second.summary, first.settings.fitting())
            changes = changes.updated(periods=json.dumps([first.period, second.period]))
            dated = first.settings.model_copy(update={"as_of": settings.as_of})
            return published(log.recorded(changes, dated), attempt)

    return despite_pruning(lambda: on_engine(job, settings, None, [*_paths(before), *_paths(after), out]))


def _of_each_side(folders: Sequence[Sequence[Slices]], settings: Settings) -> list[Settings]:
    if not settings.window:
        return [settings.model_copy(update={"as_of": None})] * 2
    if not any(folders):
        raise InputError("--window chooses among saved statistics. Give a folder of those, or remove it.")
    end = settings.as_of or datetime.now(timezone.utc)
    back = timedelta(days=min(settings.window, 36_500) * _are_one(folders))
    return [settings.model_copy(update={"as_of": as_of}) for as_of in (end - back, end)]


def _are_one(folders: Sequence[Sequence[Slices]]) -> bool:
    before, after = ({folder.root for folder in side} for side in folders)
    return bool(before) and before == after


def _unlike(plans: Sequence[Plan], folders: Sequence[Sequence[Slices]]) -> str | None:
    """Another transform would show as a change. Within one folder it came because the column did change."""
    names = {name for plan in plans if not plan.is_ranked for name in plan.bent}
    differ = any(columns_in_other_units(plans[0], plan, names, by_knots=False) for plan in plans[1:])
    return unlike_plans(plans) or (DIFFERENT_PLANS if differ and not _are_one(folders) else None)


def _sides(
    data: Sequence[Any], folders: Sequence[Sequence[Slices]], of_sides: Sequence[Settings], log: RunLog
) -> list[_Side]:
    """Both under one plan: that of a saved side, or else the earlier table's.

    Where the later table cannot follow it, both are read with no time or entity, and then with no plan.
    """
    if any(folders):
        plan = _saved_plans(folders, of_sides)[0]
        return [_side(*side, log, plan) for side in zip(data, folders, of_sides, strict=True)]
    settings = of_sides[0]
    no_keys = {key: None for key in ("time", "entity") if settings.leaves_open(key)}
    skipped: list[Decision] = []
    for changes in (no_keys, {"plan": "off"}, None):
        with progress.stage("", 0.5):
            first = _side(data[0], (), settings, log, None)
        plan = first.summary.plan
        try:
            second = _side(data[1], (), settings, log, plan if plan.is_series else _with_own_knots(plan))
            return [
                replace(first, summary=replace(first.summary, plan=with_decisions(plan, skipped))),
                second,
            ]
        except InputError as error:
            if changes is None or settings.plan_file or not heritage(plan):
                raise
            skipped = [
                Decision(
                    None, "skipped", "plan", f"the later table cannot follow it: {str(error).split('. ')[0]}"
                )
            ]
            settings, log.inputs, log.locations = settings.model_copy(update=changes), [], []
    raise AssertionError


def _with_own_knots(plan: Plan) -> Plan:
    """Each plain table is ranked by itself, so that other units or means change no edge."""
    return replace(plan, decisions=tuple(replace(made, knots=None) for made in plan.decisions))


def _side(data: Any, folders: Sequence[Slices], settings: Settings, log: RunLog, plan: Plan | None) -> _Side:
    """Read a side's slices; or scan its table on the engine that suits it, under the other's `plan`."""
    n_inputs, n_days = len(log.inputs), len(log.days)

    if folders:
        saved = read_saved(folders, settings, log)
        summary, shaped = saved.summary.with_notices(saved.unapplied), saved.settings
    else:
        summary = on_engine(
            lambda engine: summary_of(engine, data, settings, log, inherited=plan), settings, data
        )
        shaped = settings
    days = [day.isoformat() for day in log.days[n_days:]]
    period = {
        "inputs": log.origin["inputs"][n_inputs:],
        "n_rows": summary.margins.n_rows,
        "first": min(days, default=None),
        "last": max(days, default=None),
    }
    return _Side(summary, shaped, period | span_of(summary))


def _saved_plans(sides: Sequence[Sequence[Slices]], of_sides: Sequence[Settings]) -> list[Plan]:
    """Each saved side's plan. Sides that are unlike are refused before a table is scanned."""
    chosen = (
        chosen_slices(folders, own.as_of, own.window, lambda names: set())
        for folders, own in zip(sides, of_sides, strict=True)
        if folders
    )
    plans = [side.slices[-1].plan for side in chosen]
    expected, settings = [], of_sides[0]
    if not all(sides):
        covariates = matches(settings.adjust, [*plans[0].chains, *plans[0].covariates], "", required=False)
        expected = [replace(expected_plan(settings, plans[0]), covariates=frozenset(covariates))]
    _require_alike(_unlike(plans, sides) or unlike_plans([*plans, *expected]))
    return plans


def _require_alike(unlike: str | None) -> None:
    if unlike:
        raise InputError(f"The two sides have {unlike}. Summarise them alike, or give a table the same.")


def saved_folders(engine: Engine, side: Any) -> list[Slices]:
    """Empty where the side is a table."""
    folders = [Slices(*engine.locate(path)) for path in _paths(side)]
    return folders if folders and (not isinstance(side, str) or folders[0].exists()) else []


def _paths(side: Any) -> list[str]:
    if isinstance(side, list | tuple) and all(isinstance(path, str | os.PathLike) for path in side):
        return [os.fspath(path) for path in side]
    return [side] if isinstance(side, str) and not side.startswith(("table:", "jdbc:")) else []
