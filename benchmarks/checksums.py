"""What checksums cost: those of the input's pages, and those of the statistics that a scan stores."""

import argparse
import statistics
import tempfile
from contextlib import nullcontext
from unittest.mock import patch

import pyarrow.parquet as pq

import elemspark
from benchmarks.measure import CACHE, header, row, timed, timed_calls
from benchmarks.scan import SHAPES, scan, table_of
from elemspark.lake import store


class Trusting(pq.ParquetReader):
    def open(self, source, **options):
        super().open(source, **options | {"page_checksum_verification": False})


def with_page_checksums(name):
    """As Spark writes them by default, and pyarrow, pandas and DuckDB do not."""
    folder = CACHE / f"{name}-checksums"
    folder.mkdir(exist_ok=True)
    for path in table_of(name).iterdir():
        if not (copy := folder / path.name).exists():
            pq.write_table(
                pq.read_table(path), copy, use_dictionary=SHAPES[name][2], write_page_checksum=True
            )
    return folder


def verifying(folder, repeats):
    """Median seconds of a scan that trusts the pages, and the median of what verifying adds to each."""

    def seconds(trusts):
        with patch.object(pq, "ParquetReader", Trusting) if trusts else nullcontext():
            return timed(lambda: scan(folder, "local"))[0]

    seconds(True)
    turns = [{trusts: seconds(trusts) for trusts in (at % 2, 1 - at % 2)} for at in range(repeats)]
    added = statistics.median(turn[False] / turn[True] - 1 for turn in turns)
    return f"{statistics.median(turn[True] for turn in turns):.2f}", f"{added:+.1%}"


def storing(folder):
    """The share of `summarize` that goes on the checksums of its files, each of which it sums twice."""
    with tempfile.TemporaryDirectory() as out, timed_calls(store, "checksum") as calls:
        whole = timed(lambda: elemspark.summarize(folder, out, engine="local"))[0]
    spent = 2 * sum(seconds for seconds, _ in calls)  # once more by pages, inside pyarrow
    return f"{spent / whole:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=11)
    arguments = parser.parse_args()
    header("shape", "no page checksums, s", "verifying", "page checksums, s", "verifying", "storing")
    for name in arguments.shapes:
        plain, summed = table_of(name), with_page_checksums(name)
        row(name, *verifying(plain, arguments.repeats), *verifying(summed, arguments.repeats), storing(plain))


if __name__ == "__main__":
    main()
