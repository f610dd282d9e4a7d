"""Parquet, a row group at a time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from elemspark.sources.source import Request

_INT96_UNIT = "us"  # nanoseconds, the default, reach only the years 1678 to 2261
# With a buffer, a column is read a page at a time, so memory does not grow with the row group.
# pyarrow 17 and 18 fail on sound files when given one (Arrow's GH-43949).
_BUFFER_BYTES = 0 if pa.cpp_version_info.major in (17, 18) else 2**15


class Parquet:
    """Implements `columnar.Format`."""

    name = "Parquet"
    counted = True

    def footer(self, stream: pa.NativeFile) -> tuple[pa.Schema, list[float]]:
        file = pq.ParquetFile(stream, coerce_int96_timestamp_unit=_INT96_UNIT)
        return file.schema_arrow, [file.metadata.row_group(at).num_rows for at in range(file.num_row_groups)]

    def batches(
        self, stream: pa.NativeFile, chunks: range, names: Sequence[str], request: Request, remote: bool
    ) -> Iterator[pa.RecordBatch]:
        metadata = pq.read_metadata(stream)
        leaves = _leaves(metadata)
        texts = [leaves[name][0] for name in names if name in request.categories]
        columns = [leaf for name in names for leaf in leaves[name]]
        reader = pq.ParquetReader()
        reader.open(
            stream,
            metadata=metadata,
            read_dictionary=[leaf for leaf in texts if not _delta_encoded(metadata, chunks, leaf)],
            pre_buffer=remote,
            buffer_size=0 if remote else _BUFFER_BYTES,
            coerce_int96_timestamp_unit=_INT96_UNIT,
        )
        # One group at a time: a batch that spanned two would have to be copied together.
        for group in chunks:
            yield from reader.iter_batches(
                request.batch_rows, [group], column_indices=columns, use_threads=False
            )


def _delta_encoded(metadata: pq.FileMetaData, groups: Sequence[int], leaf: int) -> bool:
    """pyarrow cannot read such a column as a dictionary."""
    return any("DELTA" in name for at in groups for name in metadata.row_group(at).column(leaf).encodings)


def _leaves(metadata: pq.FileMetaData) -> dict[str, list[int]]:
    """Each column's leaf positions. Asking by name would take a dot in a name for nesting."""

    def count(kind: pa.DataType) -> int:
        kind = getattr(kind, "storage_type", kind)
        return sum(count(kind.field(at).type) for at in range(kind.num_fields)) or 1

    leaves, at = {}, 0
    for field in metadata.schema.to_arrow_schema():
        leaves[field.name] = list(range(at, at := at + count(field.type)))
    return leaves
