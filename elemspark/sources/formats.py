"""The formats that are known by name, and the extensions of each."""

from __future__ import annotations

import posixpath
import re

# Tasks read these where they lie, whatever their size.
STREAMED = {
    "parquet": "parq pq",
    "orc": "",
    "avro": "",
    "csv": "tsv tab txt dat data prn asc",
    "json": "jsonl ndjson",
}
# These are read whole, by the process that runs the command.
BOUNDED = {
    "excel": "xlsx xlsm xlsb xls ods",
    "spss": "sav zsav por",
    "stata": "dta",
    "sas": "sas7bdat xpt",
    "arrow": "arrows feather ipc",
    "zip": "",
}
FORMATS = {word: name for name, others in (STREAMED | BOUNDED).items() for word in (name, *others.split())}
CODECS = {"gz": "gzip", "bz2": "bz2", "zst": "zstd", "lz4": "lz4"}  # that pyarrow knows by their extension
_COMPRESSION = re.compile(r"(?i)\.(gz|bz2|xz|zst|zstd|lz4)$")


def without_compression(path: str) -> str:
    return _COMPRESSION.sub("", path)


def extension_of(path: str) -> str:
    return posixpath.splitext(without_compression(path))[1][1:].lower()


def format_by_extension(path: str) -> str | None:
    return FORMATS.get(extension_of(path))
