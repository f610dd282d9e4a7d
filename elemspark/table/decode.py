"""From Arrow to batches. Every reader ends here, so they cannot disagree on what a cell means."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types
from scipy import sparse

from elemspark.arrays import starts
from elemspark.errors import InputError
from elemspark.statistics.batch import Batch, Labels
from elemspark.table.columns import Column, Layout, is_text, is_vector
from elemspark.table.text import parse_numbers


def batch_rows(n_variables: int) -> int:
    """Rows in a batch: enough that its product outweighs the p x p merge after it, within 256 MiB."""
    return int(np.clip(2**25 // max(n_variables, 1), 256, 2**16))


def regrouped(
    batches: Iterable[pa.RecordBatch], n_rows: int, most_bytes: float = np.inf
) -> Iterator[pa.RecordBatch]:
    """The same rows, with small batches joined until they near `n_rows` or `most_bytes`, and large ones
    cut.
    """
    held: list[pa.RecordBatch] = []

    def joined() -> Iterator[pa.RecordBatch]:
        if held:
            whole = held[:] if len(held) == 1 else pa.Table.from_batches(held).combine_chunks().to_batches()
            held.clear()
            yield from (part.slice(at, n_rows) for part in whole for at in range(0, part.num_rows, n_rows))

    count = 0
    for batch in batches:
        if held and (count + batch.num_rows > n_rows or batch.schema != held[0].schema):
            yield from joined()
        count = batch.num_rows + (count if held else 0)
        held.append(batch)
        if count > n_rows / 2 or (
            most_bytes < np.inf and len(held) * batch.get_total_buffer_size() > most_bytes
        ):
            yield from joined()
    yield from joined()


def decode(rows: pa.RecordBatch, layout: Layout) -> Batch:
    """A column that `rows` lacks is missing in all of them."""
    arrays = dict(zip(rows.schema.names, rows.columns, strict=True))
    parts, labels = [], []
    for column in layout.columns:
        array = arrays.get(column.name)
        if column.width is not None:
            cells = (
                np.full((rows.num_rows, column.width), np.nan) if array is None else _matrix(array, column)
            )
            cells = cells if len(column.elements) == column.width else cells[:, list(column.elements)]
            if column.kind == "numeric":
                parts.append(cells)
            else:
                cells = cells if isinstance(cells, np.ndarray) else cells.toarray()
                labels += [_labels(pa.array(values), column.name) for values in cells.T]
            continue
        array = pa.nulls(rows.num_rows) if array is None else array
        if column.kind == "numeric":
            parts.append(numbers(array, column.name))
        else:
            labels.append(_labels(array, column.name))
    return Batch(rows.num_rows, layout.numeric, parts, layout.categorical, labels)


def common_length(array: pa.Array | pa.ChunkedArray) -> int | None:
    """The length that all these arrays or vectors share, if they do."""
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    lengths = _lengths(array.drop_null()).unique().to_pylist()
    return lengths[0] if len(lengths) == 1 and lengths[0] else None


def numbers(array: pa.Array, name: str) -> Any:
    """With NaN for null, and with no copy where Arrow's buffer will do."""
    kind = array.type
    if not (types.is_floating(kind) or types.is_integer(kind)):
        if types.is_dictionary(kind):
            return numbers(array.dictionary_decode(), name)
        if is_text(kind):
            array = parse_numbers(_text(array, name), name)
        elif types.is_timestamp(kind) or types.is_date(kind):
            array = pc.divide(
                array.cast(pa.timestamp("us"), safe=False).cast(pa.int64()).cast(pa.float64(), safe=False),
                1e6,
            )
        elif types.is_temporal(kind):
            unit = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}[kind.unit]
            array = pc.divide(
                array.view(pa.int64() if kind.bit_width == 64 else pa.int32()).cast(pa.float64(), safe=False),
                unit,
            )
        elif types.is_nested(kind):
            raise InputError(f"Column {name!r} is nested where numbers were expected. Flatten it first.")
        else:
            array = array.cast(pa.float64(), safe=False)
    return array.to_numpy(zero_copy_only=False)


def _labels(array: pa.Array, name: str) -> Labels:
    encoded = array
    if not types.is_dictionary(array.type):
        encoded = (array.cast(pa.string()) if types.is_null(array.type) else array).dictionary_encode()
    values = encoded.dictionary
    if types.is_floating(values.type):  # NaN is a missing cell, and -0 is 0
        values = pc.if_else(pc.is_nan(values), None, pc.add(values, pa.scalar(0, values.type)))
    levels = _text(values, name).to_pylist()
    codes = encoded.indices
    codes = (codes.cast(pa.int32()).fill_null(len(levels)) if codes.null_count else codes).to_numpy()
    if None in levels or len(set(levels)) < len(levels):
        distinct = {level: at for at, level in enumerate(dict.fromkeys(x for x in levels if x is not None))}
        return Labels(
            np.array([distinct.get(x, len(distinct)) for x in [*levels, None]])[codes], list(distinct)
        )
    return Labels(codes if codes.itemsize >= 4 else codes.astype(np.int32), levels)


def _text(array: pa.Array, name: str) -> pa.Array:
    try:
        return array.cast(pa.string())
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
