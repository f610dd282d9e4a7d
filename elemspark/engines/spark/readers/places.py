"""Each row's place in the table, where Spark's own readers cut and order the files."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from elemspark.engines.spark.task import Batches
from elemspark.sources.lines import CHUNK_BYTES
from elemspark.sources.source import CHUNK_PLACES
from elemspark.table.decode import PLACE
from elemspark.util.arrays import Ints
from elemspark.util.files import split_uri

FILE, OFFSET = "\x00file", "\x00offset"
HIDDEN = (FILE, OFFSET, PLACE)

# With these, Spark cuts a file where `TextFile` does, however many cores it has.
SAME_CHUNKS = {"spark.sql.files.maxPartitionBytes": CHUNK_BYTES, "spark.sql.files.openCostInBytes": 2**20}
SAME_CHUNKS |= {"spark.sql.files.minPartitionNum": 1}


def within_store(path: str) -> str:
    """A path without its scheme and host, which Spark may write in another way."""
    return split_uri(path)[1]


def with_origins(frame: DataFrame, by_row: bool) -> DataFrame:
    """With each row's FILE, and as its OFFSET the row's index there, or else its split's first byte."""
    name = "_metadata"
    while name in map(str.lower, frame.columns):  # as Spark renames its own
        name = f"_{name}"
    offset = f.col(f"{name}.{'row_index' if by_row else 'file_block_start'}")
    return frame.select("*", f.col(f"{name}.file_path").alias(FILE), offset.alias(OFFSET))


@dataclass(frozen=True)
class Placing:
    """Turns FILE and OFFSET into the places that `sources.source.read_share` gives."""

    first_places: Mapping[str, int]  # by each file's path within its store
    by_row: bool

    @classmethod
    def from_paths(cls, paths: Sequence[str], first_places: Sequence[int], by_row: bool) -> Placing:
        return cls(dict(zip(map(within_store, paths), first_places, strict=True)), by_row)

    def origins(self, file: pa.Array, offset: pa.Array) -> Ints:
        """Each row's place, or unless `by_row` that of the first row of its split."""
        files, offsets = pc.run_end_encode(file), offset.to_numpy()
        first = [self.first_places.get(unquote(within_store(uri)), 0) for uri in files.values.to_pylist()]
        within = offsets if self.by_row else offsets * (CHUNK_PLACES // CHUNK_BYTES)
        return np.asarray(np.repeat(first, np.diff(files.run_ends.to_numpy(), prepend=0)) + within)

    def __call__(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """With PLACE for FILE and OFFSET."""
        located = ((rows, self.origins(rows[FILE], rows[OFFSET])) for rows in batches if rows.num_rows)
        for rows, places in self.counted(located):
            at = rows.schema.get_field_index(FILE)
            yield rows.drop_columns([FILE, OFFSET]).add_column(at, PLACE, pa.array(places))

    def counted(
        self, batches: Iterator[tuple[pa.RecordBatch, Ints]]
    ) -> Iterator[tuple[pa.RecordBatch, Ints]]:
        """From one task's rows and their `origins`, to those rows and their places."""
        last, seen = -1, 0
        for rows, origins in batches:
            if self.by_row or not len(origins):
                yield rows, origins
                continue
            at = np.arange(len(origins))
            counts = at - np.maximum.accumulate(np.where(np.diff(origins, prepend=last) != 0, at, -seen))
            last, seen = origins[-1], counts[-1] + 1
            yield rows, origins + counts
