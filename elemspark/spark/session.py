"""Getting a session, and the ways in which sessions and Spark's versions differ."""

from __future__ import annotations

import os
import pickle
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

from elemspark.errors import InputError
from elemspark.settings import cores, is_submitted
from elemspark.spark.task import Batches, guarded

_LOCAL = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    "spark.shuffle.compress": "false",  # sums do not compress, and there is no network to spare
    "spark.sql.session.timeZone": "UTC",
}


def start(
    master: str | None = None, conf: Mapping[str, str] | None = None, verbose: bool = False
) -> SparkSession:
    """The session that is running or that spark-submit set up; otherwise a quiet one, sized to this
    machine.
    """
    if active := SparkSession.getActiveSession():
        return active
    builder, defaults = SparkSession.builder, {}
    if (master or os.environ.get("SPARK_REMOTE", "")).startswith("sc://"):
        builder = builder.remote(master or os.environ["SPARK_REMOTE"])
    elif not is_submitted():
        require_java()
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        master = master or f"local[{cores()}]"
        builder = builder.master(master).appName("elemspark")
        defaults["spark.driver.memory"] = f"{max(1024, psutil.virtual_memory().total // 2**22)}m"
        if master.startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            defaults |= _LOCAL
        if not verbose:
            quiet = (Path(__file__).parent / "quiet.properties").as_uri()
            defaults["spark.driver.defaultJavaOptions"] = f"-Dlog4j2.configurationFile={quiet}"
    return builder.config(map={**defaults, **(conf or {})}).getOrCreate()


def require_java() -> None:
    home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=os.path.join(home, "bin") if home else None):
        raise InputError(
            "Java was not found: install Java 17 or 21 (Debian: openjdk-17-jre-headless), or fix JAVA_HOME."
        )


def context(spark: SparkSession) -> Any:
    """The SparkContext, or None under Spark Connect. It is asked for facts, never to compute."""
    return None if "connect" in type(spark).__module__ else spark.sparkContext


def slots(spark: SparkSession) -> int:
    """How many tasks can run at once; a guess where the session does not tell."""
    return int(own.defaultParallelism) if (own := context(spark)) else 16


def is_local(spark: SparkSession) -> bool:
    return bool((own := context(spark)) and own.master.startswith("local"))


def result_limit(spark: SparkSession) -> float:
    """The bytes that one job may return to the driver."""
    if not (own := context(spark)):
        return float("inf")
    return float(own._jsc.sc().conf().getSizeAsBytes("spark.driver.maxResultSize", "1g") or "inf")


@contextmanager
def configured(spark: SparkSession, values: Mapping[str, object]) -> Iterator[None]:
    """Change settings of a session that may be the user's, and put them back. A platform may lock some."""
    before = {key: spark.conf.get(key, None) for key in values if spark.conf.isModifiable(key)}
    for key in before:
        spark.conf.set(key, str(values[key]))
    try:
        yield
    finally:
        for key, value in before.items():
            spark.conf.unset(key) if value is None else spark.conf.set(key, value)


def map_batches(
    frame: DataFrame, function: Callable[[Batches], Iterable[pa.RecordBatch]], schema: pa.Schema
) -> DataFrame:
    return frame.mapInArrow(guarded(function), from_arrow_schema(schema))


def collect(frame: DataFrame, schema: pa.Schema) -> pa.Table:
    if hasattr(frame, "toArrow"):  # from Spark 4.0
        return frame.toArrow().cast(schema)
    return pa.Table.from_pylist([row.asDict() for row in frame.collect()], schema)


def map_pieces(
    spark: SparkSession,
    function: Callable[[Any], Iterable[pa.RecordBatch]],
    pieces: Sequence[Any],
    schema: pa.Schema,
) -> DataFrame:
    """One task for each piece of work. The pieces travel with the function, as Spark ships any closure."""
    packed = [pickle.dumps(piece) for piece in pieces]

    def run(batches: Batches) -> Iterator[pa.RecordBatch]:
        for at in [at for batch in batches for at in batch[0].to_pylist()]:
            yield from function(pickle.loads(packed[at]))

    return map_batches(spark.range(0, len(pieces), 1, max(len(pieces), 1)), run, schema)


def run_pieces(spark: SparkSession, function: Callable[[Any], Any], pieces: Sequence[Any]) -> list[Any]:
    """`function` of each piece, computed on executors."""
    schema = pa.schema({"result": pa.binary()})

    def wrapped(piece: Any) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch([[pickle.dumps(function(piece))]], schema=schema)

    results = collect(map_pieces(spark, wrapped, pieces, schema), schema)
    return [pickle.loads(cell.as_buffer()) for cell in results["result"]]
