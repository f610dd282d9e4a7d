"""Where Spark's own reader may give other values than pyarrow finds in the files, and so must read them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pyspark.sql import SparkSession

from elemspark.engines.spark.compat import context
from elemspark.engines.spark.session import setting
from elemspark.sources.source import Source
from elemspark.table.types import has_times
from elemspark.util.errors import NeedsSpark

# Settings with the value at which they change what is read: of any column, or of dates and times.
_OF_ALL = {
    "parquet": {
        "spark.sql.parquet.int96TimestampConversion": "true",
        "spark.sql.parquet.int96AsTimestamp": "false",
    },
    "orc": {"orc.force.positional.evolution": "true"},
}
_OF_TIMES = {
    "spark.sql.parquet.datetimeRebaseModeInRead": "legacy",
    "spark.sql.parquet.int96RebaseModeInRead": "legacy",
    "spark.sql.parquet.inferTimestampNTZ.enabled": "false",
    "datetimeRebaseMode": "legacy",
    "int96RebaseMode": "legacy",
}


def in_session(source: Source, spark: SparkSession, format: str, options: Mapping[str, str]) -> Source:
    """With the doubts that this session and these reader's `options`, in lower case, add."""

    def changed(settings: Mapping[str, str]) -> str | None:
        values = ((key, options.get(key.lower()) or _setting(spark, key)) for key in settings)
        return next((f"{key} is set" for key, value in values if str(value).lower() == settings[key]), None)

    if reason := changed(_OF_ALL[format]):
        raise NeedsSpark(reason)
    in_folders = source.files[0].partitions if source.files else {}
    timed = [field.name for field in source.held if has_times(field.type) and field.name not in in_folders]
    if format == "orc":
        reason = "Spark reads ORC's dates and times by its own calendar and time zone"
    elif timed:
        reason = changed(_OF_TIMES)
    return replace(source, doubts={**source.doubts, **dict.fromkeys(timed, reason)}) if reason else source


def _setting(spark: SparkSession, key: str) -> str | None:
    """Hadoop's own keys may be set for the session, or for the whole context."""
    value = setting(spark, key)
    if value or not key.startswith("orc."):
        return value
    spark_context = context(spark)
    return setting(spark, f"spark.hadoop.{key}") or (
        spark_context._jsc.hadoopConfiguration().get(key) if spark_context else None
    )
