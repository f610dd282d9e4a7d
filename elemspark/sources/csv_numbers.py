"""Columns of bare numbers, which pyarrow parses as it cuts the text, with no strings between.

It serves only a block whose every row is plainly data, and `csv_cells` reads any other.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import reduce

import pyarrow as pa
import pyarrow.compute as pc

from elemspark.sources.csv_cells import TOTAL
from elemspark.sources.csv_dialect import Dialect, cut_rows, row_key
from elemspark.sources.csv_typing import Typing
from elemspark.table.drift import conformed
from elemspark.table.text import without_missing


def bare_columns(dialect: Dialect, typing: Typing, names: Sequence[str]) -> set[str]:
    """Among `names`. There is none if a header or a word for "missing" could pass for a number."""
    if any(map(_is_number, [*dialect.missing, *(cell for row in dialect.frame for cell in row)])):
        return set()
    notations = ((name, typing.numeric.get(name)) for name in set(names).intersection(dialect.names))
    bare = {
        name for name, notation in notations if notation and notation.decimal == "." and not notation.unit
    }
    return bare - typing.codes.keys()


def without_header(block: bytes, dialect: Dialect) -> memoryview:
    start = 0
    while end := block.find(b"\n", start) + 1:
        rows = cut_rows(block[start:end].decode(), dialect.quoting)
        if not rows or row_key(rows[0]) not in dialect.frame:
            break
        start = end
    return memoryview(block)[start:]


def typed_rows(
    table: pa.Table,
    dialect: Dialect,
    typing: Typing,
    names: Sequence[str],
    partitions: Mapping[str, pa.Scalar],
) -> pa.RecordBatch | None:
    """`Cells.typed`, for a table whose bare columns are floats. None if some row may be no data."""
    columns = dict(zip(dialect.names, (column.combine_chunks() for column in table.columns), strict=True))
    numbers = {name: array for name, array in columns.items() if array.type == pa.float64()}
    may_be_empty = all(array.null_count for array in numbers.values())
    if may_be_empty and reduce(pc.or_, (array.is_valid() for array in numbers.values())).false_count:
        return None
    if pc.any(pc.is_nan(pa.chunked_array(numbers.values()))).as_py():  # a word for "missing", among spaces
        return None
    if (first := dialect.names[0]) not in numbers and not typing.total_is_a_level:
        leading = pc.utf8_ltrim(pc.utf8_trim_whitespace(columns[first]), "\ufeff")
        if pc.any(pc.match_substring_regex(leading, TOTAL)).as_py():
            return None
    others = set(names) - numbers.keys()
    texts = {
        name: without_missing(array, dialect.missing) for name, array in columns.items() if name in others
    }
    return conformed({**partitions, **numbers, **typing.values(texts)}, len(table), typing.schema(names))


def _is_number(cell: str) -> bool:
    with suppress(ValueError):
        return not math.isnan(float(cell))
    return False
