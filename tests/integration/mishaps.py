"""For spark-submit: two fits of FOLDER/data, in which executors die and a task hangs."""

import os
import signal
import sys
import time
from pathlib import Path

from pyspark.sql import SparkSession

import elemspark
from elemspark.engines.spark import jobs

FOLDER = Path(sys.argv[1])


def kill_own_executor():
    pid = os.getpid()
    while Path(f"/proc/{pid}/comm").read_text().strip() != "java":
        pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
    os.kill(pid, signal.SIGKILL)
    os._exit(1)


def with_mishaps(guarded, waiting):
    """Each mishap befalls one task of its step, after the work and before Spark has the result."""

    def wrapped(function):
        names = set(waiting)

        def task(batches):
            from elemspark.covariance import tiles

            swept, offer = [], tiles._offer
            tiles._offer = lambda *arguments: swept.append(offer(*arguments))
            results = list(function(batches))
            tiles._offer = offer
            for name in sorted(name for name in names if (name == "tiles") == bool(swept)):
                if not waiting[name](results):
                    continue
                try:
                    (FOLDER / "happened" / name).touch(exist_ok=False)
                except FileExistsError:
                    continue
                time.sleep(300) if name == "straggler" else kill_own_executor()
            yield from results

        return guarded(task)

    return wrapped


def has_sums(results):
    return len(results) > 1  # a part for the sums and one for the sample, where a mere look gives one value


if __name__ == "__main__":
    (FOLDER / "happened").mkdir()
    speculation = {"spark.speculation": "true", "spark.speculation.quantile": "0.5"}
    SparkSession.builder.config(
        map=speculation | {"spark.speculation.efficiency.enabled": "false"}
    ).getOrCreate()
    guarded = jobs.guarded
    for solver, waiting in (
        ("dense", {"scan": has_sums, "straggler": has_sums}),
        ("tiles", {"spill": has_sums, "tiles": bool}),
    ):
        jobs.guarded = with_mishaps(guarded, waiting)
        elemspark.fit(FOLDER / "data", solver=solver, scratch=str(FOLDER / "scratch")).save(FOLDER / solver)
