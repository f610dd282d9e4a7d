"""Tables that are already in this process: pandas, Arrow, NumPy and SciPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from elemspark.errors import InputError
from elemspark.statistics.batch import Batch
from elemspark.table.columns import Layout, require_distinct
from elemspark.table.decode import batch_rows, common_length, decode, regrouped


def as_arrow(data: Any) -> pa.Table:
    """A matrix becomes one array column `x`, so its variables are x[0], x[1] and so on."""
    if sparse.issparse(data):
        rows = sparse.csr_array(data, dtype=np.float64)
        lists = [pa.LargeListArray.from_arrays(rows.indptr, cells) for cells in (rows.indices, rows.data)]
        fields = [np.zeros(rows.shape[0], np.int8), np.full(rows.shape[0], rows.shape[1], np.int64), *lists]
        return pa.table({"x": pa.StructArray.from_arrays(fields, ["type", "size", "indices", "values"])})
    if isinstance(data, np.ndarray):
        if data.ndim != 2 or not data.size:
            raise InputError(f"An array must be rows x variables, but its shape is {data.shape}. Reshape it.")
        if data.dtype.kind in "fiu" and not np.ma.isMaskedArray(data):
            return pa.table({"x": pa.FixedSizeListArray.from_arrays(np.asarray(data).ravel(), data.shape[1])})
        columns = {f"x[{at}]": values for at, values in enumerate(data.T)}
    elif hasattr(data, "iloc") and hasattr(data, "columns"):
        require_distinct([str(name) for name in data.columns])
        columns = {str(name): values for name, values in data.items()}
    elif hasattr(data, "__arrow_c_stream__") or isinstance(data, dict):
        return pa.table(data)
    else:
        raise InputError(
            f"Cannot read a {type(data).__name__}. Give a Spark, pandas or Arrow table, or an array."
        )
    return pa.table({name: _column(name, values) for name, values in columns.items()})


def width_in(table: pa.Table, name: str) -> int | None:
    return common_length(table[name].drop_null().slice(0, 100))


def batches_of(table: pa.Table, layout: Layout) -> Iterator[Batch]:
    size = batch_rows(layout.width)
    used = table.select(list(dict.fromkeys(column.name for column in layout.columns)))
    return (decode(rows, layout) for rows in regrouped(used.to_batches(), size))


def _column(name: str, values: Any) -> pa.Array:
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, TypeError) as error:
        raise InputError(
            f"Column {name!r} has no single type ({error}). Convert it to numbers or to text."
        ) from error
