"""Open a table under --transpose: read it whole, and turn it over in this process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.engines.base import Engine, Rows
from elemspark.sources.memory import Named, is_pandas_frame
from elemspark.sources.source import Reading
from elemspark.sources.transposed import require_small, turned_over
from elemspark.table.columns import Layout
from elemspark.table.decode import Decoder
from elemspark.util.errors import NO_ROWS, InputError, NoRows


def transposed(engine: Engine, data: Any, reading: Reading, exclude: Sequence[str]) -> Rows:
    """`reading` is for the table once it is turned over, but its condition picks the rows as they came."""
    if isinstance(data, Named):
        raise InputError(
            "`names` is for the columns of a matrix. Pass its transpose, and remove `transpose`."
        )
    if sparse.issparse(data) or isinstance(data, np.ndarray):
        return engine.open(data.T, reading)
    if is_pandas_frame(data) and not _has_names_first(data):
        data = data.reset_index(allow_duplicates=True)

    def as_text(names: Sequence[str]) -> set[str]:
        return {
            name for name in names if name == names[0] or name.lower() not in (reading.where or "").lower()
        }

    plain = Reading(
        reading.input_format, reading.options, reading.where, reading.reader, as_text, names_first=True
    )
    rows = engine.open(data, plain)
    require_small(rows.least_rows, len(names := rows.schema.names))
    if any(pa.types.is_nested(kind) for kind in rows.schema.types):
        raise InputError("--transpose needs plain columns, and the table has nested ones. Remove it.")
    given = rows.map(lambda batch: [], pa.schema([]), Decoder(Layout((), {})), names).collect()
    if not len(given):
        raise NoRows(NO_ROWS)
    table, schema, notices = turned_over(given, reading, set(exclude))
    turned = engine.open(table, Reading())
    turned.schema, rows.notices = schema, [*rows.notices, *notices]
    return turned.in_place_of(rows)


def _has_names_first(frame: Any) -> bool:
    """Whether pandas has the names in the first column, and not in its index."""
    return bool(len(frame.columns) and frame.dtypes.iloc[0].kind == "O" and frame.index.dtype.kind == "i")
