"""DuckDB, as the local engine uses it."""

import glob
from typing import Any

import duckdb

from elemspark.util.machine import cores

_MIB_A_CORE = 256  # DuckDB spills beyond this


def connect(**config: Any) -> duckdb.DuckDBPyConnection:
    """A private database that works in UTC, as elemspark's own Spark sessions do, and prints nothing."""
    connection = duckdb.connect(config=config)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def spilling_to(folder: str) -> duckdb.DuckDBPyConnection:
    return connect(
        temp_directory=f"{folder}/spill", threads=cores(), memory_limit=f"{_MIB_A_CORE * max(cores(), 4)}MiB"
    )


def lines_in(connection: duckdb.DuckDBPyConnection, folder: str) -> duckdb.DuckDBPyRelation:
    """The Parquet files of the folder's `lines/`."""
    return connection.read_parquet(f"{glob.escape(folder)}/lines/part-*.parquet", hive_partitioning=False)
