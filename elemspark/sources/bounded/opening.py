"""Turn each bounded file into CSV, JSON Lines or Parquet in memory, so that those formats' rules read it."""

from __future__ import annotations

import csv
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

import pyarrow as pa
import pyarrow.parquet as pq

from elemspark.sources.bounded.aligned import aligned_rows, is_aligned
from elemspark.sources.bounded.archives import decompressed, members, unpacked_size
from elemspark.sources.bounded.labelled import labelled_table
from elemspark.sources.bounded.limit import Allowance
from elemspark.sources.csv_dialect import decoded
from elemspark.sources.formats import BOUNDED, extension_of, format_by_extension, without_compression
from elemspark.sources.lines import is_packed, unreadable
from elemspark.sources.listing import Listing
from elemspark.sources.memory import MemoryFile
from elemspark.sources.opening import open_files
from elemspark.sources.source import Reading, Source
from elemspark.util.errors import InputError, NeedsSpark
from elemspark.util.files import Entry, Files

_PEEK_BYTES, _SURE_BYTES = 2**14, 2**18  # that show most CSV for what it is; and that reach past long notes
_DAMAGE = (
    OSError,
    EOFError,
    NotImplementedError,
    lzma.LZMAError,
    zipfile.BadZipFile,
    zlib.error,
    pa.ArrowException,
)


def is_bounded(listed: Listing, reading: Reading) -> bool:
    """Whether the files must be read whole. The start of the first one speaks for the form of them all."""
    if not listed.entries or listed.format in BOUNDED:
        return bool(listed.entries)
    if listed.format not in ("csv", "json"):
        return False
    if any(
        entry.path != without_compression(entry.path) and not is_packed(entry.path)
        for entry in listed.entries
    ):
        return True
    path, options = listed.entries[0].path, reading.lower_options

    def head(n_bytes: int) -> bytes:
        try:
            return bytes(listed.files.read(path, n_bytes).to_pybytes())
        except OSError as error:
            raise unreadable(path, error) from error

    if listed.format == "json":
        return not options and _is_array(head(_PEEK_BYTES))
    return all(_is_aligned(head(n_bytes), path, options) for n_bytes in (_PEEK_BYTES, _SURE_BYTES))


def open_bounded(listed: Listing, reading: Reading) -> Source:
    """The rows are read once, and then held as a table in memory."""
    entries = listed.entries or []
    unpacking = _Unpacking(reading, reading.lower_options)
    unpacking.allowance.require(sum(entry.size for entry in entries), listed.base)
    for entry in entries:
        try:
            unpacking.add(listed.files.read(entry.path).to_pybytes(), entry.path, listed.format)
        except _DAMAGE as error:
            raise unreadable(entry.path, error) from error
    if len(unpacking.formats) > 1:
        raise InputError(
            f"The files in {entries[0].path} are of several formats. Choose one with --option member=NAME."
        )
    held = [Entry(path, False, len(content), 0) for path, content in unpacking.contents.items()]
    inner = replace(
        listed,
        files=cast(Files, _HeldFiles(unpacking.contents)),
        format=unpacking.formats.pop(),
        entries=held,
    )
    options = {key: value for key, value in unpacking.options.items() if key not in unpacking.used}
    options |= {"sep": ",", "multiline": "true"} if unpacking.has_rewritten else {}
    try:
        source = open_files(
            inner, replace(reading, options=options), lambda task, pieces: list(map(task, pieces)), 1
        )
    except NeedsSpark as need:
        raise InputError(
            f"{entries[0].path} cannot be read so, as {need.reason}. Remove that --option."
        ) from need
    request = source.request(source.schema.names)
    parts = [pa.table(rows).cast(request.schema) for rows in source.batches(request)]
    table = pa.concat_tables(parts) if parts else request.schema.empty_table()
    return Source(
        source.schema,
        [MemoryFile(table, {})],
        [*listed.notices, *source.notices],
        "memory",
        source.held_as,
        counted=True,
    )


@dataclass
class _Unpacking:
    """Gathers the `contents` by path, their `formats`, and the options that it has `used` up."""

    reading: Reading
    options: Mapping[str, str]
    allowance: Allowance = field(default_factory=Allowance)
    contents: dict[str, bytes] = field(default_factory=dict)
    formats: set[str] = field(default_factory=set)
    used: set[str] = field(default_factory=set)
    has_rewritten: bool = False  # rows of cells as CSV

    def add(self, content: bytes, path: str, format: str) -> None:
        content = decompressed(content, path, self.allowance)
        if format == "zip":
            for name, member in members(content, path, self._option("member"), self.allowance):
                inner = format_by_extension(name) or format_by_extension(path[: -len(".zip")]) or "csv"
                self.add(member, f"{path}/{name}", "csv" if inner == "zip" else inner)
            return
        self.allowance.require(unpacked_size(content), path)
        content, format = self._streamable(content, path, format)
        self.allowance.spend(len(content), path)
        self.contents[without_compression(path)] = content
        self.formats.add(format)

    def _streamable(self, content: bytes, path: str, format: str) -> tuple[bytes, str]:
        if format == "excel":
            from elemspark.sources.bounded.workbooks import sheet_rows

            self.used.add("encoding")
            return self._as_csv(sheet_rows(content, path, self._option("sheet")), path), "csv"
        if format == "csv" and _is_aligned(content[:_SURE_BYTES], path, self.options):
            self.used.add("encoding")
            return self._as_csv(aligned_rows(decoded(content, path, self.options)), path), "csv"
        if format == "json" and _is_array(content[:_PEEK_BYTES]):
            return "\n".join(map(json.dumps, _records(content, path))).encode(), "json"
        if format == "arrow":
            return _as_parquet(_arrow_table(content, path, self.allowance)), "parquet"
        if format in BOUNDED:
            table = labelled_table(
                content, path, format, self._option("encoding"), self.reading, self.allowance
            )
            return _as_parquet(table), "parquet"
        return content, format

    def _option(self, key: str) -> str | None:
        self.used.add(key)
        return self.options.get(key)

    def _as_csv(self, rows: Iterable[Sequence[str]], path: str) -> bytes:
        """A sheet keeps each text once, so its rows may be far larger than it is."""
        text, self.has_rewritten = io.StringIO(), True
        writer = csv.writer(text, lineterminator="\n")
        for row in filter(any, rows):
            writer.writerow(row)
            self.allowance.require(text.tell(), path)
        return text.getvalue().encode()


@dataclass(frozen=True)
class _HeldFiles:
    """Implements `files.Openable`, and as much of `files.Files` as opening a table takes."""

    contents: Mapping[str, bytes]
    prefix = ""

    def open(self, path: str) -> pa.NativeFile:
        return pa.BufferReader(self.contents[path])

    unpacked = open

    def read(self, path: str, most: int | None = None) -> pa.Buffer:
        return pa.py_buffer(self.contents[path][:most])

    def for_tasks(self) -> _HeldFiles:
        return self


def _is_aligned(head: bytes, path: str, options: Mapping[str, str]) -> bool:
    """A .csv with two words on each line is more likely one column."""
    if options.keys() & {"sep", "delimiter"}:
        return False
    return is_aligned(decoded(head, path, options), 3 if extension_of(path) == "csv" else 2)


def _is_array(head: bytes) -> bool:
    """Whether it is one JSON document over many lines, and not lines that each hold one."""
    line, _, rest = (part.strip() for part in head.decode("utf-8-sig", "ignore").lstrip().partition("\n"))
    return bool(rest) and (line == "{" or (line.startswith("[") and not line.endswith("]")))


def _records(content: bytes, path: str) -> list[object]:
    """The document is an array of objects, or holds one such array under any key."""
    try:
        document = json.loads(content)
    except ValueError as error:
        raise unreadable(path, error) from error
    arrays = document.values() if isinstance(document, dict) else [document]
    tables = [
        one for one in arrays if isinstance(one, list) and one and all(isinstance(row, dict) for row in one)
    ]
    if len(tables) != 1:
        raise InputError(
            f"{path} is JSON, but not one array with an object for each row. Write it so, as pandas does "
            "with orient='records'."
        )
    return tables[0]


def _arrow_table(content: bytes, path: str, allowance: Allowance) -> pa.Table:
    """Of Arrow's file format, which Feather is, or of its stream format. Each batch may be compressed."""
    if content.startswith(b"ARROW1"):
        file = pa.ipc.open_file(content)
        schema, batches = file.schema, map(file.get_batch, range(file.num_record_batches))
    else:
        batches = pa.ipc.open_stream(content)
        schema = batches.schema
    held, n_bytes = [], 0
    for rows in batches:
        allowance.require(n_bytes := n_bytes + rows.nbytes, path)
        held.append(rows)
    return pa.Table.from_batches(held, schema)


def _as_parquet(table: pa.Table) -> bytes:
    stream = pa.BufferOutputStream()
    pq.write_table(
        table,
        stream,
        compression="none",
        use_dictionary=[f.name for f in table.schema if pa.types.is_dictionary(f.type)],
        write_statistics=False,
    )
    return bytes(stream.getvalue().to_pybytes())
