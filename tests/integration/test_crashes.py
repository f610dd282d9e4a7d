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
from elemspark.jobs import fit, planning
from elemspark.lake.store import Attempt
from elemspark.summaries.moments import Moments
from elemspark.util.files import ArrowFiles

def die(*_, **__):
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
        "opening": (planning, "opened_table"),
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
    ("spark", ["running a stage", "moving runs"]),
    pytest.param("local", [f"moving {name}" for name in TABLES], marks=pytest.mark.full),
    pytest.param("spark", ["staged"], marks=pytest.mark.full),
]
ROWS = planted(kind="discrete", n=3000)[0]


def fit_command(folder):
    pq.write_table(ROWS, folder / "t.parquet")
    return ["fit", str(folder / "t.parquet"), "--out", str(folder / "lake"), "--method", "elementary"]


@pytest.mark.parametrize(("engine", "states"), STATES)
def test_killing_the_driver_in_any_state_never_harms_the_earlier_run(cli, tmp_path, engine, states):
    fit, lake = fit_command(tmp_path), tmp_path / "lake"
    cli(*fit, "--engine", "local")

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
            [sys.executable, "-c", DYING, state, *fit, "--engine", engine],
            start_new_session=True,
            capture_output=True,
        )
        assert driver.returncode == -signal.SIGKILL, (state, driver.stderr)
        assert seen() == before, state

    cli(*fit, "--engine", "local")  # what the kills left behind does not stop the next run
    assert seen() != before


@pytest.mark.parametrize("engine", ["local", pytest.param("spark", marks=pytest.mark.full)])
def test_two_drivers_at_once_each_publish_a_whole_run(tmp_path, engine):
    fit = [BIN / "elemspark", *fit_command(tmp_path), "--engine", engine]
    racing = [subprocess.Popen(fit, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    run_ids = {process.communicate(timeout=200)[0].split()[-3] for process in racing}
    assert [process.returncode for process in racing] == [0, 0] and len(run_ids) == 2
    for run_id in run_ids:
        network = elemspark.load(tmp_path / "lake", run=run_id)
        assert_same_network(network, elemspark.fit(ROWS, method="elementary"))
