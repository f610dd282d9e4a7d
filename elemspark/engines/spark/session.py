"""Getting a session, and changing its settings for a while."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from weakref import WeakKeyDictionary

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

from elemspark.engines.spark.compat import cloned
from elemspark.util.errors import InputError
from elemspark.util.machine import NO_JAVA, cores, has_java, is_submitted, memory_bytes

_CASE, _ZONE = "spark.sql.caseSensitive", "spark.sql.session.timeZone"
_STARTED_HERE = "spark.elemspark.started"
_LOCAL = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.maxResultSize": "0",
    "spark.shuffle.compress": "false",  # sums do not compress, and there is no network to spare
    _STARTED_HERE: "true",
}
# For each changed setting of a session: the value that it had, and then that of each block that holds it.
_STACKS: WeakKeyDictionary[SparkSession, dict[str, list[Sequence[str | None]]]] = WeakKeyDictionary()
_CHANGING = threading.Lock()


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
    elif not find_spec("py4j"):
        raise InputError("pyspark-client starts no Spark. Give --master sc://HOST:PORT, or install pyspark.")
    elif not is_submitted():
        if not has_java():
            raise InputError(NO_JAVA)
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        master = master or f"local[{cores()}]"
        builder = builder.master(master).appName("elemspark")
        defaults["spark.driver.memory"] = f"{max(1024, memory_bytes() // 2**22)}m"
        if master.startswith("local"):
            os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
            defaults |= _LOCAL
        if not verbose:
            quiet = (Path(__file__).parent / "quiet.properties").as_uri()
            defaults["spark.driver.defaultJavaOptions"] = f"-Dlog4j2.configurationFile={quiet}"
    return builder.config(map={**defaults, **(conf or {})}).getOrCreate()


@contextmanager
def for_a_job(spark: SparkSession, has_own_rows: bool) -> Iterator[SparkSession]:
    """A clone, so that the user's other queries see none of the job's settings.

    In a session that elemspark started, times are in UTC as on the local engine, unless the user chose a zone
    or brings a DataFrame of that session.
    """
    clone = cloned(spark)
    in_utc = setting(clone, _STARTED_HERE) and not (has_own_rows or setting(clone, _ZONE))
    with configured(
        clone, {_CASE: minds_case(clone)} | ({_ZONE: "UTC"} if in_utc else {})
    ):  # undoes `mind_case`
        yield clone


def setting(spark: SparkSession, key: str) -> str | None:
    """None where it was not set, or the platform will not tell."""
    with suppress(Exception):
        return spark.conf.get(key, None)
    return None


@contextmanager
def configured(spark: SparkSession, values: Mapping[str, object]) -> Iterator[None]:
    """Change those settings that the platform lets be read and set, and put them back.

    A session that cannot be cloned may serve several jobs at once, which then end in any order.
    """
    mine = {key: [str(value)] for key, value in values.items()}
    with _CHANGING:
        stacks = _STACKS.setdefault(spark, {})
        for key, held in mine.items():
            with suppress(Exception):
                stack = stacks.get(key) or [[spark.conf.get(key, None)]]
                spark.conf.set(key, held[0])
                stacks[key] = [*stack, held]
    try:
        yield
    finally:
        with _CHANGING:
            for key in mine.keys() & stacks.keys():
                stacks[key] = [held for held in stacks[key] if held is not mine[key]]
                [value] = stacks[key][-1] if len(stacks[key]) > 1 else stacks.pop(key)[0]
                spark.conf.unset(key) if value is None else spark.conf.set(key, value)


def mind_case(spark: SparkSession, names: Sequence[str]) -> None:
    """Where a table's names differ in letter case alone, Spark must tell them apart."""
    if len({name.lower() for name in names}) < len(names) and _CASE in _STACKS.get(spark, ()):
        spark.conf.set(_CASE, "true")


def minds_case(spark: SparkSession) -> bool:
    return str(setting(spark, _CASE)).lower() == "true"
