"""From an input to its rows, and the part that each column plays."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from elemspark.engines.base import Engine, Rows
from elemspark.jobs.ordering import key_column, key_columns
from elemspark.jobs.pivoting import pivoted, shaping_decisions
from elemspark.jobs.transposing import transposed
from elemspark.options.settings import Settings
from elemspark.plan.applying import with_open_decisions
from elemspark.plan.conflicts import require_compatible
from elemspark.plan.decision import Decision
from elemspark.plan.flags import codes_by_column, with_chains
from elemspark.plan.plan import Plan
from elemspark.profiling.thresholds import MOST_TIDY_COLUMNS
from elemspark.sources.memory import is_pandas_frame
from elemspark.sources.source import Reading
from elemspark.sources.transposed import HEADER
from elemspark.summaries.temporal.last_steps import LastSteps
from elemspark.table.columns import Choice, Layout
from elemspark.table.dating import Dating
from elemspark.table.layouts import chosen_layout, key_roles, planned_layout
from elemspark.table.long import MAX_VARIABLES, chosen_variables, lines_layout, long_columns, long_layout
from elemspark.table.tidy import KEY, Tidy
from elemspark.util.errors import InputError, NoRows
from elemspark.util.names import joined_names, matches, names_within


def opened(
    engine: Engine,
    data: Any,
    settings: Settings,
    plan: Plan,
    as_text: Callable[[Sequence[str]], set[str]],
    used: Callable[[Sequence[str]], set[str]],
    named: Callable[[Sequence[str]], set[str]],
    as_numbers: Callable[[Sequence[str]], set[str]] = lambda names: set(),
) -> Rows:
    """Of the table's names, `as_text` picks those that stay as written, and `used` those to decode.

    `named` picks those that are read even if they are dates or times, and `as_numbers` those that are numbers
    even if their values have labels.
    """
    where, long = (settings.where or "").lower(), [name.lower() for name in plan.long]
    given = (plan.time, *names_within(plan.time, ()), settings.by_day, *names_within(settings.by_day, ()))
    time = tuple(name.lower() for name in given if name)
    entity = (plan.entity.lower(),) if plan.entity else ()

    def text_columns(names: Sequence[str]) -> set[str]:
        asked = {name for name in names if name.lower() in long[:2]} if long else as_text(names)
        return {
            name for name in names if (name in asked or name.lower() in entity) and name.lower() not in time
        }

    def unused(names: Sequence[str]) -> set[str]:
        decoded = {name for name in names if name.lower() in long} if long else used(names)
        return {
            name
            for name in names
            if name not in decoded and name.lower() not in where and name.lower() not in time + entity
        }

    def in_options(names: Sequence[str]) -> set[str]:
        def is_tested(name: str) -> bool:
            return bool(re.search(rf"(?<!\w){re.escape(name.replace('`', '``'))}(?!\w)", where))

        keys = {*long, *time, *entity}
        return named(names) | {name for name in names if name.lower() in keys or is_tested(name.lower())}

    reading = Reading(
        settings.input_format,
        settings.options,
        settings.where,
        settings.reader,
        text_columns,
        unused,
        plan.missing_words,
        bool(settings.sample or time or entity or settings.is_planned),
        in_options,
        lambda names: {**codes_by_column(settings.missing_codes, names), **plan.codes},
        as_numbers,
    )
    if is_pandas_frame(data) and not plan.transpose:  # which may keep a series' keys in its index
        absent = [
            key for key in (*names_within(plan.time, ()), plan.entity) if key and key not in data.columns
        ]
        if levels := [key for key in absent if key in data.index.names]:
            data = data.reset_index(levels)
    return (
        transposed(engine, data, reading, settings.exclude) if plan.transpose else engine.open(data, reading)
    )


def reading_of(settings: Settings) -> Reading:
    """What listing a table's files needs."""
    return Reading(settings.input_format, settings.options, reader=settings.reader)


def choice_of(settings: Settings) -> Choice:
    kinds, roles = (
        (settings.categorical, settings.numeric),
        ([one] if one else [] for one in (settings.by, settings.weights)),
    )
    return Choice(settings.columns, settings.exclude, *kinds, settings.adjust, *roles)


@dataclass(frozen=True)
class Table:
    """An opened table, the columns that are read, and how. A long series' variables are not known yet.

    `date_column` is that of --by-day. With a `dating`, the scan keeps the sums of each of its periods. A
    series' first steps may have a `past` from an earlier slice. `shaping` has the decisions that made a
    tidy table wide.
    """

    rows: Rows
    layout: Layout
    plan: Plan
    date_column: str | None = None
    dating: Dating | None = None
    past: LastSteps | None = None
    shaping: Sequence[Decision] = ()

    def under(self, decisions: Sequence[Decision], lags: int | None) -> Table:
        plan = with_open_decisions(self.plan, decisions, lags)
        key_columns(plan.time, plan.entity, self.rows.schema)
        return replace(self, layout=planned_layout(self.layout, plan), plan=plan) if decisions else self


def opened_table(
    engine: Engine, data: Any, settings: Settings, keys: Collection[str | None] = (), tidy: Tidy | None = None
) -> Table:
    """Open a table, and apply the flags to its columns. The `keys` are read in any case.

    If the table has the columns of a `tidy` one that is known, it is taken for the like. An empty `tidy`
    says that it is none.
    """
    require_compatible(settings.given, may_follow=["--time"] * (settings.is_planned and not settings.long))
    plan, choice = settings.flagged_plan(), choice_of(settings)
    data, index = with_index(data, plan) if settings.is_planned else (data, ())

    def used(names: Sequence[str]) -> set[str]:
        if (
            not all(matches([pattern], names, "", False) for pattern in choice.columns)
            and len(names) <= MOST_TIDY_COLUMNS
        ):
            return set(names)  # --columns may pick a tidy table's names
        return choice.touched(names) | {name for key in keys for name in names_within(key, names)}

    rows = opened(engine, data, settings, plan, choice.as_text, used, choice.named, choice.as_numbers)
    if shaping := shaping_decisions(rows, settings, tidy):
        plan = replace(plan, tidy={made.name or "": made.value for made in shaping})
        rows = pivoted(engine, rows, plan.tidy)
    choice = replace(choice, exclude=_still_matching(choice.exclude, rows))
    index = (*(name for name in index if name in rows.schema.names), *_shape_keys(rows, plan, choice))
    time, entity = key_columns(plan.time, plan.entity, rows.schema)
    plan, dated_by = replace(plan, time=time, entity=entity), _date_column(settings.by_day, rows, plan)
    dates = [name for name in names_within(dated_by, rows.schema.names) if name != plan.segment]
    roles = dict.fromkeys(dates, "date") | key_roles(plan, rows.schema.names)

    if not plan.long:
        layout = chosen_layout(
            rows.schema, replace(choice, exclude=(*choice.exclude, *roles, *index)), rows.width_of
        )
        layout = replace(
            layout,
            left_out={**layout.left_out, **roles},
            identifiers=() if plan.is_series else layout.identifiers,
        )
        return Table(rows, layout, with_columns(plan, layout, settings), dated_by, shaping=shaping)
    long = long_columns(plan.long, rows.schema.names)
    if plan.is_series:
        return Table(rows, replace(lines_layout(*long[1:]), left_out=roles), plan, dated_by)
    gathered = rows.gathered(long)
    layout = with_covariates(
        long_layout(long, chosen_variables(gathered.variables(MAX_VARIABLES + 1), choice)), choice
    )
    return Table(gathered.rows, layout, with_columns(plan, layout, settings))


def _still_matching(patterns: Sequence[str], rows: Rows) -> list[str]:
    """Drop the patterns that only pick columns which reshaping has taken away."""
    gone = [name for name in rows.former_columns if name not in rows.schema.names]
    return [
        pattern
        for pattern in patterns
        if not matches([pattern], gone, "", False) or matches([pattern], rows.schema.names, "", False)
    ]


def _shape_keys(rows: Rows, plan: Plan, choice: Choice) -> list[str]:
    """The columns of a reshaped table that only say which row is which. Dates are left out as they are."""
    keys = [name for name, role in plan.tidy.items() if role == KEY] + [HEADER] * plan.transpose
    asked = choice.named(rows.schema.names)
    return [
        field.name
        for field in rows.schema
        if field.name in keys and field.name not in asked and not pa.types.is_temporal(field.type)
    ]


def _date_column(name: str | None, rows: Rows, plan: Plan) -> str | None:
    if name is None:
        return None
    name = joined_names(
        [key_column("--by-day", part, rows.schema) for part in names_within(name, rows.schema.names)]
    )
    if plan.long and name.lower() != (plan.time or "").lower():
        raise InputError(
            "--by-day goes with --long only where it names the --time. Add that, or pivot the table."
        )
    return name


def with_index(data: Any, plan: Plan) -> tuple[Any, tuple[str, ...]]:
    """Make columns of the named levels of pandas's index, which may be keys; and list them."""
    if not is_pandas_frame(data) or plan.long or plan.transpose:
        return data, ()
    levels = [name for name in data.index.names if isinstance(name, str) and name not in data.columns]
    if not levels or not data.columns.is_unique:
        return data, ()
    return dict(data.items()) | {name: data.index.get_level_values(name) for name in levels}, tuple(levels)


def with_covariates(layout: Layout, choice: Choice) -> Layout:
    """For the variables of a long table."""
    return replace(layout, covariates=tuple(sorted(matches(choice.adjust, layout.numeric, "--adjust"))))


def with_columns(plan: Plan, layout: Layout, settings: Settings) -> Plan:
    """Give the `layout`'s columns their roles and their chains."""
    plan = replace(
        plan,
        segment=layout.segment,
        weights=layout.weights.variables[0] if layout.weights else None,
        covariates=frozenset(layout.covariates),
        named=frozenset(layout.asked),
    )
    codes = codes_by_column(settings.missing_codes, layout.numeric + layout.categorical, layout.left_out)
    return with_chains(plan, layout.numeric, codes)


def no_rows(plan: Plan, has_condition: bool) -> InputError:
    if plan.missing == "drop" and not plan.is_series:
        return InputError(
            "The input has no row without a missing cell. Use --missing pairwise, or --exclude the gaps."
        )
    if plan.weights:
        return InputError("The input has no row with a weight above 0. Check --weights, and any --where.")
    return NoRows(f"The input has no rows. Check {'--where, or ' * has_condition}the job that writes it.")
