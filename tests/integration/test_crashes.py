import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

import duckdb
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.model.schemas import TABLES
from tests.integration.services import BIN, kill_tree, run
from tests.samples import assert_same_network, planted

# The commit takes milliseconds, so no timer could land inside it. This driver kills itself at a given move.
DIE_AT_MOVE = """
import os, signal, sys
from elemspark.cli import main
from elemspark.util.files import ArrowFiles
left, move = [None] * int(sys.argv[1]), ArrowFiles.move
def dying(self, source, target):
    left.pop() if left else os.killpg(0, signal.SIGKILL)
    move(self, source, target)
ArrowFiles.move = dying
main(sys.argv[2:])
"""


@pytest.mark.parametrize("engine", ["local", "spark"])
def test_killing_the_driver_at_20_points_never_harms_the_earlier_run(cli, tmp_path, engine):
    table, lake = planted(kind="discrete", n=3000)[0], tmp_path / "lake"
    pq.write_table(table, tmp_path / "t.parquet")
    fit = ["fit", str(tmp_path / "t.parquet"), "--out", str(lake), "--method", "elementary"]
    fit += ["--engine", engine]
    began = time.monotonic()
    run([BIN / "elemspark", *fit, "--as-of", "2026-03-02"])
    seconds = time.monotonic() - began
    fit += ["--as-of", "2026-03-01"]  # so that one which outruns its timer does not become current

    def seen():
        connection = duckdb.connect()
        connection.execute(cli("sql", lake, "--views", "duckdb").out)
        queries = [f"SELECT * FROM {name} ORDER BY ALL" for name in TABLES]
        return [
            (cli("sql", lake, sql, "--format", "json").out, connection.sql(sql).fetchall()) for sql in queries
        ]

    # Both engines commit with the same moves, so Spark has more of its points in the stages before them.
    moves = range(len(TABLES) + 1) if engine == "local" else (0, 1, len(TABLES))
    before, n_timed = seen(), 20 - len(moves)
    for point in range(20):
        timed = point < n_timed
        program = (
            [BIN / "elemspark"] if timed else [sys.executable, "-c", DIE_AT_MOVE, str(moves[point - n_timed])]
        )
        driver = subprocess.Popen(
            [*program, *fit], start_new_session=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        if timed:
            time.sleep(seconds * (point + 1) / (n_timed + 2))
            kill_tree(driver)
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)
        else:
            assert driver.wait(200) == -signal.SIGKILL
        assert seen() == before

    racing = [
        subprocess.Popen([BIN / "elemspark", *fit[:-2]], stdout=subprocess.PIPE, text=True) for _ in range(2)
    ]
    run_ids = {process.communicate(timeout=200)[0].split()[-3] for process in racing}
    assert [process.returncode for process in racing] == [0, 0] and len(run_ids) == 2
    for run_id in run_ids:
        assert_same_network(elemspark.load(lake, run=run_id), elemspark.fit(table, method="elementary"))
