"""Open whatever the user named, with the fastest reader that reads exactly its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from elemspark.engines.base import Rows, is_spark_frame
from elemspark.engines.spark import hadoop
from elemspark.engines.spark.compat import context, slots
from elemspark.engines.spark.hadoop import HadoopFiles
from elemspark.engines.spark.handed import HandedFiles, require_room
from elemspark.engines.spark.jobs import run_pieces, tasks_see
from elemspark.engines.spark.readers.agreement import in_session
from elemspark.engines.spark.readers.csv import CsvRows
from elemspark.engines.spark.readers.direct import DirectRows, as_frame
from elemspark.engines.spark.readers.files import loaded, reads_alike, united
from elemspark.engines.spark.readers.general import FrameRows
from elemspark.engines.spark.readers.places import Placing, within_store
from elemspark.engines.spark.readers.tables import live_files, reads_files
from elemspark.engines.spark.readers.where import with_condition
from elemspark.engines.spark.server import ServerFiles
from elemspark.engines.spark.session import mind_case, minds_case
from elemspark.sources.bounded.opening import is_bounded, open_bounded
from elemspark.sources.columnar import Footers, open_columnar
from elemspark.sources.csv import read_heads
from elemspark.sources.listing import Listing, list_input
from elemspark.sources.live import LiveFiles
from elemspark.sources.logs import log_of
from elemspark.sources.memory import open_memory
from elemspark.sources.opening import COLUMNAR, open_files
from elemspark.sources.paths import matching
from elemspark.sources.snapshots import Snapshot
from elemspark.sources.source import Reading, Source
from elemspark.table.columns import require_distinct
from elemspark.util.errors import InputError, NeedsSpark, listing
from elemspark.util.files import Entry, Files, Openable, is_local, locate
from elemspark.util.notices import Notice

_LEAST_USED = 0.2  # of the columns, for whole files to be worth handing over
# Lent credentials must outlast all passes. A task's bytes a second are a fifth of those at the dense limit.
_SPARE_SECONDS, _SLOWEST = 600, 2e6

Opener = Callable[[], Rows]


def open_input(spark: SparkSession, data: Any, reading: Reading) -> Rows:
    if is_spark_frame(data):  # whose scores stay beside its own columns, in its own plan
        return _open_frame(data, reading, lambda kind: True)
    if isinstance(data, LiveFiles):
        source, files = _source_of(spark, data, reading)
        return _open_source(spark, source, reading, partial(_through_pyarrow, spark, source, reading), files)
    if not isinstance(data, str | Listing):
        return _open_held(spark, open_memory(data, reading), reading)
    if not isinstance(listed := _found(spark, data, reading) if isinstance(data, str) else data, Listing):
        return _open_frame(listed, reading)
    if listed.entries is None:
        return _open_frame(_loaded(spark, listed, reading), reading)
    if is_bounded(listed, reading):
        return _open_held(spark, open_bounded(listed, reading), reading)
    rows = _open_files(spark, listed, reading)
    rows.notices = [*listed.notices, *rows.notices]
    return rows


def snapshot_of(spark: SparkSession, data: str, reading: Reading) -> Snapshot:
    """A table's own log also tells of compactions, so it is read where an extra can do that."""
    if not isinstance(found := _found(spark, data, reading), Listing):
        return Snapshot.from_live(live_files(found))
    if found.entries is not None:
        return Snapshot.from_listing(found)
    if not reading.options and (files := found.files.for_tasks()):
        with suppress(NeedsSpark):
            return Snapshot.from_log(log := log_of(replace(found, files=files)), log.version)
    return Snapshot.from_live(live_files(_loaded(spark, found, reading)))


def _found(spark: SparkSession, data: str, reading: Reading) -> Listing | DataFrame:
    reader = spark.read.options(**reading.options)
    if data.startswith("table:"):
        return reader.table(data.removeprefix("table:"))
    if reading.input_format == "jdbc":
        return reader.format("jdbc").option("url", data).load()
    return _listed(spark, data, reading.input_format)


def _loaded(spark: SparkSession, listed: Listing, reading: Reading) -> DataFrame:
    return spark.read.options(**reading.options).format(listed.format).load(hadoop.to_load(listed.base))


def _source_of(spark: SparkSession, live: LiveFiles, reading: Reading) -> tuple[Source, Openable | None]:
    if not live.files:
        return Source(live.schema, []), None
    source = live.source(files := _openable(spark, live.store, live.entries), not minds_case(spark))
    in_session(source, spark, live.format, live.options).require_sure(reading)
    return source, files


def _fastest(
    direct: Opener, general: Opener, reading: Reading, is_told: Callable[[], bool] = lambda: True
) -> Rows:
    """`direct` raises NeedsSpark where it cannot be sure to give the rows that `general` does."""
    if reading.reader == "general":
        return general()
    try:
        return direct()
    except NeedsSpark as need:
        return _instead(need, general, reading, is_told())


def _instead(need: NeedsSpark, general: Opener, reading: Reading, is_told: bool) -> Rows:
    """The general reader, where the direct one will not do."""
    if reading.reader == "direct":
        raise InputError(f"--reader direct cannot be used, as {need.reason}. Use --reader auto.") from need
    rows = general()
    if is_told:
        rows.notices = [*rows.notices, Notice("general_reader", values={"reason": need.reason})]
    return rows


def _open_frame(
    frame: DataFrame, reading: Reading, keeps_better: Callable[[pa.DataType], bool] = pa.types.is_nested
) -> Rows:
    spark, general = frame.sparkSession, partial(FrameRows, frame, reading.where)

    def direct() -> Rows:
        require_distinct(frame.columns)
        source, files = _source_of(spark, live_files(frame, reading.where), reading)
        return DirectRows(spark, source, general, _if_handed(spark, files, source, reading), keeps_better)

    # Rows that no file holds could not be read faster.
    return _fastest(direct, general, reading, partial(reads_files, frame))


def _open_files(spark: SparkSession, listed: Listing, reading: Reading) -> Rows:
    files: Openable | None
    general: Opener = partial(_as_spark_infers, spark, listed, reading)
    try:
        if listed.format == "csv":
            heads = read_heads(listed, reading)
            general = partial(CsvRows, spark, heads, reading.where)
            source = heads.source(files := _openable(spark, listed.files, listed.entries or []))
        elif listed.format in COLUMNAR:
            files = _openable(spark, listed.files, listed.entries or [])
            footers = open_columnar(files, listed, COLUMNAR[listed.format])
            source, general = footers.source, partial(_columnar, spark, listed, footers, reading, files)
            if reading.options:
                raise NeedsSpark(f"the option {listing(reading.options)} is for Spark's own reader")
            in_session(source, spark, listed.format, {}).require_sure(reading)
        else:
            source, files = open_files(listed, reading, partial(run_pieces, spark), slots(spark)), None
            general = partial(_through_pyarrow, spark, source, reading)
    except NeedsSpark as need:
        return _instead(need, general, reading, is_told=reading.reader != "general")
    return _open_source(spark, source, reading, general, files)


def _open_held(spark: SparkSession, source: Source, reading: Reading) -> Rows:
    return _open_source(spark, source, reading, partial(_through_pyarrow, spark, source, reading))


def _open_source(
    spark: SparkSession, source: Source, reading: Reading, general: Opener, files: Openable | None = None
) -> Rows:
    def direct() -> Rows:
        filtered_source = with_condition(spark, source, reading.where) if reading.where else source
        return DirectRows(spark, filtered_source, general, _if_handed(spark, files, filtered_source, reading))

    rows = _fastest(direct, general, reading)
    rows.orders = source.orders
    if isinstance(rows, FrameRows) and not (reading.where or isinstance(files, HandedFiles)):
        rows.files = source
    return rows


def _openable(spark: SparkSession, store: Files, entries: Sequence[Entry]) -> Openable:
    if isinstance(store, ServerFiles):
        raise NeedsSpark("only the Spark Connect server sees the files")
    if not isinstance(store, HadoopFiles):
        return cast(Openable, store)
    sizes = {entry.path: entry.size for entry in entries}
    return store.for_tasks(_SPARE_SECONDS + sum(sizes.values()) / slots(spark) / _SLOWEST) or HandedFiles(
        store, sizes
    )


def _if_handed(
    spark: SparkSession, files: Openable | None, source: Source, reading: Reading
) -> HandedFiles | None:
    if not isinstance(files, HandedFiles):
        return None
    if any(path.rsplit("/", 1)[-1].startswith(("_", ".")) for path in files.sizes):
        raise NeedsSpark(
            "only Spark reaches this store, and it hands over no file whose name starts with _ or ."
        )
    if any(":" in within_store(path) for path in files.sizes):
        raise NeedsSpark("only Spark reaches this store, and it hands over no file with a colon in its path")
    names = source.schema.names
    if source.counted and len(names) - len(reading.unused(names)) < _LEAST_USED * len(names):
        raise NeedsSpark("only Spark reaches this store, and few of the columns are wanted")
    require_room(
        spark,
        max(size for i, size in enumerate(files.sizes.values()) if i not in source.pruned)
        if source.n_rows
        else 0,
    )
    return files


def _columnar(
    spark: SparkSession, listed: Listing, footers: Footers, reading: Reading, files: Openable
) -> Rows:
    source = footers.source
    kinds = {kind for schema in set(footers.schemas.values()) for kind in schema.types}
    is_open = not (reading.options or isinstance(files, HandedFiles))
    if listed.format == "parquet" and is_open and not all(map(reads_alike, kinds)):
        return _through_pyarrow(spark, source, reading)
    mind_case(spark, source.schema.names)
    placing = Placing.from_paths(list(footers.schemas), source.first_places, source.counted)
    frame = united(spark, listed, footers, reading)
    return FrameRows(frame, reading.where, source.schema, source.notices, placing if reading.placed else None)


def _through_pyarrow(spark: SparkSession, source: Source, reading: Reading) -> Rows:
    mind_case(spark, source.schema.names)
    return FrameRows(as_frame(spark, source), reading.where, source.schema, source.notices)


def _as_spark_infers(spark: SparkSession, listed: Listing, reading: Reading) -> Rows:
    paths = [entry.path for entry in listed.entries or []]
    return FrameRows(loaded(spark, listed, paths, {"mergeSchema": True, **reading.options}), reading.where)


def _listed(spark: SparkSession, path: str, input_format: str | None) -> Listing:
    """Under Spark Connect a path is the server's, and this process lists it only if they share that disk."""
    if context(spark):
        return list_input(*hadoop.locate(spark, path), input_format)
    found: list[Entry] = []
    if is_local(path):
        files, here = locate(path)
        with suppress(OSError):
            found = matching(files, here)
        if found and tasks_see(spark, found[0].path):
            return list_input(files, here, input_format)
    full = (server := ServerFiles(spark)).full(path)
    if found and not matching(server, full):
        raise InputError(
            f"{here} is on this machine, and the Spark Connect server does not see it. Put it on a store "
            "that the server reaches; or use --engine local, and no --master."
        )
    return list_input(server, full, input_format)
