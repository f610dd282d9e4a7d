import signal
import subprocess
import sys

import duckdb
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.model.schemas import TABLES
from tests.integration.services import BIN
from tests.samples import assert_same_network, planted

# A driver that kills itself, and all that it started, in the state that its first argument names.
DYING = """
import os, signal, sys, threading, time
from elemspark.cli import main
from elemspark.jobs import fit, scan
from elemspark.lake.store import Attempt
from elemspark.summaries.moments import Moments
from elemspark.util.files import ArrowFiles

def die(*_):
    os.killpg(0, signal.SIGKILL)

def die_in_a_spark_stage():
    while not getattr(context := SparkContext._active_spark_context, "_jsc", None):
        time.sleep(0.02)
    while not context.statusTracker().getActiveStageIds():
        time.sleep(0.02)
    die()

def move_or_die(files, source, target, move=ArrowFiles.move):
    (die if f"/lake/{state.removeprefix('moving ')}/" in target else move)(files, source, target)

state = sys.argv[1]
if state == "running a stage":
    from pyspark import SparkContext
    threading.Thread(target=die_in_a_spark_stage, daemon=True).start()
elif state.startswith("moving "):
    ArrowFiles.move = move_or_die
else:
    owner, step = {
        "opening": (scan, "planned"),
        "scanning": (Moments, "add"),
        "estimating": (fit, "fit_summary"),
        "staged": (Attempt, "commit"),
    }[state]
    setattr(owner, step, die)
main(sys.argv[2:])
"""
# Both engines commit with the same moves, of which that to `runs` is the last.
STATES = [
    ("local", ["opening", "scanning", "estimating", "staged", "moving nodes", "moving runs"]),
    ("spark", ["running a stage", "staged", "moving runs"]),
    pytest.param("local", [f"moving {name}" for name in TABLES], marks=pytest.mark.full),
]


@pytest.mark.parametrize(("engine", "states"), STATES)
def test_killing_the_driver_in_any_state_never_harms_the_earlier_run(cli, tmp_path, engine, states):
    table, lake = planted(kind="discrete", n=3000)[0], tmp_path / "lake"
    pq.write_table(table, tmp_path / "t.parquet")
    fit = ["fit", str(tmp_path / "t.parquet"), "--out", str(lake), "--method", "elementary"]
    cli(*fit, "--engine", "local")
    fit += ["--engine", engine]

    def seen():
        connection = duckdb.connect()
        connection.execute(cli("sql", lake, "--views", "duckdb").out)
        queries = [f"SELECT * FROM {name} ORDER BY ALL" for name in TABLES]
        return [
            (cli("sql", lake, sql, "--format", "json").out, connection.sql(sql).fetchall()) for sql in queries
        ]

    before = seen()
    for state in states:
        driver = subprocess.run(
            [sys.executable, "-c", DYING, state, *fit], start_new_session=True, capture_output=True
        )
        assert driver.returncode == -signal.SIGKILL, (state, driver.stderr)
        assert seen() == before, state

    racing = [
        subprocess.Popen([BIN / "elemspark", *fit], stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    run_ids = {process.communicate(timeout=200)[0].split()[-3] for process in racing}
    assert [process.returncode for process in racing] == [0, 0] and len(run_ids) == 2
    for run_id in run_ids:
        assert_same_network(elemspark.load(lake, run=run_id), elemspark.fit(table, method="elementary"))
