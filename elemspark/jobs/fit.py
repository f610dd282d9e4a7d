"""Fit a network from rows or from saved statistics, and publish it if there is a lake `out`."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

from threadpoolctl import threadpool_limits

from elemspark.covariance.evidence import Evidence
from elemspark.engines.base import Engine
from elemspark.estimation.elementary.shrinkage import Stage, run_here
from elemspark.jobs.estimate import estimate
from elemspark.jobs.launch import on_engine
from elemspark.jobs.record import Provenance, published, publishing
from elemspark.jobs.rows import scanned
from elemspark.jobs.saved import read_saved
from elemspark.jobs.series import series_of
from elemspark.lake.runs import Run
from elemspark.lake.slices import Slices
from elemspark.lake.store import despite_pruning
from elemspark.options.settings import Settings
from elemspark.summaries.temporal.lagged import Series
from elemspark.util.errors import InputError
from elemspark.util.machine import cores, is_submitted


def fit_rows(data: Any, settings: Settings, out: str | None = None) -> Run:
    def job(engine: Engine) -> Run:
        about = Provenance()
        with publishing(engine, out) as attempt:
            if settings.plan().is_series:
                return published(
                    estimated(series_of(engine, data, settings, about), settings, about), attempt
                )
            with scanned(engine, data, settings, about, attempt) as evidence:
                run = estimated(evidence, settings, about, partial(engine.shrink, attempt))
            return published(run, attempt)

    return on_engine(job, settings, data, [out, settings.scratch])


def fit_saved(folders: Sequence[str], settings: Settings, out: str | None = None) -> Run:
    def job(engine: Engine) -> Run:
        about = Provenance(engine=engine.name)
        with publishing(engine, out) as attempt:
            saved = read_saved([Slices(*engine.locate(folder)) for folder in folders], settings, about)
            if saved.unapplied:
                raise InputError(str(saved.unapplied[0]))
            return published(estimated(saved.evidence, saved.settings, about), attempt)

    return despite_pruning(lambda: on_engine(job, settings, None, [*folders, out]))


def estimated(
    evidence: Evidence | Series, settings: Settings, about: Provenance, stage: Stage = run_here
) -> Run:
    # spark-submit limits the driver's BLAS to spark.driver.cores; the inverse should have them all.
    threads = threadpool_limits(cores(), "blas") if is_submitted() else nullcontext()
    with about.stage("estimate"), threads:
        graph = estimate(evidence, settings, about, stage)
    return about.run(graph, evidence.margins.n_rows, settings)
