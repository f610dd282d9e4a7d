"""Writes these fixtures: `python -m tests.format2.write`. Once format 2 is released, never run it again."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

import numpy as np

import elemspark
from elemspark.engines.spark import stages
from elemspark.engines.spark.session import start
from elemspark.ml import NetworkModel
from tests.samples import planted
from tests.series.tables import planted_series

HERE = Path(__file__).parent

# Each is the table that it reads, and its settings.
RUNS = {
    "mixed": ("rows", {"by": "shop"}),
    "hidden": ("rows", {"factors": 1, "adjust": "shop"}),
    "ranked": ("rows", {"transform": "rank", "columns": "x0,x2,x4"}),
    "series": ("series", {"time": "t", "entity": "host"}),
}
SLICES = {name: RUNS[name] for name in ("mixed", "ranked", "series")}


def main():
    rows = planted(kind="mixed", p=6, n=400)[0].to_pandas().assign(shop=["north", "south"] * 200)
    rows[["x0", "x2", "x4"]] += np.random.default_rng(1).normal(size=(len(rows), 1))
    series = planted_series(p=4, n=800, n_entities=2)[0]
    tables = {"rows": rows, "series": series.assign(x0=series.x0 + 4 * (series.t.dt.hour > 11))}
    for folder in ("lake", "stats", "ml"):
        shutil.rmtree(HERE / folder, ignore_errors=True)
    for name, table in tables.items():
        table.to_parquet(HERE / f"{name}.parquet")
    for name, (table, settings) in SLICES.items():
        elemspark.summarize(tables[table], HERE / "stats" / name, keep_sample=True, **settings)
    expected = {}
    for name, (table, settings) in RUNS.items():
        network = elemspark.fit(tables[table], **settings)
        expected[name] = {
            "run": network.save(HERE / "lake"),
            "score": network.score(tables[table]).score.sum(),
        }
    changed = rows.assign(x0=-rows.x0)
    expected["diff"] = {"run": elemspark.diff(rows, changed, exclude="shop").save(HERE / "lake")}
    (HERE / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")

    start()
    stage = NetworkModel(elemspark.load(HERE / "lake", run=expected["ranked"]["run"]))
    stage.save(str(HERE / "ml/classic"))
    with patch.object(stages, "context", return_value=None):
        stage.save(str(HERE / "ml/connect"))
    for hidden in HERE.rglob(".*.crc"):
        hidden.unlink()


if __name__ == "__main__":
    main()
