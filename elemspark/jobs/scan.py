"""The scan: from a table to its summary, for every job and on either engine."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from elemspark.covariance.solvers import DenseSolver, Solver, TileSolver
from elemspark.engines.base import Engine
from elemspark.estimation.diagnostics import in_rows
from elemspark.estimation.temporal.provisional import MOST_SCANS, provisional_baseline
from elemspark.jobs.feeds import Feed, RowFeed
from elemspark.jobs.opening import planned
from elemspark.jobs.record import RunLog
from elemspark.jobs.refusals import require_suitable
from elemspark.jobs.screening import Screen
from elemspark.jobs.sizing import choose_solver, dense_obstacle, level_budget, with_room_for_terms
from elemspark.jobs.step_feed import step_feed
from elemspark.lake.store import Attempt, new_id
from elemspark.options.settings import Settings
from elemspark.summaries.aggregation import Statistic
from elemspark.summaries.sample import Sample, Sampled
from elemspark.summaries.segmented import Segmented
from elemspark.summaries.summary import Summary
from elemspark.summaries.temporal.calendar import Baseline
from elemspark.table.decode import Decoder
from elemspark.util.errors import InputError
from elemspark.util.files import Files
from elemspark.util.machine import one_blas_thread

_ROWS_FOR_NOTICES = 2**13


def summary_of(
    engine: Engine,
    data: Any,
    settings: Settings,
    log: RunLog,
    is_slice: bool = False,
) -> Summary:
    """Take the whole sums, as saving and comparing need them.

    A slice is not the whole series, so its baseline is left for the fit to take out.
    """
    feed, obstacle = _opened(engine, data, settings, log, is_slice)
    if obstacle:
        raise InputError(
            f"These statistics cannot be saved or compared: {obstacle}. Wider tables are fitted from "
            "thresholded tiles, which do not merge. Use `fit` on the rows, or fewer columns."
        )
    return _summed(engine, _with_knots(engine, feed, log), settings, log, 1 if is_slice else MOST_SCANS)


@contextmanager
def scanned(
    engine: Engine, data: Any, settings: Settings, log: RunLog, attempt: Attempt | None = None
) -> Iterator[tuple[Summary, Solver]]:
    """Scan for a fit, with the solver that suits the table. Scratch files last as long as the block."""
    feed, obstacle = _opened(engine, data, settings, log, is_slice=False)
    log.solver = choose_solver(feed.decoder.layout, settings, obstacle)
    if log.solver == "dense":
        yield (
            _summed(engine, _with_knots(engine, feed, log), settings, log, MOST_SCANS),
            DenseSolver(settings.memory_bytes),
        )
        return
    with _scratch_folder(engine, settings.scratch, attempt) as (files, folder):
        feed = _with_knots(engine, feed, log)
        scratch = engine.scratch(files, folder, feed.rows, feed.decoder)
        with log.stage("scan"), engine.progress("Scanning"):
            shards, summary, sample = _with_sample(feed, scratch.spill, settings.sample)
        summary = _with_row_notices(replace(summary, counted=shards.margins), sample, settings, log)
        with engine.progress("Tiles"):
            yield summary, TileSolver(scratch, scratch.shards(shards))


def _opened(
    engine: Engine, data: Any, settings: Settings, log: RunLog, is_slice: bool
) -> tuple[Feed, str | None]:
    """Open the table, and say why the dense solver cannot hold it, if it cannot. A series has no other."""
    with log.stage("read"), engine.progress("Opening"):
        rows, layout, plan = planned(engine, data, settings)
    log.note_table(engine, data, rows)
    known = Summary(plan, left_out=layout.left_out, orders=dict(rows.orders), notices=tuple(rows.notices))
    screen = Screen.from_layout(layout, plan, settings.max_levels)
    feed = RowFeed(known, rows, Decoder(layout, plan), screen, bool(settings.where))
    if plan.is_series:
        with log.stage("order"), engine.progress("Ordering"):
            return step_feed(engine, feed, settings, is_slice), None
    require_suitable(plan, layout.numeric, layout.categorical, settings)
    held = with_room_for_terms(layout, plan)
    return feed, dense_obstacle(held, settings.memory_bytes, rows.local_tasks, engine.result_limit)


def _with_knots(engine: Engine, feed: Feed, log: RunLog) -> Feed:
    if not feed.known.plan.lacks_knots:
        return feed
    with log.stage("rank"), engine.progress("Ranking"):
        return feed.with_plan(feed.known.plan.with_knots(feed.knots()))


def _summed(engine: Engine, feed: Feed, settings: Settings, log: RunLog, most_scans: int) -> Summary:
    """Where sums cannot take a baseline out well enough, another scan takes it off the rows."""
    budget = level_budget(settings.memory_bytes, feed.rows.local_tasks)
    with log.stage("scan"), engine.progress("Scanning"):
        feed = feed.ready()
        statistic = Segmented(feed.summing(budget), feed.known.plan.segment, budget)
        segments, summary, sample = _with_sample(feed, statistic, settings.sample)
    summary = _with_row_notices(replace(summary, segments=segments), sample, settings, log)
    for _ in range(most_scans - 1):
        with log.stage("estimate"), one_blas_thread():
            if (baseline := provisional_baseline(summary, settings.max_levels)) is None:
                break
        with log.stage("scan"), engine.progress("Scanning again"):
            segments, again, _ = _with_sample(feed, statistic, settings.sample, baseline)
        summary = replace(again, segments=segments, notices=summary.notices)
    return summary


def _with_sample(
    feed: Feed, statistic: Statistic[Sampled, Sampled], asked: int, removed: Baseline | None = None
) -> tuple[Sampled, Summary, Sample | None]:
    """Take a statistic in one pass, and keep up to the `asked` rows beside it.

    Also return a sample for the notices. Where the rows lose their entities' means it is a small one apart.
    """
    if not asked:
        return *feed.aggregate(statistic, False, removed), None
    shape = feed.sample_shape
    sampling = shape.sampling(statistic, asked, keeps_unsummed=feed.known.plan.transform == "curves")
    if shape.n_unsummed and not sampling.keeps_unsummed:
        around, known = feed.aggregate(
            shape.sampling(sampling, min(asked, _ROWS_FOR_NOTICES), True), True, removed
        )
        assert around.sums and around.sums.sums
        return around.sums.sums, replace(known, sample=around.sums.sample()), around.sample()
    both, known = feed.aggregate(sampling, True, removed)
    assert both.sums
    sample = both.sample()
    return both.sums, replace(known, sample=sample), sample


def _with_row_notices(summary: Summary, sample: Sample | None, settings: Settings, log: RunLog) -> Summary:
    summary.margins_with_terms.require_finite()
    with log.stage("estimate"), one_blas_thread():
        return summary.with_notices(in_rows.notices(replace(summary, sample=sample), settings.max_levels))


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
