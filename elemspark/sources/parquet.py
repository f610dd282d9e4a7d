"""Parquet, a row group at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from elemspark.sources.columnar import Footer
from elemspark.sources.source import Request
from elemspark.table.types import has_times
from elemspark.util.errors import NeedsSpark

_INT96_UNIT = "us"  # nanoseconds, the default, reach only the years 1678 to 2261
_WALL_CLOCK = pa.timestamp(_INT96_UNIT)
_LEGACY_KEYS = (b"org.apache.spark.legacyDateTime", b"org.apache.spark.legacyINT96")
_SPARKS_OWN_TYPE = re.compile(rb'[tT]ype":"interval |_TYPE_STRING":"char\(|"__COLLATIONS"')

# With a buffer, a column is read a page at a time, so memory does not grow with the row group.
# pyarrow 17 and 18 fail on sound files when given one (Arrow's GH-43949).
_BUFFER_BYTES = 0 if pa.cpp_version_info.major in (17, 18) else 2**15
_TAIL_BYTES = 2**16  # which hold most footers
_SIGNATURE_BYTES = 28  # after the footer of a file in which only columns are encrypted
_SMALL_BYTES = 2**21  # such a file is fetched in one read, and not in one for each column
_CODE_BYTES, _DICTIONARY_BYTES = 2, 2**16  # the most that a coded column takes for each value, and besides


class Parquet:
    """Implements `columnar.Format`."""

    name = "Parquet"
    counted = True

    def footer(self, stream: pa.NativeFile) -> Footer:
        """Encryption must be found here, as pyarrow aborts the process on an encrypted column's metadata."""
        size = stream.size()
        tail = stream.read_at(min(size, _TAIL_BYTES), max(size - _TAIL_BYTES, 0))
        n_bytes, is_plain = int.from_bytes(tail[-8:-4], "little"), tail[-4:] != b"PARE"
        if is_plain:
            whole = pa.BufferReader(tail) if n_bytes + 8 <= len(tail) else stream
            (reader := pq.ParquetReader()).open(whole, coerce_int96_timestamp_unit=_INT96_UNIT)
        if not is_plain or n_bytes - reader.metadata.serialized_size == _SIGNATURE_BYTES:
            raise NeedsSpark("is encrypted, and only Spark's own reader takes keys")
        groups = map(reader.metadata.row_group, range(reader.num_row_groups))
        chunk_rows: list[float] = [group.num_rows for group in groups]
        schema, footer_metadata = reader.schema_arrow, reader.metadata.metadata or {}
        if _SPARKS_OWN_TYPE.search(footer_metadata.get(b"org.apache.spark.sql.parquet.row.metadata", b"")):
            raise NeedsSpark("has an interval, a CHAR or a collation, whose meaning only Spark knows")
        timed = (
            [field.name for field in schema if has_times(field.type)]
            if _may_be_julian(footer_metadata)
            else []
        )
        doubts = dict.fromkeys(timed, "its file is in Spark's legacy calendar")
        return Footer(_with_instants(reader, schema), chunk_rows, doubts)

    def batches(
        self, stream: pa.NativeFile, chunks: range, names: Sequence[str], request: Request, remote: bool
    ) -> Iterator[pa.RecordBatch]:
        is_small = stream.size() <= _SMALL_BYTES
        stream = pa.BufferReader(stream.read_buffer()) if is_small else stream
        options = {
            "pre_buffer": remote and not is_small,
            "buffer_size": 0 if remote or is_small else _BUFFER_BYTES,
            "coerce_int96_timestamp_unit": _INT96_UNIT,
            "page_checksum_verification": True,
        }
        (reader := pq.ParquetReader()).open(stream, **options)
        metadata, leaves = reader.metadata, _leaves(reader, names)
        columns = [leaf for name in names for leaf in leaves[name]]
        texts = [leaves[name][0] for name in names if name in request.categories]
        if coded := [leaf for leaf in texts if _is_coded(metadata, chunks, leaf)]:
            (reader := pq.ParquetReader()).open(stream, metadata=metadata, read_dictionary=coded, **options)
        # One group at a time: a batch that spanned two would have to be copied together.
        for group in chunks:
            n_rows = min(request.batch_rows, max(metadata.row_group(group).num_rows, 1))
            yield from reader.iter_batches(n_rows, [group], column_indices=columns, use_threads=False)


def _may_be_julian(footer_metadata: Mapping[bytes, bytes]) -> bool:
    """Spark wrote old dates and times in that calendar before 3.1, and since then where it was told to."""
    version = footer_metadata.get(b"org.apache.spark.version")
    is_old = version is not None and version.startswith((b"1.", b"2.", b"3.0."))
    return is_old or any(key in footer_metadata for key in _LEGACY_KEYS)


def _with_instants(reader: pq.ParquetReader, schema: pa.Schema) -> pa.Schema:
    """To Spark an INT96 is an instant, and not the time on a wall clock that pyarrow takes it for."""
    if _WALL_CLOCK not in (kinds := schema.types):
        return schema
    leaves = _leaves(reader, schema.names)
    for i, kind in enumerate(kinds):
        if (
            kind == _WALL_CLOCK
            and reader.metadata.schema.column(leaves[schema[i].name][0]).physical_type == "INT96"
        ):
            schema = schema.set(i, schema[i].with_type(pa.timestamp(_INT96_UNIT, "UTC")))
    return schema


def _is_coded(metadata: pq.FileMetaData, groups: Sequence[int], leaf: int) -> bool:
    """Whether to read it as a dictionary, which pyarrow cannot do for the DELTA encodings.

    Where values hardly repeat, the dictionary would grow with each batch, and each would carry all of it.
    """
    columns = [metadata.row_group(i).column(leaf) for i in groups]
    return not any(
        any("DELTA" in name for name in column.encodings)
        or column.total_uncompressed_size > _CODE_BYTES * column.num_values + _DICTIONARY_BYTES
        for column in columns
    )


def _leaves(reader: pq.ParquetReader, names: Sequence[str]) -> dict[str, list[int]]:
    """The leaf positions of at least `names`, which are in the file's order.

    Asking by name would take a dot in a name for nesting.
    """

    def count(kind: pa.DataType) -> int:
        kind = getattr(kind, "storage_type", kind)
        return sum(count(kind.field(at).type) for at in range(kind.num_fields)) or 1

    n_leaves = reader.metadata.num_columns
    if len(names) == n_leaves or len(names := reader.schema_arrow.names) == n_leaves:
        return {name: [at] for at, name in enumerate(names)}
    leaves, at = {}, 0
    for field in reader.schema_arrow:
        leaves[field.name] = list(range(at, at := at + count(field.type)))
    return leaves
