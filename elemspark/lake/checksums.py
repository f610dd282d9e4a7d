"""Parquet files whose every byte is covered. Parquet's own checksums leave out page headers and the footer.

A record lists the CRC-32 of each of its tables' files. Its own is in its footer, as a seal, and is that of
the file with zeros for the seal's digits.
"""

from __future__ import annotations

import zlib

import pyarrow as pa
import pyarrow.parquet as pq

_MARK, _BLANK = b"elemspark-crc32:", b"0" * 8


def checksum(content: pa.Buffer | bytes) -> str:
    return f"{zlib.crc32(content):08x}"


def as_parquet(table: pa.Table, **options: object) -> pa.Buffer:
    """With page checksums too, which other readers can verify."""
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, write_page_checksum=True, **options)
    return sink.getvalue()


def from_parquet(content: pa.Buffer) -> pa.Table:
    """On this thread alone: one of Arrow's that frees Python's bytes while Python exits aborts it."""
    return pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True).read(use_threads=False)


def sealed(table: pa.Table) -> bytes:
    blank: bytes = as_parquet(table.replace_schema_metadata({"seal": _MARK + _BLANK})).to_pybytes()
    before, mark, after = blank.rpartition(_MARK)
    return before + mark + checksum(blank).encode() + after[len(_BLANK) :]


def is_sealed(content: bytes) -> bool:
    """Whether it has a seal, and is as it was when it got that."""
    before, mark, after = content.rpartition(_MARK)
    digits, rest = after[: len(_BLANK)], after[len(_BLANK) :]
    return bool(mark) and checksum(before + mark + _BLANK + rest).encode() == digits
