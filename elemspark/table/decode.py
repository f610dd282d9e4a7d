"""From Arrow to batches. Every reader ends here, so they cannot disagree on what a cell means."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from scipy import sparse

from elemspark.plan.plan import Plan
from elemspark.table.batch import Batch, Labels
from elemspark.table.cells import (
    Codes,
    from_flags,
    respelled,
    transformed,
    with_weights,
    without_codes,
)
from elemspark.table.columns import Column, Layout
from elemspark.table.dating import Dating
from elemspark.table.parts import field_of
from elemspark.table.text import parse_numbers, without_missing
from elemspark.table.time_index import NOBODY, TimeIndex, hashes
from elemspark.table.types import is_text, is_vector, seconds
from elemspark.util.arrays import Ints, Sparse, starts
from elemspark.util.errors import InputError
from elemspark.util.redaction import glimpse

PLACE = "\x00place"  # a column that readers add: int64, rising in the table's order
_MANY_LEVELS = 2**12


@dataclass(frozen=True)
class Decoder:
    """Turns Arrow into a batch of the columns in `layout`, as the `plan` says.

    A series' rows only lose their codes here; the rest of each chain waits until they are steps.
    The levels of the columns `by` become the rows' keys. With `placed`, a batch has what a sample needs,
    with a `time_index` the keys of a series, and with a `dating` its periods.
    The `carried` columns stay Arrow.
    """

    layout: Layout
    plan: Plan = field(default_factory=Plan)
    by: tuple[str, ...] = ()
    placed: bool = False
    time_index: TimeIndex | None = None
    dating: Dating | None = None
    carried: tuple[str, ...] = ()

    @property
    def names(self) -> list[str]:
        """The table's columns that it reads."""
        columns = self.layout.columns
        row_keys = [column.row_key for column in columns if column.row_key]
        identifiers = self.layout.identifiers if self.placed else ()
        keys = [*row_keys, *self.by, *self.carried, *(self.time_index.names if self.time_index else ())]
        keys += self.dating.clock.time_columns if self.dating else []
        weights = [self.layout.weights.name] if self.layout.weights else []
        return list(dict.fromkeys([*(column.name for column in columns), *keys, *identifiers, *weights]))

    def __call__(self, rows: pa.RecordBatch) -> Batch:
        batch = _decode(rows, self.layout, self.plan.codes, self.plan.missing_words)
        batch = replace(
            batch,
            keys=[_labels(rows[name], name) for name in self.by],
            carried=[rows[name] for name in self.carried],
        )
        if self.placed:
            identifiers = {name: _whole_numbers(rows[name]) for name in self.layout.identifiers}
            batch = replace(batch, places=rows[PLACE].to_numpy(), identifiers=identifiers)
        if self.time_index:
            entities, times = self.time_index.keys(rows, batch.places)
            batch = replace(batch, entities=entities, times=times)
        if self.dating:
            batch = replace(batch, periods=self.dating.of_rows(rows))
        if column := self.layout.weights:
            batch = with_weights(batch, _decode(rows, Layout((column,), {}), {}, self.plan.missing_words))
        batch = without_codes(respelled(batch, self.plan.spellings), self.plan.codes)
        if self.plan.is_series:
            return batch
        return transformed(batch.under_policy(self.plan.missing), self.plan)


def _decode(rows: pa.RecordBatch, layout: Layout, codes: Codes, words: Collection[str]) -> Batch:
    arrays = dict(zip(rows.schema.names, rows.columns, strict=True))
    parts, labels = [], []
    for column in layout.columns:
        array = field_of(arrays[column.name], column.path)
        if column.level is not None:
            flags = [other for other in layout.columns if other.variables == column.variables]
            if column is flags[0]:
                cells = np.array([numbers(arrays[flag.name], flag.name, words) for flag in flags], float)
                labels.append(from_flags(cells, [flag.level or "" for flag in flags]))
        elif column.row_key:
            parts.append(_long_matrix(array, arrays[column.row_key], column.variables, words))
        elif column.width is not None:
            cells = _matrix(array, column)
            cells = cells if len(column.elements) == column.width else cells[:, list(column.elements)]
            if column.kind == "numeric":
                parts.append(cells)
            else:
                cells = cells if isinstance(cells, np.ndarray) else cells.toarray()
                labels += [_labels(pa.array(values), column.name) for values in cells.T]
        elif column.kind == "numeric":
            parts.append(numbers(array, column.variables[0], codes.get(column.variables[0], words)))
        else:
            labels.append(_labels(array, column.variables[0]))
    return Batch(rows.num_rows, layout.numeric, parts, layout.categorical, labels)


def levels_of(array: pa.Array, name: str) -> Sequence[str]:
    """Those that a dictionary lists, in its order."""
    return _labels(array, name).levels


def common_length(array: pa.Array | pa.ChunkedArray) -> int | None:
    """The length that all these arrays or vectors share, if they do."""
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    lengths = _lengths(array.drop_null()).unique().to_pylist()
    return lengths[0] if len(lengths) == 1 and lengths[0] else None


def numbers(array: pa.Array, name: str, codes: Collection[str] = ()) -> Any:
    """With NaN for null and for text among the `codes`, and no copy where Arrow's buffer will do."""
    if isinstance(array, pa.DoubleArray):  # the usual case, which asks nothing of the type
        return array.to_numpy(False)
    kind = array.type
    if types.is_float16(kind) or not (types.is_floating(kind) or types.is_integer(kind)):
        if types.is_dictionary(kind):
            return numbers(array.dictionary_decode(), name, codes)
        if is_text(kind):
            text = _text(array, name)
            array = parse_numbers(without_missing(text, codes) if codes else text, name)
        elif types.is_temporal(kind):
            array = seconds(array)
        elif types.is_nested(kind):
            raise InputError(f"Column {name!r} is nested where numbers were expected. Flatten it first.")
        else:
            array = array.cast(pa.float64(), safe=False)
    return array.to_numpy(zero_copy_only=False)


def _whole_numbers(array: pa.Array) -> Ints:
    if not types.is_integer(array.type):
        return np.where((keys := hashes(array)) == NOBODY, -1, keys)
    return np.asarray(array.cast(pa.int64(), safe=False).fill_null(-1))


@dataclass(frozen=True)
class _Texts(Sequence[str]):
    """Distinct levels that stay in Arrow until they are asked for."""

    array: pa.Array

    def __len__(self) -> int:
        return len(self.array)

    def __getitem__(self, at: Any) -> Any:
        return self.array[at].to_pylist() if isinstance(at, slice) else self.array[int(at)].as_py()

    def __iter__(self) -> Iterator[str]:
        yield from self.array.to_pylist()

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        return self.array


def _labels(array: pa.Array, name: str) -> Labels:
    if types.is_nested(array.type):
        raise InputError(f"Column {name!r} is nested where categories were expected. Flatten it first.")
    if types.is_null(array.type) or types.is_float16(array.type):
        array = array.cast(pa.float32())
    encoded = array if types.is_dictionary(array.type) else array.dictionary_encode()
    values = encoded.dictionary
    if types.is_timestamp(values.type):  # one spelling, whatever the unit and the zone: the time in UTC
        values = values.cast(pa.timestamp("us"), safe=False)
    if types.is_floating(values.type):  # NaN is a missing cell, and -0 is 0
        values = pc.if_else(pc.is_nan(values), None, pc.add(values, pa.scalar(0, values.type)))
    texts, codes = _text(values, name), encoded.indices
    # Such a column is most likely left out, and then nobody asks for most of its levels.
    is_lazy = len(texts) > _MANY_LEVELS and is_text(array.type) and not texts.null_count
    levels: Any = _Texts(texts) if is_lazy else texts.to_pylist()
    codes = (codes.cast(pa.int32()).fill_null(len(levels)) if codes.null_count else codes).to_numpy()
    if not is_lazy and (None in levels or len(set(levels)) < len(levels)):
        distinct = {level: i for i, level in enumerate(dict.fromkeys(x for x in levels if x is not None))}
        return Labels(
            np.array([distinct.get(x, len(distinct)) for x in [*levels, None]])[codes], list(distinct)
        )
    return Labels(codes if codes.itemsize >= 4 else codes.astype(np.int32), levels)


def _text(array: pa.Array, name: str) -> pa.Array:
    try:
        (text := array.cast(pa.string())).validate(full=True)  # Spark stores any bytes as a string
        return text
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
        raise InputError(
            f"Column {name!r} holds {array.type} that is not UTF-8 text. Leave it out with --exclude."
        ) from error


def _lengths(array: pa.Array) -> pa.Array:
    if is_vector(array.type):
        kind, size, _, values = array.flatten()
        return pc.if_else(pc.equal(kind, 0), size, pc.list_value_length(values))
    return pc.list_value_length(array)


def _matrix(array: pa.Array, column: Column) -> Any:
    """Rows x width: a CSR array where any vector is sparse. A null array is a row of missing cells."""
    width = column.width or 0
    if other := set(_lengths(array).unique().to_pylist()) - {width, None}:
        raise InputError(
            f"The arrays in column {column.name!r} differ in length ({width:,} and {min(other):,}). "
            "Pad them to one length, or leave the column out with --exclude."
        )
    if array.null_count:
        present = _matrix(array.drop_null(), column)
        cells = np.full((len(array), width), np.nan)
        cells[np.asarray(array.is_valid())] = (
            present if isinstance(present, np.ndarray) else present.toarray()
        )
        return cells
    if not is_vector(array.type):
        return numbers(array.flatten(), column.name).reshape(len(array), width)
    kind, _, indices, values = array.flatten()
    data, is_dense = numbers(values.flatten(), column.name), kind.to_numpy() == 1
    if is_dense.all():
        return data.reshape(len(array), width)
    lengths = pc.list_value_length(values).to_numpy()
    places, in_dense = np.empty(len(data), np.int32), np.repeat(is_dense, lengths)
    places[in_dense] = np.tile(np.arange(width), is_dense.sum())
    places[~in_dense] = indices.flatten().to_numpy()
    return sparse.csr_array((data, places, starts(lengths)), shape=(len(array), width))


def _long_matrix(lists: pa.Array, row_keys: pa.Array, names: Sequence[str], words: Collection[str]) -> Sparse:
    """Rows x names in CSR, from lists of (name, value). A cell of any other variable is passed over."""
    name, *value = lists.flatten().flatten()
    if row_keys.null_count or name.null_count:
        raise InputError(
            "A line of the --long table has no ROW or no VARIABLE. Filter such lines with --where."
        )
    data = numbers(value[0], "VALUE", words).astype(np.float64) if value else np.ones(len(name))
    places = pc.index_in(name, pa.array(names, pa.string())).fill_null(-1).to_numpy()
    owners = pc.list_parent_indices(lists).to_numpy()[places >= 0]
    entries = data[places >= 0], places[places >= 0], starts(np.bincount(owners, minlength=len(lists)))
    cells = sparse.csr_array(entries, shape=(len(lists), len(names)))
    cells.sort_indices()
    if len(twice := np.flatnonzero((np.diff(cells.indices) == 0) & (np.diff(owners) == 0))):
        if value:
            raise InputError(
                f"Row {glimpse(str(row_keys[owners[twice[0]]].as_py()))} has the variable "
                f"{names[cells.indices[twice[0]]]!r} on more than one line. Aggregate them first, or "
                "give --long ROW,VARIABLE to count presence."
            )
        cells.sum_duplicates()
        cells.data[:] = 1
    return cells
