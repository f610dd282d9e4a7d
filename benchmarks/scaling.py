"""How costs grow with rows and columns, and what a small fit costs on each engine."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv, orc

import elemspark
from benchmarks.measure import CACHE, PeakMemory, header, median_seconds, row, timed
from benchmarks.scan import scan, table_of
from elemspark.engines.spark.session import start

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


def in_turns(*functions, repeats=9):
    """The median seconds of each, after a turn that is not counted."""
    return np.median([[timed(function)[0] for function in functions] for _ in range(repeats + 1)][1:], axis=0)


def fixed_costs(small):
    def command(*words):
        return partial(subprocess.run, [sys.executable, *words], check=True, capture_output=True)

    header("work", "s", "against", "s", "ratio")
    with tempfile.TemporaryDirectory() as lake:
        fit = ["-m", "elemspark", "fit", small, "--out", lake]
        commands = {
            "`elemspark fit` of 1,000 × 20": command(*fit),
            "`elemspark --help`": command("-m", "elemspark", "--help"),
            "`elemspark fit --help`": command("-m", "elemspark", "fit", "--help"),
        }
        imports, *seconds = in_turns(command("-c", "import numpy, scipy.linalg, pyarrow"), *commands.values())
        for label, own in zip(commands, seconds, strict=True):
            row(
                label,
                f"{own:.2f}",
                "importing NumPy, `scipy.linalg` and pyarrow",
                f"{imports:.2f}",
                f"{own / imports:.1f}",
            )
        local, spark = in_turns(command(*fit), command(*fit, "--engine", "spark"), repeats=3)
        row(
            "that fit, starting Spark",
            f"{spark:.1f}",
            "the local engine",
            f"{local:.2f}",
            f"{spark / local:.0f}",
        )
    if not (path := CACHE / "large.csv").exists():
        cells = np.random.default_rng(0).standard_normal((20, 4_000_000)).round(4)
        csv.write_csv(pa.table({f"x{at}": values for at, values in enumerate(cells)}), path)
    read, own = in_turns(partial(csv.read_csv, path), partial(elemspark.fit, path), repeats=5)
    row(
        "a fit of a CSV of 4,000,000 × 20",
        f"{own:.2f}",
        "pyarrow's threaded read of it",
        f"{read:.2f}",
        f"{own / read:.2f}",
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
    fixed_costs(small)
    header("cost", "measured")
    rows("local")
    spark = start()
    rows("direct")
    planning(spark, small)
    spark.stop()
    rows_in_one_file()  # last, as writing the files leaves this process large


if __name__ == "__main__":
    main()
