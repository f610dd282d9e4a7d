"""Read and summarize: from an input to the evidence that the estimators take."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from elemspark.covariance.evidence import Evidence, Whole
from elemspark.errors import InputError
from elemspark.lake.store import Attempt
from elemspark.pipeline.record import Provenance
from elemspark.pipeline.sizing import choose_solver, dense_obstacle, level_budget
from elemspark.settings import Settings
from elemspark.statistics.batch import Batch
from elemspark.statistics.kernel import summarize
from elemspark.statistics.quantiles import Knots, histograms, prepared
from elemspark.table import memory
from elemspark.table.columns import plan

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


@contextmanager
def scanned(
    spark: SparkSession,
    data: Any,
    settings: Settings,
    about: Provenance,
    attempt: Attempt | None,
    whole: bool = False,
) -> Iterator[Evidence]:
    """Scan on Spark. The tile solver's scratch files last as long as the block; `whole` rules that solver
    out.
    """
    from elemspark.spark import scan, session, tiles
    from elemspark.spark.inputs import case_setting, open_input
    from elemspark.spark.long import LongSource
    from elemspark.spark.progress import progress

    with case_setting(spark):
        with about.stage("read"):
            source = open_input(spark, data, settings)
            layout = (
                source.plan(settings)
                if isinstance(source, LongSource)
                else plan(source.schema, settings, source.width_of)
            )
        local_tasks = session.slots(spark) if session.is_local(spark) else 0
        obstacle = dense_obstacle(layout, settings, local_tasks, session.result_limit(spark))
        if whole and (obstacle or settings.solver == "tiles"):
            raise InputError(
                f"These statistics cannot be saved: {obstacle or '--solver is tiles'}. Wider tables are "
                "fitted from thresholded tiles, which do not merge. Use `fit` on the rows, or fewer "
                "columns."
            )
        about.inputs += [data] if isinstance(data, str) else []
        about.reader, about.solver = source.reader, choose_solver(layout, settings, obstacle)
        about.asked, about.left_out = layout.asked, layout.left_out
        about.notices += source.notices

        knots: Mapping[str, Knots] = {}
        scanning = partial(session.configured, spark, scan.scan_settings(layout, source))
        if settings.transform == "rank" and layout.numeric:
            with about.stage("rank"), scanning(), progress(spark, "Ranking"):
                knots = scan.scan_quantiles(source, layout, partial(prepared, settings.missing, {}))
            about.keep_knots(knots)
        prepare = partial(prepared, settings.missing, knots)
        if about.solver == "dense":
            with about.stage("scan"), scanning(), progress(spark, "Scanning"):
                statistics = scan.scan_statistics(
                    source, layout, prepare, level_budget(settings, local_tasks)
                )
            yield Whole(_some(statistics, settings), settings.memory_bytes)
            return
        with tiles.scratch_folder(spark, settings.scratch, attempt) as (files, folder):
            with about.stage("scan"), scanning(), progress(spark, "Scanning"):
                spilled = tiles.scan_to_shards(source, layout, prepare, files, folder)
            with progress(spark, "Tiles"):
                yield _some(spilled, settings)


def summarized_here(data: Any, settings: Settings, about: Provenance) -> Whole:
    """The same for a table in this process, with no JVM."""
    if needs := [name for name in ("where", "long") if getattr(settings, name)] or (
        ["solver"] * (settings.solver == "tiles")
    ):
        raise InputError(f"The setting {needs[0]!r} needs Spark. Pass a Spark DataFrame or a path instead.")
    table = memory.as_arrow(data)
    layout = plan(table.schema, settings, partial(memory.width_in, table))
    if obstacle := dense_obstacle(layout, settings, 0, float("inf")):
        raise InputError(
            f"The table is too wide to fit here: {obstacle}. Raise `memory`, or pass a Spark DataFrame."
        )
    about.reader, about.asked, about.left_out = "memory", layout.asked, layout.left_out

    def batches(knots: Mapping[str, Knots]) -> Iterator[Batch]:
        return (prepared(settings.missing, knots, batch) for batch in memory.batches_of(table, layout))

    knots = {}
    with about.stage("scan"):
        if settings.transform == "rank":
            knots = {name: histogram.normal_scores() for name, histogram in histograms(batches({})).items()}
            about.keep_knots(knots)
        statistics = summarize(batches(knots), level_budget(settings, 0))
    return Whole(_some(statistics, settings), settings.memory_bytes)


def _some(found: Any, settings: Settings) -> Any:
    if found is None and settings.missing == "drop":
        raise InputError(
            "The input has no row without a missing cell. Use --missing pairwise, or --exclude the gaps."
        )
    if found is None:
        raise InputError(
            f"The input has no rows. Check {'--where, or ' * bool(settings.where)}the job that writes it."
        )
    found.margins.require_finite()
    return found
