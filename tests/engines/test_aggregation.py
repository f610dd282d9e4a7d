import threading
from contextlib import ExitStack

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.engines.local import LocalEngine
from elemspark.jobs.launch import on_engine
from elemspark.jobs.opening import opened_table
from elemspark.options.settings import Settings
from elemspark.plan.plan import Plan
from elemspark.sources import source
from elemspark.sources.parquet import Parquet
from elemspark.summaries.moments import Moments
from elemspark.table.decode import Decoder
from elemspark.util.errors import InputError
from tests.samples import assert_same_statistics, planted, statistics_of, with_missing, write


def test_each_key_gets_the_statistics_of_its_own_rows(way, monkeypatch, tmp_path):
    monkeypatch.setattr(source, "_SMALL_CELLS", 0)
    table = with_missing(planted(kind="mixed", p=6, n=1500)[0], 0.05)
    path = str(write(table, tmp_path / "t.parquet", row_group_size=200))
    settings = Settings.validated(way | {"exclude": "x1,x3"})

    def job(engine):
        table = opened_table(engine, path, settings)
        return table.rows.aggregate(Moments(), Decoder(table.layout, Plan(missing="drop")), by=["x1", "x3"])

    by_key = on_engine(job, settings, path)
    groups = table.to_pandas().dropna(subset=["x0", "x2", "x4", "x5"]).groupby(["x1", "x3"], dropna=False)
    expected = {tuple(None if pd.isna(level) else level for level in key): rows for key, rows in groups}
    assert by_key.keys() == expected.keys() and (None, "v0") in by_key
    for key, rows in expected.items():
        assert_same_statistics(by_key[key], statistics_of(rows, exclude="x1,x3"))


def test_local_tasks_run_at_once_and_the_first_failure_stops_the_others(monkeypatch):
    engine, both = LocalEngine(ExitStack()), threading.Barrier(2, timeout=60)
    monkeypatch.setattr(LocalEngine, "slots", 2)

    def task(fails):
        both.wait()
        while not fails:
            engine.advance(0)
        raise InputError("the cause")

    with pytest.raises(InputError, match="the cause"):
        engine.run(task, [False, True])
    assert engine.run(lambda at: at * at, range(9)) == (np.arange(9) ** 2).tolist()


@pytest.mark.parametrize(
    ("settings", "passes"),
    [({}, 1), ({"method": "elementary"}, 1), ({"solver": "tiles"}, 1), ({"transform": "rank"}, 2)],
)
def test_a_fit_reads_each_row_once_and_ranks_take_one_more_pass(tmp_path, monkeypatch, settings, passes):
    monkeypatch.setattr(source, "_MOST_WHOLE_ROWS", 100)
    monkeypatch.setattr(source, "_MOST_GLANCE_ROWS", 100)
    path, counts, batches = write(planted(n=600)[0], tmp_path / "t.parquet"), [], Parquet.batches

    def counted(*arguments):
        for rows in batches(*arguments):
            counts.append(rows.num_rows)
            yield rows

    monkeypatch.setattr(Parquet, "batches", counted)
    elemspark.fit(path, engine="local", **settings)
    assert sum(counts) == 600 * passes + 100 * (
        "method" not in settings
    )  # and the rows that the plan is made from
