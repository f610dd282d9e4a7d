"""A DataFrame's rows on their way to the driver, or to files that it can find."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame
from pyspark.sql.pandas.types import to_arrow_schema

from elemspark.engines.base import Output
from elemspark.engines.spark.compat import collect, moved
from elemspark.engines.spark.hadoop import spark_path
from elemspark.engines.spark.jobs import map_batches, tasks_see
from elemspark.engines.spark.session import configured
from elemspark.engines.spark.task import Batches
from elemspark.summaries.packing import as_bytes, from_bytes
from elemspark.table.batching import regrouped
from elemspark.util.files import is_local, locate

_GROUP_ROWS = 2**16
_PACKED = pa.schema({"rows": pa.binary()})


@dataclass(frozen=True)
class SparkOutput(Output):
    """`settings` hold for the session while it is computed."""

    frame: DataFrame
    settings: Mapping[str, object]

    def write(self, folder: str) -> None:
        """A folder on this machine may not be the one that executors have under its name."""
        spark = self.frame.sparkSession
        with configured(spark, self.settings):
            if is_local(folder) and not tasks_see(spark, os.path.dirname(folder)):
                _write_here(self.frame, folder)
            else:
                self.frame.write.parquet(spark_path(folder))

    def write_all_but(self, name: str, folder: str) -> list[Any]:
        """The rows are cached in between, so that they are computed once."""
        may_coalesce = {"spark.sql.optimizer.canChangeCachedPlanOutputPartitioning": "true"}
        with configured(self.frame.sparkSession, {**self.settings, **may_coalesce}):
            frame = self.frame.persist()
            try:
                replace(self, frame=frame.drop(name)).write(folder)
                return list(collect(frame.select(name).dropna())[0].to_pylist())
            finally:
                frame.unpersist()

    def beside(self, frame: DataFrame) -> DataFrame:
        """In that frame's session."""
        return moved(self.frame, frame.sparkSession)

    def without(self, name: str) -> SparkOutput:
        return replace(self, frame=self.frame.drop(name))

    def in_order_of(self, name: str) -> SparkOutput:
        return replace(self, frame=self.frame.orderBy(name))

    def collect(self) -> pa.Table:
        with configured(self.frame.sparkSession, self.settings):
            return collect(self.frame)


def _write_here(frame: DataFrame, folder: str) -> None:
    """The rows stream through this process into one file. Its footer tells Spark their types."""

    def packed(batches: Batches) -> Batches:
        return (pa.record_batch([[as_bytes(rows).to_pybytes()]], schema=_PACKED) for rows in batches)

    positional = frame.toDF(*(f"c{i}" for i in range(len(frame.columns))))
    batches = (
        from_bytes(pa.py_buffer(row[0])) for row in map_batches(positional, packed, _PACKED).toLocalIterator()
    )
    first = next(batches, None)
    kinds = (to_arrow_schema(frame.schema) if first is None else first.schema).types
    metadata = {"org.apache.spark.sql.parquet.row.metadata": frame.schema.json()}
    schema, (files, _) = pa.schema(zip(frame.columns, kinds, strict=True), metadata), locate(folder)
    with (
        files.create(draft := f"{folder}/.part-00000.parquet") as stream,
        pq.ParquetWriter(stream, schema, write_page_checksum=True) as writer,
    ):
        for rows in regrouped(chain([first] * (first is not None), batches), _GROUP_ROWS):
            writer.write_batch(pa.record_batch(rows.columns, schema=schema))
    files.move(draft, f"{folder}/part-00000.parquet")
    files.write(f"{folder}/_SUCCESS", b"")
