"""Listed files through Spark's own readers, made to give the table that pyarrow gives."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial, reduce
from typing import Any, cast
from urllib.parse import unquote

import pyarrow as pa
from pyarrow import types
from pyspark.sql import Column as SparkColumn
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as f
from pyspark.sql.types import StringType, StructField, StructType

from elemspark.engines.spark.hadoop import LISTED_HERE, spark_path, to_load
from elemspark.engines.spark.jobs import spark_type
from elemspark.engines.spark.readers.places import with_origins
from elemspark.engines.spark.session import configured
from elemspark.sources.columnar import Footers
from elemspark.sources.listing import Listing
from elemspark.sources.source import Reading
from elemspark.table.drift import nature
from elemspark.table.types import per_second, portable_type


def loaded(
    spark: SparkSession,
    listed: Listing,
    paths: Sequence[str],
    options: Mapping[str, Any],
    opened: Callable[[DataFrame], DataFrame] = lambda frame: frame,
) -> DataFrame:
    """With `Listing.typed_partitions` as the partition columns. Spark would take 7d for the number 7.

    They stay functions of Spark's own partition columns, so that a condition on them still prunes files.
    `opened` is applied to the frame as Spark gives it.
    """

    def reader() -> Any:
        return spark.read.format(listed.format).options(
            **{"basePath": spark_path(listed.base), "mode": "FAILFAST", **options}
        )

    def load(source: Any) -> DataFrame:
        with configured(spark, LISTED_HERE):
            return cast(DataFrame, source.load([to_load(path) for path in paths]))

    typed = listed.typed_partitions()
    if not typed.num_columns:
        return opened(load(reader()))
    folded = {name.lower() for name in typed.column_names}
    stored = load(reader().option("recursiveFileLookup", True)).schema
    fields = [field for field in stored if field.name.lower() not in folded]
    escaped, spark_names = defaultdict(set), dict[str, str]()
    for entry in listed.entries or []:
        for key, value in listed.folder_values(entry).items():
            escaped[unquote(key).lower()].add(value)
            spark_names.setdefault(unquote(key), unquote(key, "latin-1"))
    keys = [StructField(spark_names[name], StringType()) for name in typed.column_names]
    frame = opened(load(reader().schema(StructType(fields + keys))))
    names = {key.name.lower(): name for key, name in zip(keys, typed.column_names, strict=True)}
    frame = frame.toDF(*(names.get(name.lower(), name) for name in frame.columns))
    return frame.withColumns(
        {field.name: _partition(field, escaped[field.name.lower()]) for field in typed.schema}
    )


def reads_alike(kind: pa.DataType) -> bool:
    """Whether every supported Spark can read a Parquet column of this type."""
    if types.is_float16(kind) or types.is_time(kind) or (types.is_timestamp(kind) and kind.unit == "ns"):
        return False
    return all(reads_alike(kind.field(i).type) for i in range(kind.num_fields))


def united(spark: SparkSession, listed: Listing, footers: Footers, reading: Reading) -> DataFrame:
    """Spark cannot merge files whose types differ, so each kind of file is a frame of its own."""
    table, alike = footers.source.schema, defaultdict(list)
    for path, schema in footers.schemas.items():
        # Spark finds a file's columns by their names, so their order makes no other kind.
        alike[frozenset(zip(schema.names, schema.types, strict=True))].append(path)
    in_folders, frames = set(listed.typed_partitions().column_names), []
    opened = partial(with_origins, by_row=footers.source.counted) if reading.placed else lambda frame: frame
    for fields, paths in alike.items():
        frame = loaded(spark, listed, paths, {"mergeSchema": False, **reading.options}, opened)
        if footers.spelled:
            frame = frame.toDF(*(footers.spelled.get(name, name) for name in frame.columns))
        file_kinds = {footers.spelled.get(name, name): kind for name, kind in fields}
        changes = {
            name: column
            for name, kind in zip(table.names, table.types, strict=True)
            if name not in in_folders
            and name in file_kinds
            and (column := _conformed(name, file_kinds[name], kind)) is not None
        }
        frames.append(_changed(frame, changes))
    whole = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
    # In a condition NaN exceeds every number, but a footer's maximum may leave it out, and Spark would then
    # skip rows that meet the condition. It skips nothing by a column that has passed through a function.
    where = (reading.where or "").lower()
    floats = [field.name for field in table if types.is_floating(field.type) and field.name.lower() in where]
    return _changed(whole, {name: f.nanvl(_named(name), _named(name)) for name in floats})


def _changed(frame: DataFrame, columns: dict[str, SparkColumn]) -> DataFrame:
    """Spark Connect refuses an empty change."""
    return frame.withColumns(columns) if columns else frame


def _conformed(name: str, file_kind: pa.DataType, kind: pa.DataType) -> SparkColumn | None:
    """A file's column as the table's type, or None where it will do as it is."""
    if file_kind == kind and not (types.is_duration(file_kind) or types.is_null(file_kind)):
        return None
    if nature(file_kind) != nature(kind) or types.is_null(file_kind):  # the file has no value in it
        return f.lit(None) if types.is_nested(kind) else f.lit(None).cast(spark_type(portable_type(kind)))
    if types.is_duration(file_kind):  # Spark sees the bare count
        return _named(name) / per_second(file_kind)
    if getattr(kind, "tz", None) and not getattr(
        file_kind, "tz", None
    ):  # a cast would take the session's zone
        since = (
            f"timestampdiff(MICROSECOND, TIMESTAMP_NTZ '1970-01-01', CAST({_quoted(name)} AS TIMESTAMP_NTZ))"
        )
        return f.expr(f"timestamp_micros({since})")
    return None if types.is_nested(kind) else _named(name).cast(spark_type(portable_type(kind)))


def _partition(field: pa.Field, escaped_values: Collection[str]) -> SparkColumn:
    column = _named(field.name)
    # Spark decodes each %XX as a character, where the bytes of several may make one.
    misread = {
        unquote(value, "latin-1"): unquote(value)
        for value in escaped_values
        if unquote(value, "latin-1") != unquote(value)
    }
    if misread:
        pairs = [f.lit(text) for pair in misread.items() for text in pair]
        column = f.coalesce(f.try_element_at(f.create_map(*pairs), column), column)
    return column.cast(spark_type(field.type))


def _named(name: str) -> SparkColumn:
    return f.col(_quoted(name))


def _quoted(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))
