"""How costs grow with rows, partitions and columns, and what a small fit costs beyond starting Spark."""

import shutil
import statistics
import subprocess
import sys
import tempfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import elemspark
from benchmarks.measure import CACHE, PeakMemory, header, median_seconds, row, timed
from benchmarks.scan import scan, table_of
from elemspark.settings import Settings
from elemspark.spark.inputs import open_input
from elemspark.spark.scan import merged_tiles
from elemspark.spark.session import collect, start
from elemspark.statistics import stored
from elemspark.table.columns import plan

BARE = """
import sys, os
from pyspark.sql import SparkSession
os.environ["PYSPARK_PYTHON"] = sys.executable
spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").getOrCreate()
spark.range(10).mapInArrow(lambda batches: batches, "id long").collect()
"""


def noise(name, n, p):
    cells = np.random.default_rng(0).standard_normal((p, n))
    pq.write_table(pa.table({f"x{at}": values for at, values in enumerate(cells)}), CACHE / name)
    return CACHE / name


def start_up(small):
    with tempfile.TemporaryDirectory() as lake:
        commands = [["-c", BARE], ["-m", "elemspark", "fit", small, "--out", lake]]
        runs = [
            [
                timed(lambda c=c: subprocess.run([sys.executable, *c], check=True, capture_output=True))[0]
                for c in commands
            ]
            for _ in range(3)
        ]
    bare, fit = map(statistics.median, zip(*runs, strict=True))
    row(
        "a whole `elemspark fit` of 1,000 × 20",
        f"{fit:.1f} s; a bare script with one `mapInArrow`, {bare:.1f} s",
    )


def rows(spark):
    tall, longer = table_of("tall"), CACHE / "tall-x10"
    shutil.rmtree(longer, ignore_errors=True)
    longer.mkdir()
    for copy in range(10):
        for part in tall.iterdir():
            (longer / f"{copy}-{part.name}").hardlink_to(part)
    scan(spark, tall, "direct")
    for label, folder in (("2,000,000", tall), ("20,000,000", longer)):
        with PeakMemory() as memory:
            seconds = median_seconds(lambda folder=folder: scan(spark, folder, "direct"), 3)
        row(f"scan of {label} × 100", f"{seconds:.2f} s; {memory}")


def partitions(spark):
    for count in (20, 2000):
        source = open_input(
            spark,
            spark.range(0, 20_000, 1, count).selectExpr(*(f"rand({at}) x{at}" for at in range(20))),
            Settings(),
        )
        tiles = merged_tiles(
            source, plan(source.schema, Settings(), source.width_of), lambda batch: batch, np.inf
        )
        row(f"sent to the driver from {count:,} partitions", f"{collect(tiles, stored.TILES).nbytes:,} bytes")


def planning(spark, small):
    tracker = spark.sparkContext.statusTracker()
    for label, path in (("1,000 × 20", small), ("2,000,000 × 100", table_of("tall"))):
        spark.sparkContext.setJobGroup(label, label)
        elemspark.fit(path)
        row(f"Spark jobs in a fit of {label}", len(tracker.getJobIdsForGroup(label)))
    wide = noise("columns.parquet", 100, 10_000)
    seconds = {reader: scan(spark, wide, reader)["read"] for reader in ("direct", "general")}
    row(
        "opening and planning 10,000 columns",
        ", ".join(f"{reader} {value:.1f} s" for reader, value in seconds.items()),
    )


def main():
    CACHE.mkdir(parents=True, exist_ok=True)
    small = noise("small.parquet", 1000, 20)
    header("cost", "measured")
    start_up(small)
    spark = start()
    rows(spark)
    planning(spark, small)
    partitions(spark)


if __name__ == "__main__":
    main()
