"""Which rows of some files a table has not deleted. Spark reads only their positions, so it is exact."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote, unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame
from pyspark.sql import functions as f

from elemspark.engines.spark.compat import collect
from elemspark.engines.spark.jobs import map_batches
from elemspark.engines.spark.readers.places import within_store
from elemspark.engines.spark.task import Batches
from elemspark.sources.live import LiveFile
from elemspark.util.arrays import Bools
from elemspark.util.errors import NeedsSpark

_RUNS = pa.schema({"file": pa.string(), "first": pa.int64(), "bits": pa.binary()})
_MOST_ROWS = 2**31  # whose marks the driver holds, and sends with the tasks


def survivors(
    frame: DataFrame,
    is_iceberg: bool,
    listing: Callable[[], Sequence[LiveFile]],
    files: Sequence[LiveFile],
    sizes: Sequence[int],
) -> Iterator[Bools]:
    """Mark the rows of each of the `files`. `listing` lists the table again, to show that it stood still."""
    if sum(sizes) > _MOST_ROWS:
        raise NeedsSpark(f"files with more than {_MOST_ROWS:,} rows have deleted ones; compact the table")
    path, position = ("_file", "_pos") if is_iceberg else ("_metadata.file_path", "_metadata.row_index")
    name = f.substring_index(path, "/", -1) if is_iceberg else f.col("_metadata.file_name")
    spellings = {spell(file.entry.name) for file in files for spell in (str, quote)}
    runs = collect(
        map_batches(frame.where(name.isin(sorted(spellings))).select(path, position), _runs, _RUNS)
    )
    marks = {(within_store(file.entry.path), file.deletes) for file in listing()}
    if any((within_store(file.entry.path), file.deletes) not in marks for file in files):
        raise NeedsSpark("the table changed while its deleted rows were listed")
    by_path = defaultdict[str, list[tuple[int, bytes]]](list)
    for run in runs.to_pylist():
        by_path[within_store(run["file"] if is_iceberg else unquote(run["file"]))].append(
            (run["first"], run["bits"])
        )
    if by_path.keys() - {path for path, _ in marks}:
        raise NeedsSpark("Spark spells the table's files in two ways")
    for file, n_rows in zip(files, sizes, strict=True):
        kept = np.zeros(n_rows, bool)
        for first, bits in by_path[within_store(file.entry.path)]:
            kept[first + np.flatnonzero(np.unpackbits(np.frombuffer(bits, np.uint8)))] = True
        yield kept


def _runs(batches: Batches) -> Batches:
    for rows in batches:
        files = pc.run_end_encode(rows[0])
        for path, positions in zip(
            files.values, np.split(rows[1].to_numpy(), files.run_ends.to_numpy()), strict=False
        ):
            bits = np.packbits(np.bincount(positions - (first := int(positions.min()))) > 0)
            yield pa.record_batch([[path.as_py()], [first], [bits.tobytes()]], schema=_RUNS)
