"""Python functions as Spark jobs."""

from __future__ import annotations

import json
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_type
from pyspark.sql.types import DataType, StructField, StructType

from elemspark.engines.spark.compat import collect, context, is_local_mode, slots
from elemspark.engines.spark.task import Batches, guarded

# A Python value on its way between tasks. Those with one `key` meet in one task.
PARCELS = pa.schema({"key": pa.string(), "value": pa.binary()})
_MOST_RESENT_BYTES = 2**25


@dataclass(frozen=True)
class _Spooled:
    path: str

    def value(self) -> Any:
        with open(self.path, "rb") as file:
            return pickle.load(file)


def spark_type(kind: pa.DataType) -> DataType:
    return from_arrow_type(kind, prefer_timestamp_ntz=True)


def spark_schema(schema: pa.Schema) -> StructType:
    return StructType([StructField(field.name, spark_type(field.type)) for field in schema])


def spool_folder(spark: SparkSession) -> AbstractContextManager[str | None]:
    """In local mode, a private folder: a file carries a large value several times as fast as the JVM does.

    It is among Spark's own files, so it follows `spark.local.dir` and goes even if Python is killed.
    """
    if not is_local_mode(spark):
        return nullcontext()
    return tempfile.TemporaryDirectory(prefix="elemspark-", dir=pyspark.SparkFiles.getRootDirectory())


def parcel(key: object, value: object, spool: str | None = None) -> pa.RecordBatch:
    """Given a `spool_folder`, the value waits there, and the parcel holds only its path."""
    if spool:
        with tempfile.NamedTemporaryFile(dir=spool, delete=False) as file:
            pickle.dump(value, file, pickle.HIGHEST_PROTOCOL)
        value = _Spooled(file.name)
    data = pa.py_buffer(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))
    cell = pa.Array.from_buffers(pa.binary(), 1, [None, pa.py_buffer(np.array([0, data.size], "i4")), data])
    return pa.record_batch([pa.array([json.dumps(key)]), cell], schema=PARCELS)


def unpacked(batches: Batches) -> Iterator[tuple[Any, Any]]:
    """The key and the value of each parcel. Tuples in a key come back as lists."""
    for batch in batches:
        for key, value in zip(batch["key"], batch["value"], strict=True):
            held = pickle.loads(value.as_buffer())
            yield json.loads(key.as_py()), held.value() if isinstance(held, _Spooled) else held


def map_batches(
    frame: DataFrame, function: Callable[[Batches], Iterable[pa.RecordBatch]], schema: pa.Schema
) -> DataFrame:
    return frame.mapInArrow(guarded(function), spark_schema(schema))


def map_pieces(
    spark: SparkSession,
    function: Callable[[Any], Iterable[pa.RecordBatch]],
    pieces: Sequence[Any],
    schema: pa.Schema,
) -> DataFrame:
    """One task for each piece of work.

    Each task is sent its function anew. So many pieces are broadcast instead, and reach each worker once.
    """
    packed, broadcast = pickle.dumps(pieces, pickle.HIGHEST_PROTOCOL), None
    if len(packed) * len(pieces) > _MOST_RESENT_BYTES and (spark_context := context(spark)):
        packed, broadcast = b"", spark_context.broadcast(pieces)

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        held = broadcast.value if broadcast else pickle.loads(packed)
        for i in [i for batch in batches for i in batch[0].to_pylist()]:
            yield from function(held[i])

    return map_batches(spark.range(0, len(pieces), 1, max(len(pieces), 1)), run, schema)


def run_pieces(spark: SparkSession, function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
    """`function` of each piece, computed on executors."""
    frame = map_pieces(spark, lambda piece: [parcel(None, function(piece))], pieces, PARCELS)
    return [value for _, value in unpacked(collect(frame).to_batches())]


def tasks_see(spark: SparkSession, path: str) -> bool:
    """Whether executors have this very file or folder of this machine, under the same name."""

    def stamp(where: str) -> int | None:
        return os.stat(where).st_mtime_ns if os.path.exists(where) else None

    if (here := stamp(path)) is None or is_local_mode(spark):
        return here is not None
    return set(run_pieces(spark, stamp, [path] * slots(spark))) == {here}
