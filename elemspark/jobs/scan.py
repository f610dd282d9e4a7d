"""The scan: from a table to its summary, for every job and on either engine."""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, TypeVar

from elemspark.covariance.solvers import DenseSolver, Solver, TileSolver
from elemspark.engines.base import Engine
from elemspark.estimation.diagnostics import in_rows
from elemspark.estimation.temporal.provisional import MOST_SCANS, provisional_baseline
from elemspark.jobs.feeds import Feed, RowFeed
from elemspark.jobs.opening import Table
from elemspark.jobs.planning import Planning
from elemspark.jobs.record import RunLog
from elemspark.jobs.refusals import options_for, require_known_columns, require_suitable
from elemspark.jobs.screening import Screen
from elemspark.jobs.sizing import choose_solver, dense_obstacle, level_budget, with_room_for_terms
from elemspark.jobs.step_feed import step_feed
from elemspark.lake.store import Attempt, new_id
from elemspark.options.settings import Settings
from elemspark.plan.conflicts import require_compatible
from elemspark.plan.plan import Plan
from elemspark.profiling.precision import MOST_WEIGHT_ERROR
from elemspark.summaries.aggregation import Statistic
from elemspark.summaries.sample import Sampled
from elemspark.summaries.segmented import Segmented
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.calendar import Baseline
from elemspark.table.decode import Decoder
from elemspark.util import progress
from elemspark.util.errors import InputError
from elemspark.util.files import Files
from elemspark.util.machine import one_blas_thread

Outcome = TypeVar("Outcome")


class TooCoarse(Exception):
    """Products in float32 may have moved a weight."""


def summary_of(
    engine: Engine, data: Any, settings: Settings, log: RunLog, inherited: Plan | None = None
) -> Summary:
    """Take the whole sums, as comparing needs them."""
    planning = Planning(engine, data, settings, log, inherited)
    return planning.run(lambda table: planning.check(sums_of(engine, table, settings, log, is_slice=False)))


def sums_of(engine: Engine, table: Table, settings: Settings, log: RunLog, is_slice: bool) -> Summary:
    """A slice is not the whole series, so its baseline is left for the fit to take out."""
    return _summed(
        engine,
        dense_feed(engine, table, settings, log, is_slice),
        settings,
        log,
        1 if is_slice else MOST_SCANS,
    )


def sums_by_period(engine: Engine, table: Table, settings: Settings, log: RunLog) -> dict[int, Summary]:
    """Take a slice's sums for each period of the table's `dating`. The periods share the sample's room."""
    assert table.dating
    feed, n_periods = dense_feed(engine, table, settings, log, is_slice=True), len(table.dating.bounds)
    budget, shape = level_budget(settings.memory_bytes, feed.rows.local_tasks), feed.sample_shape
    if n_periods > (most := max(int(budget // (8 * (shape.n_numeric + shape.n_tagged) ** 2)), 1)):
        raise InputError(
            f"The sums of {n_periods:,} days need more memory than the {most:,} that fit. Choose fewer at a "
            "time with --where, or raise --memory."
        )
    with log.stage("scan"), progress.stage("Scanning", 0.9, feed.rows.likely_rows):
        feed = feed.ready()
        statistic = Segmented(feed.summing(budget), feed.known.plan.segment, budget)
        if not settings.sample:
            plain = feed.by_period(statistic, placed=False)
            return {
                i: _checked(replace(known, segments=sums or known.segments))
                for i, (sums, known) in plain.items()
            }
        sampled = feed.by_period(shape.sampling(statistic, settings.sample, n_periods), placed=True)
    return {
        i: _checked(replace(known, segments=both.sums, sample=both.sample()) if both and both.sums else known)
        for i, (both, known) in sampled.items()
    }


def dense_feed(engine: Engine, table: Table, settings: Settings, log: RunLog, is_slice: bool) -> Feed:
    feed, obstacle = _feed(engine, table, settings, log, is_slice)
    if obstacle:
        raise InputError(
            f"These statistics cannot be saved or compared: {obstacle}. Wider tables are fitted from "
            "thresholded tiles, which do not merge. Use `fit` on the rows, or fewer columns."
        )
    return _with_knots(engine, feed, log)


def scanned(
    engine: Engine,
    data: Any,
    settings: Settings,
    log: RunLog,
    then: Callable[[Summary, Solver], Outcome],
    attempt: Attempt | None = None,
) -> Outcome:
    """Scan for a fit, and `then` estimate with the solver that suits the table.

    Where `then` raises TooCoarse, the table is scanned again in float64.
    """
    planning, may_round = Planning(engine, data, settings, log), settings.method != "elementary"

    def work(table: Table) -> Outcome:
        nonlocal may_round
        feed, obstacle = _feed(engine, table, settings, log, is_slice=False)
        feed = feed.for_a_model()
        log.solver = choose_solver(feed.decoder.layout, table.plan, settings, obstacle)
        if log.solver == "dense":
            feed, solver = _with_knots(engine, feed, log), DenseSolver(settings.memory_bytes)
            if may_round and isinstance(feed, RowFeed) and planning.allows_float32(table):
                with suppress(TooCoarse):
                    summary = _summed(engine, replace(feed, single=True), settings, log, MOST_SCANS)
                    return then(planning.check(_with_rounding(summary)), solver)
                may_round = False
            return then(planning.check(_summed(engine, feed, settings, log, MOST_SCANS)), solver)
        with _scratch_folder(engine, settings.scratch, attempt) as (files, folder):
            feed = _with_knots(engine, feed, log)
            scratch = engine.scratch(files, folder, feed.rows, feed.decoder)
            with log.stage("scan"), progress.stage("Scanning", 0.1, feed.rows.likely_rows):
                shards, summary = _with_sample(feed, scratch.spill, settings.sample)
            summary = planning.check(_checked(replace(summary, counted=shards.margins)))
            with progress.stage("Copying", 0.05):
                tiles = TileSolver(scratch, scratch.shards(shards))
            return then(summary, tiles)

    return planning.run(work)


def _feed(
    engine: Engine, table: Table, settings: Settings, log: RunLog, is_slice: bool
) -> tuple[Feed, str | None]:
    """Also say why the dense solver cannot hold the table, if it cannot. A series has no other."""
    rows, layout, plan = table.rows, table.layout, table.plan
    require_known_columns([*layout.numeric, *layout.categorical, *layout.left_out], settings)
    known = Summary(plan, left_out=layout.left_out, orders=dict(rows.orders), notices=tuple(rows.notices))
    screen = Screen.from_layout(layout, plan, settings.max_levels)
    feed = RowFeed(known, rows, Decoder(layout, plan, dating=table.dating), screen, bool(settings.where))
    if plan.is_series:
        require_compatible(options_for(settings, plan, 0))
        with log.stage("order"), progress.stage("Ordering", 0.1, rows.likely_rows):
            return step_feed(engine, feed, settings, is_slice, table.past), None
    require_suitable(plan, layout.numeric, layout.categorical, settings)
    held = with_room_for_terms(layout, plan)
    return feed, dense_obstacle(held, settings.memory_bytes, rows.local_tasks, engine.result_limit)


def _with_knots(engine: Engine, feed: Feed, log: RunLog) -> Feed:
    if not feed.known.plan.lacks_knots:
        return feed
    with log.stage("rank"), progress.stage("Ranking", 0.4, feed.rows.likely_rows):
        return feed.with_plan(feed.known.plan.with_knots(feed.knots() | feed.known.plan.knots))


def _summed(engine: Engine, feed: Feed, settings: Settings, log: RunLog, most_scans: int) -> Summary:
    """Where sums cannot take a baseline out well enough, another scan takes it off the rows."""
    budget = level_budget(settings.memory_bytes, feed.rows.local_tasks)
    with log.stage("scan"), progress.stage("Scanning", 0.9, feed.rows.likely_rows):
        feed = feed.ready()
        statistic = Segmented(feed.summing(budget), feed.known.plan.segment, budget)
        segments, summary = _with_sample(feed, statistic, settings.sample)
    summary = _checked(replace(summary, segments=segments))
    for _ in range(most_scans - 1):
        with log.stage("estimate"), one_blas_thread():
            if (baseline := provisional_baseline(summary, settings.max_levels)) is None:
                break
        with log.stage("scan"), progress.stage("Scanning again", 0.7, feed.rows.likely_rows):
            segments, again = _with_sample(feed, statistic, settings.sample, baseline)
        summary = replace(again, segments=segments, notices=summary.notices)
    return summary


def _with_sample(
    feed: Feed, statistic: Statistic[Sampled, Sampled], asked: int, removed: Baseline | None = None
) -> tuple[Sampled, Summary]:
    """Take a statistic in one pass, and keep up to the `asked` rows beside it."""
    if not asked:
        return feed.aggregate(statistic, False, removed)
    both, known = feed.aggregate(feed.sample_shape.sampling(statistic, asked), True, removed)
    assert both.sums
    return both.sums, replace(known, sample=both.sample())


def _with_rounding(summary: Summary) -> Summary:
    if (rounding := summary.statistics.restore_squares()) > MOST_WEIGHT_ERROR:
        raise TooCoarse
    return replace(summary, rounding=rounding)


def _checked(summary: Summary) -> Summary:
    summary.margins_with_terms.require_finite()
    return summary.with_notices(in_rows.matrix_as_rows(summary))


@contextmanager
def _scratch_folder(
    engine: Engine, location: str | None, attempt: Attempt | None
) -> Iterator[tuple[Files, str]]:
    """A folder for one run: under `location`, else in the attempt's staging folder, else on this machine."""
    if location or (attempt is None and engine.shares_disk):
        files, root = engine.locate(location or f"file:{tempfile.gettempdir()}")
        folder = f"{root}/elemspark-{new_id()}"
    elif attempt:
        files, folder = attempt.store.files, f"{attempt.staging}/scratch"
    else:
        raise InputError("The tile solver needs a folder that all executors share. Give one as `scratch`.")
    try:
        yield files, folder
    finally:
        engine.remove_scratch(files, folder)
