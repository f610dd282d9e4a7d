"""CSV files as one table: their heads settle the names and types, and pyarrow cuts the rest into cells."""

from __future__ import annotations

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.csv

from elemspark.sources.csv_cells import TOTAL, Cells, ragged_row
from elemspark.sources.csv_dialect import HEAD_BYTES, Dialect, cut_rows, row_key, sniff
from elemspark.sources.csv_ends import Ends, error_notice
from elemspark.sources.csv_numbers import bare_columns, typed_rows, without_header
from elemspark.sources.csv_typing import Typing, infer_types
from elemspark.sources.lines import CHUNK_BYTES, TextFile, is_packed, not_text, unreadable
from elemspark.sources.listing import Listing
from elemspark.sources.source import Reading, Request, Source
from elemspark.table.batching import regrouped
from elemspark.table.drift import spelling_notice
from elemspark.util.errors import InputError, NeedsSpark, listing
from elemspark.util.files import Entry, Openable
from elemspark.util.names import first_spellings
from elemspark.util.notices import Notice

# Any other option is passed to Spark's reader, and so needs Spark. The last two are accepted and ignored.
OWN_OPTIONS = (
    "header",
    "headerrows",
    "decimal",
    "skiprows",
    "nullvalue",
    "sep",
    "delimiter",
    "inferschema",
    "mode",
)
_SHARED_OPTIONS = ("encoding", "quote", "escape", "comment", "multiline")
_SAMPLE_ROWS = 5000
_MOST_MISSED = 2  # blocks in a row whose numbers were not bare, after which the others are not tried so
_PACKING = 4  # a guess at how far text compresses, for sharing out files and showing progress


@dataclass(frozen=True)
class Head:
    entry: Entry
    dialect: Dialect
    partitions: Mapping[str, pa.Scalar]
    n_rows: float  # a guess


@dataclass(frozen=True)
class Heads:
    """What the first MiB of each file says. With `whole_lines`, quoted cells may hold line breaks."""

    heads: list[Head]
    typing: Typing
    schema: pa.Schema
    notices: list[Notice]
    options: Mapping[str, str]
    whole_lines: bool

    def source(self, files: Openable) -> Source:
        if others := self.options.keys() - {*OWN_OPTIONS, *_SHARED_OPTIONS}:
            raise NeedsSpark(f"the option {listing(sorted(others))} is for its CSV reader")
        if not all(
            (head.dialect.quoting.delimiter + head.dialect.quoting.quote).isascii() for head in self.heads
        ):
            raise NeedsSpark("the separator or the quote is not ASCII")
        encoding = self.options.get("encoding", "utf-8")
        other = None if codecs.lookup(encoding).name.startswith("utf-8") else encoding
        readable = [
            CsvFile(TextFile(files, head.entry, other, self.whole_lines), head, self.typing)
            for head in self.heads
        ]
        return Source(self.schema, readable, self.notices, held_as=self.typing.schema(self.schema.names))


@dataclass(frozen=True)
class CsvFile:
    """Implements `source.File`."""

    text: TextFile
    head: Head
    typing: Typing

    @property
    def chunk_rows(self) -> Sequence[float]:
        return [self.head.n_rows / self.text.n_chunks] * self.text.n_chunks

    @property
    def partitions(self) -> Mapping[str, pa.Scalar]:
        return {
            name: value for name, value in self.head.partitions.items() if name not in self.head.dialect.names
        }

    def read(self, chunks: range, request: Request) -> Iterator[pa.RecordBatch]:
        dialect, names, n_missed = self.head.dialect, request.schema.names, 0
        bare = bare_columns(dialect, self.typing, names)
        for block in map(self._standardised, self.text.blocks(chunks, dialect.quoting.quote.encode())):
            rows = None
            if bare and n_missed < _MOST_MISSED:
                with suppress(InputError):
                    table = self._cut(without_header(block, dialect), bare)
                    rows = typed_rows(table, dialect, self.typing, names, self.partitions)
                n_missed = n_missed + 1 if rows is None else 0
            if rows is None:
                texts = [chunk for column in self._cut(memoryview(block)).columns for chunk in column.chunks]
                cells = Cells.from_columns(pa.chunked_array(texts, pa.string()).combine_chunks(), dialect)
                rows = cells.typed(self.typing, names, self.partitions)
            yield from regrouped([rows], request.batch_rows)

    def _standardised(self, block: bytes) -> bytes:
        dialect = self.head.dialect
        if dialect.comment:
            block = re.sub(b"(?m)^%b.*" % re.escape(dialect.comment.encode()), b"", block)
        try:
            block.isascii() or block.decode()
        except UnicodeError as error:
            raise not_text(self.head.entry.path, None) from error
        block = dialect.quoting.standardised(block)
        return block if block.endswith(b"\n") else block + b"\n"

    def _cut(self, block: memoryview, bare: Collection[str] = ()) -> pa.Table:
        """Into text, but for the `bare` columns."""
        dialect, path, ragged = self.head.dialect, self.head.entry.path, []
        kinds = {
            str(i): pa.float64() if name in bare else pa.string() for i, name in enumerate(dialect.names)
        }
        quoting = dialect.quoting

        def judge(row: Any) -> str:
            if all(row_key(cells) in dialect.frame for cells in cut_rows(row.text, quoting)):
                return "skip"
            ragged.append(row.text)
            return "error"

        try:
            return pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(
                    column_names=list(kinds), use_threads=False, block_size=len(block) + 1
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=quoting.delimiter,
                    quote_char=quoting.quote or False,
                    newlines_in_values=True,
                    invalid_row_handler=judge,
                ),
                pyarrow.csv.ConvertOptions(check_utf8=False, column_types=kinds, null_values=dialect.missing),
            )
        except pa.ArrowInvalid as error:
            raise ragged_row(path, ragged[0], dialect) if ragged else unreadable(path, error) from error


def read_heads(listed: Listing, reading: Reading) -> Heads:
    options = reading.lower_options
    stated = {"headerrows": "1"} | options if reading.names_first and "header" not in options else options
    entries = listed.entries or []
    # Files of one chunk are not split between tasks anyway, so line breaks past the head cost nothing there.
    whole_lines = HEAD_BYTES < max(entry.size for entry in entries) <= CHUNK_BYTES
    sniffed, samples = [], defaultdict[str, list[str]](list)
    of_files, errors, is_all = list[Notice](), Counter[str](), True
    for entry in entries:
        ends = Ends.from_file(listed, entry, options)
        dialect, rows, notices = sniff(ends.head, ends.tail, entry.path, stated, reading.missing_words)
        of_files += notices
        is_all = is_all and ends.is_whole
        errors.update(ends.error_cells(dialect))
        whole_lines = whole_lines or any("\n" in cell for row in (*dialect.frame, *rows) for cell in row)
        for i, name in enumerate(dialect.names):
            samples[name] += [row[i] for row in rows[: max(_SAMPLE_ROWS - len(samples[name]), 20)]]
        partitions = listed.partitions(entry)
        for name, value in partitions.items():
            samples[name].append(value or "")
        n_heads = max(1, entry.size * (_PACKING if is_packed(entry.path) else 1) / HEAD_BYTES)
        sniffed.append((entry, dialect, partitions, max(len(rows), 1) * n_heads))

    spelled = first_spellings(
        [*dialect.names, *partitions.keys() - {*dialect.names}] for _, dialect, partitions, _ in sniffed
    )
    for other, usual in spelled.items():
        samples[usual] += samples.pop(other)
    names = list(samples)
    unused, first = reading.unused(names), sniffed[0][1]
    text, decimal = reading.as_text(names) | unused, options.get("decimal")
    typing = infer_types(samples, first.missing, reading.codes(names), text, decimal, first.quoting.delimiter)
    if typing.numeric and first.names[0] not in text:
        n_totals = sum(map(bool, map(re.compile(TOTAL).match, samples[first.names[0]])))
        typing = replace(typing, total_is_a_level=n_totals > 1)
    heads = [
        Head(
            entry,
            replace(dialect, names=tuple(spelled.get(name, name) for name in dialect.names))
            if spelled
            else dialect,
            {
                usual: typing.values({usual: pa.array([value], pa.string())})[usual][0]
                for name, value in partitions.items()
                for usual in [spelled.get(name, name)]
            },
            n_rows,
        )
        for entry, dialect, partitions, n_rows in sniffed
    ]
    notices = [*typing.notices, *spelling_notice(spelled), *_each_once(of_files)]
    notices += error_notice({name: count for name, count in errors.items() if name not in unused}, is_all)
    whole_lines = options.get("multiline", str(whole_lines)).lower() == "true"
    return Heads(heads, typing, typing.planned_schema(names), notices, options, whole_lines)


def _each_once(notices: Sequence[Notice]) -> list[Notice]:
    """Join the notices of all the files by their code."""
    alike = defaultdict(list)
    for notice in notices:
        alike[notice.code].append(notice)
    return [
        Notice(
            code,
            list(dict.fromkeys(name for notice in some for name in notice.columns)),
            {key: [file for notice in some for file in notice.values[key]] for key in some[0].values},
        )
        for code, some in alike.items()
    ]
