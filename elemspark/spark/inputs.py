"""Open whatever the user named, with the fastest reader that reads exactly its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import reduce

from pyspark.sql import DataFrame, SparkSession

from elemspark.errors import InputError
from elemspark.lake.files import is_local
from elemspark.settings import Settings
from elemspark.spark import hadoop
from elemspark.spark.delimited import open_csv
from elemspark.spark.direct import DirectSource
from elemspark.spark.listing import Listing, list_input, literal
from elemspark.spark.long import LongSource
from elemspark.spark.session import configured, context
from elemspark.spark.source import FrameSource, Source

_CASE = "spark.sql.caseSensitive"


def case_setting(spark: SparkSession) -> AbstractContextManager[None]:
    """Puts back the session's case sensitivity, which opening a table turns on where its names need that."""
    return configured(spark, {_CASE: spark.conf.get(_CASE)})


def _mind_case(spark: SparkSession, names: Sequence[str]) -> None:
    if len({name.lower() for name in names}) < len(names):
        spark.conf.set(_CASE, "true")


def open_input(
    spark: SparkSession,
    data: str | DataFrame,
    settings: Settings,
    as_frame: bool = False,
    kinds: Mapping[str, str] | None = None,
) -> Source:
    """With `as_frame`, the result is a FrameSource or a LongSource. `kinds` are a fitted model's."""
    source = _open(spark, data, settings, as_frame or bool(settings.where or settings.long), kinds)
    if settings.reader == "direct" and source.reader != "direct":
        raise InputError(
            "The direct reader takes only plain Parquet files that pyarrow can open, with no --where, "
            "--option or --long. Use --reader auto."
        )
    return (
        LongSource.of(source, settings.long) if settings.long and isinstance(source, FrameSource) else source
    )


def _open(
    spark: SparkSession,
    data: str | DataFrame,
    settings: Settings,
    as_frame: bool,
    kinds: Mapping[str, str] | None,
) -> Source:
    reader = spark.read.options(**settings.options)
    if not isinstance(data, str):
        return FrameSource.of(data, settings.where)
    if data.startswith("table:"):
        return FrameSource.of(reader.table(data.removeprefix("table:")), settings.where)
    if settings.input_format == "jdbc":
        return FrameSource.of(reader.format("jdbc").option("url", data).load(), settings.where)
    if not context(spark) and not (is_local(data) and _visible(spark, data)):
        # Under Spark Connect the server may reach what this process cannot.
        frame = reader.format(settings.input_format or "parquet").option("mergeSchema", True).load(data)
        return FrameSource.of(frame, settings.where)

    found = list_input(*hadoop.locate(spark, data), settings.input_format)
    if found.entries is None:
        return FrameSource.of(reader.format(found.format).load(literal(found.base)), settings.where)
    if found.format == "csv":
        source = open_csv(spark, found, settings, kinds)
        _mind_case(spark, source.schema.names)
        return source.as_frame(settings.where) if as_frame else source
    if found.format == "parquet" and (files := found.files.for_tasks()):
        direct = DirectSource.of(spark, files, found)
        if not (as_frame or settings.options or settings.reader == "general"):
            return direct
        _mind_case(spark, direct.schema.names)
        # Spark cannot merge files whose types differ in width, but it can unite frames.
        by_schema: dict[object, list[str]] = {}
        for footer in direct.footers:
            by_schema.setdefault(footer.schema, []).append(footer.path)
        frames = [_load(spark, found, paths, settings, merge=False) for paths in by_schema.values()]
        return FrameSource.of(
            reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames), settings.where
        )
    return FrameSource.of(
        _load(spark, found, [entry.path for entry in found.entries], settings, merge=True), settings.where
    )


def _load(
    spark: SparkSession, found: Listing, paths: list[str], settings: Settings, merge: bool
) -> DataFrame:
    reader = spark.read.format(found.format).options(basePath=found.base, mergeSchema=merge, mode="FAILFAST")
    return reader.options(**settings.options).load([literal(path) for path in paths])


def _visible(spark: SparkSession, path: str) -> bool:
    files, full = hadoop.locate(spark, path)
    return files.stat(full.split("*")[0].rsplit("/", 1)[0] if "*" in full else full) is not None
