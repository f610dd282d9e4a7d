"""Sample a planted graph in tasks, so that a table can be any length."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from elemspark.arrays import spans
from elemspark.engines.base import Engine
from elemspark.errors import InputError
from elemspark.lake.files import write_output
from elemspark.simulation.rows import Process

# Spark plans slowly for more columns than this, so a wider numeric table is one array column, `x`.
MAX_COLUMNS = 10_000
_FILE_CELLS = 2**24
_GROUP_ROWS = 2**16


def simulate(engine: Engine, process: Process, out: str) -> str:
    """Write `out/data/` and `out/truth.csv`. The rows depend on the seed, and not on the engine."""
    files, root = engine.locate(out)
    model, n_rows, p = process.model, process.n_rows, len(process.model.names)
    process = replace(process, piece_rows=max(_FILE_CELLS // p, 1))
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
        drawn, n = process.sample(rows), rows.stop - rows.start
        if not packed:
            yield from model.as_table(drawn).to_batches(_GROUP_ROWS)
        else:
            cells = drawn.astype(np.float32).ravel()
            yield pa.record_batch(
                [pa.ListArray.from_arrays(p * np.arange(n + 1, dtype=np.int32), cells)], schema=schema
            )

    name = {old: f"x[{at}]" if packed else old for at, old in enumerate(model.names)}
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [("a", "b"), *(sorted((name[a], name[b])) for a, b in model.edges)]
    )
    write_output(files, f"{root}/truth.csv", text.getvalue().encode())
    with engine.progress("Sampling"):
        engine.generate(sample, list(spans(n_rows, process.piece_rows)), schema).write(f"{root}/data")
    return root
