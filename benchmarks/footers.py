"""How many cores a driver can feed: it opens each file by itself, before any of them scans one."""

import statistics
import tempfile
from pathlib import Path

from benchmarks.measure import CACHE, header, row, timed_calls
from benchmarks.scan import FILES, SHAPES, scan, table_of
from elemspark.jobs.plan import planned_decisions
from elemspark.options.settings import Settings
from elemspark.sources import opening
from elemspark.util.machine import cores

N_FILES, REPEATS = 300, 3


def opening_seconds(path):
    """For each file of a table that has many like this one."""
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, timed_calls(opening, "open_columnar") as calls:
        for i in range(N_FILES):
            Path(folder, f"{i:03}.parquet").hardlink_to(path)
        for _ in range(REPEATS):
            planned_decisions(folder, Settings(engine="local"))
    return statistics.median(seconds for seconds, _ in calls) / N_FILES


def main():
    header("a file of", "rows", "opening it, ms", "scanning it on one core, ms", "ratio")
    for name, (n_rows, _, _) in SHAPES.items():
        folder = table_of(name)
        opened = opening_seconds(next(folder.iterdir()))
        scanned = statistics.median(scan(folder, "local")["scan"] for _ in range(REPEATS)) * cores() / FILES
        row(
            name,
            f"{n_rows // FILES:,}",
            f"{1000 * opened:.1f}",
            f"{1000 * scanned:,.0f}",
            f"{scanned / opened:.0f}",
        )


if __name__ == "__main__":
    main()
