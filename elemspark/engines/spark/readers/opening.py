"""Open whatever the user named, with the fastest reader that reads exactly its rows."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

from pyspark.sql import SparkSession

from elemspark.engines.base import Rows, is_spark_frame
from elemspark.engines.spark import hadoop
from elemspark.engines.spark.compat import context, slots
from elemspark.engines.spark.hadoop import literal
from elemspark.engines.spark.jobs import run_pieces
from elemspark.engines.spark.readers.csv import CsvRows
from elemspark.engines.spark.readers.direct import DirectRows, as_frame
from elemspark.engines.spark.readers.files import loaded, reads_alike, united
from elemspark.engines.spark.readers.general import FrameRows
from elemspark.engines.spark.readers.places import Placing
from elemspark.engines.spark.session import mind_case
from elemspark.errors import InputError, NeedsSpark
from elemspark.lake.files import is_local
from elemspark.sources.columnar import Footers, open_columnar
from elemspark.sources.csv import read_heads
from elemspark.sources.listing import Listing, list_input
from elemspark.sources.memory import open_memory
from elemspark.sources.opening import COLUMNAR, open_files
from elemspark.sources.source import Reading, Source


def open_input(spark: SparkSession, data: Any, reading: Reading) -> Rows:
    rows = _open(spark, data, reading)
    if reading.reader == "direct" and rows.reader == "general":
        raise InputError(
            "On Spark, the direct reader takes only plain files that pyarrow can open, with no --where and "
            "no --option for Spark's reader. Use --reader auto."
        )
    return rows


def _open(spark: SparkSession, data: Any, reading: Reading) -> Rows:
    if is_spark_frame(data):
        return FrameRows(data, reading.where)
    if not isinstance(data, str):
        source = open_memory(data, reading)
        return _fastest(spark, source, reading, partial(_through_pyarrow, spark, source, reading))
    reader = spark.read.options(**reading.options)
    if data.startswith("table:"):
        return FrameRows(reader.table(data.removeprefix("table:")), reading.where)
    if reading.input_format == "jdbc":
        return FrameRows(reader.format("jdbc").option("url", data).load(), reading.where)
    if not context(spark) and not (is_local(data) and _visible(spark, data)):
        # Under Spark Connect the server may reach what this process cannot.
        frame = reader.format(reading.input_format or "parquet").option("mergeSchema", True).load(data)
        return FrameRows(frame, reading.where)
    listed = list_input(*hadoop.locate(spark, data), reading.input_format)
    if listed.entries is None:
        return FrameRows(reader.format(listed.format).load(literal(listed.base)), reading.where)
    return _open_files(spark, listed, reading)


def _open_files(spark: SparkSession, listed: Listing, reading: Reading) -> Rows:
    files, source = listed.files.for_tasks(), None
    general: Callable[[], Rows] = partial(_as_spark_infers, spark, listed, reading)
    with suppress(NeedsSpark):
        if listed.format == "csv":
            heads = read_heads(listed, reading)
            general = partial(CsvRows, spark, heads, reading.where)
            source = heads.source(files) if files else None
        elif listed.format in COLUMNAR and files:
            footers = open_columnar(files, listed, COLUMNAR[listed.format])
            general = partial(_columnar, spark, listed, footers, reading)
            source = None if reading.options else footers.source
        else:
            source = open_files(listed, reading, partial(run_pieces, spark), slots(spark))
            general = partial(_through_pyarrow, spark, source, reading)
    return _fastest(spark, source, reading, general) if source else general()


def _fastest(spark: SparkSession, source: Source, reading: Reading, general: Callable[[], Rows]) -> Rows:
    rows = general() if reading.where or reading.reader == "general" else DirectRows(spark, source, general)
    rows.orders = source.orders
    return rows


def _columnar(spark: SparkSession, listed: Listing, footers: Footers, reading: Reading) -> Rows:
    source = footers.source
    kinds = {kind for schema in set(footers.schemas.values()) for kind in schema.types}
    if listed.format == "parquet" and not reading.options and not all(map(reads_alike, kinds)):
        return _through_pyarrow(spark, source, reading)
    mind_case(spark, source.schema.names)
    placing = Placing.of(list(footers.schemas), source.first_places, source.counted)
    frame = united(spark, listed, footers, reading)
    return FrameRows(frame, reading.where, source.schema, source.notices, placing)


def _through_pyarrow(spark: SparkSession, source: Source, reading: Reading) -> Rows:
    mind_case(spark, source.schema.names)
    return FrameRows(as_frame(spark, source), reading.where, source.schema, source.notices)


def _as_spark_infers(spark: SparkSession, listed: Listing, reading: Reading) -> Rows:
    paths = [entry.path for entry in listed.entries or []]
    return FrameRows(loaded(spark, listed, paths, {"mergeSchema": True, **reading.options}), reading.where)


def _visible(spark: SparkSession, path: str) -> bool:
    files, full = hadoop.locate(spark, path)
    return files.stat(full.split("*")[0].rsplit("/", 1)[0] if "*" in full else full) is not None
