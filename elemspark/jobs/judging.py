"""Open a table as a model's was read, so that the model can judge its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pyarrow.types import is_nested

from elemspark.engines.base import Engine, Rows
from elemspark.jobs.blocking import ROW, Judgeable, series_in_blocks
from elemspark.jobs.dates import clock_of
from elemspark.jobs.opening import Table, opened
from elemspark.jobs.ordering import key_columns
from elemspark.jobs.pivoting import applicable, pivoted, tidy_decisions
from elemspark.jobs.previews import glance_at
from elemspark.model.model import Model
from elemspark.monitoring.alarms import Monitor
from elemspark.monitoring.cells import constant_columns, needed_columns
from elemspark.monitoring.contributions import Scorer
from elemspark.monitoring.episodes import Tally
from elemspark.monitoring.inspection import Inspecting, Inspection
from elemspark.monitoring.judging import RowJudging
from elemspark.monitoring.scores import SCORES
from elemspark.options.settings import Settings, flag, options_in
from elemspark.plan.applying import with_decisions
from elemspark.plan.conflicts import require_compatible
from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.flags import codes_by_column, words_among
from elemspark.plan.plan import Plan
from elemspark.plan.step import Step
from elemspark.profiling.series import follows_as_fitted
from elemspark.profiling.thresholds import MOST_TIDY_COLUMNS
from elemspark.sources.transposed import HEADER
from elemspark.table.columns import numeric_layout
from elemspark.table.decode import Decoder
from elemspark.table.layouts import columns_for, layout_for, with_flags
from elemspark.table.long import long_columns, long_layout
from elemspark.table.tidy import KEY
from elemspark.table.time_index import TimeIndex
from elemspark.util import progress
from elemspark.util.errors import InputError, listing
from elemspark.util.names import matches, names_within


def inspected(
    engine: Engine, table: Judgeable, with_timeline: bool = False, with_values: bool = False
) -> Inspection:
    """Judge the rows, and keep only sums. A bin of the timeline begins as one step, or else as one row."""
    step = table.empty.step
    width = (step.length if step else 1) if with_timeline else None
    inspecting = Inspecting(table.judging, table.monitor, table.empty, width, with_values)
    decoder = replace(table.decoder, carried=tuple(table.keep))
    with progress.stage("Scoring", 0.9, table.rows.likely_rows):
        return table.rows.aggregate(inspecting, decoder).get((), Inspection(table.empty))


def judgeable(
    engine: Engine,
    model: Model,
    data: Any,
    keep: Sequence[str] | None,
    settings: Settings,
    timed: bool = False,
) -> Judgeable:
    """`keep` has names or globs, or is None for all. A series also keeps each row's place, as ROW.

    If they are to be `timed`, the rows of a plain table get the times of its one column of dates.
    """
    plan, dates = scoring_plan(model, settings), _date_columns(model) if timed else []
    needed, constants, long = needed_columns(model), constant_columns(model), plan.long
    categorical = [name for name, kind in (needed | constants).items() if kind != "numeric"]
    if long and (needed.keys() & categorical or (set(keep or ()) - {long[0]} and not plan.time)):
        raise InputError(
            "Scores of a --long table keep its ROW column alone, and need a numeric model. Remove --keep."
        )
    flags = [name for name, category in plan.one_hot.items() if category in needed]
    as_text = partial(columns_for, [*(set(categorical) - plan.categories), *filter(None, [plan.segment])])
    used = partial(columns_for, [*needed, *constants, *flags, *plan.accounted, *dates])

    def named(names: Sequence[str]) -> set[str]:
        return used(names) | matches(["*"] if keep is None else keep, names, "", required=False)

    numbers = [name for name in needed | constants if name not in categorical]
    as_numbers = partial(columns_for, [*numbers, *plan.categories, *flags])

    def opener(plan: Plan, is_all_used: bool) -> Rows:
        return opened(engine, data, settings, plan, as_text, set if is_all_used else used, named, as_numbers)

    rows, keys = _with_variables(
        engine, opener, plan, settings, [*needed.keys() - {*plan.one_hot.values()}, *flags]
    )
    names, by_step = rows.schema.names, plan.time and (long or plan.every)
    picked = matches(keep or (), names, "--keep") if keep is not None or by_step else set(names)
    kept = [name for name in names if name in picked or (name in keys and not by_step)]
    if not long:
        columns_needed = {name: kind for name, kind in needed.items() if name not in plan.one_hot.values()}
        layout = with_flags(
            layout_for(rows.schema, columns_needed, rows.width_of, constants), rows.schema, plan, needed
        )
    elif plan.time:
        layout = numeric_layout(numbers)
    else:
        columns = long_columns(long, names)
        layout = long_layout(columns, numbers)
        rows, kept = rows.gathered(columns).rows, columns[:1]
    if clash := [name for name in kept if name.lower() in SCORES.names]:
        raise InputError(
            f"The output has its own column {listing(clash)}. Rename the input's, or do not keep it."
        )
    held = {name: constants[name] for name in layout.numeric + layout.categorical if name in constants}
    monitor = Monitor.from_model(model, held, settings.alarm_rate)
    # A constant is compared with its value as it came.
    knots = {
        name: replace(knots, straight=True) for name, knots in plan.knots.items() if name not in constants
    }
    plan = _with_present_keys(Table(rows, layout, plan.with_knots(knots)), monitor.scorer, settings)
    if plan.is_series:
        table = series_in_blocks(
            engine, monitor, Table(rows, layout, plan), [*kept, ROW], settings.name_entities
        )
    else:
        table = Judgeable(
            rows, Decoder(layout, plan), RowJudging(monitor.scorer), monitor, kept, Tally(monitor.rate)
        )
        table = _with_times(table, rows, dates) if timed else table
    return replace(table, is_reshaped=bool(rows.former_columns))


def _with_variables(
    engine: Engine,
    opener: Callable[[Plan, bool], Rows],
    plan: Plan,
    settings: Settings,
    needed: Sequence[str],
) -> tuple[Rows, list[str]]:
    """A table that lacks most of the `needed` columns may be tidy, or transposed as the model's was.

    Also give the keys of a reshaped table, without which its scores could not be told apart.
    """
    if settings.transpose:
        return opener(replace(plan, transpose=True), False), [HEADER]
    try:
        rows = opener(replace(plan, transpose=False), False)
    except InputError:
        if not plan.transpose:
            raise
        return opener(plan, False), [HEADER]
    if plan.long or 2 * len(columns_for(needed, rows.schema.names)) >= len(needed):
        return rows, []
    if plan.transpose:
        return opener(plan, False), [HEADER]
    if len(rows.schema) > MOST_TIDY_COLUMNS or any(map(is_nested, rows.schema.types)):
        return rows, []
    lines = opener(plan, True)
    tidy = applicable(plan.tidy, lines.schema) or with_decisions(Plan(), tidy_decisions(lines, needed)).tidy
    return (
        (pivoted(engine, lines, tidy, needed), [name for name, role in tidy.items() if role == KEY])
        if tidy
        else (rows, [])
    )


def _date_columns(model: Model) -> list[str]:
    return [node["name"] for node in model.tables["nodes"].to_pylist() if node["status"] == "date"]


def _with_times(table: Judgeable, rows: Rows, dates: Sequence[str]) -> Judgeable:
    if len(dates) == 1 and dates[0] in rows.schema.names:
        decoder = replace(table.decoder, time_index=clock_of(rows, dates[0]))
        return replace(table, decoder=decoder, clock=dates[0], dated=True)
    return replace(table, decoder=replace(table.decoder, time_index=TimeIndex(ROW_ORDER), placed=True))


def _with_present_keys(table: Table, scorer: Scorer, settings: Settings) -> Plan:
    """Where the table lacks the time, its order stands in if the rows follow it. Else they have no past."""
    plan, names = table.plan, {name.lower() for name in table.rows.schema.names}
    if plan.long or plan.every:
        return plan
    if (
        plan.entity
        and not settings.entity
        and plan.has_decided("role", "entity")
        and plan.entity.lower() not in {*names, ROW_ORDER}
    ):
        return replace(plan, entity=None, period=None, time=None, step=None, lags=0)
    if settings.time or names.issuperset(map(str.lower, names_within(plan.time, names))):
        return plan
    _, entity = key_columns(None, plan.entity, table.rows.schema)
    in_order = replace(plan, time=ROW_ORDER, entity=entity, step=Step(1, False), zone=None)
    layout = replace(table.layout, left_out={entity: "entity"} if entity else {})
    preview = glance_at(Table(table.rows, layout, in_order), (), settings.max_levels) if plan.lags else None
    return (
        in_order
        if preview and follows_as_fitted(preview, scorer.persistence)
        else replace(plan, time=None, step=None, lags=0)
    )


def scoring_plan(model: Model, settings: Settings) -> Plan:
    """A table is read as the model's was, but its keys may have other names, and it may have more codes."""
    if model.run["kind"] != "fit":
        raise InputError("That run is a diff, which has no model to score with. Choose a fit.")
    fitted = model.fitted_plan
    if stray := [
        flag(key) for key in ("time", "entity") if getattr(settings, key) and not getattr(fitted, key)
    ]:
        raise InputError(f"That run was fitted without {' and '.join(stray)}. Remove it, or fit with it.")
    keys: dict[str, Any] = {
        key: getattr(settings, key) or getattr(fitted, key) for key in ("time", "entity", "long")
    }
    require_compatible(options_in(keys))
    codes = codes_by_column(settings.missing_codes, model.tables["nodes"]["name"].to_pylist())
    plan = replace(fitted, missing="pairwise", weights=None, **keys)
    if plan.has_decided("every"):  # the rows were averaged for the fit alone
        plan = replace(plan, every=None)
    return plan.with_missing_codes(codes, words_among(settings.missing_codes))
