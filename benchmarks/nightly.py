"""Merged slices beside one fit of the same rows; the size of a slice; and the cost of an update."""

import argparse
import statistics
import tempfile
import warnings
from datetime import date, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.signal import lfilter

import elemspark
from benchmarks.measure import CACHE, chosen_parts, f1, header, median_seconds, pairs, row, timed
from tests.kinds import KINDS, crossed, draw
from tests.samples import public

CUTS = (2, 7, 90)
NIGHTS = (10, 40, 120, 280)
PUBLIC = ("bn-alarm", "bn-hepar2", "bn-hailfinder", "bn-ecoli70", "bn-magic-irri", "adult", "bfi", "mushroom")
PUBLIC += ("assembly", "sachs", "danube-daily", "it-web", "netsim4", "finance", "sp500", "tep")


def merged(table, n_slices, **flags):
    """Fit a table that came in so many slices."""
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for day, rows in enumerate(np.array_split(np.arange(len(table)), n_slices)):
            elemspark.summarize(table.take(rows), folder, as_of=date(2026, 1, 1) + timedelta(day), **flags)
        return elemspark.fit(stats=folder)


def in_arrival_order(table, kinds):
    """A shuffled series is shuffled within its days, and not among them."""
    if "shuffled series" not in kinds:
        return table
    ticks = table["ts"].to_numpy().argsort(kind="stable").argsort()
    return table.take(np.argsort(ticks * np.lcm.reduce(CUTS) // len(table), kind="stable"))


def kinds(arguments):
    header("kind", "F1, one fit", *(f"{count} slices" for count in CUTS), "false share, one fit", *CUTS)
    mixes = {kind: [[kind]] * arguments.draws for kind in KINDS}
    mixes["two or three kinds"] = [crossed(2 + seed % 2, seed) for seed in range(8 * arguments.draws)]
    for label, tables in mixes.items():
        results = []
        for seed, mix in enumerate(tables if label in (arguments.only or mixes) else (), arguments.seed):
            table, truth, _ = draw(mix, arguments.rows, 30, seed)
            table = in_arrival_order(table, mix)
            networks = [elemspark.fit(table), *(merged(table, count) for count in CUTS)]
            found = [pairs(network.edges) for network in networks]
            results.append([(f1(edges, truth), len(edges - truth), len(edges)) for edges in found])
            if arguments.verbose:
                print(seed, mix, *(f"{one[0]:.2f} ({one[1]})" for one in results[-1]), flush=True)
        if results:
            score, n_false, n_found = np.mean(results, axis=0).T
            row(label, *(f"{value:.3f}" for value in (*score, *n_false / np.maximum(n_found, 1e-9))))


def real(arguments):
    """The edges of one fit stand for the truth."""
    header("table", "edges of one fit", *(f"{count} slices: shared, and others" for count in (1, 7)))
    for name in arguments.only or PUBLIC:
        table = pq.read_table(public(f"{name}/data.parquet"))
        once = pairs(elemspark.fit(table).edges)
        found = [pairs(merged(table, count).edges) for count in (1, 7)]
        row(name, len(once), *(f"{len(edges & once)}, {len(edges - once)}" for edges in found))


def sizes(arguments):
    header("columns", "rows", "slice, MB", "of which folds", "summarize, s", "with `--sample 0`")
    for n_columns, n_rows in (
        (100, 20_000),
        (100, 2_000_000),
        (1000, 20_000),
        (1000, 200_000),
        (5000, 10_000),
    ):
        rows = np.random.default_rng(0).standard_normal((n_rows, n_columns), np.float32)
        with tempfile.TemporaryDirectory() as folder:
            seconds = [
                timed(partial(elemspark.summarize, rows, f"{folder}/{i}", **flags))[0]
                for i, flags in enumerate(({}, {"sample": 0}))
            ]
            whole, folds = (
                sum(path.stat().st_size for path in Path(folder, "0", part).rglob("*.parquet")) / 1e6
                for part in ("", "folds")
            )
        row(
            f"{n_columns:,}",
            f"{n_rows:,}",
            f"{whole:.1f}",
            f"{folds:.1f}",
            *(f"{one:.1f}" for one in seconds),
        )


def _night(folder, name, n_rows, seed, first_row=None):
    """A file of a chain of 100 columns. With `first_row`, they are a series of one step a second."""
    if not (path := folder / f"{name}.parquet").exists():
        x = np.random.default_rng(seed).standard_normal((100, n_rows), np.float32)
        for j in range(1, 100):
            x[j] = 0.5 * x[j - 1] + 0.87 * x[j]
        columns = {f"x{j}": values for j, values in enumerate(x)}
        if first_row is not None:
            columns = {
                name: lfilter([1], [1, -0.7], values).astype(np.float32) for name, values in columns.items()
            }
            columns["ts"] = np.datetime64("2026-01-01T00:00:00") + first_row + np.arange(n_rows)
        folder.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), path, use_dictionary=False, row_group_size=2**18)
    return path


def update(arguments):
    header(
        "20,000,000 × 100",
        "full fit, s",
        "first update",
        "1% more, median of 5",
        "share",
        "of that, scoring",
        "nothing new",
    )
    for kind in ("plain", "series"):
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            table, lake, starts = Path(folder, "table"), f"{folder}/lake", [None] * 25
            starts = (
                [*range(0, 20_000_000, 10**6), *range(20_000_000, 21_000_000, 200_000)]
                if kind == "series"
                else starts
            )
            for i in range(20):
                _night(table, f"{i:02}", 10**6, i, starts[i])
            full = median_seconds(partial(elemspark.fit, table), 3)
            first, nights = timed(run := partial(elemspark.update, table, lake))[0], []
            for i in range(20, 25):
                _night(table, f"{i:02}", 200_000, i, starts[i])
                nights.append(timed(run)[0])
            night, idle = statistics.median(nights), median_seconds(run, 3)
            scoring = run().run["seconds"]["score"]
            row(
                kind,
                f"{full:.1f}",
                f"{first:.1f}",
                f"{night:.2f}",
                f"{night / full:.1%}",
                f"{scoring:.2f}",
                f"{idle:.2f}",
            )
            if arguments.verbose:
                print(nights, run().run["seconds"])


def nights(arguments):
    header("20,000 × 100 a night, s", *(f"nights {first + 1} to {first + 20}" for first in NIGHTS))
    for label, window in (("no window", None), ("`--window 30`", 30)):
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            seconds = []
            for night in range(NIGHTS[-1] + 20):
                _night(Path(folder, "table"), f"{night:03}", 20_000, night)
                flags = {"window": window, "as_of": date(2026, 1, 1) + timedelta(night)}
                seconds.append(
                    timed(partial(elemspark.update, f"{folder}/table", f"{folder}/lake", **flags))[0]
                )
        row(label, *(f"{statistics.median(seconds[first : first + 20]):.2f}" for first in NIGHTS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=18_000, help="of each planted table")
    parser.add_argument("--draws", type=int, default=3, help="tables of each kind")
    parser.add_argument("--seed", type=int, default=0, help="the first table's")
    parser.add_argument("--only", nargs="*", help="these kinds, or these public tables")
    parser.add_argument("--verbose", action="store_true", help="print each table's figures")
    parts, arguments = chosen_parts(parser, kinds, real, sizes, update, nights)
    for part in parts:
        part(arguments)


if __name__ == "__main__":
    main()
