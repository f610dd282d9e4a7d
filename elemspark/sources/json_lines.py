"""JSON Lines as one table. A first pass finds the columns, since any line may bring a new one."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.json
from pyarrow import types

from elemspark.plan.transforms import code_words
from elemspark.sources.lines import TextFile, not_text
from elemspark.sources.listing import Listing, scalars
from elemspark.sources.source import Reading, Request, Source
from elemspark.table.batching import regrouped
from elemspark.table.drift import common_type, conformed, joint_schema, spelling_notice
from elemspark.table.text import are_numbers, could_be_numbers, parse_numbers, without_missing
from elemspark.table.types import is_list, is_number, is_text
from elemspark.util.arrays import Runner, spans
from elemspark.util.errors import InputError, NeedsSpark
from elemspark.util.files import ArrowFiles
from elemspark.util.notices import notice_on
from elemspark.util.redaction import glimpse


@dataclass(frozen=True)
class _Survey:
    """What one chunk holds. Of its text columns, some are surely `numbers`, and some surely `words`."""

    schema: pa.Schema
    n_rows: int
    numbers: set[str]
    words: set[str]


@dataclass(frozen=True)
class JsonFile:
    """Implements `source.File`. `schemas` has each chunk's own."""

    text: TextFile
    schemas: Sequence[pa.Schema]
    chunk_rows: Sequence[float]
    partitions: Mapping[str, pa.Scalar]
    spelled: Mapping[str, str]
    codes: Mapping[str, Collection[str]]

    def read(self, chunks: range, request: Request) -> Iterator[pa.RecordBatch]:
        wanted = dict(zip(request.schema.names, request.schema.types, strict=True))
        for chunk in chunks:
            usual = {name: self.spelled.get(name, name) for name in self.schemas[chunk].names}
            # A column is parsed as the table's type, unless it is text here: that may hold its numbers.
            known_fields = [
                field if is_text(field.type) else field.with_type(wanted[usual[field.name]])
                for field in self.schemas[chunk]
                if usual[field.name] in wanted.keys() - self.partitions.keys()
            ]
            for block in self.text.blocks(range(chunk, chunk + 1)):
                table = _parsed(
                    block, self.text.entry.path, pa.schema(known_fields) if known_fields else None
                )
                columns = {usual[field.name]: table[field.name].combine_chunks() for field in known_fields}
                for name, array in columns.items():
                    if is_text(array.type) and is_number(wanted[name]):
                        columns[name] = parse_numbers(without_missing(array, self.codes.get(name, ())), name)
                rows = conformed({**columns, **self.partitions}, table.num_rows, request.schema)
                yield from regrouped([rows], request.batch_rows)


def open_json(files: ArrowFiles, listed: Listing, reading: Reading, run: Runner, slots: int) -> Source:
    texts = [TextFile(files, entry) for entry in listed.entries or []]
    if any(text.entry.path.endswith((".deflate", ".snappy", ".lz4")) for text in texts):
        raise NeedsSpark("the files are compressed in a form of Hadoop's own")
    chunks = [(text, i) for text in texts for i in range(text.n_chunks)]
    pieces = [chunks[span] for span in spans(len(chunks), math.ceil(len(chunks) / (4 * slots)))]
    by_chunk = {place: survey for part in run(_survey_all, pieces) for place, survey in part}
    surveys = [[by_chunk[text.entry.path, i] for i in range(text.n_chunks)] for text in texts]
    schema, spelled = joint_schema((("", survey.schema) for survey in by_chunk.values()), _as_text)

    numbers, words = (
        {spelled.get(name, name) for survey in by_chunk.values() for name in getattr(survey, verdict)}
        for verdict in ("numbers", "words")
    )
    kinds = {field.name: pa.string() if types.is_null(field.type) else field.type for field in schema}
    numbers -= words | reading.as_text(schema.names) | reading.unused(schema.names)
    partitions = listed.typed_partitions()
    kinds |= dict.fromkeys(numbers, pa.float64()) | {field.name: field.type for field in partitions.schema}
    codes = {name: code_words(own) for name, own in reading.codes(sorted(numbers)).items()}
    readable = [
        JsonFile(
            text,
            [one.schema for one in text_survey],
            [one.n_rows for one in text_survey],
            scalars(partitions, i),
            spelled,
            codes,
        )
        for i, (text, text_survey) in enumerate(zip(texts, surveys, strict=True))
    ]
    return Source(
        pa.schema(kinds), readable, spelling_notice(spelled) + notice_on("text_as_numbers", sorted(numbers))
    )


def _as_text(name: str, holders: Mapping[pa.DataType, Sequence[str]]) -> pa.DataType:
    """A column whose values differ in nature holds their JSON text, as in Spark."""
    return pa.string()


def _survey_all(chunks: Sequence[tuple[TextFile, int]]) -> list[tuple[tuple[str, int], _Survey]]:
    return [((text.entry.path, i), _survey(text, i)) for text, i in chunks]


def _survey(text: TextFile, chunk: int) -> _Survey:
    kinds: dict[str, set[pa.DataType]] = {}
    n_rows, numbers, words = 0, set(), set()
    for block in text.blocks(range(chunk, chunk + 1)):
        table = _parsed(block, text.entry.path, None)
        n_rows += table.num_rows
        for name, column in zip(table.column_names, table.columns, strict=True):
            kinds.setdefault(name, set()).add(_without_times(column.type))
            if is_text(column.type) and are_numbers(column):
                numbers.add(name)
            elif not (could_be_numbers(column) if is_text(column.type) else _holds_no_word(column.type)):
                words.add(name)
    joint = {name: common_type(column_kinds) for name, column_kinds in kinds.items()}
    schema = pa.schema({name: pa.string() if kind is None else kind for name, kind in joint.items()})
    return _Survey(schema, n_rows, numbers, words)


def _holds_no_word(kind: pa.DataType) -> bool:
    return bool(is_number(kind) or types.is_null(kind))


def _without_times(kind: pa.DataType) -> pa.DataType:
    """pyarrow takes text that looks like a time for one, but a later line need not look so."""
    if types.is_struct(kind):
        return pa.struct([(field.name, _without_times(field.type)) for field in kind])
    if is_list(kind):
        return pa.list_(_without_times(kind.value_type))
    return pa.string() if types.is_timestamp(kind) else kind


def _parsed(block: bytes, path: str, schema: pa.Schema | None) -> pa.Table:
    """The columns of `schema`, or all. pyarrow refuses a column of mixed values, which Python then takes."""
    try:
        block.isascii() or block.decode()
        return pyarrow.json.read_json(
            pa.BufferReader(block),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
            pyarrow.json.ParseOptions(
                schema, unexpected_field_behavior="infer" if schema is None else "ignore"
            ),
        )
    except UnicodeError as error:
        raise not_text(path, None) from error
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        records = [record for line in block.splitlines() if line.strip() for record in _records(line, path)]
    names = dict.fromkeys(name for record in records for name in record) if schema is None else schema.names
    kinds = {} if schema is None else dict(zip(schema.names, schema.types, strict=True))
    return pa.table(
        {name: _column([record.get(name) for record in records], kinds.get(name)) for name in names}
    )


def _records(line: bytes, path: str) -> list[dict[str, Any]]:
    try:
        value = json.loads(line)
    except ValueError:
        value = None
        if line.lstrip().startswith(b"{") and re.search(rb"[{:,]\s*'", line):
            raise NeedsSpark(f"{path} has single quotes, which are not JSON") from None
    records = value if isinstance(value, list) else [value]
    if not all(isinstance(record, dict) for record in records):
        raise InputError(
            f"A line of {path} is not a JSON object: {glimpse(line.decode(errors='replace'))}. Correct "
            "it; or, if the file is one JSON document over many lines, add --option multiLine=true."
        )
    return records


def _column(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    try:
        return pa.array(values, kind)
    except (pa.ArrowException, OverflowError):
        return pa.array(
            [v if v is None or isinstance(v, str) else json.dumps(v) for v in values], pa.string()
        )
