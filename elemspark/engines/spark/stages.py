"""A network inside the folder of a saved ML stage, which lies wherever Spark's own writers put that."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from pathlib import Path

import pandas
from pyspark.sql import SparkSession

from elemspark.engines.spark import hadoop
from elemspark.engines.spark.compat import collect, context
from elemspark.engines.spark.server import ServerFiles
from elemspark.engines.spark.task import plain_errors
from elemspark.lake.runs import Lake
from elemspark.model.model import Model
from elemspark.util.arrays import spans
from elemspark.util.errors import InputError
from elemspark.util.files import Files, locate

_CELL_BYTES = 2**24


def save_network(spark: SparkSession, network: Model, path: str) -> None:
    """As a lake of one run. Spark Connect can only write tables, so there its files become a table's rows."""
    if context(spark):
        Lake(*hadoop.locate(spark, f"{path}/lake")).publish(network)
        return
    with tempfile.TemporaryDirectory(prefix="elemspark-") as folder:
        Lake(*locate(folder)).publish(network)
        contents = {
            one.relative_to(folder).as_posix(): one.read_bytes() for one in Path(folder).rglob("*.parquet")
        }
    rows = [
        (name, span.start, content[span])
        for name, content in contents.items()
        for span in spans(len(content), _CELL_BYTES)
    ]
    frame = spark.createDataFrame(pandas.DataFrame(rows), "name string, start long, content binary")
    frame.coalesce(1).write.parquet(f"{path}/packed_lake")


def load_network(spark: SparkSession, path: str) -> Model:
    with plain_errors():
        files, root = _located(spark, path)
        if not files.stat(f"{root}/packed_lake"):
            return Lake(files, f"{root}/lake").load()
        rows = collect(spark.read.parquet(hadoop.to_load(f"{root}/packed_lake")))
    contents = defaultdict[str, bytes](bytes)
    for row in rows.sort_by("start").to_pylist():
        contents[row["name"]] += row["content"]
    with tempfile.TemporaryDirectory(prefix="elemspark-") as folder:
        here, lake = locate(folder)
        for name, content in contents.items():
            if ".." in name:
                raise InputError(f"{root}/packed_lake is damaged. Restore it, or save the model again.")
            here.write(f"{lake}/{name}", content)
        return Lake(here, lake).load()


def _located(spark: SparkSession, path: str) -> tuple[Files, str]:
    if context(spark):
        return hadoop.locate(spark, path)
    return (server := ServerFiles(spark)), server.full(path)
