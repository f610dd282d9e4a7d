"""A progress bar for the Spark jobs of one stage of the work."""

from __future__ import annotations

import sys
import threading
from contextlib import AbstractContextManager

from pyspark.sql import SparkSession
from tqdm import tqdm

from elemspark.background import alongside
from elemspark.spark.session import context


def progress(spark: SparkSession, label: str) -> AbstractContextManager[None]:
    """Show finished tasks on standard error: live on a terminal, and now and then in a log."""
    own = context(spark)
    live = sys.stderr.isatty()
    interval = 0.5 if live else 10

    def follow(done: threading.Event) -> None:
        if done.wait(interval / 2):
            return
        shape = "{desc}: {n} of {total_fmt} tasks |{bar:20}| {elapsed}" + "\n" * (not live)
        with tqdm(desc=label, bar_format=shape, leave=False, delay=1e-9) as bar:
            while not done.is_set():
                if own:  # Spark Connect has no tracker, and the bar shows the time alone
                    tracker = own.statusTracker()
                    stages = [
                        info for key in tracker.getActiveStageIds() if (info := tracker.getStageInfo(key))
                    ]
                    bar.total = sum(stage.numTasks for stage in stages) or bar.total
                    bar.n = sum(stage.numCompletedTasks for stage in stages)
                bar.refresh()
                done.wait(interval)

    return alongside(follow)
