"""Open and aggregate under --time or --entity: survey the keys, sort if need be, and scan the steps."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from elemspark.engines.base import Engine, Rows
from elemspark.estimation.diagnostics import in_series
from elemspark.estimation.temporal.provisional import MOST_SCANS, provisional_baseline
from elemspark.jobs.opening import (
    choice_of,
    no_rows,
    note_opened,
    planned,
    with_columns,
    with_covariates,
)
from elemspark.jobs.ordering import Surveyed, ordered, surveyed
from elemspark.jobs.record import Provenance
from elemspark.jobs.refusals import require_suitable
from elemspark.jobs.sizing import dense_obstacle
from elemspark.model.variables import USED, Variable, describe
from elemspark.options.settings import Settings
from elemspark.plan.knots import Knots
from elemspark.plan.terms import CURVES, term_column
from elemspark.summaries.aggregation import Statistic
from elemspark.summaries.disclosure import rare_levels, weakened_columns
from elemspark.summaries.margins import MAX_DISTINCT
from elemspark.summaries.moments import Moments
from elemspark.summaries.sample import Sampling, bands_for, sample_size
from elemspark.summaries.temporal.calendar import MOST_SLOTS, MOST_STEPS, SeasonalBasis
from elemspark.summaries.temporal.centring import Averaging
from elemspark.summaries.temporal.embedding import LagEmbedding, stacked_names
from elemspark.summaries.temporal.lagged import Lagged, Series, Summary
from elemspark.summaries.temporal.ranking import StepQuantiles
from elemspark.summaries.temporal.steps import Cells, Stepping
from elemspark.summaries.temporal.stream import Cutting, InOrder
from elemspark.summaries.temporal.weekends import Moves, moves_on
from elemspark.table.columns import numeric_layout
from elemspark.table.decode import Decoder
from elemspark.table.long import chosen_variables
from elemspark.table.time_index import TimeIndex
from elemspark.util.errors import InputError
from elemspark.util.machine import one_blas_thread


def series_of(
    engine: Engine, data: Any, settings: Settings, about: Provenance, is_slice: bool = False
) -> Series:
    """A slice is not the whole series, so its baseline must be left for the fit to take out."""
    with about.stage("read"), engine.progress("Opening"):
        rows, layout, plan = planned(engine, data, settings)
    note_opened(about, engine, data, rows, layout, plan)
    decoder = Decoder(layout, plan, time_index=TimeIndex(plan.time, plan.entity, plan.every))
    if not settings.long:
        _require_room(engine, rows, decoder.layout.width, settings)
    with about.stage("order"), engine.progress("Ordering"):
        found = surveyed(engine, rows, decoder, about.screen(decoder.layout, settings))
        if not found.survey.n_rows:
            raise (
                no_rows(settings)
                if not found.survey.n_unkeyed
                else in_series.no_keys(settings.time, settings.entity)
            )
        if is_slice and not settings.long:
            about.note_identifiers(found.survey.levels, settings.max_levels)
        if is_slice and not (settings.long or settings.keep_sample):
            found, stepping = _without_rare_levels(found, settings, about)
        else:
            stepping = _stepping(found, settings, about)
        _require_room(engine, rows, len(stepping.cells), settings)
        rows, decoder, cutting = ordered(engine, found, Cutting(stepping))
        cutting = _with_weekends_settled(rows, decoder, cutting)
    stepping = cutting.stepping
    about.notices += in_series.of_keys(found.survey, stepping, settings.time, settings.entity)
    if settings.transform == "rank" and stepping.cells.numeric:
        with about.stage("rank"), engine.progress("Ranking"):
            ranking = InOrder(cutting, quantiles := StepQuantiles(stepping))
            knots = quantiles.knots(ranking.result(rows.aggregate(ranking, decoder)[()]))
        cells = _with_curves(stepping.cells, about.covariates, knots)
        cutting = replace(cutting, stepping=Stepping(cells, stepping.plan.with_knots(knots)))
    about.plan = cutting.stepping.plan

    step, survey = stepping.step, found.survey
    seasons = (
        SeasonalBasis(step, survey.start, MOST_SLOTS if settings.entity else MOST_STEPS) if step else None
    )
    stacking = LagEmbedding(cutting, _moments(cutting, found, settings), seasons, survey.end)
    with about.stage("scan"), engine.progress("Scanning"):
        if len(cutting.known):
            means = rows.aggregate(Averaging(cutting.stepping, cutting.known), decoder)[()]
            stacking = replace(stacking, means=means)
        series = _scan(rows, decoder, stacking, found, settings)
    with about.stage("estimate"), one_blas_thread():
        asked = set(about.asked) - series.margins.overflowed
        variables = describe(series.margins, settings.max_levels, asked, covariates=about.covariates)
        about.notices += in_series.of_sample(series, variables, about.plan.knots)
    for _ in range(0 if is_slice else MOST_SCANS - 1):
        with about.stage("estimate"), one_blas_thread():
            if (baseline := provisional_baseline(series, variables)) is None:
                break
        with about.stage("scan"), engine.progress("Scanning again"):
            series = _scan(rows, decoder, replace(stacking, baseline=baseline), found, settings)
    return series


def _stepping(found: Surveyed, settings: Settings, about: Provenance) -> Stepping:
    levels, layout = found.survey.levels, found.decoder.layout
    plan = replace(found.decoder.plan, step=found.require_step() if settings.time else None)
    if not settings.long:
        variables = about.variables(levels, settings.max_levels)
        require_suitable(
            plan, layout.numeric, [one.name for one in variables if one.status == USED], settings
        )
        return Stepping(_cells(layout.numeric, [one for one in variables if one.levels]), plan)
    if levels.overflowed:
        raise InputError(
            f"--long finds over {MAX_DISTINCT:,} variables, the limit with --time. Check that its order is "
            "ROW,VARIABLE,VALUE."
        )
    choice = choice_of(settings)
    names = tuple(chosen_variables([level for _, level in levels.indicators if level is not None], choice))
    plan = with_columns(plan, with_covariates(numeric_layout(names), choice), settings)
    about.covariates |= plan.covariates
    return Stepping(Cells(names), plan)


def _without_rare_levels(found: Surveyed, settings: Settings, about: Provenance) -> tuple[Surveyed, Stepping]:
    """Each level is a cell of the stacked rows, so one that must not be saved goes before the scan."""
    levels = found.survey.levels
    candidates = levels.select(set(levels.categorical) - about.identifiers)
    about.weakened += weakened_columns(candidates)
    joins = rare_levels(candidates)
    found = replace(found, survey=replace(found.survey, levels=levels.relabelled(joins)[0]))
    stepping = _stepping(found, settings, about)
    return found, replace(stepping, cells=replace(stepping.cells, joins=joins))


def _with_weekends_settled(rows: Rows, decoder: Decoder, cutting: Cutting) -> Cutting:
    step = cutting.stepping.step
    if not (step and step.closed and cutting.lags):
        return cutting
    looking = InOrder(cutting.with_plan(replace(cutting.stepping.plan, lags=1)), Moves(cutting.stepping))
    if (sums := looking.result(rows.aggregate(looking, decoder)[()])) is None or not moves_on(sums):
        return cutting
    return cutting.with_plan(replace(cutting.stepping.plan, step=replace(step, closed=())))


def _cells(numeric: tuple[str, ...], categorical: list[Variable]) -> Cells:
    groups = {
        one.name: {level: at for at, level in enumerate(one.group_names) if level != one.pooled_level}
        for one in categorical
    }
    return Cells(numeric, groups, {one.name: len(one.group_names) for one in categorical})


def _with_curves(cells: Cells, covariates: Collection[str], knots: Mapping[str, Knots]) -> Cells:
    """Ranks bend each column in its own way, so a covariate's effect is no straight line.

    One with few values gets only as many curves as those can tell apart.
    """
    curves = [
        term_column(name, term)
        for name in cells.numeric
        if name in covariates and name in knots
        for term in CURVES[: max(len(knots[name].values) - 2, 0)]
    ]
    return replace(cells, numeric=(*cells.numeric, *curves))


def _require_room(engine: Engine, rows: Rows, n_cells: int, settings: Settings) -> None:
    stacked = numeric_layout(stacked_names([("", None)] * n_cells, settings.plan().lags))
    # The tests also hold the matrix before and after the baseline, and what gaps add to it.
    if obstacle := dense_obstacle(stacked, settings.memory_bytes / 2, rows.local_tasks, engine.result_limit):
        raise InputError(
            "With --time or --entity each level at each lag is a variable, and their matrices are held "
            f"twice: {obstacle} to each. Lower --lags or --max-levels, --exclude columns, or raise --memory."
        )


def _moments(cutting: Cutting, found: Surveyed, settings: Settings) -> Statistic[Any, Any]:
    if not settings.sample:
        return Moments()
    stepping, widths = cutting.stepping, (len(cutting.stepping.cells) * (cutting.lags + 1), 2)
    size = sample_size(settings.sample, *widths)
    bands = bands_for(min(size, found.survey.n_rows), *widths)
    return Sampling(
        Moments(), size, 0 if stepping.averaged or stepping.long else found.least_steps(cutting), bands
    )


def _scan(
    rows: Rows, decoder: Decoder, stacking: LagEmbedding, found: Surveyed, settings: Settings
) -> Series:
    cutting, in_order = stacking.cutting, InOrder(stacking.cutting, stacking)
    stacked = in_order.result(rows.aggregate(in_order, decoder)[()])
    if stacked is None or stacked.beside is None or stacked.moments is None:
        raise in_series.too_short(cutting.stepping, cutting.lags, cutting.by_entity)
    sums, sample = (
        (stacked.moments.sums, stacked.moments.sample()) if settings.sample else (stacked.moments, None)
    )
    levels = found.survey.levels.select(()) if settings.long else found.survey.levels
    part = Lagged(Summary(cutting.stepping.cells.named, cutting.lags, levels, stacked.beside), sums)
    step = cutting.stepping.step
    return Series(
        part.summary.margins,
        lambda: [part],
        1,
        step,
        cutting.lags,
        cutting.by_entity,
        sample,
        stacking.baseline,
    )
