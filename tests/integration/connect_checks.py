"""Run by test_connect.py, with pyspark-client for Spark.

The client and the server work in different folders, so OWN is one name for two places, as on two machines.
Only the tests' own set-up uses the server's real folder.
"""

import gzip
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import pandas as pd
import pytest
from pyspark.ml import Pipeline, PipelineModel
from pyspark.sql import SparkSession

import elemspark
from elemspark.cli import main
from elemspark.ml import NetworkEstimator, NetworkModel
from tests.samples import ROOT, assert_same_network, notice_of, noticed, planted, write
from tests.series.tables import assert_same_series, planted_series

OWN, SERVER = "/proc/self/cwd", Path(os.environ["SERVER_FOLDER"])
ROWS = planted(n=2000)[0]
EXPECTED = elemspark.fit(ROWS)


@pytest.fixture(scope="module", autouse=True)
def spark():
    assert not find_spec("py4j")
    write(ROWS, SERVER / "t.parquet")
    return SparkSession.builder.getOrCreate()


def test_a_disk_that_both_see_is_read_directly_and_written_by_the_server(spark, tmp_path):
    path = write(ROWS, tmp_path / "t.parquet")
    assert main(["fit", str(path), "--out", f"{tmp_path}/lake", "--method", "elementary"]) == 0
    network = elemspark.load(tmp_path / "lake")
    assert network.run["reader"] == "direct"
    assert_same_network(network, elemspark.fit(ROWS, method="elementary"))
    assert main(["fit", str(path), "--out", f"{tmp_path}/none", "--where", "nonesuch > 1"]) == 2
    for form in ("parquet", "csv", "json"):
        frame = spark.read.parquet(str(path)).selectExpr("*", "'7d' AS span")
        frame.write.partitionBy("span").save(f"{tmp_path}/{form}", form, header=True)
        assert_same_network(elemspark.fit(tmp_path / form, where="span = '7d'"), EXPECTED)
    panel = planted_series(n_entities=4)[0]
    path = write(panel, tmp_path / "panel.parquet", coerce_timestamps="us")
    series = elemspark.fit(spark.read.parquet(str(path)).repartition(3), time="t", entity="host")
    assert_same_series(series, elemspark.fit(panel, time="t", entity="host"))
    series.save(tmp_path / "series")
    assert main(["score", str(path), "--model", f"{tmp_path}/series", "--out", f"{tmp_path}/steps"]) == 0
    assert len(pd.read_parquet(tmp_path / "steps")) == len(panel)


def test_what_is_written_arrives_on_the_client():
    assert main(["fit", f"{OWN}/t.parquet", "--out", f"{OWN}/lake", "--solver", "tiles"]) == 0
    assert_same_network(elemspark.load("lake"), EXPECTED, 1e-5)
    score = ["score", "t.parquet", "--model", "lake", "--keep", "x0"]
    assert main([*score, "--out", f"{OWN}/scores"]) == 0
    scores = pd.read_parquet("scores")
    assert scores.x0.tolist() == ROWS["x0"].to_pylist()
    assert scores.score.tolist() == pytest.approx(EXPECTED.score(ROWS).score.tolist(), rel=1e-3)
    assert main([*score, "--out", f"{OWN}/nothing", "--where", "x0 > 99"]) == 0
    assert pd.read_parquet("nothing").columns.tolist() == scores.columns.tolist()
    assert main(["simulate", "--out", f"{OWN}/made", "--rows", "300", "--variables", "4"]) == 0
    assert pd.read_parquet("made/data").shape == (300, 4)
    assert not [path for name in ("lake", "scores", "made") for path in (SERVER / name).rglob("*.*")]


def test_the_servers_files_are_known_by_their_form():
    (SERVER / "text é/span=7d").mkdir(parents=True)
    text = "Readings\n" + ROWS.to_pandas().to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    (SERVER / "text é/span=7d/a.csv.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    (SERVER / "text é/span=7d/b.csv").touch()
    network = elemspark.fit(f"{OWN}/text é", where="span = '7d'")
    assert_same_network(network, EXPECTED)
    assert (
        noticed(network, "empty_files")
        and "only the Spark Connect server" in notice_of(network, "general_reader").values["reason"]
    )
    ROWS.to_pandas().to_json(SERVER / "t.jsonl", orient="records", lines=True, double_precision=15)
    assert_same_network(elemspark.fit("t.json[^x]"), EXPECTED)
    assert elemspark.diff("t.jsonl", f"{OWN}/t.parquet").run["n_edges"] == 0


def test_rows_that_may_be_dead_are_not_read_from_the_server():
    write(ROWS, SERVER / "db/delta/day=1/a.parquet")
    write(ROWS, SERVER / "db/delta/_delta_log/0.checkpoint.parquet")
    write(ROWS, SERVER / "bricks/part-0-tid-7-a.parquet")
    (SERVER / "bricks/_started_7").touch()
    write(ROWS, Path("mine.parquet"))
    for path, message in {
        "db/delta": "delta.*add the connector",
        "db/delta/day=1": "inside the delta table",
        "db/*/day=1": "inside the delta table",
        "bricks": "commit marks",
        "mine.parquet": "the Spark Connect server does not see it",
        "nonesuch": "Nothing exists",
    }.items():
        with pytest.raises(elemspark.InputError, match=message):
            elemspark.fit(f"{OWN}/{path}")
    assert_same_network(elemspark.fit("mine.parquet", engine="local"), EXPECTED)


def test_pipelines_are_saved_on_the_server_and_load_from_it(spark):
    frame = spark.read.parquet("t.parquet")
    pipeline = Pipeline(stages=[NetworkEstimator(fdr=0.01)])
    pipeline.save(f"{OWN}/pipeline")
    model = Pipeline.load(f"{OWN}/pipeline").fit(frame)
    model.save(f"{OWN}/model")
    loaded = PipelineModel.load(f"{OWN}/model")
    assert_same_network(loaded.stages[0].network, elemspark.fit(ROWS, fdr=0.01))
    assert loaded.transform(frame).count() == len(ROWS) and not Path("model").exists()
    for network in (loaded.stages[0].network, EXPECTED):
        NetworkModel(network).write().overwrite().save("stage")
    assert_same_network(NetworkModel.load("stage").network, EXPECTED)
    shutil.copytree(ROOT / "tests/format1_ml/model", SERVER / "old")
    rows = spark.read.parquet(str(ROOT / "tests/format1/rows.parquet"))
    assert PipelineModel.load(f"{OWN}/old").transform(rows).toPandas().score.sum() == pytest.approx(1141.1003)


def test_jobs_at_once_leave_the_session_as_it_was(spark):
    before, frame = spark.conf.getAll, spark.read.parquet("t.parquet")
    jobs = [
        {"transform": "rank"},
        {"transform": "curves", "adjust": "x0"},
        {"transform": "none", "factors": 1},
    ]
    with ThreadPoolExecutor(3) as pool:
        networks = list(pool.map(lambda settings: elemspark.fit(frame, **settings), jobs))
    assert spark.conf.getAll == before
    for network, settings in zip(networks, jobs, strict=True):
        assert_same_network(network, elemspark.fit(ROWS, **settings), 1e-5)


def test_a_session_that_refuses_its_settings(spark, monkeypatch):
    def refuse(*_):
        raise RuntimeError("[CONFIG_NOT_AVAILABLE] Configuration is not available.")

    for name in ("get", "set", "unset", "isModifiable"):
        monkeypatch.setattr(type(spark.conf), name, refuse)
    assert_same_network(elemspark.fit("t.parquet", where="x0 < 99"), EXPECTED)
    assert EXPECTED.score(spark.read.parquet("t.parquet")).count() == len(ROWS)


def test_a_thin_client_with_no_server_is_told_to_name_one(tmp_path):
    fit = [sys.executable, "-m", "elemspark", "fit", f"{OWN}/t.parquet", "--out", tmp_path, "--engine=spark"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("SPARK_")}
    assert "Give --master sc://" in subprocess.run(fit, env=env, capture_output=True, text=True).stderr
    subprocess.run([*fit, "--master", os.environ["SPARK_REMOTE"]], env=env, check=True)
    assert_same_network(elemspark.load(tmp_path), EXPECTED)
