"""Awkward inputs beside their clean twins, and two tables whose graphs are hard to solve."""

import argparse
import statistics
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import elemspark
from benchmarks.measure import CACHE, header, row, timed
from elemspark.engines.spark.session import start

WAYS = {"local": {"engine": "local"}} | {
    one: {"engine": "spark", "reader": one} for one in ("direct", "general")
}


def numbers(n, p):
    rng = np.random.default_rng(0)
    return pa.table({f"x{at}": rng.standard_normal(n) for at in range(p)})


def write_files(folder, table, n_files, change=lambda part: part, **options):
    size = len(table) // n_files
    for at in range(n_files):
        pq.write_table(change(table.slice(at * size, size)), folder / f"{at:04}.parquet", **options)


def unique_strings(folder, is_awkward):
    """The twin's column has four levels."""
    keys = np.random.default_rng(0).permutation(4_000_000) % (4_000_000 if is_awkward else 4)
    write_files(
        folder, numbers(len(keys), 20).append_column("key", pa.array(keys + 10**15).cast(pa.string())), 4
    )


def column_orders(folder, is_awkward):
    rng = np.random.default_rng(0)
    shuffled = (lambda part: part.select(rng.permutation(100).tolist())) if is_awkward else lambda part: part
    write_files(folder, numbers(300_000, 100), 100, shuffled, use_dictionary=False)


def tiny_files(folder, is_awkward):
    write_files(folder, numbers(3_000_000, 50), 3000 if is_awkward else 4, use_dictionary=False)


def one_row_group(folder, is_awkward):
    table, n_groups = numbers(400_000, 500), 1 if is_awkward else 4
    write_files(folder, table, 1, row_group_size=len(table) // n_groups, use_dictionary=False)


CLIFFS = {one.__name__: one for one in (unique_strings, column_orders, tiny_files, one_row_group)}


def cached(name, write):
    if not (folder := CACHE / name).exists():
        (unfinished := CACHE / f"{name}.part").mkdir(parents=True, exist_ok=True)
        write(unfinished)
        unfinished.rename(folder)
    return folder


def cliff(name, way, repeats):
    folders = [cached(f"{name}-{one}", partial(CLIFFS[name], is_awkward=one)) for one in (True, False)]
    turns = [
        [timed(partial(elemspark.fit, one, **WAYS[way]))[0] for one in folders] for _ in range(repeats + 1)
    ]
    awkward, clean = map(statistics.median, zip(*turns[1:], strict=True))
    row(name.replace("_", " "), way, f"{awkward:.2f}", f"{clean:.2f}", f"{awkward / clean:.2f}")


def categories(folder, n, p, n_levels, factor):
    """Numbers in a chain, with or without a factor common to all, cut into equal levels."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((p, n))
    for at in range(1, p):
        x[at] += 0.5 * x[at - 1]
    levels = (x + factor * rng.standard_normal(n)).argsort().argsort() * n_levels // n
    pq.write_table(
        pa.table({f"x{at}": own.astype(str) for at, own in enumerate(levels)}), folder / "t.parquet"
    )


REFITS = {
    "300 columns of 5 levels, a common factor": (50_000, 300, 5, 1),
    "100 columns of 50 levels": (100_000, 100, 50, 0),
}


def refit(name):
    folder = cached("refit-{}x{}".format(*REFITS[name]), lambda at: categories(at, *REFITS[name]))
    networks = [elemspark.fit(folder, plan="off", **settings) for settings in ({"sample": 0}, {})]
    row(
        name,
        f"{len(networks[1].edges):,}",
        *(f"{dict(one.run['seconds'])['estimate']:.1f}" for one in networks),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cliffs", nargs="*", default=[*CLIFFS, "refits"])
    parser.add_argument("--ways", nargs="*", default=list(WAYS))
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if "refits" in arguments.cliffs:
        header("table", "edges", "`--sample 0`, s", "default, s")
        for name in REFITS:
            refit(name)
    header("cliff", "way", "s", "clean twin s", "ratio")
    for way in arguments.ways:
        if way != "local":
            start()
        for name in (one for one in arguments.cliffs if one in CLIFFS):
            cliff(name, way, arguments.repeats)


if __name__ == "__main__":
    main()
