"""Fit a network from rows or from saved statistics, and publish it if there is a lake `out`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from elemspark.comparison.segments import with_segments
from elemspark.covariance.solvers import Solver
from elemspark.engines.base import Engine
from elemspark.estimation.elementary.shrinkage import Stage, run_here
from elemspark.estimation.fit import fit_summary
from elemspark.jobs.launch import on_engine
from elemspark.jobs.record import RunLog, published, publishing
from elemspark.jobs.saved import read_saved
from elemspark.jobs.scan import TooCoarse, scanned
from elemspark.lake.slices import Slices
from elemspark.lake.store import despite_pruning
from elemspark.model.model import Model
from elemspark.monitoring.calibrating import calibrated
from elemspark.options.settings import Settings
from elemspark.profiling.precision import is_precise
from elemspark.summaries.summary import Summary
from elemspark.util import progress
from elemspark.util.errors import InputError
from elemspark.util.machine import cores, is_submitted, one_blas_thread

# Up to so many stacked variables, or numbers and levels, BLAS's threads only wait for each other.
_SMALL_STACK, _SMALL_WIDTH = 2000, 1200


def fit_rows(data: Any, settings: Settings, out: str | None = None) -> Model:
    def job(engine: Engine) -> Model:
        log = RunLog()
        with publishing(engine, out) as attempt:
            stage = partial(engine.shrink, attempt)
            model = scanned(
                engine,
                data,
                settings,
                log,
                lambda summary, solver: _calibrated(
                    estimated(summary, settings, log, solver, stage), summary, log
                ),
                attempt,
            )
            return published(model, attempt)

    return on_engine(job, settings, data, [out, settings.scratch])


def fit_saved(folders: Sequence[str], settings: Settings, out: str | None = None) -> Model:
    def job(engine: Engine) -> Model:
        log = RunLog(engine=engine.name)
        with publishing(engine, out) as attempt:
            saved = read_saved([Slices(*engine.locate(folder)) for folder in folders], settings, log)
            if saved.unapplied:
                raise InputError(str(saved.unapplied[0]))
            model = estimated(saved.summary, saved.settings, log)
            return published(_calibrated(model, saved.summary, log), attempt)

    return despite_pruning(lambda: on_engine(job, settings, None, [*folders, out]))


def estimated(
    summary: Summary, settings: Settings, log: RunLog, solver: Solver | None = None, stage: Stage = run_here
) -> Model:
    method = settings.fitting(solver, stage)
    with log.stage("estimate"), progress.stage("Solving", 0.9), _blas_threads(summary):
        model = fit_summary(summary, method)
        if not is_precise(summary, model):
            raise TooCoarse
        if summary.plan.segment:
            plan = replace(summary.plan, factors=model.fitted_plan.factors)
            model = with_segments(model, replace(summary, plan=plan), method)
    return log.recorded(model, settings)


def _calibrated(model: Model, summary: Summary, log: RunLog) -> Model:
    with log.stage("calibrate"):
        return calibrated(model, summary)


def _blas_threads(summary: Summary) -> AbstractContextManager[object]:
    """A narrow table has small products. An inverse needs every core, though spark-submit limits them."""
    margins, plan = summary.margins, summary.plan
    if plan.is_series:
        is_small = len(margins.numeric + margins.categorical) * (plan.lags + 1) <= _SMALL_STACK
    else:
        is_small = len(margins.numeric) + len(margins.indicators) <= _SMALL_WIDTH
    if is_small:
        return one_blas_thread()
    return threadpool_limits(cores(), "blas") if is_submitted() else nullcontext()
