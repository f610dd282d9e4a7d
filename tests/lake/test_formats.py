"""What a released version stored, and the queries that were written against it, keep working."""

import hashlib
import re
import shutil
from collections import Counter

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline, PipelineModel

import elemspark
from elemspark.lake.runs import Lake
from elemspark.util.files import locate
from tests.lake.test_lake import duckdb_views, query
from tests.samples import ROOT, assert_same_network, files_in
from tests.series.tables import planted_series

FIXTURES = ROOT / "tests/format1"
FROZEN = {
    "format1": "d4db632f157b10b5",
    "format1_ml": "0c6d4e6e515e1695",
    "format2": "13fd31f41c10806c",
    "format3": "d53d37fd90e64a57",
}


@pytest.mark.parametrize("name", FROZEN)
def test_the_fixtures_are_frozen(name):
    """They stand for what users have stored. If this fails, restore them: a new format gets a new folder."""
    files = sorted((path.as_posix(), content) for path, content in files_in(ROOT / "tests" / name).items())
    digest = hashlib.sha256(b"".join(path.encode() + content for path, content in files))
    assert digest.hexdigest()[:16] == FROZEN[name]


def test_format_1_always_opens(cli, tmp_path):
    """The fixtures were written once, by version 0.1.0, and must never be written again."""
    lake = Lake(*locate(str(FIXTURES / "lake")))
    runs = lake.runs()
    assert [(run["kind"], run["method"]) for run in runs] == [
        ("fit", "elementary"),
        ("fit", "refit"),
        ("fit", "refit"),
        ("diff", "refit"),
    ]
    networks = [elemspark.load(lake.root, run=run["run_id"]) for run in runs]
    assert [len(network.edges) for network in networks] == [run["n_edges"] for run in runs]
    assert {name for name, table in networks[1].tables.items() if not len(table)} == {
        "leads",
        "arrows",
        "baselines",
        "loadings",
        "segments",
        "covariances",
        "entities",
        "calibration",
        "thresholds",
        "episodes",
    }
    cli("fit", "--stats", FIXTURES / "stats", "--out", tmp_path, "--max-levels", 3)
    assert_same_network(
        elemspark.load(tmp_path),
        elemspark.fit(pq.read_table(FIXTURES / "rows.parquet"), max_levels=3, sample=0),
    )


@pytest.mark.parametrize(("name", "records"), [("lake", "runs"), ("stats", "slices")])
def test_a_newer_format_is_refused(cli, tmp_path, name, records):
    folder = shutil.copytree(FIXTURES / name, tmp_path / name)
    path = next((folder / records).iterdir())
    pq.write_table(
        pq.read_table(path).drop_columns("format_version").append_column("format_version", pa.array([4])),
        path,
    )
    command = (
        ("sql", folder, "SELECT 1")
        if name == "lake"
        else ("fit", "--stats", folder, "--out", tmp_path / "out")
    )
    assert "format version 4" in cli(*command, expect=2).err


@pytest.fixture
def mixed_lake(tmp_path):
    """The four runs of format 1, and a later one of today's."""
    lake = shutil.copytree(FIXTURES / "lake", tmp_path / "lake")
    elemspark.fit(FIXTURES / "rows.parquet", engine="local", min_weight=0.9).save(lake)
    return lake


ENGINES = "SELECT format_version, engine, count(*) AS n FROM all_runs GROUP BY 1, 2 ORDER BY 1"


def test_a_lake_of_both_formats_answers_the_cookbook(cli, mixed_lake):
    views = duckdb_views(cli, mixed_lake)
    assert views.sql(ENGINES).fetchall() == [(1, None, 4), (3, "local", 1)]
    assert duckdb_views(cli, FIXTURES / "lake").sql(ENGINES).fetchall() == [(1, None, 4)]
    old = query(cli, mixed_lake, "SELECT run_id FROM all_runs WHERE method = 'refit' ORDER BY run_id")[0][
        "run_id"
    ]
    assert elemspark.load(mixed_lake, run=old).run["engine"] is None
    queries = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/cookbook.md").read_text(), re.DOTALL)
    for sql in [ENGINES, *queries]:
        assert Counter(tuple(row.values()) for row in query(cli, mixed_lake, sql)) == Counter(
            views.sql(sql).fetchall()
        )
    assert all(query(cli, mixed_lake, sql, "--run", old) for sql in queries[:3])
    assert {row["change"] for row in query(cli, mixed_lake, queries[3])} == {"vanished"}


def test_the_views_of_the_first_release_read_a_lake_of_both_formats(mixed_lake):
    released = f"SELECT * FROM read_parquet('{mixed_lake}/runs/*.parquet', hive_partitioning = false)"
    assert duckdb.sql(released).df().format_version.tolist() == [1, 1, 1, 1, 3]


def test_spark_views_follow_a_lake_from_format_1_to_both_formats(spark, cli, tmp_path):
    lake, (frame, series) = shutil.copytree(FIXTURES / "lake", tmp_path / "lake"), planted_series()

    def n_leads():
        for statement in cli("sql", lake, "--views", "spark").out.splitlines():
            spark.sql(statement)
        return spark.table("leads").count()

    spark.sql("CREATE DATABASE formats")
    spark.sql("USE formats")
    try:
        assert n_leads() == 0
        elemspark.fit(frame, time="t", engine="local").save(lake)
        assert n_leads() == len(series.leads)
        assert [tuple(row) for row in spark.sql(ENGINES).collect()] == [(1, None, 4), (3, "local", 1)]
        assert spark.table("all_edges").count() == sum(
            run.n_edges for run in spark.table("all_runs").collect()
        )
    finally:
        spark.sql("USE default")


def test_format_1_statistics_merge_with_new_ones(tmp_path):
    stats, rows = (
        shutil.copytree(FIXTURES / "stats", tmp_path / "stats"),
        pq.read_table(FIXTURES / "rows.parquet"),
    )
    elemspark.summarize(rows.slice(0, 300), stats, as_of="2020-01-01")
    assert_same_network(
        elemspark.fit(stats=stats), elemspark.fit(pa.concat_tables([rows, rows.slice(0, 300)]))
    )


@pytest.mark.parametrize("old", ["2026-01-0{} 00:00:00.000000", "2026-01-0{} 09:00:00.000000000+0900"])
def test_times_that_format_1_spelled_otherwise_are_the_same_levels(tmp_path, old):
    days = np.arange(300) % 3 + 1
    x = days + np.random.default_rng(0).normal(size=300)
    before = {"x": x, "day": [old.format(day) for day in days]}
    after = {"x": x, "day": pa.array([f"2026-01-0{day}" for day in days]).cast(pa.date32())}
    for day, rows in enumerate((before, after), 1):
        elemspark.summarize(rows, tmp_path, categorical="day", as_of=f"2026-03-0{day}")
    network = elemspark.fit(stats=tmp_path)
    assert network.levels["count"].tolist() == [200] * 3
    np.testing.assert_allclose(network.score(after).score, network.score(before).score)


def test_ml_pipelines_that_the_first_release_saved_still_fit_and_score(spark):
    """Both were saved by version 0.1.0, whose model gave these rows scores that sum to 1141.1003."""
    saved, rows = ROOT / "tests/format1_ml", spark.read.parquet(str(FIXTURES / "rows.parquet"))
    model = PipelineModel.load(str(saved / "model"))
    assert model.transform(rows).toPandas().score.sum() == pytest.approx(1141.1003)
    assert_same_network(
        Pipeline.load(str(saved / "pipeline")).fit(rows).stages[0].network, model.stages[0].network
    )
