"""The direct reader: Spark schedules and retries the tasks, and each decodes its own Parquet row groups."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from elemspark.errors import InputError
from elemspark.lake.files import ArrowFiles
from elemspark.spark.listing import Listing
from elemspark.spark.session import map_pieces, slots
from elemspark.spark.source import Fold
from elemspark.table.columns import Layout, is_array, is_number, is_text, is_vector, require_distinct
from elemspark.table.decode import batch_rows, common_length, decode, regrouped

# Each task ends by shuffling a p x p partial, so tasks are few and long; but no longer than this many
# cells, so that a retry is cheap and progress shows.
_TASK_CELLS = 2**31


@dataclass(frozen=True)
class Footer:
    path: str
    schema: pa.Schema
    group_rows: list[int]
    partitions: Mapping[str, pa.Scalar]


@dataclass(frozen=True)
class Part:
    """Some row groups of one file."""

    path: str
    groups: list[int]
    partitions: Mapping[str, pa.Scalar]


@dataclass(frozen=True)
class DirectSource:
    spark: SparkSession
    files: ArrowFiles
    footers: list[Footer]
    schema: pa.Schema
    notices: Sequence[str] = ()
    reader: str = "direct"

    @classmethod
    def of(cls, spark: SparkSession, files: ArrowFiles, found: Listing) -> DirectSource:
        entries = found.entries or []
        partitions = _typed([found.partitions(entry) for entry in entries])
        with ThreadPoolExecutor(16) as pool:
            footers = list(pool.map(partial(_footer, files), [entry.path for entry in entries], partitions))
        return cls(spark, files, footers, _joint_schema(footers))

    def width_of(self, name: str) -> int | None:
        holders = (footer for footer in self.footers if name in footer.schema.names)
        parts = [Part(footer.path, list(range(len(footer.group_rows))), {}) for footer in holders]
        for rows in _read(self.files, parts, [name], set(), 100):
            if rows[name].null_count < rows.num_rows:
                return common_length(rows[name])
        return None

    def scan(self, layout: Layout, fold: Fold, schema: pa.Schema) -> DataFrame:
        names = list(dict.fromkeys(column.name for column in layout.columns))
        as_dictionary = {column.name for column in layout.columns if column.kind == "categorical"}
        size, files = batch_rows(layout.width), self.files
        vectors = any(is_vector(self.schema.field(c.name).type) for c in layout.columns if c.width)

        def run(parts: Sequence[Part]) -> Iterator[pa.RecordBatch]:
            # Sparse vectors are small however wide they are, so their batches are bounded by bytes.
            rows = _read(files, parts, names, as_dictionary, size)
            rows = regrouped(rows, 2**16, 2**28) if vectors else regrouped(rows, size)
            yield from fold(decode(some, layout) for some in rows)

        return map_pieces(self.spark, run, self.tasks(layout), schema)

    def tasks(self, layout: Layout) -> list[list[Part]]:
        """Runs of row groups with about equal numbers of rows."""
        groups = [(footer, at, n) for footer in self.footers for at, n in enumerate(footer.group_rows) if n]
        rows = np.array([n for _, _, n in groups], dtype=np.float64)
        cells, width_of_wave = rows.sum() * layout.width, slots(self.spark)
        n_tasks = width_of_wave * int(np.ceil(cells / _TASK_CELLS / width_of_wave)) if cells > 2**20 else 1
        tasks: dict[int, dict[str, Part]] = {}
        for (footer, at, _), middle in zip(groups, np.cumsum(rows) - rows / 2, strict=True):
            parts = tasks.setdefault(int(middle * n_tasks / rows.sum()), {})
            parts.setdefault(footer.path, Part(footer.path, [], footer.partitions)).groups.append(at)
        return [list(parts.values()) for parts in tasks.values()]


def _read(
    files: ArrowFiles, parts: Sequence[Part], names: Sequence[str], as_dictionary: set[str], size: int
) -> Iterator[pa.RecordBatch]:
    for part in parts:
        try:
            with files.open(part.path) as stream:
                metadata = pq.read_metadata(stream)
                leaves = _leaves(metadata)
                wanted = [name for name in names if name in leaves and name not in part.partitions]
                reader = pq.ParquetReader()
                texts = [leaves[name][0] for name in wanted if name in as_dictionary]
                encoded = [leaf for leaf in texts if not _delta_encoded(metadata, part.groups, leaf)]
                reader.open(
                    stream,
                    metadata=metadata,
                    read_dictionary=encoded,
                    pre_buffer=bool(files.prefix),
                    coerce_int96_timestamp_unit="us",
                )
                columns = [leaf for name in wanted for leaf in leaves[name]]
                # One group at a time: a batch that spanned two would have to be copied together.
                for group in part.groups:
                    for rows in reader.iter_batches(size, [group], column_indices=columns, use_threads=False):
                        for name, value in part.partitions.items():
                            rows = pa.record_batch(
                                [*rows.columns, pa.repeat(value, rows.num_rows)], [*rows.schema.names, name]
                            )
                        yield rows
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            raise _damaged(part.path, error) from error
        except OSError as error:
            if files.prefix:  # a remote store may only have stumbled, and Spark will retry
                raise
            raise _damaged(part.path, error) from error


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


def _footer(files: ArrowFiles, path: str, partitions: Mapping[str, pa.Scalar]) -> Footer:
    try:
        with files.open(path) as stream:
            metadata = pq.read_metadata(stream)
        schema = metadata.schema.to_arrow_schema().remove_metadata()
    except (pa.ArrowException, OSError) as error:
        raise _damaged(path, error) from error
    require_distinct(schema.names, path)
    return Footer(
        path, schema, [metadata.row_group(at).num_rows for at in range(metadata.num_row_groups)], partitions
    )


def _damaged(path: str, error: Exception) -> InputError:
    cause = str(error).splitlines()[0].rstrip(".")
    return InputError(f"{path} is cut short, damaged or not Parquet ({cause}). Write it again, or remove it.")


def _typed(partitions: Sequence[Mapping[str, str | None]]) -> list[dict[str, pa.Scalar]]:
    """Partition values as Spark infers them: whole numbers, numbers, dates or text."""
    columns = {}
    for key in dict.fromkeys(key for values in partitions for key in values):
        column = pa.array([values.get(key) for values in partitions], pa.string())
        for pattern, kind in (
            (r"-?\d{1,18}", pa.int64()),
            (r"-?\d*\.?\d+([eE]-?\d+)?", pa.float64()),
            (r"\d{4}-\d\d-\d\d( \d\d:\d\d:\d\d)?", pa.timestamp("us")),
        ):
            if all(re.fullmatch(pattern, value, re.ASCII) for value in column.drop_null().to_pylist()):
                column = column.cast(kind)
                break
        columns[key] = column
    return [{key: columns[key][at] for key in values} for at, values in enumerate(partitions)]


def _joint_schema(footers: Sequence[Footer]) -> pa.Schema:
    """All the files' columns. Widths of a type may differ between files, but not its nature."""

    def nature(kind: pa.DataType) -> str:
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        tests = {
            "number": is_number,
            "text": is_text,
            "array": is_array,
            "time": pa.types.is_temporal,
            "nested": pa.types.is_nested,
        }
        return next((name for name, test in tests.items() if test(kind)), str(kind))

    kinds: dict[str, tuple[pa.DataType, str]] = {}
    previous = None
    for footer in footers:
        if previous is None or not footer.schema.equals(previous):
            for field in footer.schema:
                kind, path = kinds.setdefault(field.name, (field.type, footer.path))
                if kind == field.type or pa.types.is_null(field.type):
                    continue
                if not pa.types.is_null(kind) and nature(kind) != nature(field.type):
                    raise InputError(
                        f"Column {field.name!r} is {kind} in {path}, but {field.type} in {footer.path}. "
                        "Rewrite the files with one type for it."
                    )
                if pa.types.is_null(kind) or pa.types.is_integer(kind):
                    kinds[field.name] = (field.type, footer.path)
        previous = footer.schema
        kinds |= {name: (value.type, footer.path) for name, value in footer.partitions.items()}
    return pa.schema({name: kind for name, (kind, _) in kinds.items()})
