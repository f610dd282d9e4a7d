"""A table whose variables are in its rows, turned over. Its first column names them."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.sources.csv_typing import infer_types
from elemspark.sources.source import Reading
from elemspark.table.layouts import UNNAMED
from elemspark.table.text import MISSING_WORDS, NUMBER_LIKE, PLAIN_NUMBER, could_be_numbers, without_missing
from elemspark.table.types import is_number
from elemspark.util.errors import InputError
from elemspark.util.names import numbered
from elemspark.util.notices import Notice, notice_on

HEADER = "(header)"  # the column that has what were the columns' names
MOST_CELLS, MOST_VARIABLES = 2**26, 200_000
_SAMPLED = 200  # cells of a column or a row, that show what it holds


def require_small(n_variables: float, n_rows: int) -> None:
    if n_variables > MOST_VARIABLES or n_variables * n_rows > MOST_CELLS:
        raise InputError(
            f"--transpose takes up to {MOST_VARIABLES:,} variables and {MOST_CELLS:,} cells. Choose fewer "
            "rows with --where, or write a line for each cell and use --long."
        )


def turned_over(
    table: pa.Table, reading: Reading, dropped: Collection[str]
) -> tuple[pa.Table, pa.Schema, list[Notice]]:
    """Also give the schema to plan by. A few columns of words only describe the variables, and go."""
    require_small(*table.shape)
    first, *others = table.column_names
    labels = table[first].cast(pa.string()).to_pylist()
    if len(set(labels)) <= 0.75 * len(labels) or not others:
        raise InputError(
            f"--transpose needs each variable's name once in the first column, {first!r}, and its values in "
            "the others. Put the names first, or keep one row of each with --where."
        )
    names = numbered([HEADER, *(label or f"Unnamed: {i}" for i, label in enumerate(labels))])
    columns = {
        name: table[name].combine_chunks()
        for name in others
        if name not in dropped and not UNNAMED.fullmatch(name)
    }
    of_words = [name for name, cells in columns.items() if _holds_only_words(cells)]
    described = of_words if 2 * len(of_words) < len(columns) else []
    columns = {name: cells for name, cells in columns.items() if name not in described}
    notices = notice_on("describes_variables", described)
    notices += notice_on(
        "repeated_names", (new for new, old in zip(names[1:], labels, strict=True) if old and new != old)
    )

    variables = {HEADER: pa.array(list(columns), pa.string())}
    variables |= zip(names[1:], _rows_of(list(columns.values()), len(table), reading), strict=True)
    as_text, codes = reading.as_text(names), reading.codes(names)
    as_text |= set() if could_be_numbers(variables[HEADER], PLAIN_NUMBER) else {HEADER}
    variables |= {name: variables[name].cast(pa.string()) for name in as_text}
    texts = {name: cells for name, cells in variables.items() if not is_number(cells.type)}
    samples = {name: cells[:_SAMPLED].drop_null().to_pylist() for name, cells in texts.items()}
    typing = infer_types(
        samples, (), codes, as_text | reading.unused(names), reading.lower_options.get("decimal")
    )
    turned = pa.table(variables | typing.values(texts))
    planned = {field.name: field for field in typing.planned_schema(list(texts))}
    return (
        turned,
        pa.schema(planned.get(field.name, field) for field in turned.schema),
        [*notices, *typing.notices],
    )


def _holds_only_words(cells: pa.Array) -> bool:
    if is_number(cells.type):
        return False
    words = without_missing(cells[:_SAMPLED].cast(pa.string())).drop_null().to_pylist()
    return bool(words) and not any(map(NUMBER_LIKE.fullmatch, words))


def _rows_of(columns: Sequence[pa.Array], n_rows: int, reading: Reading) -> list[pa.Array]:
    """As numbers if every cell is one, and otherwise as text."""
    if all(is_number(cells.type) for cells in columns):
        flat = pa.concat_arrays([cells.cast(pa.float64(), safe=False) for cells in columns])
    else:
        flat = pa.concat_arrays([cells.cast(pa.string()) for cells in columns])
        flat = without_missing(flat, (*MISSING_WORDS, *reading.missing_words))
        with suppress(pa.ArrowInvalid):
            flat = flat.cast(pa.float64())
    by_row = pc.take(flat, np.arange(len(flat)).reshape(len(columns), n_rows).T.ravel())
    return [by_row.slice(i * len(columns), len(columns)) for i in range(n_rows)]
