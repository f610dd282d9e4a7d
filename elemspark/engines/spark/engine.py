"""The Spark engine."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from elemspark.engines.base import Engine, Output, Rows, is_spark_frame
from elemspark.engines.scratch import ScratchStore
from elemspark.engines.spark import compat, hadoop
from elemspark.engines.spark.edges import edge_stage
from elemspark.engines.spark.jobs import map_pieces, run_pieces
from elemspark.engines.spark.meter import SparkMeter, Tracker, tracking
from elemspark.engines.spark.output import SparkOutput
from elemspark.engines.spark.readers.general import FrameRows
from elemspark.engines.spark.readers.opening import open_input, snapshot_of
from elemspark.engines.spark.scratch import HandedScratch
from elemspark.engines.spark.session import for_a_job, start
from elemspark.engines.spark.task import plain_errors
from elemspark.estimation.elementary.shrinkage import Shrinkage
from elemspark.lake.store import Attempt
from elemspark.model.tables import Tables
from elemspark.sources.snapshots import Snapshot
from elemspark.sources.source import Reading
from elemspark.table.decode import Decoder
from elemspark.util.errors import InputError
from elemspark.util.files import Files, is_local
from elemspark.util.progress import Meter

_SORTED_CELLS = 2**25  # in one task's share of a sort: 256 MiB


class SparkEngine(Engine):
    name = "spark"

    def __init__(self, spark: SparkSession, tracker: Tracker | None = None) -> None:
        self.spark, self._tracker = spark, tracker or Tracker(spark)
        self.shares_disk, self.result_limit = compat.is_local_mode(spark), compat.result_limit(spark)

    @property
    def slots(self) -> int:
        return compat.slots(self.spark)

    def locate(self, location: str) -> tuple[Files, str]:
        return hadoop.locate(self.spark, location)

    def open(self, data: Any, reading: Reading) -> Rows:
        return open_input(
            self.spark, compat.moved(data, self.spark) if is_spark_frame(data) else data, reading
        )

    def snapshot(self, data: str, reading: Reading) -> Snapshot:
        return snapshot_of(self.spark, data, reading)

    def run(self, function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
        return run_pieces(self.spark, function, pieces)

    def generate(
        self, function: Callable[[Any], Iterable[pa.RecordBatch]], pieces: Sequence[Any], schema: pa.Schema
    ) -> Output:
        return SparkOutput(map_pieces(self.spark, function, pieces, schema), {})

    def sorted(self, rows: Output, keys: Sequence[str], n_cells: float, whole: int = 0) -> Rows:
        assert isinstance(rows, SparkOutput)
        names, n_tasks = (
            rows.frame.columns,
            self.slots * math.ceil((n_cells + 1) / _SORTED_CELLS / self.slots),
        )
        frame = rows.frame.toDF(*(f"c{i}" for i in range(len(names))))
        by = [f"c{names.index(key)}" for key in keys]
        spread = frame.repartition(n_tasks, *by[:whole]) if whole else frame.repartitionByRange(n_tasks, *by)
        return FrameRows(spread.sortWithinPartitions(*by).toDF(*names))

    def meter(self) -> Meter:
        return SparkMeter(self._tracker)

    def scratch(self, files: Files, folder: str, rows: Rows, decoder: Decoder) -> ScratchStore:
        if shared := files.for_tasks(writing=True):
            if is_local(folder) and not self.shares_disk:
                self._require_shared(shared, folder)
            return super().scratch(shared, folder, rows, decoder)
        return HandedScratch(self.spark, folder, rows, decoder, self.slots)

    def remove_scratch(self, files: Files, folder: str) -> None:
        if is_local(folder) and not self.shares_disk:  # then the driver may not see what the tasks wrote
            with suppress(Exception):  # which would hide why the job failed
                self.run(files.delete, [folder] * self.slots)
        files.delete(folder)

    def shrink(self, attempt: Attempt | None, job: Shrinkage) -> Tables:
        return edge_stage(self.spark, attempt, job)

    def _require_shared(self, files: Files, folder: str) -> None:
        def mark(path: str) -> None:
            with suppress(OSError):
                files.write(path, b"")

        self.run(mark, [path := f"{folder}/_shared"])
        if not all(self.run(os.path.exists, [path] * self.slots)):
            raise InputError(
                f"The tile solver needs a folder that all executors can write and read, unlike {folder}. "
                "Give one as --scratch."
            )


@contextmanager
def spark_engine(
    data: Any, master: str | None, conf: Mapping[str, str], verbose: bool
) -> Iterator[SparkEngine]:
    """On a DataFrame's own session, or else the active or a new one. Failures in the block come out plain."""
    compat.require_arrow()
    with plain_errors():
        spark = data.sparkSession if is_spark_frame(data) else start(master, conf, verbose)
        with for_a_job(spark, is_spark_frame(data)) as job_session, tracking(job_session) as tracker:
            yield SparkEngine(job_session, tracker)
