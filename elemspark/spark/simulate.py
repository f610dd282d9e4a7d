"""Sample a planted graph on executors, so that a table can be any length."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from elemspark.arrays import spans
from elemspark.errors import InputError
from elemspark.lake.files import is_local
from elemspark.simulation.planted import Planted
from elemspark.spark import hadoop
from elemspark.spark.session import map_pieces

# Spark plans slowly for more columns than this, so a wider numeric table is one array column, `x`.
MAX_COLUMNS = 10_000
_FILE_CELLS = 2**24


def simulate(spark: SparkSession, model: Planted, n_rows: int, seed: int, out: str) -> str:
    """Write `out/data/` and `out/truth.csv`. The rows depend on the seed, and not on the cluster."""
    files, root = hadoop.locate(spark, out)
    p = len(model.names)
    packed = p > MAX_COLUMNS
    if n_rows < 1 or (packed and model.categorical.any()):
        raise InputError(
            f"Give at least 1 row, and at most {MAX_COLUMNS:,} variables unless they are Gaussian."
        )
    if files.stat(f"{root}/data") or files.stat(f"{root}/truth.csv"):
        raise InputError(f"{root} already holds data/ or truth.csv. Remove them, or choose another --out.")
    kinds = [pa.string() if categorical else pa.float64() for categorical in model.categorical]
    schema = pa.schema({"x": pa.list_(pa.float32())} if packed else zip(model.names, kinds, strict=True))

    def sample(rows: slice) -> Iterator[pa.RecordBatch]:
        rng, n = np.random.default_rng([seed, rows.start]), rows.stop - rows.start
        if not packed:
            yield from model.table(n, rng).to_batches(2**14)
        else:
            cells = model.sample(n, rng).astype(np.float32).ravel()
            yield pa.record_batch(
                [pa.ListArray.from_arrays(p * np.arange(n + 1, dtype=np.int32), cells)], schema=schema
            )

    name = {old: f"x[{at}]" if packed else old for at, old in enumerate(model.names)}
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [("a", "b"), *(sorted((name[a], name[b])) for a, b in model.edges)]
    )
    try:
        files.write(f"{root}/truth.csv", text.getvalue().encode())
    except OSError as error:
        raise InputError(f"Cannot write to {root}: {error}. Choose a folder that you may write.") from error
    frame = map_pieces(spark, sample, list(spans(n_rows, _FILE_CELLS // p)), schema)
    frame.write.parquet(f"file:{root}/data" if is_local(root) else f"{root}/data")
    return root
