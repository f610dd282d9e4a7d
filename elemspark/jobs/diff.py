"""Compare two tables, either of which may be saved statistics."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from functools import partial
from typing import Any

from elemspark.comparison.changes import series_difference
from elemspark.comparison.difference import difference
from elemspark.comparison.segments import segment_variable
from elemspark.covariance.evidence import Whole
from elemspark.engines.base import Engine
from elemspark.estimation.adjust.accounting import with_gaps_as_levels
from elemspark.estimation.diagnostics import in_rows, in_sums
from elemspark.estimation.temporal.tables import Span
from elemspark.jobs.launch import on_engine
from elemspark.jobs.record import Provenance, published, publishing
from elemspark.jobs.rows import whole_of
from elemspark.jobs.saved import read_saved
from elemspark.jobs.series import series_of
from elemspark.lake import stored_sample
from elemspark.lake.merging import comparable
from elemspark.lake.runs import Run
from elemspark.lake.slices import Slices
from elemspark.lake.store import despite_pruning
from elemspark.lake.window import chosen_slices
from elemspark.model.tables import Estimate
from elemspark.model.variables import Variable
from elemspark.options.settings import Settings
from elemspark.plan.plan import Plan, unlike_flags, unlike_plans
from elemspark.summaries.margins import Margins
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.spelling import margins_like
from elemspark.summaries.temporal.lagged import Series
from elemspark.util.errors import InputError


def diff(before: Any, after: Any, settings: Settings, out: str | None = None) -> Run:
    """`as_of` dates the run. A folder of statistics, or a list of them, stands for all its slices."""
    undated = settings.model_copy(update={"as_of": None})

    def job(engine: Engine) -> Run:
        about = Provenance(engine=engine.name)
        if unlike := unlike_flags([_plan_of(engine, side, undated) for side in (before, after)]):
            raise InputError(f"The two sides have {unlike}. Summarise them alike, or give a table the same.")
        with publishing(engine, out) as attempt:
            first, shaped, earlier = _side(engine, before, undated, about)
            plan = about.plan
            second, _, later = _side(engine, after, undated, about)
            if unlike := unlike_plans([plan, about.plan]):
                raise InputError(
                    f"The two sides have {unlike}. Summarise them alike, or give a table the same."
                )
            with about.stage("estimate"):
                if isinstance(first, Series) and isinstance(second, Series):
                    changes, spans = _of_series(first, second, shaped, about)
                    earlier, later = earlier | spans[0], later | spans[1]
                else:
                    assert isinstance(first, Whole) and isinstance(second, Whole)
                    changes = _of_tables(first, second, shaped, about)
            changes = replace(changes, chosen=changes.chosen | {"periods": json.dumps([earlier, later])})
            n_rows = first.margins.n_rows + second.margins.n_rows
            dated = shaped.model_copy(update={"as_of": settings.as_of})
            return published(about.run(changes, n_rows, dated, "diff"), attempt)

    return despite_pruning(lambda: on_engine(job, settings, None, [*_paths(before), *_paths(after), out]))


def _of_tables(first: Whole, second: Whole, settings: Settings, about: Provenance) -> Estimate:
    sums = comparable(first.statistics, second.statistics, bool(settings.long))
    first, second = map(partial(_with_sums, bool(settings.long)), (first, second), sums)
    if settings.missing == "level":
        first, second = with_gaps_as_levels(first), with_gaps_as_levels(second)
    variables = _variables(
        Margins.merge(*map(Margins.in_rows, (first.margins, second.margins))), settings, about
    )
    variables += [segment_variable(first.segments)] if first.segments else []
    about.notices += in_sums.unconfirmed(first) + in_sums.unconfirmed(second)
    if settings.adjust or settings.factors:
        about.notices[:] = in_rows.without_shared_causes(about.notices)
    return difference(first, second, variables, about.accounting(settings))


def _of_series(
    first: Series, second: Series, settings: Settings, about: Provenance
) -> tuple[Estimate, list[Span]]:
    if first.step and second.step and first.step.length != second.step.length:
        raise InputError(f"The sides have the steps {first.step} and {second.step}. Give both one --every.")
    if not settings.long:
        second = replace(second, margins=margins_like(second.margins, first.margins))
    variables = _variables(first.margins.merge(second.margins), settings, about)
    return series_difference(first, second, variables, about.accounting(settings))


def _variables(joint: Margins, settings: Settings, about: Provenance) -> list[Variable]:
    variables = about.variables(joint, settings.max_levels)
    read = {variable.name for variable in variables}
    return variables + [variable for variable in about.unread if variable.name not in read]


def _side(
    engine: Engine, side: Any, settings: Settings, about: Provenance
) -> tuple[Whole | Series, Settings, dict[str, Any]]:
    """What `_read` gives, and the side's entry in `runs.periods`."""
    n_inputs, n_days = len(about.inputs), len(about.days)
    evidence, shaped = _read(engine, side, settings, about)
    days = [day.isoformat() for day in about.days[n_days:]]
    period = {"inputs": about.origins["inputs"][n_inputs:], "n_rows": int(evidence.margins.n_rows)}
    return evidence, shaped, period | {"first": min(days, default=None), "last": max(days, default=None)}


def _read(
    engine: Engine, side: Any, settings: Settings, about: Provenance
) -> tuple[Whole | Series, Settings]:
    """The statistics, and the settings that shaped them. A table is scanned on the engine that suits it."""
    if folders := _folders(engine, side):
        saved = read_saved(folders, settings, about)
        about.notices += saved.unapplied
        return saved.evidence, saved.settings
    scan = series_of if settings.plan().is_series else whole_of
    return on_engine(lambda own: scan(own, side, settings, about), settings, side), settings


def _plan_of(engine: Engine, side: Any, settings: Settings) -> Plan:
    """The plan of a side's slices, or as much of one as is known before a table is opened."""
    if folders := _folders(engine, side):
        return chosen_slices(folders, None, settings.window, lambda names: set()).plan
    return settings.plan()


def _folders(engine: Engine, side: Any) -> list[Slices]:
    """Empty where the side is a table."""
    folders = [Slices(*engine.locate(path)) for path in _paths(side)]
    return folders if folders and (not isinstance(side, str) or folders[0].exists()) else []


def _with_sums(long: bool, side: Whole, sums: Statistics) -> Whole:
    """With its sample and its slices in the same columns as `sums`."""
    sample, slices = side.sample, side.slices
    return replace(
        side,
        statistics=sums,
        sample=sample and stored_sample.in_columns_of(sample, sums.margins, long),
        slices=slices and (lambda: (comparable(sums, part, long)[1] for part in slices())),
        segments=side.segments and side.segments.changed(lambda part: comparable(sums, part, long)[1]),
    )


def _paths(side: Any) -> list[str]:
    if isinstance(side, list | tuple) and all(isinstance(path, str | os.PathLike) for path in side):
        return [os.fspath(path) for path in side]
    return [side] if isinstance(side, str) and not side.startswith(("table:", "jdbc:")) else []
