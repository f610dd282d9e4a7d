"""How far Spark's tasks have come. Spark tells only which have ended, so the running ones go by the clock."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from elemspark.engines.spark.compat import Py4JError, context
from elemspark.util.progress import INSTANT, Reached

_OF_A_STAGE = 0.97  # of what is left, as another may follow it
_OF_THE_RUNNING = 0.9  # of their work, which is the most that the clock alone may grant


class StageState(NamedTuple):
    id: int
    n_tasks: int
    n_ended: int
    n_running: int
    n_rows: int = 0


class SparkMeter:
    """Implements `progress.Meter`."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker, self._began = tracker, time.monotonic()
        self._shares: dict[int, float] = {}
        self._last_end = 0.0, 0.0, 0.0  # its time, the share that had ended, and that share's speed

    def __call__(self, task_sizes: Sequence[float]) -> Reached:
        now, n_rows = time.monotonic(), 0
        for state in sorted(self._tracker.running())[:1]:
            if state.id not in self._shares:
                self._began = self._last_end[0] if self._shares else self._began
                self._shares, self._last_end = dict.fromkeys(self._shares, 1.0), (now, 0, 0)
            sizes = task_sizes if len(task_sizes) == state.n_tasks else [1] * state.n_tasks
            ended, begun = (
                sum(sizes[:n]) / (sum(sizes) or 1) for n in (state.n_ended, state.n_ended + state.n_running)
            )
            if ended > self._last_end[1]:
                self._last_end = now, ended, ended / max(now - self._began, INSTANT)
            then, _, speed = self._last_end
            self._shares[state.id] = ended + min(speed * (now - then), _OF_THE_RUNNING * (begun - ended))
            n_rows = state.n_rows
        left = 1.0
        for share in self._shares.values():
            left *= 1 - _OF_A_STAGE * share
        return Reached(1 - left, n_rows)


class Tracker:
    """A classic session is asked for its stages. One of Spark Connect has `told` them, from Spark 4.0."""

    def __init__(self, spark: SparkSession) -> None:
        self._context = context(spark)
        self.told: list[StageState] = []

    def running(self) -> list[StageState]:
        if not self._context:
            return self.told
        states, tracker = [], self._context.statusTracker()
        for info in filter(None, map(tracker.getStageInfo, tracker.getActiveStageIds())):
            n_rows = 0
            with suppress(Py4JError):  # the stage has just been forgotten
                n_rows = self._context._jsc.sc().statusStore().lastStageAttempt(info.stageId).inputRecords()
            states.append(
                StageState(info.stageId, info.numTasks, info.numCompletedTasks, info.numActiveTasks, n_rows)
            )
        return states

    def __call__(self, stages: Any, inflight_tasks: int, done: bool, **others: Any) -> None:
        self.told = [
            StageState(one.stage_id, one.num_tasks, one.num_completed_tasks, inflight_tasks)
            for one in stages or ()
            if not (done or one.done)
        ]


@contextmanager
def tracking(spark: SparkSession) -> Iterator[Tracker]:
    tracker = Tracker(spark)
    if context(spark) or not hasattr(type(spark), "registerProgressHandler"):
        yield tracker
        return
    spark.registerProgressHandler(tracker)  # type: ignore[arg-type]
    try:
        yield tracker
    finally:
        spark.removeProgressHandler(tracker)  # type: ignore[arg-type]
