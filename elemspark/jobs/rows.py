"""Aggregate: from an input's rows to the evidence that the estimators take."""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, TypeVar

from elemspark.covariance.evidence import Evidence, Spilled, Whole
from elemspark.engines.base import Engine, Rows
from elemspark.estimation.diagnostics import in_rows
from elemspark.jobs.opening import no_rows, note_opened, planned
from elemspark.jobs.record import Provenance
from elemspark.jobs.refusals import require_suitable
from elemspark.jobs.sizing import choose_solver, dense_obstacle, level_budget, with_room_for_terms
from elemspark.lake.store import Attempt, new_id
from elemspark.model.features import Features
from elemspark.model.sampled import SampledRows
from elemspark.model.variables import describe
from elemspark.options.settings import Settings
from elemspark.summaries.aggregation import Statistic
from elemspark.summaries.margins import Margins
from elemspark.summaries.moments import Moments
from elemspark.summaries.pairs import Statistics
from elemspark.summaries.quantiles import Quantiles
from elemspark.summaries.sample import Sample, Sampling, bands_for, sample_size
from elemspark.summaries.segmented import Segmented, Segments
from elemspark.summaries.shards import Shards
from elemspark.summaries.terms import TermMoments, without_terms
from elemspark.table.columns import Layout
from elemspark.table.decode import Decoder
from elemspark.util.errors import InputError
from elemspark.util.files import Files
from elemspark.util.machine import one_blas_thread

_BINS_FOR_CURVES = 2**12  # the curves make up for a coarser map, which is made faster

Summary = TypeVar("Summary", Statistics, Shards, Segments)


@contextmanager
def scanned(
    engine: Engine, data: Any, settings: Settings, about: Provenance, attempt: Attempt | None = None
) -> Iterator[Evidence]:
    """The tile solver's scratch files last as long as the block."""
    rows, layout, obstacle = _sized(engine, data, settings, about)
    about.solver = choose_solver(layout, settings, obstacle)
    if about.solver == "dense":
        yield _moments(engine, rows, layout, settings, about)
        return
    with _scratch_folder(engine, settings.scratch, attempt) as (files, folder):
        decoder = _decoder(engine, rows, layout, about)
        scratch = engine.scratch(files, folder, rows, decoder)
        spilled, sample = _scan(engine, rows, scratch.spill, decoder, settings, about)
        with engine.progress("Tiles"):
            yield Spilled(spilled.margins, scratch, scratch.shards(spilled), sample)


def whole_of(engine: Engine, data: Any, settings: Settings, about: Provenance) -> Whole:
    """The whole statistics, as saving and comparing need them."""
    rows, layout, obstacle = _sized(engine, data, settings, about)
    if obstacle:
        raise InputError(
            f"These statistics cannot be saved or compared: {obstacle}. Wider tables are fitted from "
            "thresholded tiles, which do not merge. Use `fit` on the rows, or fewer columns."
        )
    return _moments(engine, rows, layout, settings, about)


def _sized(
    engine: Engine, data: Any, settings: Settings, about: Provenance
) -> tuple[Rows, Layout, str | None]:
    with about.stage("read"), engine.progress("Opening"):
        rows, layout, plan = planned(engine, data, settings)
    require_suitable(plan, layout.numeric, layout.categorical, settings)
    note_opened(about, engine, data, rows, layout, plan)
    held = with_room_for_terms(layout, plan)
    return rows, layout, dense_obstacle(held, settings.memory_bytes, rows.local_tasks, engine.result_limit)


def _moments(engine: Engine, rows: Rows, layout: Layout, settings: Settings, about: Provenance) -> Whole:
    decoder = _decoder(engine, rows, layout, about)
    budget = level_budget(settings.memory_bytes, rows.local_tasks)
    moments = TermMoments(budget, about.plan.terms) if about.plan.terms else Moments(budget)
    if layout.segment:
        segments, sample = _scan(
            engine, rows, Segmented(moments, layout.segment, budget), decoder, settings, about
        )
        return Whole(segments.total(), settings.memory_bytes, sample, segments=segments)
    statistics, sample = _scan(engine, rows, moments, decoder, settings, about)
    return Whole(statistics, settings.memory_bytes, sample)


def _decoder(engine: Engine, rows: Rows, layout: Layout, about: Provenance) -> Decoder:
    """Ranks take a pass of their own."""
    plan = about.plan
    if plan.lacks_knots:
        with about.stage("rank"), engine.progress("Ranking"):
            quantiles = Quantiles(_BINS_FOR_CURVES) if plan.transform == "curves" else Quantiles()
            knots = rows.aggregate(quantiles, Decoder(layout, plan)).get((), {})
        if plan.transform == "rank" and any(one.may_be_sparse or one.row_key for one in layout.columns):
            knots = {name: own.keeping_zeros() for name, own in knots.items()}
        about.plan = plan.with_knots(knots)
    return Decoder(layout, about.plan)


def _scan(
    engine: Engine,
    rows: Rows,
    statistic: Statistic[Summary, Summary],
    decoder: Decoder,
    settings: Settings,
    about: Provenance,
) -> tuple[Summary, Sample | None]:
    layout, sample = decoder.layout, None
    screen = about.screen(layout, settings)
    with about.stage("scan"), engine.progress("Scanning"):
        if settings.sample:
            widths = len(layout.numeric), len(layout.categorical + layout.identifiers)
            size = sample_size(settings.sample, *widths)
            least_rows = 0 if settings.missing == "drop" else rows.least_rows
            sampling = Sampling(statistic, size, least_rows, bands_for(min(size, rows.likely_rows), *widths))
            both = screen.aggregate(rows, sampling, replace(decoder, placed=True))
            summary, sample = (both.sums, both.sample()) if both else (None, None)
        else:
            summary = screen.aggregate(rows, statistic, decoder)
    if summary is None and settings.missing == "drop":
        raise InputError(
            "The input has no row without a missing cell. Use --missing pairwise, or --exclude the gaps."
        )
    if summary is None and layout.weights:
        raise InputError("The input has no row with a weight above 0. Check --weights, and any --where.")
    if summary is None:
        raise no_rows(settings)
    summary.margins.require_finite()
    if sample:
        with about.stage("estimate"), one_blas_thread():
            rows_kept = sampled_rows(sample, without_terms(summary.margins), settings, about)
            told = in_rows.notices(rows_kept, settings.transform, decoder.plan.knots)
            about.notices += in_rows.without_shared_causes(told) if settings.adjust or settings.by else told
            about.notices += in_rows.codes_as_numbers(rows_kept, layout.covariates, bool(decoder.plan.knots))
    return summary, sample


def sampled_rows(sample: Sample, margins: Margins, settings: Settings, about: Provenance) -> SampledRows:
    """For notices. A column with too many levels is not refused yet, as a later fit may leave it out."""
    variables = describe(margins, settings.max_levels, set(about.asked) - margins.overflowed)
    return SampledRows(sample, Features.from_margins(variables, margins))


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
