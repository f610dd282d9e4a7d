"""Files on a store that only Hadoop can reach. Spark reads each one's bytes, and hands them to a task."""

from __future__ import annotations

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from elemspark.engines.spark.compat import task_heap
from elemspark.engines.spark.hadoop import LISTED_HERE, HadoopFiles, literal
from elemspark.engines.spark.session import configured
from elemspark.engines.spark.task import Batches
from elemspark.errors import NeedsSpark

ONE_AT_A_TIME = {"spark.sql.execution.arrow.maxRecordsPerBatch": 1}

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
        codec = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}.get(path.rsplit(".", 1)[-1])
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


def whole_files(spark: SparkSession, paths: Sequence[str]) -> DataFrame:
    """A row for each file, with its path and its bytes."""
    with configured(spark, LISTED_HERE):
        reader = spark.read.format("binaryFile").option("recursiveFileLookup", True)
        return reader.load([literal(path) for path in paths]).select("path", "content")


def received(batches: Batches) -> Iterator[tuple[str, pa.Buffer]]:
    for rows in batches:
        for name, content in zip(rows[0].to_pylist(), rows[1], strict=True):
            yield name, content.as_buffer()
