"""DuckDB, as the local engine uses it."""

from typing import Any

import duckdb


def connect(**config: Any) -> duckdb.DuckDBPyConnection:
    """A private database that works in UTC, as elemspark's own Spark sessions do, and prints nothing."""
    connection = duckdb.connect(config=config)
    connection.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection
