"""A tidy table has a line for each cell: some keys, a variable's name and its value. This makes it wide."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from elemspark.table.decode import numbers
from elemspark.table.time_index import hashes
from elemspark.util.arrays import MIXING, Ints, spans

# The role of each column. Keys and attributes say which row a line belongs to. Attributes are variables too.
Tidy = Mapping[str, str]
NAME, VALUE, KEY, ATTRIBUTE = "name", "value", "key", "attribute"
ROW_HASH, FIRST_PLACE = "\x00row hash", "\x00first place"

_CELLS_A_BATCH = 2**23


def column_with(role: str, tidy: Tidy) -> str:
    return next(name for name, own in tidy.items() if own == role)


def row_columns(tidy: Tidy) -> list[str]:
    return [name for name, role in tidy.items() if role in (KEY, ATTRIBUTE)]


def row_hashes(keys: Sequence[pa.Array]) -> Ints:
    """One number for each combination of keys."""
    joint = hashes(keys[0])
    for key in keys[1:]:
        joint = joint * MIXING + hashes(key)
    return joint


def widened(lines: pa.RecordBatch, tidy: Tidy, names: Sequence[str]) -> Iterator[list[pa.Array]]:
    """Of lines in the order of their ROW_HASH: runs of rows with their keys, FIRST_PLACE and then `names`.

    An absent cell is missing, and one that is on several lines has their mean.
    """
    begins = np.diff(lines[ROW_HASH].to_numpy(), prepend=~lines[ROW_HASH][:1].to_numpy()) != 0
    first, owners = np.append(np.flatnonzero(begins), len(lines)), np.cumsum(begins) - 1
    labels, value = lines[column_with(NAME, tidy)].cast(pa.string()), column_with(VALUE, tidy)
    variables = pc.index_in(labels, pa.array(names, pa.string())).fill_null(-1).to_numpy().astype(np.int64)
    values = np.asarray(numbers(lines[value], value), float)
    for rows in spans(len(first) - 1, _CELLS_A_BATCH // max(len(names), 1) + 1):
        own, n_rows = slice(first[rows.start], first[rows.stop]), rows.stop - rows.start
        seen = (variables[own] >= 0) & ~np.isnan(values[own])
        cells = (variables[own] * n_rows + owners[own] - rows.start)[seen]
        sums, counts = (np.bincount(cells, term, len(names) * n_rows) for term in (values[own][seen], None))
        means = np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
        keys = [lines[name].take(first[rows]) for name in row_columns(tidy)]
        places = np.minimum.reduceat(lines[FIRST_PLACE].to_numpy()[own], first[rows] - own.start)
        yield [*keys, pa.array(places), *map(pa.array, means.reshape(len(names), n_rows))]


def in_whole_rows(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Regroup lines that are in the order of their ROW_HASH, so that no row lies in two batches."""
    held: list[pa.RecordBatch] = []
    for batch in filter(len, batches):
        [lines] = pa.Table.from_batches([*held, batch]).combine_chunks().to_batches()
        last = pc.index(lines[ROW_HASH], lines[ROW_HASH][-1]).as_py()
        held = [lines[last:]]
        yield from filter(len, [lines[:last]])
    yield from held
