"""Find when the relations of a table changed, from its rows or from its saved slices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from elemspark.engines.base import Engine
from elemspark.jobs.dates import clock_and_spans, date_column
from elemspark.jobs.diff import saved_folders
from elemspark.jobs.feeds import Feed
from elemspark.jobs.launch import on_engine
from elemspark.jobs.opening import Table
from elemspark.jobs.planning import Planning
from elemspark.jobs.record import RunLog
from elemspark.jobs.saved import wanted_columns
from elemspark.jobs.scan import dense_feed
from elemspark.jobs.sizing import level_budget
from elemspark.jobs.step_feed import StepFeed
from elemspark.lake.slices import Slices
from elemspark.lake.store import despite_pruning
from elemspark.lake.window import chosen_slices
from elemspark.monitoring.breaks.finding import LEAST_PERIODS, Changes, breaks_in
from elemspark.monitoring.breaks.periods import LEAST_ROWS, Periods
from elemspark.monitoring.breaks.relations import Neighbourhoods
from elemspark.options.settings import Settings
from elemspark.plan.decision import ROW_ORDER
from elemspark.summaries.moments import Moments
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.periods import RowsByTime, Spanning
from elemspark.summaries.summary import Summary
from elemspark.table.columns import Layout
from elemspark.table.decode import Decoder
from elemspark.util import progress
from elemspark.util.arrays import Floats
from elemspark.util.errors import InputError
from elemspark.util.machine import one_blas_thread

_MOST_PERIODS, _PERIOD_ROWS, _ROWS_FOR_LEVELS = 256, 2 * LEAST_ROWS, 96
_MOST_SUMS = 2**26  # over all periods, beyond which they cost more time than the rows


@dataclass(frozen=True)
class _Summed:
    """The sums of each period, and when it `starts`. The `known` summary has their plan."""

    sums: Sequence[Statistics]
    starts: Floats
    clock: str | None
    dated: bool
    known: Summary


def changes(data: Any, settings: Settings) -> Changes:
    """`data` is a table, or one or more folders of statistics."""

    def from_slices(engine: Engine) -> _Summed | None:
        return _of_slices(folders, settings) if (folders := saved_folders(engine, data)) else None

    places = data if isinstance(data, list | tuple) else [data]
    places = [place for place in places if isinstance(place, str)]
    summed = despite_pruning(lambda: on_engine(from_slices, settings, None, places)) if places else None
    summed = summed or on_engine(lambda engine: _of_rows(engine, data, settings), settings, data)
    known, n_rows = summed.known, sum(one.margins.n_rows for one in summed.sums)
    with one_blas_thread():
        periods = Periods.from_sums(summed.sums, known.plan, known.identifiers, settings.max_levels)
        if len(set(periods.owners[periods.n_rows.any(axis=0)].tolist())) < 2:
            raise InputError(
                f"Fewer than two columns vary within periods of {LEAST_ROWS} rows or more, so there are no "
                "relations to follow. Give more rows or more columns."
            )
        neighbourhoods = Neighbourhoods.from_periods(periods)
        breaks = breaks_in(neighbourhoods, settings.fdr, settings.min_weight)
    return Changes(breaks, neighbourhoods, summed.starts, summed.clock, summed.dated, n_rows, known.notices)


def _of_slices(folders: Sequence[Slices], settings: Settings) -> _Summed:
    """Each slice is a period. They are dated only if all are."""
    chosen = chosen_slices(
        folders, settings.as_of, settings.window, lambda names: wanted_columns(settings, names)
    )
    slices = [stored for stored in chosen.slices if stored.record["n_rows"]]
    if len(slices) < LEAST_PERIODS:
        raise InputError(
            f"`changes` needs {LEAST_PERIODS} slices or more, and these statistics have {len(slices)}. "
            "Give it the rows, or compare two periods with `diff`."
        )
    sums, known = [], slices[-1].summary()
    for stored in slices:
        summary = stored.summary().like(known)
        sums.append(summary.statistics)
    names = [*known.margins.numeric, *known.margins.categorical]
    unused = frozenset(names) - wanted_columns(settings, names) | known.identifiers | chosen.mixed
    known, dates = (
        replace(known, identifiers=unused, notices=tuple(chosen.notices)),
        [one.record["as_of"] for one in slices],
    )
    if all(dates):
        return _Summed(sums, np.array([date.timestamp() * 1e6 for date in dates]), "as_of", True, known)
    return _Summed(sums, _positions(sums), None, False, known)


def _of_rows(engine: Engine, data: Any, settings: Settings) -> _Summed:
    """Each period has its own means, so rows with no time need no entity."""
    if settings.window or settings.as_of:
        raise InputError("--window and --as-of choose among saved statistics. Remove them, and use --where.")
    log = RunLog()

    def work(table: Table) -> _Summed:
        if not table.plan.time:
            table = _without_entity(table)
        feed = dense_feed(engine, table, settings, log, is_slice=False)
        with progress.stage("Scanning", 0.9, feed.rows.likely_rows):
            return _scanned(engine, feed.ready(), table, settings)

    return Planning(engine, data, settings, log).run(work)


def _without_entity(table: Table) -> Table:
    """An entity that was a period of dates still dates the rows."""
    plan = table.plan
    column = table.date_column or date_column(
        table.layout, plan.entity if plan.has_decided("role", "entity") else None, table.rows
    )
    return replace(table, plan=replace(plan, entity=None, period=None), date_column=column)


def _scanned(engine: Engine, feed: Feed, table: Table, settings: Settings) -> _Summed:
    budget, shape = level_budget(settings.memory_bytes, feed.rows.local_tasks), feed.sample_shape
    most = int(min(budget, engine.result_limit / 2) / 8) // (shape.n_numeric + shape.n_tagged) ** 2
    if most < LEAST_PERIODS:
        raise InputError(
            f"The sums of {LEAST_PERIODS} periods of so wide a table do not fit in memory. --exclude "
            "columns, or raise --memory."
        )
    most = min(
        most, _MOST_PERIODS, max(_MOST_SUMS // (shape.n_numeric + shape.n_tagged) ** 2, 2 * LEAST_PERIODS)
    )
    if isinstance(feed, StepFeed):
        column, dated, time_index = table.plan.time, feed.surveyed.dated, feed.surveyed.time_index
        spans = feed.surveyed.rows.aggregate(
            Spanning(), Decoder(Layout((), {}), placed=time_index.needs_places, time_index=time_index)
        )[()]
        if (step := feed.known.plan.step) and (entities := feed.surveyed.survey.entities) is not None:
            n_steps = (
                np.ptp(step.ticks(np.array([feed.surveyed.survey.start, feed.surveyed.survey.end]))) + 1
            ) * len(entities)
            most = min(
                most, max(int(n_steps) // (_PERIOD_ROWS + table.plan.lags), 1)
            )  # many rows may make a step
    else:
        column = table.date_column or ROW_ORDER
        time_index, spans = clock_and_spans(feed.rows, column, None)
        dated = time_index.is_dated(feed.rows.schema)
        feed = replace(feed, decoder=replace(feed.decoder, time_index=time_index))
    if feed.decoder.layout.categorical and not table.plan.long:  # a level needs more rows than a number
        most = min(most, max(int(spans[:, 2].sum()) // _ROWS_FOR_LEVELS, 2 * LEAST_PERIODS))
    starts = _even_starts(spans, most, _PERIOD_ROWS + table.plan.lags)
    by_period, known = feed.aggregate(
        RowsByTime[Statistics](Moments(budget), len(starts), starts), column == ROW_ORDER, None
    )
    if len(by_period) < LEAST_PERIODS:
        raise InputError(
            f"`changes` needs {LEAST_PERIODS} periods of {_PERIOD_ROWS} rows or more, with different "
            f"times, and this table makes {len(by_period)}. Give more rows, or compare two periods with "
            "`diff`."
        )
    order = sorted(by_period)
    if column == ROW_ORDER:  # places may skip ahead
        starts = np.append(0, np.cumsum(spans[:, 2]))[np.searchsorted(spans[:, 0], starts)]
    return _Summed(
        [by_period[i] for i in order], starts[order], None if column == ROW_ORDER else column, dated, known
    )


def _even_starts(spans: Floats, most: int, least_rows: int) -> Floats:
    """The first times of periods with about equal numbers of rows."""
    first, _, counts = spans[~np.isnan(spans[:, 0])].T
    count = np.clip(counts.sum() // least_rows, 1, most)
    shares = (np.cumsum(counts) - counts) * count // max(counts.sum(), 1)
    return np.asarray(first[np.diff(shares, prepend=-1) > 0])


def _positions(sums: Sequence[Statistics]) -> Floats:
    return np.cumsum([0.0, *(one.margins.n_rows for one in sums[:-1])])
