"""Files that carry their schema in a footer, as one table."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from elemspark.sources.listing import Listing, scalars
from elemspark.sources.source import Request, Source
from elemspark.table.columns import require_distinct
from elemspark.table.drift import common_type, conformed, joint_schema, nature, spelling_notice
from elemspark.util.arrays import Bools, spans
from elemspark.util.errors import InputError, NeedsSpark
from elemspark.util.files import ArrowFiles, Openable
from elemspark.util.machine import cores


class Footer(NamedTuple):
    """The rows in each chunk; and the columns that Spark may read otherwise, each with the reason."""

    schema: pa.Schema
    chunk_rows: list[float]
    doubts: Mapping[str, str]


class Format(Protocol):
    name: str
    counted: bool  # whether the footer gives each chunk's rows exactly

    def footer(self, stream: pa.NativeFile) -> Footer:
        """The reason of a NeedsSpark follows the file's name."""

    def batches(
        self, stream: pa.NativeFile, chunks: range, names: Sequence[str], request: Request, remote: bool
    ) -> Iterator[pa.RecordBatch]:
        """At least the columns `names`, which the file has in this order."""


@dataclass(frozen=True)
class ColumnarFile:
    """Implements `source.File`. `spelled` maps other spellings of names to the table's.

    Where rows are deleted, `kept` has each chunk's marks of the others, eight to a byte.
    """

    files: Openable
    path: str
    format: Format
    names: Sequence[str]
    chunk_rows: Sequence[float]
    partitions: Mapping[str, pa.Scalar]
    spelled: Mapping[str, str]
    kept: Sequence[bytes] = ()

    def keeping(self, marks: Bools) -> ColumnarFile:
        """With only the rows that are marked."""
        by_chunk = np.split(marks, np.cumsum(self.chunk_rows[:-1], dtype=np.int64))[: len(self.chunk_rows)]
        kept = [np.packbits(chunk).tobytes() for chunk in by_chunk]
        return replace(self, chunk_rows=[int(chunk.sum()) for chunk in by_chunk], kept=kept)

    def read(self, chunks: range, request: Request) -> Iterator[pa.RecordBatch]:
        if not self.kept:
            yield from self._all_rows(chunks, request)
        for chunk in chunks if self.kept else ():
            marks, seen = np.unpackbits(np.frombuffer(self.kept[chunk], np.uint8)).view(bool), 0
            for rows in self._all_rows(range(chunk, chunk + 1), request):
                own = marks[seen : (seen := seen + rows.num_rows)]
                yield rows.filter(own) if rows.num_columns else rows[: int(own.sum())]

    def _all_rows(self, chunks: range, request: Request) -> Iterator[pa.RecordBatch]:
        wanted = set(request.schema.names) - self.partitions.keys()
        names = [name for name in self.names if self.spelled.get(name, name) in wanted]
        remote = bool(self.files.prefix)
        try:
            with self.files.open(self.path) as stream:
                for rows in self.format.batches(stream, chunks, names, request, remote):
                    if not self.spelled and rows.schema == request.schema:
                        yield rows
                        continue
                    spelled_names = (self.spelled.get(name, name) for name in rows.schema.names)
                    columns = dict(zip(spelled_names, rows.columns, strict=True))
                    yield conformed({**columns, **self.partitions}, rows.num_rows, request.schema)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise _damaged(self.path, self.format, error) from error
        except OSError as error:
            if remote:  # the store may only have stumbled, and Spark will retry
                raise
            raise _damaged(self.path, self.format, error) from error


@dataclass(frozen=True)
class Footers:
    """The table that some files make, with what Spark must know to read them alike."""

    source: Source
    schemas: Mapping[str, pa.Schema]  # by path
    spelled: Mapping[str, str]


def open_columnar(files: Openable, listed: Listing, format: Format) -> Footers:
    paths, partitions = [entry.path for entry in listed.entries or []], listed.typed_partitions()
    footers = read_footers(files, format, paths)
    schemas = {path: footer.schema for path, footer in footers.items()}
    in_folders = {name.lower() for name in partitions.column_names}  # these override a file's own column

    def is_empty(path: str, name: str) -> bool:
        schema, chunk_rows, _ = footers[path]
        file_field = (
            name if name in schema.names else next(n for n in schema.names if n.lower() == name.lower())
        )
        alone = Source(schema, [ColumnarFile(files, path, format, [file_field], chunk_rows, {}, {})])
        return all(
            rows[file_field].null_count == rows.num_rows
            for rows in alone.batches(alone.request([file_field]))
        )

    stored = ((path, _without(schema, in_folders)) for path, schema in schemas.items())
    schema, spelled = joint_schema(stored, partial(_type_of_the_values, is_empty))
    shared_names: dict[tuple[str, ...], tuple[str, ...]] = {}
    readable = [
        ColumnarFile(
            files,
            path,
            format,
            shared_names.setdefault(names, names),
            chunk_rows,
            scalars(partitions, i),
            spelled,
        )
        for i, (path, (file_field, chunk_rows, _)) in enumerate(footers.items())
        for names in [tuple(file_field.names)]
    ]
    whole = pa.schema([*schema, *partitions.schema])
    source = Source(
        whole,
        readable,
        spelling_notice(spelled),
        counted=format.counted,
        doubts=doubts_among(footers.values(), schema.names),
    )
    return Footers(source, schemas, spelled)


def doubts_among(footers: Iterable[Footer], names: Sequence[str]) -> dict[str, str]:
    """Under the table's `names`, which a file may spell in another case."""
    doubts = {name.lower(): reason for footer in footers for name, reason in footer.doubts.items()}
    return {name: doubts[name.lower()] for name in names if name.lower() in doubts}


def read_footers(files: Openable, format: Format, paths: Sequence[str]) -> dict[str, Footer]:
    """Many threads hide a store's latency. On a disk they would only queue for Python's lock."""
    n_threads = min(cores(), 4) if isinstance(files, ArrowFiles) and not files.prefix else 16
    runs = [paths[span] for span in spans(len(paths), min(len(paths) // n_threads, 50))]
    with ThreadPoolExecutor(n_threads) as pool:
        footers = pool.map(lambda run: [_footer(files, format, path) for path in run], runs)
        return dict(zip(paths, chain.from_iterable(footers), strict=True))


def _without(schema: pa.Schema, folded_names: Collection[str]) -> pa.Schema:
    return (
        pa.schema([field for field in schema if field.name.lower() not in folded_names])
        if folded_names
        else schema
    )


def _type_of_the_values(
    is_empty: Callable[[str, str], bool], name: str, holders: Mapping[pa.DataType, Sequence[str]]
) -> pa.DataType:
    """A writer gives any type to a column that is all null, so only files that have a value count."""
    filled = {
        kind: path
        for kind, paths in holders.items()
        if (path := next((path for path in paths if not is_empty(path, name)), None))
    }
    if (kind := common_type(filled)) is not None:
        return kind
    (first, here), (second, there) = list(
        {nature(kind): (kind, path) for kind, path in filled.items()}.values()
    )[:2]
    raise InputError(
        f"Column {name!r} is {first} in {here}, but {second} in {there}. "
        "Rewrite the files with one type for it."
    )


def _footer(files: Openable, format: Format, path: str) -> Footer:
    try:
        with files.open(path) as stream:
            footer = format.footer(stream)
    except NeedsSpark as need:
        raise NeedsSpark(f"{path} {need.reason}") from None
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, format, error) from error
    require_distinct(footer.schema.names, path)
    return footer._replace(schema=footer.schema.remove_metadata())


def _damaged(path: str, format: Format, error: Exception) -> InputError:
    cause = str(error).splitlines()[0].rstrip(".")
    return InputError(
        f"{path} is cut short, damaged or not {format.name} ({cause}). Write it again, or remove it."
    )
