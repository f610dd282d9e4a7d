"""The scan of the tile solver: executors write the rows to scratch files, and later work on them there."""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
from pyspark.sql import SparkSession

from elemspark.covariance.evidence import Spilled
from elemspark.errors import InputError
from elemspark.lake.files import ArrowFiles
from elemspark.lake.store import Attempt, new_id
from elemspark.spark import hadoop
from elemspark.spark.scan import Prepare
from elemspark.spark.session import collect, is_local, map_batches, run_pieces, slots
from elemspark.spark.source import Source
from elemspark.spark.task import Batches
from elemspark.statistics.batch import Batch
from elemspark.statistics.shards import Shard, spill
from elemspark.table.columns import Layout

_REPORTS = pa.schema({"report": pa.binary()})


@contextmanager
def scratch_folder(
    spark: SparkSession, location: str | None, attempt: Attempt | None
) -> Iterator[tuple[ArrowFiles, str]]:
    """A folder for one run: under `location`, else in the attempt's staging folder, else on this machine."""
    if location or (attempt is None and is_local(spark)):
        files, root = hadoop.locate(spark, location or f"file:{tempfile.gettempdir()}")
        folder = f"{root}/elemspark-{new_id()}"
    elif attempt:
        files, folder = attempt.store.files, f"{attempt.staging}/scratch"
    else:
        raise InputError("The tile solver needs a folder that all executors share. Give one as `scratch`.")
    if (shared := files.for_tasks()) is None:
        raise InputError(
            f"The tile solver keeps scratch files in {folder}, which Python tasks cannot open. Give "
            "--scratch a mounted folder that all executors share, or an s3a:// one whose keys are in "
            "fs.s3a.access.key."
        )
    try:
        yield shared, folder
    finally:
        files.delete(folder)


def scan_to_shards(
    source: Source, layout: Layout, prepare: Prepare, files: ArrowFiles, folder: str
) -> Spilled | None:
    def fold(batches: Iterator[Batch]) -> Batches:
        if report := spill(map(prepare, batches), files, folder):
            yield pa.record_batch([[pickle.dumps(report)]], schema=_REPORTS)

    def merge(batches: Batches) -> Batches:
        total, shards = None, list[Shard]()
        for cell in (cell for batch in batches for cell in batch["report"]):
            margins, more = pickle.loads(cell.as_buffer())
            total, shards = total.merge(margins) if total else margins, shards + more
        if total:
            yield pa.record_batch([[pickle.dumps((total, shards))]], schema=_REPORTS)

    merged = collect(
        map_batches(source.scan(layout, fold, _REPORTS).repartition(1), merge, _REPORTS), _REPORTS
    )
    if not len(merged):
        return None
    margins, shards = pickle.loads(merged["report"][0].as_buffer())
    return Spilled(margins, files, shards, partial(run_pieces, source.spark), slots(source.spark))
