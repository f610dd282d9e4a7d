"""The tile solver's scratch files on a store that only Hadoop can reach."""

from __future__ import annotations

import json
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, field
from functools import partial
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from elemspark.engines.base import Rows
from elemspark.engines.scratch import Folder
from elemspark.engines.spark.compat import collect
from elemspark.engines.spark.hadoop import LISTED_HERE
from elemspark.engines.spark.handed import ONE_AT_A_TIME
from elemspark.engines.spark.jobs import PARCELS, map_batches, parcel, run_pieces, spark_schema, unpacked
from elemspark.engines.spark.session import configured
from elemspark.engines.spark.task import Batches
from elemspark.sources.paths import literal
from elemspark.summaries.shards import Read, Shard, Shards, Spill, as_shard
from elemspark.table.batch import Batch
from elemspark.table.decode import Decoder
from elemspark.util.files import locate

_FILES = pa.schema({"name": pa.string(), "content": pa.binary(), "shard": pa.string()})
_WRITING = {"spark.sql.files.maxRecordsPerFile": 1, "spark.sql.parquet.compression.codec": "none"}


@dataclass
class HandedScratch:
    """Implements `scratch.ScratchStore`.

    A task can write there only through Spark, so the shards take a pass of their own, and each file becomes
    the one row of a Parquet file. A task is handed those that it needs, and keeps them on its own disk.
    """

    spark: SparkSession
    folder: str
    rows: Rows
    decoder: Decoder
    slots: int
    spill: Spill = field(default_factory=lambda: Spill(None))
    _paths: dict[str, str] = field(default_factory=dict)

    def shards(self, scanned: Shards) -> Sequence[Shard]:
        with configured(self.spark, _WRITING):
            self.rows.stream(_as_rows, _FILES, self.decoder, ()).write(self.folder)
        written = collect(
            self._reader().parquet(literal(self.folder)).select("name", "shard", "_metadata.file_path")
        )
        names, shards, uris = (column.to_pylist() for column in written.columns)
        self._paths = {
            name: f"{self.folder}/{uri.rsplit('/', 1)[1]}" for name, uri in zip(names, uris, strict=True)
        }
        return [Shard(*json.loads(shard)) for shard in sorted(set(shards))]

    def run(
        self, function: Callable[[Read, Any], Any], pieces: Sequence[Any], needs: Callable[[Any], list[str]]
    ) -> list[Any]:
        """Each piece is a job, since Spark gives no say in which files meet in a task."""

        def job(piece: Any) -> Any:
            if not (paths := [literal(self._paths[name]) for name in needs(piece)]):
                return run_pieces(self.spark, partial(function, dict[str, pa.Buffer]().__getitem__), [piece])[
                    0
                ]
            files = self._reader().parquet(*paths).select("name", "content").coalesce(1)
            frame = map_batches(files, partial(_with_files, function, piece), PARCELS)
            [(_, result)] = unpacked(collect(frame).to_batches())
            return result

        with configured(self.spark, ONE_AT_A_TIME | LISTED_HERE), ThreadPoolExecutor(self.slots) as pool:
            return list(pool.map(job, pieces))

    def _reader(self) -> Any:
        return self.spark.read.schema(spark_schema(_FILES))


def _as_rows(batches: Iterator[tuple[Batch, list[pa.Array]]]) -> Iterator[list[pa.Array]]:
    for batch, _ in batches:
        if batch.n_rows:
            _, shard, files = as_shard(batch)
            for name, content in files:
                yield [
                    pa.array([name]),
                    pa.array([content.to_pybytes()]),
                    pa.array([json.dumps(astuple(shard))]),
                ]


def _with_files(function: Callable[[Read, Any], Any], piece: Any, batches: Batches) -> Batches:
    with tempfile.TemporaryDirectory(prefix="elemspark-") as path:
        folder = Folder(*locate(path))
        for rows in batches:
            for name, content in zip(rows[0].to_pylist(), rows[1], strict=True):
                folder.write(name, content.as_buffer())
        yield parcel(None, function(folder.read, piece))
