"""The Spark stage of the elementary estimators: soft-threshold on executors, and write the sparse tables."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from elemspark import schemas
from elemspark.elementary.shrinkage import Shrinkage, run_here
from elemspark.lake.files import is_local as is_local_path
from elemspark.lake.files import parquet_files, read_table
from elemspark.lake.store import Attempt
from elemspark.model.tables import Tables
from elemspark.spark.session import collect, is_local, map_pieces


def edge_stage(spark: SparkSession, attempt: Attempt | None, job: Shrinkage) -> Tables:
    """Executors write into the attempt's staging folder, unless that lies on a disk of the driver alone."""
    if not job.pieces:
        return run_here(job)
    tables = {}
    for name in job.tables:
        schema = schemas.TABLES[name]
        frame = map_pieces(spark, partial(_rows, job.shrink, name), job.pieces, schema)
        if attempt is None or (is_local_path(attempt.staging) and not is_local(spark)):
            tables[name] = collect(frame, schema)
            continue
        files, folder = attempt.store.files, f"{attempt.staging}/{name}"
        frame.write.parquet(f"file:{folder}" if is_local_path(folder) else folder)
        tables[name] = pa.concat_tables(
            read_table(files, e.path).cast(schema) for e in parquet_files(files, folder)
        )
    return tables


def _rows(shrink: Any, name: str, piece: Any) -> Iterator[pa.RecordBatch]:
    yield from shrink(piece)[name].to_batches()
