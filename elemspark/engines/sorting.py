"""Sorting on the local engine: DuckDB does it on disk, and the rows are read back from Arrow files."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from elemspark.engines.embedded import lines_in, spilling_to
from elemspark.sources.source import Request, Source
from elemspark.table.types import portable, portable_type

if TYPE_CHECKING:
    from elemspark.engines.local import LocalOutput

_BATCH_CELLS, _FILE_BYTES = 2**21, 2**25


@dataclass(frozen=True)
class _SortedFile:
    """Implements `source.File`."""

    path: str
    chunk_rows: Sequence[float]

    @property
    def partitions(self) -> Mapping[str, pa.Scalar]:
        return {}

    def read(self, chunks: range, request: Request) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(self.path) as file:
            yield from (rows.select(request.schema.names) for rows in pa.ipc.open_stream(file))


def sorted_source(rows: LocalOutput, keys: Sequence[str], whole: int, folder: str) -> Source:
    """No file ends between two rows that share the first `whole` keys."""
    schema = pa.schema([(field.name, portable_type(field.type)) for field in rows.schema])
    positional = pa.schema([(f"c{i}", kind) for i, kind in enumerate(schema.types)])

    def lines(piece: Any) -> Iterator[pa.RecordBatch]:
        return (_as(positional, batch) for batch in rows.function(piece))

    replace(rows, function=lines, schema=positional).write(f"{folder}/lines", use_dictionary=False)
    files = []
    with spilling_to(folder) as connection:
        order = ", ".join(f"c{schema.names.index(key)}" for key in keys)
        stream = pa.RecordBatchReader.from_stream(
            _in_batches(lines_in(connection, folder).order(order), _BATCH_CELLS // len(schema) + 1)
        )
        numbered = _with_file_numbers((_as(schema, batch) for batch in stream), keys[:whole])
        for number, batches in itertools.groupby(numbered, key=lambda pair: pair[0]):
            path, n_rows = f"{folder}/{number}.arrow", 0
            with pa.ipc.new_stream(path, schema) as writer:
                for _, batch in batches:
                    writer.write_batch(batch)
                    n_rows += batch.num_rows
            files.append(_SortedFile(path, [n_rows]))
    return Source(schema, files, counted=True)


def _in_batches(relation: Any, n_rows: int) -> Any:
    return (getattr(relation, "to_arrow_reader", None) or relation.fetch_arrow_reader)(n_rows)  # until 1.5


def _as(schema: pa.Schema, rows: pa.RecordBatch) -> pa.RecordBatch:
    return pa.record_batch(list(map(portable, rows.columns, schema.types)), schema=schema)


def _with_file_numbers(
    batches: Iterable[pa.RecordBatch], together: Sequence[str]
) -> Iterator[tuple[int, pa.RecordBatch]]:
    number, size = 0, 0
    for rows in batches:
        size += rows.nbytes
        parting = np.full(rows.num_rows - 1, not together)
        for key in together if size > _FILE_BYTES else ():
            parting |= (values := rows[key].to_numpy())[1:] != values[:-1]
        if size > _FILE_BYTES and parting.any():
            cut = 1 + int(parting.argmax())
            yield number, rows.slice(0, cut)
            number, size, rows = number + 1, 0, rows.slice(cut)
        yield number, rows
