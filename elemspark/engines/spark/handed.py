"""Files on a store that only Hadoop can reach. Spark reads each one's bytes, and hands them to a task."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from elemspark.engines.spark.compat import context, task_heap
from elemspark.engines.spark.hadoop import HadoopFiles
from elemspark.engines.spark.jobs import map_batches, spark_schema
from elemspark.engines.spark.task import Batches, guarded
from elemspark.sources.formats import CODECS
from elemspark.sources.paths import literal
from elemspark.summaries.packing import as_bytes, from_bytes
from elemspark.util.errors import NeedsSpark

ONE_AT_A_TIME = {"spark.sql.execution.arrow.maxRecordsPerBatch": 1}

Contents = Iterable[tuple[str, bytes]]

_CLASSES = (
    "org.apache.spark.input.StreamInputFormat",
    "java.lang.String",
    "org.apache.spark.input.PortableDataStream",
)
_COPIES = 5  # of a file that a task's heap holds on the way to Python, with room to spare
_LARGEST = 2**30


@dataclass
class HandedFiles:
    """Implements `files.Openable`: by Hadoop on the driver, and in a task by the bytes that it `holds`."""

    hadoop: HadoopFiles | None
    sizes: dict[str, int]
    holds: dict[str, pa.Buffer] = field(default_factory=dict)
    prefix = ""  # a fault in bytes that Spark has read is the file's own

    def __reduce__(self) -> tuple[Any, ...]:
        return HandedFiles, (None, {})

    def open(self, path: str) -> pa.NativeFile:
        if self.hadoop is None:
            return pa.BufferReader(self.holds[path])
        return pa.PythonFile(_Ranges(self.hadoop, path, self.sizes[path]), "r")

    def unpacked(self, path: str) -> pa.NativeFile:
        codec = CODECS.get(path.rsplit(".", 1)[-1])
        return pa.input_stream(self.open(path), codec)


class _Ranges(io.RawIOBase):
    def __init__(self, hadoop: HadoopFiles, path: str, size: int) -> None:
        self._hadoop, self._path, self._size, self._at = hadoop, path, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def read(self, size: int = -1) -> bytes:
        size = self._size - self._at if size < 0 else min(size, self._size - self._at)
        self._at += size
        return self._hadoop.read_range(self._path, self._at - size, size) if size > 0 else b""


def require_room(spark: SparkSession, file_bytes: int) -> None:
    if file_bytes > min(task_heap(spark) / _COPIES, _LARGEST):
        remedy = "smaller files" if file_bytes > _LARGEST else "smaller files, or more memory for executors"
        raise NeedsSpark(
            f"only Spark reaches this store, and it cannot hand over a file of {file_bytes / 1e6:,.0f} MB; "
            f"that takes {remedy}"
        )


def map_files(
    spark: SparkSession,
    paths: Sequence[str],
    n_tasks: int,
    function: Callable[[Contents], Batches],
    schema: pa.Schema,
) -> DataFrame:
    """`function` of the paths and bytes of each task's files.

    They come through an RDD. As rows of Spark's `binaryFile` source they take over 15 times their size.
    """
    from pyspark import RDD
    from pyspark.serializers import NoOpSerializer, PairDeserializer, UTF8Deserializer

    spark_context, conf = context(spark), spark._jsparkSession.sessionState().newHadoopConf()
    listed = ",".join(re.sub(r"[\\,]", r"\\\g<0>", literal(path)) for path in paths)
    for key, value in {"inputdir": listed, "split.maxsize": "1", "list-status.num-threads": "16"}.items():
        conf.set(f"mapreduce.input.fileinputformat.{key}", value)
    classes = map(spark_context._jvm.java.lang.Class.forName, _CLASSES)
    streams = spark_context._jsc.newAPIHadoopRDD(conf, *classes).coalesce(n_tasks)
    files: RDD[tuple[str, bytes]] = RDD(
        streams, spark_context, PairDeserializer(UTF8Deserializer(), NoOpSerializer())
    )

    def packed(held: Contents) -> Iterable[tuple[bytes]]:
        return ((as_bytes(rows).to_pybytes(),) for rows in function(held))

    def restored(batches: Batches) -> Batches:
        return (from_bytes(cell.as_buffer()) for rows in batches for cell in rows[0])

    # `createDataFrame` would also make this session the user's active one.
    cells = spark_schema(pa.schema({"rows": pa.binary()}))
    results = spark._create_dataframe(files.mapPartitions(guarded(packed)), cells, None, False)
    return map_batches(results, restored, schema)
