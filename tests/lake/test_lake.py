import json
import os
import re
import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone

import duckdb
import pytest
from pyarrow import fs
from pyspark.errors import AnalysisException

import elemspark
from elemspark.lake import store
from elemspark.lake.runs import Lake
from elemspark.model.model import Model
from elemspark.util.files import ArrowFiles, locate
from tests.samples import ROOT, planted, write


def publish(lake, day, p=8):
    return elemspark.fit(planted(kind="mixed", p=p, n=3000)[0], fdr=1e-4, as_of=f"2026-03-{day:02}").save(
        lake
    )


def query(cli, lake, sql, *flags):
    return json.loads(cli("sql", lake, sql, "--format", "json", *flags).out)


def duckdb_views(cli, lake):
    connection = duckdb.connect()
    connection.execute(cli("sql", lake, "--views", "duckdb").out)
    return connection


def test_a_backfill_does_not_become_current(cli, tmp_path):
    _, current, old = publish(tmp_path, 2), publish(tmp_path, 2, p=6), publish(tmp_path, 1, p=4)
    sql = "SELECT run_id, count(*) AS n FROM nodes GROUP BY 1"
    assert query(cli, tmp_path, sql) == [{"run_id": current, "n": 6}]
    assert (
        query(cli, tmp_path, sql, "--as-of", "2026-03-01")
        == query(cli, tmp_path, sql, "--run", old)
        == [{"run_id": old, "n": 4}]
    )
    assert query(cli, tmp_path, "SELECT count(*) AS n FROM all_nodes") == [{"n": 18}]
    assert duckdb_views(cli, tmp_path).sql(sql).fetchall() == [(current, 6)]
    assert "The tables are" in cli("sql", tmp_path, "SELECT * FROM egdes", expect=2).err


def test_spark_views_of_a_second_lake_show_it_alone_and_spare_a_table_of_the_users(spark, cli, tmp_path):
    def make_views(lake):
        for statement in cli("sql", tmp_path / lake, "--views", "spark").out.splitlines():
            spark.sql(statement)

    runs = {lake: publish(tmp_path / lake, 1, p=p) for lake, p in {"first": 4, "second": 6}.items()}
    spark.sql("CREATE DATABASE two_lakes")
    spark.sql("USE two_lakes")
    try:
        spark.range(3).write.saveAsTable("all_runs")
        with pytest.raises(AnalysisException):
            make_views("first")
        assert spark.table("all_runs").count() == 3
        spark.sql("DROP TABLE all_runs")
        for lake in ("first", "second", "first"):
            make_views(lake)
            assert {row.run_id for row in spark.table("nodes").collect()} == {runs[lake]}
    finally:
        spark.sql("USE default")


def test_spark_catalog_views_show_the_current_run(spark, cli, tmp_path):
    lake = tmp_path / "o'brien"
    spark.sql("CREATE DATABASE network")
    spark.sql("USE network")
    for day, p in ((1, 4), (2, 6)):
        publish(lake, day, p)
        for statement in cli("sql", lake, "--views", "spark").out.splitlines():
            spark.sql(statement)
    counts = [spark.table(name).count() for name in ("nodes", "all_nodes", "runs")]
    spark.sql("USE default")
    assert counts == [6, 10, 1]


def test_the_cookbook_answers_its_questions(cli, tmp_path):
    publish(tmp_path, 1, p=4)
    publish(tmp_path, 2, p=5)
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.DOTALL)
    neighbours, hubs, levels, changed = (query(cli, tmp_path, sql) for sql in queries[:4])
    assert {row["neighbour"] for row in neighbours} == {"x0", "x2"}
    assert [row["degree"] for row in hubs] == [2, 2, 2, 1, 1]
    assert levels[0]["target_level"] == "v2"
    assert [(row["source"], row["target"], row["change"]) for row in changed] == [("x3", "x4", "appeared")]


@dataclass(frozen=True)
class Dying(ArrowFiles):
    """Real files, in a process that stops for good after some moves and cleans up nothing."""

    moves_left: list = field(default_factory=list)

    def move(self, source, target):
        self.moves_left.pop()
        super().move(source, target)

    def delete(self, path):
        pass


@pytest.mark.parametrize("moves", range(7))
def test_a_crash_at_any_move_changes_nothing_and_prune_clears_it(cli, tmp_path, moves):
    first = publish(tmp_path, 1)
    network = elemspark.fit(planted(p=5)[0])
    dying = Lake(Dying(fs.LocalFileSystem(), moves_left=[None] * moves), str(tmp_path))
    with pytest.raises(IndexError), dying.attempt() as attempt:
        attempt.commit(network.tables, dict(network.run))
    assert query(cli, tmp_path, "SELECT DISTINCT run_id FROM all_edges") == [{"run_id": first}]
    assert duckdb_views(cli, tmp_path).sql("SELECT DISTINCT run_id FROM all_edges").fetchall() == [(first,)]
    assert "0 abandoned" in cli("prune", tmp_path, "--keep", 1).out
    assert "1 abandoned" in cli("prune", tmp_path, "--keep", 1, "--grace", 0).out
    assert not list(tmp_path.rglob(f"*{attempt.id}*"))


def test_prune_keeps_the_latest_and_spares_a_run_in_progress(cli, tmp_path):
    kept = [publish(tmp_path, 3), publish(tmp_path, 2)]
    dropped, network = publish(tmp_path, 1), elemspark.load(tmp_path)
    with Lake(*locate(str(tmp_path))).attempt() as attempt:
        cli("prune", tmp_path, "--keep", 2)
        attempt.commit(network.tables, dict(network.run))
    assert {row["run_id"] for row in query(cli, tmp_path, "SELECT run_id FROM all_edges")} == {
        *kept,
        attempt.id,
    }
    assert not list(tmp_path.rglob(f"*{dropped}*"))


def test_an_attempt_that_was_pruned_does_not_commit(cli, tmp_path):
    first, network = publish(tmp_path, 1), elemspark.load(tmp_path)
    with (
        pytest.raises(elemspark.InputError, match="longer --grace"),
        Lake(*locate(str(tmp_path))).attempt() as attempt,
    ):
        cli("prune", tmp_path, "--keep", 1, "--grace", 0)
        attempt.commit(network.tables, dict(network.run))
    assert [path.stem for path in (tmp_path / "runs").iterdir()] == [first]


def test_a_live_attempt_keeps_writing(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "HEARTBEAT_SECONDS", 0.01)
    with Lake(*locate(str(tmp_path))).attempt():
        assert any(time.sleep(0.01) or list(tmp_path.glob("_staging/*/_alive")) for _ in range(3000))


def test_all_that_a_record_stands_for_is_on_the_disk_before_the_record_appears(tmp_path, monkeypatch):
    synced, at_commit, fsync, move = set(), set(), os.fsync, ArrowFiles.move

    def syncing(descriptor):
        synced.add(os.fstat(descriptor).st_ino)
        fsync(descriptor)

    def moving(files, source, target):
        if "/runs/" in target:
            at_commit.update(synced)
        move(files, source, target)

    monkeypatch.setattr(os, "fsync", syncing)
    monkeypatch.setattr(ArrowFiles, "move", moving)
    publish(lake := tmp_path / "lake", 1)
    inodes = {path: path.stat().st_ino for path in [lake, *lake.rglob("*")] if path.name != "_staging"}
    assert [path.name for path, inode in inodes.items() if inode not in at_commit] == ["runs"]
    assert {inodes[lake / "runs"], tmp_path.stat().st_ino} <= synced


@pytest.mark.parametrize("cleaner", ["fit", "prune"])
def test_an_empty_record_is_a_run_that_never_committed(cli, tmp_path, cleaner):
    first, cut = publish(tmp_path, 1), publish(tmp_path, 2)
    (tmp_path / f"runs/{cut}.parquet").write_bytes(b"")
    assert query(cli, tmp_path, "SELECT DISTINCT run_id FROM all_edges") == [{"run_id": first}]
    if cleaner == "fit":
        first = publish(tmp_path, 1)
    else:
        assert "1 abandoned" in cli("prune", tmp_path, "--keep", 1, "--grace", 0).out
    assert duckdb_views(cli, tmp_path).sql("SELECT run_id FROM runs").fetchall() == [(first,)]


def test_a_time_far_ahead_is_refused_by_every_command_that_writes(cli, tmp_path):
    rows, now = write(planted()[0], tmp_path / "t.parquet"), datetime.now(timezone.utc)
    for command in (["fit", rows], ["summarize", rows], ["diff", "--before", rows, "--after", rows]):
        line = [*command, "--out", tmp_path / command[0], "--engine", "local", "--as-of"]
        assert "days ahead" in cli(*line, (now + timedelta(hours=49)).isoformat(), expect=2).err
        assert not (tmp_path / command[0]).exists()
        cli(*line, (now + timedelta(hours=47)).isoformat())


def test_a_misdated_run_is_not_current_and_costs_no_real_run_its_place(cli, tmp_path):
    publish(tmp_path, 1)
    network = elemspark.load(tmp_path)
    ahead = datetime.now(timezone.utc) + timedelta(days=365)
    typo = Lake(*locate(str(tmp_path))).publish(Model(network.tables, {**network.run, "as_of": ahead}))
    real = publish(tmp_path, 2)
    assert elemspark.load(tmp_path).run["run_id"] == real
    assert duckdb_views(cli, tmp_path).sql("SELECT run_id FROM runs").fetchall() == [(real,)]
    assert typo in cli("prune", tmp_path, "--keep", 1).err
    assert {path.stem for path in (tmp_path / "runs").iterdir()} == {real, typo}
