import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from chispa import assert_approx_df_equality
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.feature import VectorAssembler

import elemspark
from elemspark.ml import NetworkEstimator
from tests.analysis.test_scores import scores
from tests.samples import planted, with_gaps


def test_the_command_scores_rows_as_the_kernel_does(spark, cli, tmp_path):
    frame = with_gaps(planted(kind="mixed", n=900)[0], 0.05).to_pandas()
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
    )
    cli(*command)
    found, (score, top) = pd.read_parquet(tmp_path / "scores").sort_values("key.code"), scores(network, frame)
    assert list(found.columns) == ["key.code", "score", "top_variables"] and found["key.code"][0] == "0000"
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
            expect=2,
        ).err
    )


def test_a_pipeline_saves_and_loads_before_and_after_fitting(spark, tmp_path):
    pq.write_table(planted(kind="mixed", p=5)[0], tmp_path / "t.parquet")
    frame = spark.read.parquet(str(tmp_path / "t.parquet"))
    stages = [
        VectorAssembler(inputCols=["x0", "x2", "x4"], outputCol="v"),
        NetworkEstimator(columns="v,x1,x3", fdr=0.01),
    ]
    Pipeline(stages=stages).save(str(tmp_path / "pipeline"))
    model = Pipeline.load(str(tmp_path / "pipeline")).fit(frame)
    assert model.stages[1].network.variables == ["v[0]", "v[1]", "v[2]", "x1", "x3"]
    model.save(str(tmp_path / "model"))
    scored, again = model.transform(frame), PipelineModel.load(str(tmp_path / "model")).transform(frame)
    assert scored.columns == [*frame.columns, "v", "score", "top_variables"]
    assert scored.first().v.toArray().tolist() == [frame.first()[name] for name in ("x0", "x2", "x4")]
    assert_approx_df_equality(scored.select("x0", "score"), again.select("x0", "score"), 1e-12)
