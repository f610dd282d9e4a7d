"""How costs grow with rows, partitions and columns, and what a small fit costs on each engine."""

import shutil
import statistics
import subprocess
import sys
import tempfile

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv, orc

import elemspark
from benchmarks.measure import CACHE, PeakMemory, header, median_seconds, row, timed
from benchmarks.scan import scan, table_of
from elemspark.engines.spark.compat import collect
from elemspark.engines.spark.readers.general import FrameRows
from elemspark.engines.spark.session import start
from elemspark.summaries.moments import Moments
from elemspark.table.columns import Choice
from elemspark.table.decode import Decoder
from elemspark.table.layouts import chosen_layout

# Not `ru_maxrss`, which a child inherits from this process.
PEAK = """
import sys
from elemspark.cli import main
assert main(sys.argv[1:]) == 0
print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024)
"""


def noise(name, n, p):
    cells = np.random.default_rng(0).standard_normal((p, n))
    pq.write_table(pa.table({f"x{at}": values for at, values in enumerate(cells)}), CACHE / name)
    return CACHE / name


def whole_fit(path, *flags):
    """A command's seconds and its own peak GB, as medians of 3."""
    runs = []
    with tempfile.TemporaryDirectory() as lake:
        for _ in range(3):
            command = [sys.executable, "-c", PEAK, "fit", path, "--out", lake, *flags]
            seconds, done = timed(lambda c=command: subprocess.run(c, check=True, capture_output=True))
            runs.append((seconds, int(done.stdout.split()[-1]) / 1e9))
    return [statistics.median(values) for values in zip(*runs, strict=True)]


def start_up(small):
    (local, _), (spark, _) = (whole_fit(small, "--engine", engine) for engine in ("local", "spark"))
    row(
        "a whole `elemspark fit` of 1,000 × 20",
        f"local {local:.2f} s, Spark {spark:.1f} s: {spark / local:.0f} times",
    )


def tenfold(folder):
    longer = CACHE / f"{folder.name}-x10"
    shutil.rmtree(longer, ignore_errors=True)
    longer.mkdir()
    for copy in range(10):
        for part in folder.iterdir():
            (longer / f"{copy}-{part.name}").hardlink_to(part)
    return longer


def rows_in_one_file():
    """Ten times the rows in a single file, where reading a file whole would show."""
    cells = np.random.default_rng(0).standard_normal((20, 100_000)).round(4)
    table = pa.table({f"x{at}": values for at, values in enumerate(cells)})
    writers = {
        "Parquet": ("parquet", lambda rows, path: pq.write_table(rows, path, use_dictionary=False)),
        "ORC": ("orc", orc.write_table),
        "CSV": ("csv", csv.write_csv),
        "JSON Lines": (
            "jsonl",
            lambda rows, path: duckdb.from_arrow(rows).query("t", f"COPY t TO '{path}' (FORMAT json)"),
        ),
    }
    for label, (extension, write) in writers.items():
        figures = []
        for copies in (20, 200) if extension != "jsonl" else (4, 40):
            if not (path := CACHE / f"rows-{copies}.{extension}").exists():
                write(pa.concat_tables([table] * copies), str(path))
            figures.append("{:,} rows: {:.1f} s, {:.2f} GB".format(100_000 * copies, *whole_fit(path)))
        row(f"a whole local fit of one {label} file, 20 columns", "; ".join(figures))


def rows(way):
    tall = table_of("tall")
    scan(tall, way)
    for label, folder in (("2,000,000", tall), ("20,000,000", tenfold(tall))):
        with PeakMemory() as memory:
            seconds = median_seconds(lambda folder=folder: scan(folder, way), 5)
        row(f"{way} scan of {label} × 100", f"{seconds:.2f} s; {memory}")


def partitions(spark):
    for count in (20, 2000):
        table = FrameRows(
            spark.range(0, 20_000, 1, count).selectExpr(*(f"rand({at}) x{at}" for at in range(20)))
        )
        parts = table.finished_parts(
            Moments(), Decoder(chosen_layout(table.schema, Choice(), table.width_of))
        )
        row(f"sent to the driver from {count:,} partitions", f"{collect(parts).nbytes:,} bytes")


def planning(spark, small):
    tracker = spark.sparkContext.statusTracker()
    for label, path in (("1,000 × 20", small), ("2,000,000 × 100", table_of("tall"))):
        spark.sparkContext.setJobGroup(label, label)
        elemspark.fit(path)
        row(f"Spark jobs in a fit of {label}", len(tracker.getJobIdsForGroup(label)))
    wide = noise("columns.parquet", 100, 10_000)
    seconds = {reader: scan(wide, reader)["read"] for reader in ("direct", "general")}
    row(
        "opening and planning 10,000 columns",
        ", ".join(f"{reader} {value:.1f} s" for reader, value in seconds.items()),
    )


def main():
    small = noise("small.parquet", 1000, 20)
    header("cost", "measured")
    start_up(small)
    rows("local")
    spark = start()
    rows("direct")
    planning(spark, small)
    partitions(spark)
    spark.stop()
    rows_in_one_file()  # last, as writing the files leaves this process large


if __name__ == "__main__":
    main()
