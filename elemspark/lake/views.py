"""SQL over a lake: queries here through DuckDB, and the statements that set up other engines."""

from __future__ import annotations

import re

import pyarrow as pa

from elemspark.lake.runs import Lake
from elemspark.lake.store import Pruned
from elemspark.model import schemas
from elemspark.model.schemas import Record
from elemspark.util.errors import InputError

_SPARK_TYPES = {
    pa.string(): "STRING",
    pa.float64(): "DOUBLE",
    pa.int32(): "INT",
    pa.int64(): "BIGINT",
    pa.bool_(): "BOOLEAN",
    pa.timestamp("us", "UTC"): "TIMESTAMP",
    pa.list_(pa.string()): "ARRAY<STRING>",
    pa.map_(pa.string(), pa.float64()): "MAP<STRING, DOUBLE>",
}
# DuckDB takes its columns from the files, and a lake may have only those of format 1.
_DUCKDB_TYPES = _SPARK_TYPES | {
    pa.timestamp("us", "UTC"): "TIMESTAMPTZ",
    pa.list_(pa.string()): "STRING[]",
    pa.map_(pa.string(), pa.float64()): "MAP(STRING, DOUBLE)",
}
_CURRENT = (
    f"ORDER BY kind <> 'fit', as_of > finished_at + INTERVAL {24 * schemas.MOST_DAYS_AHEAD} HOURS, "
    "as_of DESC, run_id DESC LIMIT 1"
)


def query(lake: Lake, run: Record, sql: str) -> pa.Table:
    """Each table's name means `run`, and `all_NAME` every committed run. Only those in `sql` are read."""
    import duckdb

    words = set(re.findall(r"\w+", sql.lower()))
    runs = lake.runs()
    if run not in runs:
        raise Pruned(f"A prune removed the run {run['run_id']}. Run this again.")
    everything = "show" in words or "information_schema" in words
    with duckdb.connect() as connection:
        connection.execute("SET TimeZone = 'UTC'")
        for prefix in ("", "all_"):
            for name in (*schemas.TABLES, "runs"):
                if everything or prefix + name in words:
                    connection.register(prefix + name, _table(lake, name, runs if prefix else [run]))
        try:
            result = connection.sql(sql)
            return pa.table({} if result is None else result)
        except duckdb.Error as error:
            names = ", ".join([*schemas.TABLES, "runs"])
            raise InputError(
                f"The query failed: {error}\nThe tables are {names}; all_edges and its like hold every run."
            ) from error


def statements(lake: Lake, engine: str) -> list[str]:
    """Statements that make the same names in DuckDB or in a Spark catalog. They show committed runs only."""
    absent = [name for name in schemas.TABLES if not lake.files.list(f"{lake.root}/{name}")]
    stored = [name for name in schemas.TABLES if name not in absent]
    made = _duckdb(lake.root, stored) if engine == "duckdb" else _spark(lake.root, stored)
    made.append(f"CREATE OR REPLACE VIEW runs AS SELECT * FROM all_runs {_CURRENT}")
    for name in absent:  # no run has it, and neither engine opens a table with no files
        fields = [*schemas.TABLES[name], pa.field("run_id", pa.string())]
        types = _DUCKDB_TYPES if engine == "duckdb" else _SPARK_TYPES
        nulls = ", ".join(f"CAST(NULL AS {types[field.type]}) AS {field.name}" for field in fields)
        made += [
            f"CREATE OR REPLACE VIEW {view} AS SELECT {nulls} WHERE false" for view in (f"all_{name}", name)
        ]
    for name in stored:
        made += [
            f"CREATE OR REPLACE VIEW {view} AS SELECT * FROM stored_{name} WHERE run_id IN (SELECT run_id "
            f"FROM {runs})"
            for view, runs in ((f"all_{name}", "all_runs"), (name, "runs"))
        ]
    return made


def _table(lake: Lake, name: str, runs: list[Record]) -> pa.Table:
    if name == "runs":
        return pa.Table.from_pylist(runs, schemas.RUNS)
    tables = [(lake.read(name, run), run["run_id"]) for run in runs]
    return pa.concat_tables(
        table.append_column("run_id", pa.repeat(key, len(table))) for table, key in tables
    )


def _duckdb(root: str, names: list[str]) -> list[str]:
    folder = re.sub(r"[*?\[]", r"[\g<0>]", root.replace("s3a://", "s3://", 1)).replace("'", "''")
    files = {"all_runs": ("runs", "*", "false")} | {f"stored_{name}": (name, "*/*", "true") for name in names}
    return [
        f"CREATE OR REPLACE VIEW {view} AS SELECT * FROM read_parquet('{folder}/{table}/{glob}.parquet', "
        f"hive_partitioning = {by_run}, union_by_name = true)"
        f" UNION ALL BY NAME SELECT {_duckdb_nulls(table)} WHERE false"
        for view, (table, glob, by_run) in files.items()
    ]


def _duckdb_nulls(table: str) -> str:
    """DuckDB takes a view's columns from the files, and those of older runs lack some."""
    schema = schemas.RUNS if table == "runs" else schemas.TABLES[table]
    return ", ".join(f'NULL::{_DUCKDB_TYPES[field.type]} AS "{field.name}"' for field in schema)


def _spark(root: str, names: list[str]) -> list[str]:
    folder = root.replace("\\", "\\\\").replace("'", "\\'")
    runs = f"all_runs ({_spark_columns(schemas.RUNS)}) USING parquet LOCATION '{folder}/runs'"
    # The names may stand for another lake, so they are made anew. Dropping a table that has a LOCATION
    # deletes no file, and the query fails first where `all_runs` is some other table of the user's.
    made = [
        f"CREATE TABLE IF NOT EXISTS {runs}",
        "SELECT run_id, format_version, n_edges FROM all_runs LIMIT 0",
        "DROP TABLE all_runs",
        f"CREATE TABLE {runs}",
    ]
    for name in names:
        made += [
            f"DROP TABLE IF EXISTS stored_{name}",
            f"CREATE TABLE stored_{name} ({_spark_columns(schemas.TABLES[name])}, "
            f"run_id STRING) USING parquet PARTITIONED BY (run_id) LOCATION '{folder}/{name}'",
            f"MSCK REPAIR TABLE stored_{name}",
        ]
    return made + [f"DROP TABLE IF EXISTS stored_{name}" for name in schemas.TABLES if name not in names]


def _spark_columns(schema: pa.Schema) -> str:
    return ", ".join(f"`{field.name}` {_SPARK_TYPES[field.type]}" for field in schema)
