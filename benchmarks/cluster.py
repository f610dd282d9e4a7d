"""Scale-out on a real standalone cluster, whose two one-core workers lie behind slow links. It needs root."""

import argparse
import json
import statistics
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import psutil

import elemspark
from benchmarks.cliffs import cached, numbers, write_files
from benchmarks.measure import chosen_parts, header, row, timed, timed_calls
from benchmarks.scaling import tenfold
from benchmarks.scan import table_of
from benchmarks.width import grid_folder
from elemspark.covariance.passes import Passes
from elemspark.engines.spark.session import start
from tests.integration import hosts
from tests.integration.services import wait_for

RATE = "1gbit"
TASKS = (10, 1000, 20_000)
_FILE_ROWS = 10_000


@contextmanager
def session(n_executors, **conf):
    conf |= {"spark.cores.max": n_executors, "spark.executor.memory": "2g", "spark.driver.host": hosts.DRIVER}
    conf |= {"spark.ui.showConsoleProgress": "false", "spark.ui.enabled": "true"}
    spark = start(hosts.MASTER, {key: str(value) for key, value in conf.items()})
    wait_for(lambda: len(spark.sparkContext._jsc.statusTracker().getExecutorInfos()) > n_executors)
    try:
        yield spark
    finally:
        spark.stop()


def _stage_seconds(folder, settings):
    """Of the scan, or of the first pass over the tiles where there is one; and of the whole fit."""
    with timed_calls(Passes, "triangle") as passes:
        whole, network = timed(partial(elemspark.fit, folder, **settings))
    return sum(seconds for seconds, _ in passes) or dict(network.run["seconds"])["scan"], whole


def speedup(arguments):
    """The sessions take turns. A session's first fit starts the Python workers, and is not counted."""
    with tempfile.TemporaryDirectory() as scratch:
        long = tenfold(table_of("tall"))
        works = {
            "scan of 20,000,000 × 100": (long, {}),
            "scan of 200,000,000 × 100": (tenfold(long), {}),
            "scan of 2,000,000 × 1,000": (tenfold(table_of("medium")), {}),
            "tiles of 10,000 × 50,000": (
                grid_folder(10_000, 50_000) / "data",
                {"solver": "tiles", "scratch": scratch},
            ),
        }
        seconds = {(label, n): [] for label in works for n in (1, 2)}
        for n in (1, 2) * arguments.repeats:
            with session(n):
                elemspark.fit(table_of("tall"))
                for label, work in works.items():
                    seconds[label, n].append(_stage_seconds(*work))
    header("stage", "one executor, s", "two, s", "times as fast", "whole fit on two, s", "times as fast")
    for label in works:
        one, two = ([*map(statistics.median, zip(*seconds[label, n], strict=True))] for n in (1, 2))
        stage, whole = (f"{alone / both:.2f}" for alone, both in zip(one, two, strict=True))
        row(label, f"{one[0]:.1f}", f"{two[0]:.1f}", stage, f"{two[1]:.1f}", whole)


def _driver_seconds():
    """Of the processor, in Python and in the driver's JVM."""
    me = psutil.Process()
    [jvm] = [child for child in me.children() if "pyspark-shell" in child.cmdline()]
    return [sum(process.cpu_times()[:2]) for process in (me, jvm)]


def _asked(spark, path):
    """Of the session's own REST interface."""
    context = spark.sparkContext
    context._jsc.sc().listenerBus().waitUntilEmpty()
    with urlopen(f"{context.uiWebUrl}/api/v1/applications/{context.applicationId}/{path}") as answer:
        return json.load(answer)


def _stages(spark):
    return {stage["stageId"]: stage for stage in _asked(spark, "stages")}


def tasks(arguments):
    """Each task reads a file of its own, as on a cluster that has so many cores."""
    names = "tasks", "input, MB", "shuffled, MB", "to the driver, MB", "from it, MB"
    header(*names, "driver's Python, s", "its JVM, s", "merging, s", "whole fit, s")
    cases = [(count, None) for count in arguments.tasks] + [
        (count, "x0 > -3") for count in arguments.tasks[:2]
    ]
    for count, where in cases:
        folder = cached(f"files-{count}", partial(_files, count))
        with session(2, **{"spark.default.parallelism": count}) as spark:
            elemspark.fit(next(folder.iterdir()))
            earlier, before = _stages(spark), [*hosts.link_bytes(), *_driver_seconds()]
            seconds, network = timed(partial(elemspark.fit, folder, where=where))
            after = [*hosts.link_bytes(), *_driver_seconds()]
            stages = [stage for key, stage in _stages(spark).items() if key not in earlier]
            merging = [stage["stageId"] for stage in stages if stage["shuffleReadBytes"]]
            summaries = (_asked(spark, f"stages/{stage}/0/taskSummary?quantiles=1") for stage in merging)
            longest = sum(summary["executorRunTime"][0] for summary in summaries)
        assert 0.99 < network.run["n_rows"] / count / _FILE_ROWS <= 1
        n_bytes = (
            sum(path.stat().st_size for path in folder.iterdir()),
            sum(s["shuffleWriteBytes"] for s in stages),
        )
        grown = [new - old for old, new in zip(before, after, strict=True)]
        row(
            f"{max(stage['numTasks'] for stage in stages):,}" + ", with `--where`" * bool(where),
            *(f"{value / 1e6:,.1f}" for value in (*n_bytes, *grown[:2])),
            *(f"{value:.1f}" for value in (*grown[2:], longest / 1000, seconds)),
        )


def _files(count, folder):
    write_files(folder, numbers(_FILE_ROWS, 100), 1, use_dictionary=False)
    for i in range(1, count):
        (folder / f"{i:05}.parquet").hardlink_to(folder / "0000.parquet")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--tasks", type=int, nargs="+", default=TASKS)
    parts, arguments = chosen_parts(parser, speedup, tasks)
    hosts.isolate()
    with tempfile.TemporaryDirectory() as folder, hosts.cluster(Path(folder), RATE):
        for part in parts:
            part(arguments)


if __name__ == "__main__":
    main()
