"""Choose a job's engine, and run the job on it. pyspark is imported only if that is Spark."""

from __future__ import annotations

import glob
import logging
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from typing import Any, TypeVar

from elemspark.engines.base import Engine, is_spark_frame
from elemspark.engines.local import LocalEngine
from elemspark.options.settings import Settings
from elemspark.sources.memory import Named
from elemspark.util import progress
from elemspark.util.errors import InputError, NeedsSpark
from elemspark.util.files import Files, is_local, locate
from elemspark.util.machine import NO_JAVA, NO_PYSPARK, blas_within_quota, has_java, has_pyspark, is_submitted
from elemspark.util.redaction import redact

Outcome = TypeVar("Outcome")

# With one of these, Spark may know of file systems and credentials that pyarrow does not.
_SPARK_CONFIGURATION = ("SPARK_HOME", "SPARK_CONF_DIR", "HADOOP_CONF_DIR", "YARN_CONF_DIR")


def as_input(data: Any, names: Iterable[object] | None = None) -> Any:
    return Named.wrap(os.fspath(data) if isinstance(data, os.PathLike) else data, names)


def on_engine(
    job: Callable[[Engine], Outcome], settings: Settings, data: Any = None, places: Sequence[str | None] = ()
) -> Outcome:
    """`data` is what the job reads rows from, if it does, and `places` are the other paths that it opens.

    Under `auto`, a job that turns out to need Spark starts again there. It has published nothing by then.
    """
    if not _starts_on_spark(settings, data, [place for place in places if place and not is_local(place)]):
        try:
            with blas_within_quota(), ExitStack() as closing:
                return _shown(job, LocalEngine(closing))
        except NeedsSpark as need:
            if settings.engine == "local":
                raise
            if not has_pyspark():
                raise InputError(f"This needs Spark, as {need.reason}, but {NO_PYSPARK}") from need
            if not has_java():
                raise InputError(f"This needs Spark, as {need.reason}. {NO_JAVA}") from need
            print(redact(f"Starting Spark, as {need.reason}.", settings.options), file=sys.stderr)
    if not has_pyspark():
        raise InputError(f"These settings ask for Spark, but {NO_PYSPARK}")
    from elemspark.engines.spark.engine import spark_engine

    verbose = logging.getLogger("elemspark").isEnabledFor(logging.DEBUG)
    with blas_within_quota(), spark_engine(data, settings.master, settings.conf, verbose) as engine:
        return _shown(job, engine)


def _shown(job: Callable[[Engine], Outcome], engine: Engine) -> Outcome:
    with progress.showing(engine.meter):
        return job(engine)


def located(place: str | os.PathLike[str]) -> tuple[Files, str]:
    """Through pyarrow if that reaches the store, and otherwise through Spark."""
    path = os.fspath(place)
    try:
        return locate(path)
    except NeedsSpark:
        return on_engine(lambda engine: engine.locate(path), Settings(), None, [path])


def _starts_on_spark(settings: Settings, data: Any, remote_places: list[str]) -> bool:
    if is_spark_frame(data) and settings.engine == "local":
        raise InputError("A Spark DataFrame needs Spark. Remove the setting `engine`, or pass a path.")
    if settings.engine != "auto" or is_spark_frame(data):
        return settings.engine != "local"
    if not isinstance(data, str):  # then Spark could only help to reach the places
        return (data is None and is_submitted()) or bool(remote_places and (settings.conf or _has_session()))
    if is_submitted() or settings.master or settings.conf or "SPARK_REMOTE" in os.environ or _has_session():
        return True
    if not has_pyspark():  # then the rest is no choice, and pyarrow may well reach the store
        return False
    remote = remote_places + [data] * (not is_local(data))
    if any(name in os.environ for name in _SPARK_CONFIGURATION):  # a bare path may then mean HDFS
        return bool(remote) or not (os.path.exists(path := locate(data)[1]) or glob.glob(path))
    return any(not place.startswith(("s3://", "s3a://")) for place in remote)


def _has_session() -> bool:
    if "pyspark" not in sys.modules:
        return False
    from elemspark.engines.spark.session import active

    return active() is not None
