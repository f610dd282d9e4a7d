"""CSV on Spark: Spark cuts the files into text cells, and `table/cells.py` gives them their meaning."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f

from elemspark.errors import InputError
from elemspark.settings import Settings
from elemspark.spark.listing import Listing, literal
from elemspark.spark.session import map_batches
from elemspark.spark.source import Fold, FrameSource
from elemspark.spark.task import Batches
from elemspark.table.cells import Typing, infer_types, typed
from elemspark.table.columns import Layout, matches
from elemspark.table.decode import batch_rows, decode, regrouped
from elemspark.table.delimited import HEAD_BYTES, Dialect, sniff

# Files up to this size are not split between tasks anyway, so quoted line breaks past the head cost nothing.
_SMALL_FILE = 2**25
_OURS = ("header", "decimal", "skiprows", "nullvalue", "sep", "delimiter", "inferschema", "mode")
_SAMPLE_ROWS = 5000


@dataclass(frozen=True)
class _Group:
    """Files that are cut and named alike, and lie in one partition."""

    dialect: Dialect
    partitions: tuple[tuple[str, str | None], ...]


@dataclass(frozen=True)
class _Typer:
    groups: list[_Group]
    typing: Typing

    def __call__(self, batches: Batches, names: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for rows in batches:
            if rows.num_rows:  # a task reads one side of the union, so all its rows are of one group
                group = self.groups[rows["group"][0].as_py()]
                yield typed(rows, group.dialect, self.typing, names, dict(group.partitions))


@dataclass(frozen=True)
class CsvSource:
    raw: DataFrame
    typer: _Typer
    schema: pa.Schema
    notices: Sequence[str]
    reader: str = "general"

    @property
    def spark(self) -> SparkSession:
        return self.raw.sparkSession

    def width_of(self, name: str) -> int | None:
        return None

    def scan(self, layout: Layout, fold: Fold, schema: pa.Schema) -> DataFrame:
        typer, names = self.typer, [column.name for column in layout.columns]

        def run(batches: Batches) -> Batches:
            return fold(
                decode(rows, layout) for rows in regrouped(typer(batches, names), batch_rows(len(names)))
            )

        return map_batches(self.raw, run, schema)

    def as_frame(self, where: str | None) -> FrameSource:
        """As a typed DataFrame, for what Spark itself must evaluate. The rows then cross to Python twice."""
        typer, names = self.typer, self.schema.names
        frame = map_batches(self.raw, lambda batches: typer(batches, names), typer.typing.schema(names))
        return replace(FrameSource.of(frame, where), schema=self.schema, notices=self.notices)


def open_csv(
    spark: SparkSession, found: Listing, settings: Settings, model: Mapping[str, str] | None = None
) -> CsvSource:
    """Where a fitted `model` gives the kinds of its columns, every other column stays as it was written."""
    options = {key.lower(): value for key, value in settings.options.items()}
    paths, samples = defaultdict(list), defaultdict[str, list[str]](list)
    whole_lines = HEAD_BYTES < max(entry.size for entry in found.entries or []) <= _SMALL_FILE
    for entry in found.entries or []:
        try:
            dialect, rows = sniff(found.files.read(entry.path, HEAD_BYTES).to_pybytes(), entry.path, options)
        except OSError as error:
            raise InputError(f"Cannot read {entry.path}: {error}. Write it again, or remove it.") from error
        partitions = found.partitions(entry)
        paths[_Group(dialect, tuple(partitions.items()))].append(literal(entry.path))
        whole_lines = whole_lines or any("\n" in cell for row in rows for cell in row)
        for at, name in enumerate(dialect.names):
            samples[name] += [row[at] for row in rows[: max(_SAMPLE_ROWS - len(samples[name]), 20)]]
        for name, value in partitions.items():
            samples[name].append(value or "")

    names = list(samples)
    text = (
        matches(settings.categorical, names, "--categorical") if not settings.long else set(settings.long[:2])
    )
    unread = matches(settings.exclude, names, "--exclude") if not settings.long else set()
    if settings.columns and not settings.long:
        unread |= set(names) - matches(settings.columns, names, "--columns")
    text |= {name for name in unread if name not in (settings.where or "")}
    if model is not None and not settings.long:
        text = {name for name in names if model.get(name) != "numeric" and name not in (settings.where or "")}
    groups = list(paths)
    typing = infer_types(samples, groups[0].dialect, text, options.get("decimal"))
    raws = [
        _raw(spark, paths[group], group.dialect, at, options, whole_lines) for at, group in enumerate(groups)
    ]
    kinds = dict.fromkeys(typing.numeric, pa.float64()) | dict.fromkeys(typing.whole, pa.int64())
    kinds |= dict.fromkeys(typing.dates, pa.date32())
    schema = pa.schema({name: kinds.get(name, pa.string()) for name in names})
    return CsvSource(reduce(lambda a, b: a.union(b), raws), _Typer(groups, typing), schema, typing.notices)


def _raw(
    spark: SparkSession,
    paths: list[str],
    dialect: Dialect,
    group: int,
    options: Mapping[str, str],
    whole_lines: bool,
) -> DataFrame:
    cells = [f"c{at}" for at in range(len(dialect.names))]
    reader = spark.read.schema(", ".join(f"{name} string" for name in [*cells, "ragged"]))
    reader = reader.options(
        sep=dialect.delimiter, escape='"', multiLine=whole_lines, columnNameOfCorruptRecord="ragged"
    )
    reader = reader.options(
        ignoreLeadingWhiteSpace=True, ignoreTrailingWhiteSpace=True, recursiveFileLookup=True
    )
    frame = reader.options(**{key: value for key, value in options.items() if key not in _OURS}).csv(paths)
    file = f.when(f.col("ragged").isNotNull(), f.input_file_name())
    return frame.select(
        f.expr(f"array({', '.join(cells)})").alias("cells"),
        "ragged",
        file.alias("file"),
        f.lit(group).alias("group"),
    )
