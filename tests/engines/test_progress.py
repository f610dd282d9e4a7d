import re
import sys
import threading
from contextlib import ExitStack
from itertools import pairwise

import numpy as np
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.covariance import passes
from elemspark.engines.local import LocalEngine
from elemspark.engines.spark import meter
from elemspark.engines.spark.readers import direct
from elemspark.util import progress
from tests.samples import assert_same_network, planted


@pytest.fixture
def terminal(capsys, monkeypatch):
    """Gives the lines that the bar has drawn so far."""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(progress, "_LIVE_SECONDS", 0.01)
    lines = []

    def drawn():
        monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
        printed = capsys.readouterr()
        assert not printed.out
        lines.extend(re.findall(r"\w[\w ]*: +\d+% \|[# ]{20}\| [^\x1b]*", printed.err))
        return lines

    drawn()
    return drawn


def percents(lines):
    return [int(re.search(r"(\d+)%", line)[1]) for line in lines]


def test_a_stage_takes_its_share_of_what_is_left_and_tells_its_speed(terminal):
    engine = LocalEngine(ExitStack())

    def task(_):
        engine.advance(0.5)
        for _ in range(600):
            if lines := [line for line in terminal() if line.startswith("Scanning:  40%")]:
                return lines[0]
            threading.Event().wait(0.1)

    terminal()
    with progress.showing(engine.meter):
        with progress.stage("Ranking", 0.2):
            pass
        with progress.stage("Scanning", 0.5, 10**6):
            [line] = engine.run(task, [None])
    assert re.fullmatch(r"Scanning:  40% \|#{8} {12}\| \d\d:\d\d, [\d,]+ rows/s, \d\d:\d\d left", line)


def test_the_bar_of_a_fit_in_tiles_rises_through_all_its_waves(terminal, monkeypatch, tmp_path, engine):
    monkeypatch.setattr(passes, "_LEAST_PANEL", 20)
    pq.write_table(planted(p=100, n=3000)[0], tmp_path / "t.parquet")
    terminal()
    elemspark.fit(tmp_path / "t.parquet", solver="tiles", engine=engine)
    shown = percents(terminal())
    assert shown == sorted(shown) and len(set(shown)) >= 4 and shown[-1] > 50


@pytest.mark.spark
def test_a_long_scan_on_spark_begins_with_short_tasks(spark, monkeypatch, tmp_path):
    table, noted = planted(p=40, n=72_000)[0], []
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=1000)
    monkeypatch.setattr(direct, "_LONG_ROWS", 1)
    monkeypatch.setattr(direct, "_LONG_CELLS", 1)
    monkeypatch.setattr(progress, "note_tasks", noted.append)
    assert_same_network(elemspark.fit(tmp_path / "t.parquet", engine="spark"), elemspark.fit(table))
    assert noted == [[4000, 4000, 32_000, 32_000]]


def test_running_tasks_go_by_the_speed_of_those_that_have_ended(monkeypatch):
    """Two short tasks end after a second, and two that are eight times as long eight seconds later."""

    class Tracker:
        def running(self):
            return [meter.StageState(7, 4, 2 * (now >= 1), 2)]

    now = 0
    monkeypatch.setattr(meter.time, "monotonic", lambda: now)
    follow, shares = meter.SparkMeter(Tracker()), []
    for now in range(20):  # noqa: B007 - the tracker and the clock read it
        shares.append(follow([1, 1, 8, 8]).share)
    np.testing.assert_allclose(shares[:8], np.arange(8) / 9, atol=0.03)
    assert all(a <= b < 0.9 for a, b in pairwise(shares))


def test_a_later_stage_may_have_ended_tasks_when_it_is_first_seen():
    states = iter([meter.StageState(1, 4, 2, 2), meter.StageState(2, 4, 1, 2)])

    class Tracker:
        def running(self):
            return [next(states)]

    follow = meter.SparkMeter(Tracker())
    assert 0 < follow([]).share < follow([]).share < 1
