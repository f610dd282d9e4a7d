"""The Spark stage of the elementary estimators: soft-threshold on executors, and write the sparse tables."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from elemspark.engines.spark.compat import collect, is_local_mode
from elemspark.engines.spark.hadoop import spark_path
from elemspark.engines.spark.jobs import map_pieces
from elemspark.estimation.elementary.shrinkage import Shrinkage, run_here
from elemspark.lake.checksums import from_parquet
from elemspark.lake.store import Attempt
from elemspark.model import schemas
from elemspark.model.tables import Tables
from elemspark.util.files import is_local, parquet_files


def edge_stage(spark: SparkSession, attempt: Attempt | None, job: Shrinkage) -> Tables:
    """Executors write into the attempt's staging folder, unless that lies on a disk of the driver alone."""
    if not job.pieces:
        return run_here(job)
    tables = {}
    for name in job.tables:
        schema = schemas.TABLES[name]
        frame = map_pieces(spark, partial(_rows, job.shrink, name), job.pieces, schema)
        if attempt is None or (is_local(attempt.staging) and not is_local_mode(spark)):
            tables[name] = collect(frame).cast(schema)
            continue
        files, folder = attempt.store.files, f"{attempt.staging}/{name}"
        frame.write.parquet(spark_path(folder))
        tables[name] = pa.concat_tables(
            from_parquet(files.read(e.path)).cast(schema) for e in parquet_files(files, folder)
        )
    return tables


def _rows(shrink: Any, name: str, piece: Any) -> Iterator[pa.RecordBatch]:
    yield from shrink(piece)[name].to_batches()
