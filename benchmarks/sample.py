"""What keeping rows and confirming edges on them costs: whole fits, with and without `--sample 0`."""

import argparse
import statistics
from functools import partial

import numpy as np
import pyarrow.parquet as pq

import elemspark
from benchmarks.measure import CACHE, header, row, timed
from benchmarks.scaling import tenfold
from benchmarks.scan import FILES, SHAPES, table_of
from elemspark.engines.spark.session import start
from elemspark.simulation.planted import plant


def on_a_grid(name):
    """The shape with about two edges a column, since the edges are what is confirmed."""
    n, p, categorical = SHAPES[name]
    folder, rng = CACHE / f"{name}-grid", np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    model = plant("grid", "discrete" if categorical else "gaussian", int(p**0.5) ** 2, n_levels=4)
    for part in range(len(list(folder.iterdir())), FILES):
        pq.write_table(
            model.table(n // FILES, rng), folder / f"part-{part}.parquet", use_dictionary=categorical
        )
    return folder


def compare(label, folder, engine, repeats):
    """The two take turns, and the ratio is the median over the turns, so a slow minute costs both alike."""
    fits = [partial(elemspark.fit, folder, engine=engine, **more) for more in ({"sample": 0}, {})]
    fits[1]()
    turns = [[timed(fit) for fit in fits] for _ in range(repeats)]
    plain, whole = np.array([[seconds for seconds, _ in turn] for turn in turns]).T
    scan = statistics.median(dict(turn[0][1].run["seconds"])["scan"] for turn in turns)
    figures = np.median([plain, whole, whole / plain, (whole - plain) / scan], axis=1)
    row(label, engine, f"{len(turns[0][1][1].edges):,}", *(f"{value:.2f}" for value in figures))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=[*SHAPES, "tall-x10"])
    parser.add_argument("--engines", nargs="+", default=["local", "spark"])
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    header("table", "engine", "edges", "`--sample 0` s", "default s", "ratio", "extra / scan")
    for engine in arguments.engines:
        if engine == "spark":
            start(conf={"spark.driver.memory": "8g"})
        for name in arguments.shapes:
            for label, make in ((name, table_of), (f"{name}, `grid`", on_a_grid)):
                folder = make(name.removesuffix("-x10"))
                compare(
                    label, tenfold(folder) if name.endswith("-x10") else folder, engine, arguments.repeats
                )


if __name__ == "__main__":
    main()
