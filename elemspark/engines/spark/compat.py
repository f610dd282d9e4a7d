"""The ways in which Spark's versions, and classic and Connect sessions, differ."""

from __future__ import annotations

import time
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyspark
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.pandas.utils import require_minimum_pandas_version, require_minimum_pyarrow_version

from elemspark.util.errors import InputError

try:
    from py4j.protocol import Py4JError as Py4JError
    from py4j.protocol import Py4JJavaError as Py4JJavaError
except ImportError:  # pyspark-client has no JVM that could raise one
    Py4JError = Py4JJavaError = ()

_STARTING_SECONDS, _STRAGGLING_SECONDS = 30, 1


def require_arrow() -> None:
    """Each release of Spark has its own least pyarrow and pandas, and would say so only at the first task."""
    try:
        require_minimum_pyarrow_version()
        require_minimum_pandas_version()
    except ImportError as error:
        raise InputError(
            f"Spark {pyspark.__version__} cannot use these libraries: {error} "
            "Install what it asks for, on the driver and the executors."
        ) from None


def context(spark: SparkSession) -> Any:
    """The SparkContext, or None under Spark Connect."""
    return None if "connect" in type(spark).__module__ else spark.sparkContext


def cloned(spark: SparkSession) -> SparkSession:
    """A session with the same tables, functions and settings; or this one, where it cannot be copied."""
    if not (spark_context := context(spark)):
        return spark
    from pyspark.sql.session import _monkey_patch_RDD

    try:
        return SparkSession(spark_context, spark._jsparkSession.cloneSession())
    except Py4JError:
        return spark
    finally:
        _monkey_patch_RDD(spark)  # each new session takes over `RDD.toDF`


def moved(frame: DataFrame, spark: SparkSession) -> DataFrame:
    """The same rows, in a session that is a clone of the frame's or the other way round."""
    if frame.sparkSession is spark:
        return frame
    sql = context(spark)._jvm.org.apache.spark.sql
    dataset = sql.Dataset if spark.version.startswith("3.") else sql.classic.Dataset
    return DataFrame(dataset.ofRows(spark._jsparkSession, frame._jdf.queryExecution().analyzed()), spark)


def slots(spark: SparkSession) -> int:
    """How many tasks can run at once; a guess where the session does not tell."""
    if not (spark_context := context(spark)):
        return 16
    if spark_context.master.startswith("spark://"):
        _await_executors(spark_context)
    return int(spark_context.defaultParallelism)


def _n_executors(spark_context: Any) -> int:
    return len(spark_context._jsc.statusTracker().getExecutorInfos()) - 1  # the driver is among them


@lru_cache(1)
def _await_executors(spark_context: Any) -> None:
    """A new session on a standalone cluster counts 2 cores until its executors register."""
    if spark_context.getConf().get("spark.dynamicAllocation.enabled", "").lower() == "true":
        return
    count, since = 0, time.time()
    while (now := time.time()) < spark_context.startTime / 1000 + _STARTING_SECONDS:
        latest = _n_executors(spark_context)
        count, since = latest, since if latest == count else now
        if count and now - since > _STRAGGLING_SECONDS:
            return
        time.sleep(0.1)


def is_local_mode(spark: SparkSession) -> bool:
    return bool((spark_context := context(spark)) and spark_context.master.startswith("local"))


def result_limit(spark: SparkSession) -> float:
    """The bytes that one job may return to the driver."""
    if not (spark_context := context(spark)):
        return float("inf")
    return float(spark_context._jsc.sc().conf().getSizeAsBytes("spark.driver.maxResultSize", "1g") or "inf")


def task_heap(spark: SparkSession) -> float:
    """The bytes of a JVM's heap for each task that runs in it."""
    spark_context = context(spark)
    if is_local_mode(spark):
        return float(spark_context._jvm.Runtime.getRuntime().maxMemory() / slots(spark))
    n_executors = max(_n_executors(spark_context), 1)
    n_tasks = int(spark_context.getConf().get("spark.executor.cores", "0")) or max(
        slots(spark) / n_executors, 1
    )
    return float(spark_context._jsc.sc().executorMemory() * 2**20 / n_tasks)


def collect(frame: DataFrame) -> pa.Table:
    if hasattr(frame, "toArrow"):  # from Spark 4.0
        return frame.toArrow()
    return pa.Table.from_pylist([row.asDict(True) for row in frame.collect()], to_arrow_schema(frame.schema))
