"""A long table on the local engine: DuckDB sorts its lines on disk, and each run of one ROW becomes a row.

The functions take a folder whose `lines/` holds the table as Parquet.
"""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import types

from elemspark.engines.embedded import lines_in, spilling_to
from elemspark.table.types import portable_type
from elemspark.util.errors import NeedsSpark

LINES_A_GROUP = 2**20


def line_schema(kinds: Sequence[pa.DataType]) -> pa.Schema:
    if any(map(types.is_nested, kinds)):
        raise NeedsSpark("a column of --long is nested")
    return pa.schema(zip(("row", "name", "value"), map(portable_type, kinds), strict=False))


def distinct_names(folder: str, most: int) -> list[str]:
    with spilling_to(folder) as connection:
        names = lines_in(connection, folder).filter("name IS NOT NULL").select("CAST(name AS VARCHAR)")
        return [name for (name,) in names.distinct().limit(most).fetchall()]


def write_gathered(folder: str, long: Sequence[str]) -> str:
    """The path of a new Parquet file, with the columns of `base.Gathered`."""
    path = f"{folder}/rows.parquet"
    with spilling_to(folder) as connection:
        ordered = (
            lines_in(connection, folder).select("* REPLACE (CAST(name AS VARCHAR) AS name)").order('"row"')
        )
        stream = pa.RecordBatchReader.from_stream(ordered)
        held = stream.schema.empty_table()
        with pq.ParquetWriter(path, _rows(held, long).schema) as writer:
            for lines in stream:
                held = pa.concat_tables([held, pa.Table.from_batches([lines])])
                if len(rows := _rows(held, long)) > 1:  # the last one may go on in the next lines
                    writer.write_table(rows.slice(0, len(rows) - 1))
                    held = held.slice(len(held) - len(rows[long[1]][-1]))
            writer.write_table(_rows(held, long))
    return path


def _rows(lines: pa.Table, long: Sequence[str]) -> pa.Table:
    row, *cell = (column.combine_chunks() for column in lines.columns)
    runs = pc.run_end_encode(row)
    ends = pa.concat_arrays([pa.array([0], pa.int32()), runs.run_ends])
    cells = pa.ListArray.from_arrays(ends, pa.StructArray.from_arrays(cell, lines.column_names[1:]))
    return pa.table([runs.values, cells], list(long[:2]))
