"""One progress bar for a whole job, on standard error.

How many passes a job will make is not known beforehand. So each stage claims a share of what is left of the
stage around it, and the bar never goes back.
"""

from __future__ import annotations

import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from elemspark.util.background import alongside

_LIVE_SECONDS, _LOGGED_SECONDS = 0.5, 10
INSTANT = 1e-3  # seconds, for a span that the clock is too coarse to show
_TELLING_SHARE = 0.25  # a smaller stage says too little of the job's length


class Reached(NamedTuple):
    """The share of their work that a meter's tasks have done, and their rows where the engine counts them."""

    share: float
    n_rows: float = 0


Meter = Callable[[Sequence[float]], Reached]  # it is given the tasks' sizes, where those were noted


@dataclass
class _Stage:
    """It covers the bar from `start` to `end`. Its `meter` counts from `base`, after its last part."""

    label: str
    share: float
    n_rows: float
    start: float
    end: float
    base: float
    meter: Meter
    began: float = field(default_factory=time.monotonic)
    task_sizes: Sequence[float] = ()


class _Job:
    def __init__(self, new_meter: Callable[[], Meter]) -> None:
        self.new_meter, self.reached, self.lock = new_meter, 0.0, threading.Lock()
        self.stages = [_Stage("Working", 0, math.inf, 0, 1, 0, lambda sizes: Reached(0))]

    def line(self) -> str:
        with self.lock:
            inner, now = self.stages[-1], time.monotonic()
            share, n_counted = inner.meter(inner.task_sizes)
            self.reached = max(self.reached, inner.base + min(share, 1) * (inner.end - inner.base))
            named, reached = [stage for stage in self.stages if stage.label][-1], self.reached
            figures = [_clock(now - self.stages[0].began)]
        seconds = max(now - named.began, INSTANT)
        if (speed := (reached - named.start) / seconds) > 0:
            n_rows = named.n_rows * (reached - named.start) / (named.end - named.start)
            if n_rows := n_rows if n_rows < math.inf else n_counted:
                figures.append(f"{n_rows / seconds:,.0f} rows/s")
            if named.share >= _TELLING_SHARE:
                figures.append(f"{_clock((1 - reached) / speed)} left")
        return f"{named.label}: {int(100 * reached):3}% |{'#' * int(20 * reached):20}| {', '.join(figures)}"

    def show(self, done: threading.Event) -> None:
        """Live on a terminal, and now and then in a log. A quick job shows nothing."""
        live = sys.stderr.isatty()
        interval = _LIVE_SECONDS if live else _LOGGED_SECONDS
        if done.wait(interval / 2):
            return
        while not done.is_set():
            print(self.line(), end="\x1b[K\r" if live else "\n", file=sys.stderr, flush=True)
            done.wait(interval)
        if live:
            print("\x1b[K", end="", file=sys.stderr, flush=True)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}".removeprefix("0:")


_JOB = ContextVar[_Job | None]("job", default=None)


@contextmanager
def showing(new_meter: Callable[[], Meter]) -> Iterator[None]:
    """Around a job. One that runs inside another has no bar of its own."""
    if _JOB.get():
        yield
        return
    token = _JOB.set(job := _Job(new_meter))
    try:
        with alongside(job.show):
            yield
    finally:
        _JOB.reset(token)


@contextmanager
def stage(label: str, share: float, n_rows: float = 0) -> Iterator[None]:
    """This `share` of what is left. With no label it is a part of the stage around it.

    `n_rows` are those that it will read, or infinity where the engine must count them.
    """
    if (job := _JOB.get()) is None:
        yield
        return
    with job.lock:
        outer, start = job.stages[-1], job.reached
        end = start + share * (outer.end - start)
        job.stages.append(_Stage(label, share, n_rows, start, end, start, job.new_meter()))
    try:
        yield
    finally:
        with job.lock:
            job.stages.pop()
            outer.base = job.reached = end
            outer.meter = job.new_meter() if outer.share else outer.meter


def note_tasks(sizes: Sequence[float]) -> None:
    """The next pass has tasks of these sizes, which start in this order."""
    if job := _JOB.get():
        job.stages[-1].task_sizes = sizes
