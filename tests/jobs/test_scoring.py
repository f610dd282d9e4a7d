import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_approx_df_equality
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler

import elemspark
from elemspark.ml import NetworkEstimator
from tests.monitoring.test_scores import scores
from tests.samples import flags, planted, with_missing, write


def test_the_command_scores_rows_as_the_kernel_does(way, cli, tmp_path):
    frame = with_missing(planted(kind="mixed", n=900)[0], 0.05).to_pandas()
    network = elemspark.fit(frame, transform="rank")
    network.save(tmp_path / "lake")
    frame.loc[0, "x1"] = "unseen"
    frame.assign(**{"key.code": [f"{at:04}" for at in range(900)]}).iloc[:, ::-1].to_csv(
        tmp_path / "t.csv", index=False
    )
    command = (
        "score",
        tmp_path / "t.csv",
        "--model",
        tmp_path / "lake",
        "--out",
        tmp_path / "scores",
        "--keep",
        "key*",
        *flags(way),
    )
    cli(*command)
    found, (score, top) = pd.read_parquet(tmp_path / "scores").sort_values("key.code"), scores(network, frame)
    assert (
        list(found.columns) == ["key.code", "score", "top_variables", "top_shares", "alarm"]
        and found["key.code"][0] == "0000"
    )
    np.testing.assert_allclose(found.score, score)
    assert [list(names) for names in found.top_variables] == top and top[0][0] == "x1"
    assert "not empty" in cli(*command, expect=2).err
    frame.drop(columns="x2").to_parquet(tmp_path / "less.parquet")
    assert (
        "'x2'"
        in cli(
            "score",
            tmp_path / "less.parquet",
            "--model",
            tmp_path / "lake",
            "--out",
            tmp_path / "o",
            *flags(way),
            expect=2,
        ).err
    )


def test_a_pipeline_saves_and_loads_before_and_after_fitting(spark, tmp_path):
    pq.write_table(planted(kind="mixed", p=5)[0], tmp_path / "t.parquet")
    frame = spark.read.parquet(str(tmp_path / "t.parquet"))
    stages = [
        VectorAssembler(inputCols=["x0", "x2", "x4"], outputCol="v"),
        NetworkEstimator(columns="v,x1,x3", fdr=0.01, alarm_rate=0.2),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    model = Pipeline.load(str(tmp_path / "pipeline")).fit(frame)
    assert model.stages[1].network.variables == ["v[0]", "v[1]", "v[2]", "x1", "x3"]
    model.save(str(tmp_path / "model"))
    scored, again = model.transform(frame), PipelineModel.load(str(tmp_path / "model")).transform(frame)
    assert scored.columns == [*frame.columns, "v", "score", "top_variables", "top_shares", "alarm"]
    assert scored.first().v.toArray().tolist() == [frame.first()[name] for name in ("x0", "x2", "x4")]
    assert_approx_df_equality(scored.select("x0", "score"), again.select("x0", "score"), 1e-12)
    assert 0.1 < again.where("alarm").count() / frame.count() < 0.3


def test_a_table_in_memory_keeps_its_index_and_its_types():
    frame = planted(kind="mixed")[0].to_pandas().set_axis(range(1200, 0, -2))
    network = elemspark.fit(frame)
    scored = network.score(
        frame.assign(odd=1j, bin=pd.cut(frame.x0, 3)).rename(columns={"x2": "X2"}), keep=["bin", "odd"]
    )
    assert (
        list(scored.columns) == ["odd", "bin", "score", "top_variables", "top_shares", "alarm"]
        and scored.bin.dtype == "category"
    )
    assert scored.odd.eq(1j).all() and scored.index.equals(frame.index)
    np.testing.assert_allclose(scored.score, network.score(pa.table(frame)).score)
    np.testing.assert_allclose(network.score(frame, where="x0 > 0").score, scored.score[frame.x0 > 0])
    assert network.score(frame[:0]).empty
    with pytest.raises(elemspark.InputError, match="'fdr' does not apply"):
        network.score(frame, fdr=0.1)


def test_a_spark_frame_gives_a_frame_and_a_path_gives_pandas(spark, tmp_path):
    table = planted(kind="mixed")[0]
    network, path = elemspark.fit(table), write(table, tmp_path / "t.parquet")
    expected = network.score(table, keep="x0").sort_values("x0")
    frame = network.score(spark.read.parquet(str(path)), keep="x0")
    assert frame.columns == ["x0", "score", "top_variables", "top_shares", "alarm"]
    np.testing.assert_allclose([row.score for row in frame.sort("x0").collect()], expected.score)
    np.testing.assert_allclose(network.score(path, keep="x0").sort_values("x0").score, expected.score)


def test_no_rows_give_an_empty_table_of_scores(way, cli, tmp_path):
    table = planted()[0]
    elemspark.fit(table).save(tmp_path / "lake")
    empty = write(table.slice(0, 0), tmp_path / "t.parquet")
    cli("score", empty, "--model", tmp_path / "lake", "--out", tmp_path / "scores", *flags(way))
    scores = pq.read_table(tmp_path / "scores")
    assert (scores.column_names, len(scores)) == (["score", "top_variables", "top_shares", "alarm"], 0)
