"""The tile solver on a planted grid, beside the bare BLAS time for its tiles; and on a long sparse table."""

import argparse
import math
import shutil
import subprocess
import sys
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import elemspark
from benchmarks.measure import CACHE, PeakMemory, f1, header, pairs, row, timed
from elemspark.covariance import integers
from elemspark.engines.spark.session import start

TILE = 4000
SHAPES = ["1000x100000", "50000x30000", "long"]


def blas_seconds(n, p, most=60):
    """Float32 products for the tiles of one triangle, on all cores. `most` are timed, and scaled up."""
    blocks = np.random.default_rng(0).standard_normal((2, TILE, n), dtype=np.float32)
    out, count = np.empty((TILE, TILE), np.float32), (p / TILE) * (p / TILE + 1) / 2
    sample = min(most, math.ceil(count))
    return (
        timed(lambda: [np.matmul(blocks[0], blocks[1].T, out=out) for _ in range(sample)])[0] * count / sample
    )


def grid_folder(n, p):
    folder = CACHE / f"grid-{n}x{p}"
    if not (folder / "data/_SUCCESS").exists():
        shutil.rmtree(folder, ignore_errors=True)
        # In a process of its own, or the memory that it keeps would count as the fit's.
        options = [f"--out={folder}", "--graph=grid", f"--rows={n}", f"--variables={p}"]
        subprocess.run(
            [sys.executable, "-m", "elemspark", "simulate", *options], check=True, stdout=sys.stderr
        )
    return folder


def grid(engine, n, p, label=""):
    folder = grid_folder(n, p)
    bare = blas_seconds(n, p)
    with PeakMemory() as memory:
        seconds, network = timed(lambda: elemspark.fit(folder / "data", solver="tiles", engine=engine))
    truth = set(pd.read_csv(folder / "truth.csv").itertuples(index=False, name=None))
    row(
        f"grid, {n:,} × {p:,}{label}",
        f"{seconds:.0f}",
        f"{bare:.0f}",
        f"{seconds / bare:.2f}",
        f"{f1(pairs(network.edges), truth):.3f}",
        memory,
    )


def baskets(engine, n=1_000_000, p=20_000):
    """Each row has 16 random items, and 4 more that are the planted partners of four of those."""
    path, names = CACHE / "baskets.parquet", [f"item{at:05}" for at in range(p)]
    if not path.exists():
        items = np.random.default_rng(0).integers(0, p, (n, 16))
        cells = np.unique(np.hstack([items, items[:, :4] ^ 1]) + p * np.arange(n)[:, None])
        pq.write_table(
            pa.table({"row": cells // p, "item": pa.array(names).take(cells % p), "n": np.ones(len(cells))}),
            path,
        )
    with PeakMemory() as memory:
        seconds, network = timed(lambda: elemspark.fit(path, long="row,item,n", engine=engine))
    score = f1(pairs(network.edges), set(zip(names[::2], names[1::2], strict=True)))
    row(f"long, {n:,} × {p:,} ({network.run['solver']})", f"{seconds:.0f}", "", "", f"{score:.3f}", memory)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=SHAPES, help="ROWSxVARIABLES, or long")
    parser.add_argument("--engine", choices=("local", "spark"), default="spark")
    arguments = parser.parse_args()
    if arguments.engine == "spark":
        start()
    header("table", "fit s", "BLAS s", "ratio", "F1", "peak memory")
    for shape in arguments.shapes:
        baskets(arguments.engine) if shape == "long" else grid(arguments.engine, *map(int, shape.split("x")))
    if arguments.shapes == SHAPES:
        grid("local", 1000, 100_000, ", local")
        with patch.object(integers, "_LEAST_PRODUCTS", math.inf):
            grid("local", 1000, 100_000, ", local, without `fast`")


if __name__ == "__main__":
    main()
