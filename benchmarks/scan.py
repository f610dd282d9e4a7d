"""The statistics pass beside MLlib and beside the machine's limit, in one started session."""

import argparse
import multiprocessing
import statistics
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import elemspark
from benchmarks import limit
from benchmarks.measure import CACHE, PeakMemory, header, row, timed
from elemspark.engines.spark.session import start
from elemspark.jobs.fit import estimated
from elemspark.jobs.launch import on_engine
from elemspark.jobs.record import RunLog
from elemspark.jobs.scan import scanned
from elemspark.options.settings import Settings
from elemspark.util.machine import cores

SHAPES = {
    "tall": (2_000_000, 100, False),
    "medium": (200_000, 1000, False),
    "wide": (10_000, 5000, False),
    "categorical": (2_000_000, 100, True),
}
FILES = 4
QUICK = "limit", "local", "direct", "local fit", "direct fit"


def table_of(name):
    """Independent columns, as a scan's time does not depend on the graph. Pyarrow's defaults write them."""
    n, p, categorical = SHAPES[name]
    folder, rng = CACHE / name, np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=True)
    levels = pa.array(list("abcd"))
    for part in range(len(list(folder.iterdir())), FILES):
        size = n // FILES
        draw = (lambda k: levels.take(rng.integers(0, 4, k))) if categorical else rng.standard_normal
        table = pa.table({f"x{at}": draw(size) for at in range(p)})
        pq.write_table(table, folder / f"part-{part}.parquet", use_dictionary=categorical)
    return folder


def scan(folder, way, then_fit=False):
    """The seconds of each stage, on the `local` engine or with Spark's `direct` or `general` reader.

    A scan by itself has no sample and no plan, as its peers have none. Other benchmarks time those.
    """
    log = RunLog()
    how = {"engine": "local"} if way == "local" else {"engine": "spark", "reader": way}
    settings = Settings(**how) if then_fit else Settings(**how, sample=0, plan="off")

    def job(engine):
        def then(summary, solver):
            return then_fit and estimated(summary, settings, log, solver)

        scanned(engine, str(folder), settings, log, then)

    on_engine(job, settings, str(folder))
    return log.seconds


def mllib(spark, folder, categorical):
    from pyspark.ml.feature import OneHotEncoder, StringIndexer, VectorAssembler
    from pyspark.ml.stat import Correlation

    frame = spark.read.parquet(str(folder))
    names = frame.columns
    if categorical:
        indexed, encoded = ([f"{name}_{step}" for name in names] for step in "ie")
        frame = StringIndexer(inputCols=names, outputCols=indexed).fit(frame).transform(frame)
        frame = OneHotEncoder(inputCols=indexed, outputCols=encoded).fit(frame).transform(frame)
        names = encoded
    vectors = VectorAssembler(inputCols=names, outputCol="v").transform(frame).select("v")
    # Counted and not fetched, so that MLlib is not charged for handing its matrix to Python.
    return Correlation.corr(vectors, "v").count()


def compare(spark, pool, name, arguments):
    """Median seconds for each contender. They take turns, so that a slow minute costs all of them alike."""
    folder, categorical = table_of(name), SHAPES[name][2]
    paths = sorted(map(str, folder.iterdir()))
    shares = [(paths[first :: cores()], categorical) for first in range(min(cores(), FILES))]
    contenders = {
        "limit": (lambda: sum(pool.starmap(limit.gram, shares)), arguments.repeats),
        "local": (partial(scan, folder, "local"), arguments.repeats),
        "direct": (partial(scan, folder, "direct"), arguments.repeats),
        "local fit": (partial(elemspark.fit, folder, engine="local"), arguments.repeats),
        "direct fit": (partial(elemspark.fit, folder, engine="spark"), arguments.repeats),
        "general": (partial(scan, folder, "general"), arguments.general),
        "MLlib": (partial(mllib, spark, folder, categorical), arguments.mllib),
    }
    for warm in QUICK:
        contenders[warm][0]()
    seconds = {key: [] for key in contenders}
    for keys in (QUICK, ("general", "MLlib")):
        for turn in range(max(contenders[key][1] for key in keys)):
            for key in (key for key in keys if turn < contenders[key][1]):
                seconds[key].append(timed(contenders[key][0])[0])
    return {key: statistics.median(times) if times else float("nan") for key, times in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=list(SHAPES))
    parser.add_argument(
        "--repeats", type=int, default=7, help="runs of the limit, of each scan and of each fit"
    )
    parser.add_argument("--general", type=int, default=3, help="runs of the general reader")
    parser.add_argument("--mllib", type=int, default=1, help="runs of MLlib, which take minutes")
    arguments = parser.parse_args()

    header("shape", "way", "read s", "scan s", "estimate s", "peak memory")
    for way in ("local", "direct"):  # first, as MLlib leaves the JVM large
        spark = start(conf={"spark.driver.memory": "8g"}) if way == "direct" else None
        for name in arguments.shapes:
            scan(table_of(name), way)
            with PeakMemory() as memory:
                stages = scan(table_of(name), way, then_fit=True)
            row(name, way, *(f"{stages[key]:.2f}" for key in ("read", "scan", "estimate")), memory)

    with multiprocessing.get_context("spawn").Pool(cores()) as pool:
        seconds = {name: compare(spark, pool, name, arguments) for name in arguments.shapes}
    header("shape", "limit, s", "scan: local", "on Spark", "whole fit: local", "on Spark")
    for name, s in seconds.items():
        row(name, f"{s['limit']:.2f}", *(f"{s[key] / s['limit']:.2f}" for key in QUICK[1:]))
    header("shape", "MLlib, s", "over the direct reader", "over the general reader")
    for name, s in seconds.items():
        row(name, f"{s['MLlib']:.0f}", *(f"{s['MLlib'] / s[key]:.1f}" for key in ("direct", "general")))


if __name__ == "__main__":
    main()
