"""Format 2 as it was stored, in every table, still opens and means the same."""

import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slices
from elemspark.ml import NetworkModel
from tests.samples import ROOT, assert_same_network

HERE = ROOT / "tests/format2"
# Each stored run: the table that it read, and its settings. The diff negates x0 of `rows`.
RUNS = {
    "mixed": ("rows", {"by": "shop"}),
    "hidden": ("rows", {"factors": 1, "adjust": "shop"}),
    "ranked": ("rows", {"transform": "rank", "columns": "x0,x2,x4"}),
    "series": ("series", {"time": "t", "entity": "host"}),
}
SLICES = {name: RUNS[name] for name in ("mixed", "ranked", "series")}
EXPECTED = json.loads((HERE / "expected.json").read_text())


def stored(name):
    return elemspark.load(HERE / "lake", run=EXPECTED[name]["run"])


@pytest.mark.parametrize(("store", "pattern"), [(Lake, "lake"), (Slices, "stats/*")])
def test_the_fixtures_have_rows_in_every_table_and_no_column_is_gone(store, pattern):
    for table, schema in {**store.schemas, store.record_folder: store.record_schema}.items():
        if table in ("plan", "entities", "folds", "arrows", "calibration", "thresholds", "episodes"):
            continue
        files = [pq.ParquetFile(path) for path in HERE.glob(f"{pattern}/{table}/**/*.parquet")]
        assert any(file.metadata.num_rows for file in files), table
        assert all(set(file.schema_arrow.names) <= set(schema.names) for file in files), table


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_scores_as_it_did(name):
    scores = stored(name).score(pd.read_parquet(HERE / f"{RUNS[name][0]}.parquet"))
    assert scores.score.sum() == pytest.approx(EXPECTED[name]["score"])


def test_a_stored_diff_has_the_edges_whose_sign_was_turned():
    edges = stored("diff").edges
    assert len(edges) and (edges.source == "x0").all()
    assert edges.weight_after.abs().tolist() == pytest.approx(edges.weight_before.abs().tolist(), abs=0.01)


@pytest.mark.parametrize("name", SLICES)
def test_stored_statistics_give_the_network_of_their_rows(name):
    table, settings = SLICES[name]
    expected = elemspark.fit(pd.read_parquet(HERE / f"{table}.parquet"), **settings)
    assert_same_network(elemspark.fit(stats=HERE / "stats" / name), expected, 1e-5)


@pytest.mark.parametrize("session", ["classic", "connect"])
def test_a_stored_stage_opens_whichever_session_saved_it(spark, session):
    assert_same_network(NetworkModel.load(str(HERE / "ml" / session)).network, stored("ranked"))
