"""A plan through a job: flags win, a misleading sample is replaced, and nothing that fits is refused."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import elemspark
from elemspark.sources import source
from tests.kinds import draw
from tests.profiling.test_rules import HOURS, N, carried, customers, is_chain, plain
from tests.samples import assert_same_network, noticed, precision_and_f1, slow, write

TABLE, TRUTH, _ = draw(["daily cycle", "entities", "factor", "skewed", "missing code"], N)


@pytest.fixture
def rng():
    return np.random.default_rng(2)


@pytest.fixture
def short_glance(monkeypatch):
    """A glance reads the first 600 rows of a table that has over 6,000."""
    monkeypatch.setattr(source, "_MOST_GLANCE_ROWS", 600)
    monkeypatch.setattr(source, "_MOST_WHOLE_ROWS", 6000)


def topics(network, origin="profile"):
    return {made.topic for made in network.fitted_plan.decisions if made.origin == origin}


@pytest.mark.parametrize(
    ("topic", "value"),
    [("time", "none"), ("entity", "none"), ("transform", "none"), ("factors", 0), ("missing_codes", "none")],
)
def test_a_flag_turns_its_decision_off(topic, value):
    assert topic in topics(elemspark.fit(TABLE)) - topics(elemspark.fit(TABLE, **{topic: value}))


def test_a_flag_wins_and_the_rest_is_still_planned():
    network = elemspark.fit(TABLE, time="ts", missing_codes="v0=-5", factors=2)
    rows = network.plan.set_index(["name", "decision", "value"]).origin
    assert (rows["ts", "role", "time"], rows["account", "role", "entity"]) == ("flag", "profile")
    assert network.fitted_plan.codes["v0"] == {"-5"} and network.fitted_plan.codes["v1"] == {"-999"}
    assert network.run["n_factors"] == 2 and network.plan.reason.str.len().all()


@pytest.mark.parametrize("settings", [{"plan": "off"}, {"method": "elementary"}])
def test_the_values_can_be_taken_as_they_are(settings):
    network = elemspark.fit(TABLE, **settings)
    assert network.plan.empty and "plan" not in network.nodes.status.tolist()
    assert network.nodes.set_index("name")["mean"]["v0"] == pytest.approx(np.mean(TABLE["v0"]))


@pytest.mark.parametrize("where", ["v19 > -50", *slow(None)])
def test_a_long_tables_plan_is_the_same_on_each_engine(way, where, short_glance, tmp_path):
    table = draw(["walk", "skewed", "missing code"], 8000)[0]
    for part in range(2):
        write(table.slice(4000 * part, 4000), tmp_path / f"{part}.parquet", row_group_size=1000)
    here, there = (elemspark.fit(tmp_path, where=where, **how) for how in ({"engine": "local"}, way))
    assert {"time", "transform", "missing_codes"} <= topics(there)
    if not (where and way.get("reader")):  # which has only Spark's first rows
        assert (here.tables["plan"], here.tables["quantiles"]) == (
            there.tables["plan"],
            there.tables["quantiles"],
        )


@pytest.mark.slow
def test_a_dataframe_is_planned_and_scored_in_its_order(spark):
    frame = TABLE.to_pandas()
    network = elemspark.fit(rows := spark.createDataFrame(frame))
    assert network.tables["plan"] == elemspark.fit(frame).tables["plan"]
    np.testing.assert_allclose(network.score(rows).toPandas().score, network.score(frame).score)


def late(rng, change):
    frame = plain(rng, 20_000)
    return pd.concat([frame[:5000], change(frame[5000:].copy())], ignore_index=True)


def with_cells(frame, value, share):
    return frame.mask(np.random.default_rng(0).random(frame.shape) < share, value)


LATE = {
    "a code": lambda frame: with_cells(frame, -999, 0.01),
    "a rare code": lambda frame: with_cells(frame, -9999, 0.0001),
    "rare wild cells": lambda frame: with_cells(frame, 1e5 * frame, 0.0002),
    "a drift": lambda frame: frame + np.random.default_rng(0).normal(size=(30, 6)).repeat(500, axis=0),
}


@pytest.mark.parametrize("case", LATE)
def test_what_the_first_rows_lack_is_planned_after_the_scan(rng, case, short_glance):
    frame = late(rng, LATE[case])
    network = elemspark.fit(frame, fdr=0.001)
    assert is_chain(network) and len(network.plan) and elemspark.fit(frame[:5000]).plan.empty


def test_a_second_host_and_a_late_spelling_are_planned_again(rng, short_glance, engine, tmp_path):
    hosts = [(carried(rng) + 9 * rng.normal(size=6)).assign(at=HOURS, host=name) for name in "abc"]
    network = elemspark.fit(
        write(pd.concat(hosts, ignore_index=True), tmp_path / "t.parquet"), fdr=0.001, engine=engine
    )
    assert (network.fitted_plan.time, network.fitted_plan.entity) == ("at", "host") and is_chain(network)
    levels = np.append(rng.choice(["east", "west"], 8990), ["West"] * 10)
    assert len(elemspark.fit(plain(rng, 9000).assign(side=levels)).levels) == 2


def test_a_clean_long_table_is_read_once(rng, short_glance, monkeypatch):
    monkeypatch.setattr("elemspark.jobs.planning.excerpt_of", lambda *_: pytest.fail("It looked again."))
    assert is_chain(elemspark.fit(np.exp(plain(rng, 20_000)), fdr=0.001))


def test_repeated_times_are_averaged_and_each_row_is_still_scored(rng):
    frame = carried(rng).assign(at=HOURS)
    frame = pd.concat([frame, frame[100:130]]).sample(frac=1, random_state=0)
    network = elemspark.fit(frame, fdr=0.001)
    assert str(network.fitted_plan.every) == "1h" and is_chain(network)
    scores = network.score(frame)
    assert scores.index.equals(frame.index) and scores.score.notna().all()


@pytest.mark.parametrize("settings", [{"solver": "tiles"}, {"memory": 3e-6}])
def test_a_series_that_cannot_be_held_is_fitted_as_rows_and_says_so(rng, settings):
    network = elemspark.fit(carried(rng).assign(at=HOURS), fdr=0.001, **settings)
    assert ("at", "time") in set(
        network.plan.query("decision == 'skipped'")[["name", "value"]].itertuples(False, None)
    )
    assert is_chain(network) and network.leads.empty


def test_an_entity_that_tiles_cannot_take_out_still_guards_the_tests(rng):
    frame, who = customers(rng)
    network = elemspark.fit(frame.assign(k=[f"c{one}" for one in who]), solver="tiles")
    assert network.fitted_plan.cluster == "k" and network.run["n_effective"] < 500


@pytest.mark.parametrize("seed", range(30))
def test_any_odd_table_that_fits_without_a_plan_fits_with_one(seed):
    rng = np.random.default_rng(seed)
    n = int(rng.choice([20, 25, 60, 600]))
    makers = [
        lambda: rng.normal(size=n).cumsum(),
        lambda: np.exp(3 * rng.normal(size=n)),
        lambda: rng.integers(rng.integers(1, 30), size=n),
        lambda: np.arange(n) // rng.integers(1, 9) + rng.choice([0, 1990, 1.7e9]),
        lambda: rng.random(n) < rng.random(),
        lambda: rng.choice(["a", "A", "no", "2026-01-05", "7"][: rng.integers(1, 6)], n),
        lambda: np.datetime64("2026-01-05") + np.arange(n) // rng.integers(1, 4),
        lambda: np.where(rng.random(n) < 0.1, -999, rng.random(n)),
    ]
    columns = {"y": rng.normal(size=n).cumsum()}
    for name in rng.choice(
        ["t", "id", "a_1", "a_2", "b", "year", "c", "d"], rng.integers(1, 8), replace=False
    ):
        columns[str(name)] = pa.array(
            makers[rng.integers(len(makers))](), mask=rng.random(n) < rng.choice([0, 0, 0.1, 0.9, 1])
        )
    table = pa.table(columns)
    assert len(elemspark.fit(table).score(table)) == n == elemspark.fit(table, plan="off").run["n_rows"]


def days(table, count):
    return [table.slice(day * len(table) // count, len(table) // count) for day in range(count)]


def test_later_slices_inherit_the_first_ones_plan(tmp_path):
    for day, part in enumerate(days(draw(["daily cycle", "skewed"], 6000)[0], 3), 1):
        elemspark.summarize(part, tmp_path, as_of=f"2026-01-0{day}")
    network = elemspark.fit(stats=tmp_path, fdr=0.01)
    assert precision_and_f1(network, draw(["daily cycle"], 6000)[1])[1] > 0.94
    assert {"time", "transform"} <= topics(
        elemspark.fit(stats=tmp_path, as_of="2026-01-03", window=1), "inherited"
    )
    assert not noticed(network, "beyond_knots")


def test_a_later_slice_adds_its_own_codes_and_a_replaced_one_plans_afresh(rng, tmp_path):
    elemspark.summarize(np.exp(plain(rng)), tmp_path, as_of="2026-01-01")
    elemspark.summarize(plain(rng), tmp_path, as_of="2026-01-01")
    elemspark.summarize(with_cells(plain(rng), -999, 0.01), tmp_path, as_of="2026-01-02")
    network = elemspark.fit(stats=tmp_path, fdr=0.001)
    assert is_chain(network) and not network.fitted_plan.bent


@pytest.mark.parametrize("saved", [False, True])
def test_a_diff_reads_both_sides_under_one_plan(rng, saved, tmp_path):
    before, after = (np.sinh(2 * plain(rng)) for _ in range(2))
    after["v5"] = np.sinh(2 * rng.normal(size=N))
    if saved:
        elemspark.summarize(before, before := tmp_path)
    changes = elemspark.diff(before, with_cells(after, -9999, 0.01), fdr=0.001)
    assert list(zip(changes.edges.source, changes.edges.target, strict=True))[:1] == [("v4", "v5")]
    assert set(changes.edges.source) <= {"v3", "v4"}  # whose edge grows once v5 no longer shares v4


def test_other_units_change_nothing_and_a_side_without_the_time_is_compared(rng):
    frame = np.sinh(2 * plain(rng))
    assert elemspark.diff(frame, 100 * np.sinh(2 * plain(rng)) + 7, fdr=0.001).edges.empty
    changes = elemspark.diff(carried(rng).assign(at=HOURS), carried(rng), fdr=0.001)
    assert changes.edges.empty and "skipped" in set(changes.plan.decision)


def test_a_saved_model_reads_rows_as_it_did(tmp_path):
    network = elemspark.fit(TABLE)
    network.save(tmp_path)
    loaded = elemspark.load(tmp_path)
    assert_same_network(loaded, network)
    assert precision_and_f1(loaded, TRUTH)[1] > 0.85 and loaded.plan.equals(network.plan)
    np.testing.assert_array_equal(loaded.score(TABLE).score, network.score(TABLE).score)
