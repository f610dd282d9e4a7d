"""Getting a session, and changing its settings for a while."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import psutil
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from elemspark.errors import InputError
from elemspark.machine import NO_JAVA, cores, has_java, is_submitted

_CASE = "spark.sql.caseSensitive"
_LOCAL = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    "spark.shuffle.compress": "false",  # sums do not compress, and there is no network to spare
    "spark.sql.session.timeZone": "UTC",
}


def active() -> SparkSession | None:
    try:
        return SparkSession.active()
    except PySparkException:
        return None


def start(
    master: str | None = None, conf: Mapping[str, str] | None = None, verbose: bool = False
) -> SparkSession:
    """The session that is running or that spark-submit set up, or a quiet one sized to this machine."""
    if session := active():
        return session
    builder, defaults = SparkSession.builder, {}
    if (master or os.environ.get("SPARK_REMOTE", "")).startswith("sc://"):
        builder = builder.remote(master or os.environ["SPARK_REMOTE"])
    elif not is_submitted():
        if not has_java():
            raise InputError(NO_JAVA)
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


def mind_case(spark: SparkSession, names: Sequence[str]) -> None:
    """Where a table's names differ in letter case alone, Spark must tell them apart."""
    if len({name.lower() for name in names}) < len(names):
        spark.conf.set(_CASE, "true")


def minds_case(spark: SparkSession) -> bool:
    return str(spark.conf.get(_CASE)).lower() == "true"


def case_restored(spark: SparkSession) -> AbstractContextManager[None]:
    """Undoes `mind_case` on leaving."""
    return configured(spark, {_CASE: spark.conf.get(_CASE)})
