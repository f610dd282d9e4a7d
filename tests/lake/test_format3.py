"""Format 3 as it was stored, in every table, still opens and means the same."""

import json
import shutil

import pandas as pd
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.lake.following.stored_ledger import Ledgers
from elemspark.lake.runs import Lake
from elemspark.lake.slices import Slices
from elemspark.ml import NetworkEstimator, NetworkModel
from elemspark.util.files import locate
from tests.samples import ROOT, assert_same_network, weights

HERE = ROOT / "tests/format3"
# What version 0.3.0 gave when it stored them. The diff negates x3 of `rows`.
EXPECTED = json.loads((HERE / "expected.json").read_text())
RUNS = [name for name, about in EXPECTED.items() if "score" in about]


def stored(name):
    return elemspark.load(HERE / "lake", run=EXPECTED[name]["run"])


def rows_of(about):
    return pd.read_parquet(HERE / f"{about['table']}.parquet")


@pytest.mark.parametrize(
    ("store", "folders"),
    [(Lake, ["lake", "updated"]), (Slices, ["stats/*"]), (Ledgers, ["updated/_update/progress"])],
)
def test_the_fixtures_have_rows_in_every_table_and_no_column_is_gone(store, folders):
    for table, schema in {**store.schemas, store.record_folder: store.record_schema}.items():
        paths = [path for folder in folders for path in HERE.glob(f"{folder}/{table}/**/*.parquet")]
        files = [pq.ParquetFile(path) for path in paths]
        assert any(file.metadata.num_rows for file in files), table
        assert files and all(set(file.schema_arrow.names) <= set(schema.names) for file in files), table


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_scores_as_it_did(name):
    network, expected = stored(name), EXPECTED[name]
    scores = network.score(rows_of(expected))
    assert (network.run["format_version"], len(network.edges)) == (3, expected["n_edges"])
    assert (
        scores.score.sum() == pytest.approx(expected["score"]) and scores.alarm.sum() == expected["n_alarms"]
    )


def test_a_stored_diff_has_the_edge_whose_sign_was_turned():
    edge = stored("diff").edges.iloc[0]
    assert (edge.source, edge.target) == ("x2", "x3") and edge.weight_after == pytest.approx(
        -edge.weight_before
    )


@pytest.mark.parametrize("name", EXPECTED["slices"])
def test_stored_statistics_give_the_network_that_they_gave_and_take_a_new_slice(name, tmp_path):
    about, stats = EXPECTED["slices"][name], shutil.copytree(HERE / "stats" / name, tmp_path / "stats")
    network = elemspark.fit(stats=stats)
    expected = {(source, target): weight for source, target, weight in about["edges"]}
    assert weights(network) == pytest.approx(expected, abs=1e-5)
    elemspark.summarize(rows_of(about)[:200], stats, as_of="2026-03-02", **about["settings"])
    assert elemspark.fit(stats=stats).run["n_rows"] == network.run["n_rows"] + 200


def test_what_an_update_stored_opens_and_the_next_night_follows(tmp_path):
    """The copied files are new to the ledger, so their sums must replace the stored ones."""
    lake, events = (shutil.copytree(HERE / name, tmp_path / name) for name in ("updated", "events"))
    ledgers, before = Ledgers(*locate(str(lake / "_update/progress"))), elemspark.load(lake)
    ledger = ledgers.load(ledgers.records()[-1])
    assert sum(len(lot.files) for lot in ledger.lots) == 2 and ledger.plan.time == "at"
    assert before.episodes.variables[0][0] == "v3"
    after = elemspark.update(events, lake, as_of="2026-01-29", engine="local")
    assert after.run["n_rows"] == before.run["n_rows"] and weights(after).keys() == weights(before).keys()


@pytest.mark.parametrize("session", ["classic", "connect"])
def test_a_stored_stage_opens_whichever_session_saved_it(spark, session):
    model = NetworkModel.load(str(HERE / "ml" / session))
    assert_same_network(model.network, stored("planned"))
    assert model.getOrDefault("alarm_rate") == 0.05


def test_a_stored_estimator_keeps_its_settings(spark):
    estimator = NetworkEstimator.load(str(HERE / "ml/estimator"))
    assert [estimator.getOrDefault(name) for name in ("fdr", "exclude", "directions")] == [
        0.01,
        ["weight"],
        True,
    ]
