"""How a series' rows reach a statistic: surveyed, in order, made into steps, and each with its past."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from elemspark.engines.base import Engine, Rows
from elemspark.estimation.diagnostics import in_series
from elemspark.jobs.feeds import Feed, RowFeed, SampleShape
from elemspark.jobs.opening import choice_of, no_rows, with_columns, with_covariates
from elemspark.jobs.ordering import Surveyed, ordered, surveyed_by_segment
from elemspark.jobs.refusals import require_suitable
from elemspark.jobs.sizing import dense_obstacle
from elemspark.model.variables import USED, variables_of, with_identifiers
from elemspark.options.settings import Settings
from elemspark.plan.decision import ROW_ORDER
from elemspark.plan.knots import Knots
from elemspark.plan.plan import Plan
from elemspark.plan.terms import MISSING_LEVEL
from elemspark.summaries.aggregation import Result, State, Statistic
from elemspark.summaries.disclosure import rare_levels, weakened_columns
from elemspark.summaries.margins import MAX_DISTINCT, Indicator, Margins, side_by_side
from elemspark.summaries.moments import Moments
from elemspark.summaries.periods import RowsByPeriod, StepsByPeriod
from elemspark.summaries.segmented import require_few
from elemspark.summaries.summary import Summary
from elemspark.summaries.sums import Summing
from elemspark.summaries.temporal.calendar import MOST_SLOTS, MOST_STEPS, Baseline, SeasonalBasis
from elemspark.summaries.temporal.cells import Cells
from elemspark.summaries.temporal.centring import Averaging, Means
from elemspark.summaries.temporal.embedding import LagEmbedding, Stacked
from elemspark.summaries.temporal.last_steps import LastSteps
from elemspark.summaries.temporal.ranking import StepQuantiles
from elemspark.summaries.temporal.steps import Stepping
from elemspark.summaries.temporal.stream import Cutting, InOrder, OfSteps
from elemspark.summaries.temporal.summing import StackedSumming
from elemspark.summaries.temporal.survey import CountingLevels
from elemspark.summaries.temporal.weekends import Moves, moves_on
from elemspark.table.columns import Layout, numeric_layout
from elemspark.table.long import chosen_variables
from elemspark.table.time_index import TimeIndex
from elemspark.util import progress
from elemspark.util.arrays import Ints
from elemspark.util.errors import InputError
from elemspark.util.notices import notice_on

MOST_MEANS = 2**21  # entities times cells


@dataclass(frozen=True)
class StepFeed(Feed):
    """The `cutting`'s cells get their terms only once the feed is `ready`."""

    surveyed: Surveyed
    cutting: Cutting
    levels: Margins
    means: Means | None = None
    keeps_means: bool = False
    past: LastSteps | None = None

    @property
    def sample_shape(self) -> SampleShape:
        plan, embedding = self.known.plan, self._embedding(Moments(), None)
        least_rows = 0 if plan.every or plan.long else self.surveyed.least_steps(self.cutting)
        n_tagged, n_rows = 2 + bool(plan.segment), self.surveyed.survey.n_rows
        return SampleShape(len(embedding.names) + len(embedding.unaltered), n_tagged, least_rows, n_rows)

    def knots(self) -> dict[str, Knots]:
        quantiles = StepQuantiles(self.cutting.stepping, self.quantiles)
        return quantiles.knots(self._in_order(self.cutting, quantiles))

    def with_plan(self, plan: Plan) -> StepFeed:
        return replace(self, known=replace(self.known, plan=plan), cutting=self.cutting.with_plan(plan))

    def for_a_model(self) -> StepFeed:
        """No later row is of a fitted period. Where segments come and go, each has had a mean of its own."""
        plan = self.known.plan
        return replace(
            self,
            keeps_means=plan.is_centred and not plan.period and (plan.segment_in_key or not plan.segment),
        )

    def ready(self) -> StepFeed:
        stepping, known = self.cutting.stepping, self.cutting.known
        stepping = replace(stepping, cells=_with_terms(stepping.cells, stepping.plan))
        with progress.stage("", 0.3 * bool(len(known))):
            means = self.rows.aggregate(Averaging(stepping, known), self.decoder)[()] if len(known) else None
        return replace(self, cutting=replace(self.cutting, stepping=stepping), means=means)

    def summing(self, level_budget: float) -> Summing:
        return StackedSumming(Moments(), self.cutting, self._seasons, self.means)

    def aggregate(
        self, statistic: Statistic[Any, Result], placed: bool, removed: Baseline | None
    ) -> tuple[Result, Summary]:
        stacked, last_steps = self._with_last_steps(
            replace(self._embedding(statistic, removed), averaged=self._averaged)
        )
        if stacked is None or stacked.numbers is None or stacked.inner is None:
            raise in_series.too_short(self.known.plan)
        return stacked.inner, replace(
            self.known,
            counted=side_by_side([stacked.numbers, self.levels]),
            removed=removed,
            last_steps=last_steps,
            entity_means=stacked.means or (self.means if self.keeps_means else None),
        )

    def by_period(
        self, statistic: Statistic[Any, Result], placed: bool
    ) -> dict[int, tuple[Result | None, Summary]]:
        assert self.decoder.dating
        stepping, n_periods = self.cutting.stepping, len(self.decoder.dating.bounds)
        embedding = StepsByPeriod[Stacked](self._embedding(statistic, None), n_periods, stepping)
        (by_period, last_steps), levels = self._with_last_steps(embedding), self._levels_by_period(n_periods)
        results = {}
        for period, stacked in (by_period or {}).items():
            assert stacked.numbers
            counted = side_by_side([stacked.numbers, *([levels[period]] if levels else [])])
            known = replace(
                self.known, counted=counted, last_steps=last_steps if period == n_periods - 1 else None
            )
            results[period] = stacked.inner, known
        return results

    def _levels_by_period(self, n_periods: int) -> dict[int, Margins]:
        names, layout = (
            set(self.levels.categorical) - self.known.identifiers - self.levels.overflowed,
            self.decoder.layout,
        )
        if not (
            columns := tuple(column for column in layout.columns if names.intersection(column.variables))
        ):
            return {}
        decoder = replace(self.decoder, layout=Layout(columns, {}, weights=layout.weights))
        by_period = self.rows.aggregate(RowsByPeriod[Margins](CountingLevels(), n_periods), decoder)[()]
        joins = self.cutting.stepping.cells.joins
        return {period: levels.select(names).relabelled(joins)[0] for period, levels in by_period.items()}

    def with_weekends_settled(self) -> StepFeed:
        plan = self.known.plan
        if not (plan.step and plan.step.closed and plan.lags):
            return self
        moves = self._in_order(self.cutting.with_plan(replace(plan, lags=1)), Moves(self.cutting.stepping))
        if moves is None or not moves_on(moves):
            return self
        return self.with_plan(replace(plan, step=replace(plan.step, closed=())))

    @property
    def _averaged(self) -> Ints | None:
        """The entities whose means this pass must note: none if an earlier one has, or of too many."""
        entities = self.surveyed.survey.entities
        if (
            not self.keeps_means
            or entities is None
            or (self.means and len(self.means.entities) == len(entities))
        ):
            return None
        return entities if len(entities) * len(self.cutting.stepping.cells) <= MOST_MEANS else None

    @property
    def _seasons(self) -> SeasonalBasis | None:
        if (step := self.known.plan.step) is None:
            return None
        return SeasonalBasis(
            step,
            self.surveyed.survey.start,
            MOST_SLOTS if self.known.plan.is_centred else MOST_STEPS,
            self.known.plan.zone,
        )

    def _embedding(self, statistic: Statistic[Any, Any], removed: Baseline | None) -> LagEmbedding:
        return LagEmbedding(
            self.cutting, statistic, self._seasons, self.surveyed.survey.end, self.means, removed
        )

    def _in_order(self, cutting: Cutting, statistic: OfSteps[State]) -> State | None:
        in_order = InOrder(cutting, statistic)
        return in_order.result(self.rows.aggregate(in_order, self.decoder)[()])[0]

    def _with_last_steps(self, statistic: OfSteps[State]) -> tuple[State | None, LastSteps | None]:
        """Take it after any `past`. A lone series also gives the steps that are the past of what follows."""
        in_order, plan = InOrder(self.cutting, statistic), self.known.plan
        is_lone = plan.lags and plan.time != ROW_ORDER and not plan.is_centred
        state, ends = in_order.result(
            self.rows.aggregate(in_order, self.decoder)[()], self.past if is_lone else None
        )
        return state, LastSteps.from_steps(
            ends[-plan.lags :], self.cutting.stepping
        ) if is_lone and ends else None


def step_feed(
    engine: Engine, table: RowFeed, settings: Settings, is_slice: bool, past: LastSteps | None
) -> StepFeed:
    """Survey an opened table's keys and levels, fix the cells of its steps, and sort its rows if need be."""
    plan, layout = table.known.plan, table.decoder.layout
    if not plan.long:
        _require_room(engine, table.rows, layout.width, plan, settings)
    time_index, dating = (
        TimeIndex(plan.time, plan.entity, plan.every, period=plan.period),
        table.decoder.dating,
    )
    if dating and dating.column == plan.time:
        time_index = replace(time_index, day_first=dating.clock.day_first)
    decoder = replace(table.decoder, time_index=time_index)
    surveyed = surveyed_by_segment(engine, table.rows, decoder, table.screen)
    survey = surveyed.survey
    if not survey.n_rows:
        raise (
            in_series.no_keys(plan.time, plan.entity)
            if survey.n_unkeyed
            else no_rows(plan, table.has_condition)
        )
    plan = replace(surveyed.decoder.plan, step=surveyed.require_step() if plan.time else None)
    known = replace(
        table.known, plan=plan, counted=survey.levels, identifiers=frozenset(table.screen.identifiers)
    )
    known, stepping = (
        _of_lines(known, settings) if plan.long else _of_columns(known, layout, settings, is_slice, past)
    )
    _require_room(engine, table.rows, len(_with_terms(stepping.cells, known.plan)), plan, settings)
    rows, decoder, cutting = ordered(engine, surveyed, Cutting(replace(stepping, dating=dating)))
    feed = StepFeed(known, rows, decoder, surveyed, cutting, known.margins, past=past).with_weekends_settled()
    notices = in_series.of_keys(survey, feed.known.plan)
    notices += notice_on(
        "repeated_times", [plan.time or ""] * cutting.stepping.has_repeats, n_rows=survey.n_repeats
    )
    return replace(feed, known=feed.known.with_notices(notices))


def _of_columns(
    known: Summary, layout: Layout, settings: Settings, is_slice: bool, past: LastSteps | None
) -> tuple[Summary, Stepping]:
    """Each level is a cell of the stacked rows, so one that must not be saved goes before the scan."""
    plan, joins = known.plan, {}
    if is_slice:
        known = with_identifiers(known, settings.max_levels)
    if is_slice and not settings.keep_sample:
        saved = known.margins.select(set(known.margins.categorical) - known.identifiers)
        weakened = (name for name in weakened_columns(saved) if name != plan.segment)
        known, joins = known.with_notices(notice_on("rare_values_unsaved", weakened)), rare_levels(saved)
    # Where the missing cells are a level, so are the rare levels that have joined them.
    names = [name for name in known.margins.categorical if plan.missing == "level" or name == plan.segment]
    as_level: dict[Indicator, Indicator] = {(name, None): (name, MISSING_LEVEL) for name in names}
    joins = as_level | {level: as_level.get(joined, joined) for level, joined in joins.items()}
    known = replace(known, counted=known.margins.relabelled(joins)[0])

    segments = tuple(
        level
        for name, level in known.margins.indicators
        if name and name == plan.segment and level is not None
    )
    require_few(plan.segment, MAX_DISTINCT if plan.segment in known.margins.overflowed else len(segments))
    categories = [column for column in variables_of(known, settings.max_levels) if column.levels]
    require_suitable(
        plan, layout.numeric, [column.name for column in categories if column.status == USED], settings
    )
    categories = [
        column for column in categories if not (column.name == plan.segment and plan.segment_in_key)
    ]
    groups = {
        column.name: {level: i for i, level in enumerate(column.group_names) if level != column.pooled_level}
        for column in categories
    }
    widths = {column.name: len(column.group_names) for column in categories}
    for name in (column.name for column in categories if not column.pooled_level):
        for level in past.levels_of(name) if past else ():
            widths[name] = max(widths[name], groups[name].setdefault(level, widths[name]) + 1)
    return known, Stepping(Cells(layout.numeric, groups, widths, joins), plan, segments)


def _of_lines(known: Summary, settings: Settings) -> tuple[Summary, Stepping]:
    """A long table's variables are the levels of its column VARIABLE."""
    if known.margins.overflowed:
        raise InputError(
            f"--long finds over {MAX_DISTINCT:,} variables, the limit with --time. Check that its order is "
            "ROW,VARIABLE,VALUE."
        )
    choice = choice_of(settings)
    names = chosen_variables([level for _, level in known.margins.indicators if level is not None], choice)
    plan = with_columns(known.plan, with_covariates(numeric_layout(names), choice), settings)
    require_suitable(plan, names, (), settings)
    return replace(known, plan=plan, counted=known.margins.select(())), Stepping(Cells(tuple(names)), plan)


def _with_terms(cells: Cells, plan: Plan) -> Cells:
    """Which numbers have gaps is not known before the scan, so under --missing level all get that term."""
    for_gaps = (MISSING_LEVEL,) if plan.missing == "level" else ()
    return cells.with_terms({name: (*plan.terms.get(name, ()), *for_gaps) for name in cells.numeric})


def _require_room(engine: Engine, rows: Rows, n_cells: int, plan: Plan, settings: Settings) -> None:
    stacked = numeric_layout([""] * n_cells * (plan.lags + 1))
    # The tests also hold the matrix before and after the baseline, and what gaps add to it.
    if obstacle := dense_obstacle(stacked, settings.memory_bytes / 2, rows.local_tasks, engine.result_limit):
        raise InputError(
            "With --time or --entity each level at each lag is a variable, and their matrices are held "
            f"twice: {obstacle} to each. Lower --lags or --max-levels, --exclude columns, or raise --memory."
        )
