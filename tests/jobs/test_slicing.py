"""A table that is split into days in one scan, and a stream that is saved batch by batch."""

import re

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.lake.slices import Slice, Slices
from elemspark.util.files import locate
from tests.lake.nights import chained, cut, day
from tests.samples import ROOT, assert_same_statistics, flags, statistics_of, weights, write

ROWS = chained(np.random.default_rng(0).standard_normal((2400, 5)))
ROWS["kind"] = np.random.default_rng(1).choice(list("aab"), 2400)
TIMES = day(0) + pd.to_timedelta(np.arange(2400) * 144, "s")  # 600 a day


def test_each_day_gets_the_sums_of_its_own_rows(cli, tmp_path, way):
    rows = ROWS.assign(ts=TIMES).sample(frac=1, random_state=0).reset_index(drop=True)
    path = write(rows, tmp_path / "rows.parquet", coerce_timestamps="us")
    assert (
        "4 slices" in cli("summarize", path, "--by-day", "ts", "--out", tmp_path / "stats", *flags(way)).out
    )
    store = Slices(*locate(str(tmp_path / "stats")))
    for i, record in enumerate(sorted(store.records(), key=lambda record: record["as_of"])):
        assert record["as_of"].date() == day(i).date()
        assert_same_statistics(Slice(store, record).summary().statistics, statistics_of(cut(ROWS, 4)[i]))
    elemspark.summarize(ROWS[:100], tmp_path / "stats", as_of=day(3))
    assert elemspark.fit(stats=tmp_path / "stats").run["n_rows"] == 1900


def test_the_days_of_a_series_lose_no_step_at_midnight(tmp_path, engine):
    rows = ROWS.drop(columns="kind").cumsum().assign(ts=TIMES)
    elemspark.summarize(rows, tmp_path, by_day="ts", time="ts", engine=engine)
    merged, once = elemspark.fit(stats=tmp_path), elemspark.fit(rows, time="ts")
    assert len(merged.run["slices"]) == 4 and merged.run["n_rows"] == once.run["n_rows"]
    assert weights(merged) == pytest.approx(weights(once), abs=1e-6)


@pytest.mark.slow
def test_the_recipe_for_a_stream_counts_a_replayed_batch_once(spark, tmp_path):
    [recipe] = re.findall(r"```python\n(.*?foreachBatch.*?)```", (ROOT / "docs/nightly.md").read_text(), re.S)
    recipe, n_rows = recipe.replace("s3a://lake", str(tmp_path)), []
    for i, rows in enumerate(cut(ROWS, 2)):
        path = write(rows, tmp_path / f"events/{i}.parquet")
        for _ in range(i + 1):
            events = spark.readStream.schema(spark.read.parquet(str(path)).schema).parquet(str(path.parent))
            exec(recipe, names := {"events": events})
            names["query"].awaitTermination()
            n_rows.append(elemspark.fit(stats=tmp_path / "stats").run["n_rows"])
            for commit in (tmp_path / "checkpoint/commits").glob("*1*"):  # so that Spark replays batch 1
                commit.unlink()
    assert n_rows == [1200, 2400, 2400]
    store = Slices(*locate(str(tmp_path / "stats")))
    assert (len(store.records()), len(store.current())) == (3, 2)
