"""Scores under a time, an entity or ranks see what a plain model sees."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.profiling.test_rules import HOURS, N, carried, plain
from tests.samples import write


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def hosts(rng, names, n_steps=200):
    levels = dict(zip("abcdefgh", 5 * np.random.default_rng(9).normal(size=(8, 6)), strict=True))
    parts = [(plain(rng, n_steps) + levels[name]).assign(host=name, t=range(n_steps)) for name in names]
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize("keys", [{"time": "t"}, {"exclude": "t"}])
def test_a_known_host_is_judged_by_its_fitted_mean_and_a_new_one_by_its_own(rng, keys, engine, tmp_path):
    network = elemspark.fit(
        write(hosts(rng, "abcdef"), tmp_path / "t.parquet"), entity="host", engine=engine, **keys
    )
    rows = hosts(rng, "abg")
    rows["v2"] += 6 * (rows.host == "b")
    means = (
        network.score(write(rows, tmp_path / "new.parquet"), engine=engine).score.groupby(rows.host).mean()
    )
    assert means.to_dict() == pytest.approx({"a": 3, "b": means["b"], "g": 3}, rel=0.2) and means["b"] > 30
    latest = network.score(rows.groupby("host").tail(1)).score
    assert latest.notna().all() and latest.argmax() == 1


def test_means_are_stored_under_a_salt_and_only_for_enough_rows(rng):
    frame = pd.concat([hosts(rng, "ab"), hosts(rng, "c", 9)])
    first, second = (
        elemspark.fit(frame, entity="host", exclude="t").tables["entities"].to_pandas() for _ in range(2)
    )
    assert first.key.nunique() == 2 and set(first.key).isdisjoint(second.key)
    expected = frame.groupby("host").v0.mean()[["a", "b"]]
    assert sorted(first.query("name == 'v0'")["mean"]) == pytest.approx(sorted(expected))


@pytest.mark.parametrize("settings", [{"transform": "rank"}, {}])
def test_a_value_beyond_the_knots_counts_as_far_as_it_is(rng, settings):
    frame = np.sinh(2 * plain(rng))
    network = elemspark.fit(frame, **settings)
    scores = network.score(
        pd.concat([0 * frame[:1] + frame.max() * far for far in (1, 10, 1000)])
    ).score.to_numpy()
    assert network.fitted_plan.knots and (scores[1:] > 5 * scores[:-1]).all()


@pytest.mark.parametrize("goes_on", [False, True])
def test_a_trend_may_stop_or_go_on(rng, goes_on):
    def rows(start):
        t = start + np.arange(500)
        return plain(rng, 500).assign(
            t=t, memory=rng.normal(size=500) + np.minimum(t, np.inf if goes_on else 500) / 20
        )

    assert elemspark.fit(rows(0), time="t").score(rows(600)).score.median() < 5


def test_a_lasting_shift_of_a_slow_series_stays_an_alarm(rng):
    frame = carried(rng, carry=0.98).assign(at=HOURS)
    network = elemspark.fit(frame)
    limit = network.score(frame).score.quantile(0.99)
    assert (network.score(frame.assign(v2=frame.v2 + 12 * frame.v2.std())).score > limit).mean() > 0.99


def test_a_flat_gauges_tiny_move_is_an_alarm_but_does_not_lead(rng):
    frame = carried(rng).assign(at=HOURS, memory=1e9 + 4096 * (rng.random(N) < 0.02).cumsum() % 40_000)
    network = elemspark.fit(frame)
    moved = frame[:100].assign(memory=1e9 + 1e6)
    assert (network.score(moved).score > network.score(frame).score.quantile(0.99)).all()
    assert {top[0] for top in network.score(moved.assign(v0=100)).top_variables} <= {"v0", "v1"}


def test_a_table_without_the_time_is_scored_in_order_or_row_by_row(rng):
    frame = carried(rng).assign(at=HOURS)
    network, rows = elemspark.fit(frame), frame.drop(columns="at")
    np.testing.assert_allclose(network.score(rows).score, network.score(frame).score)
    scores = network.score(shuffled := rows.sample(frac=1, random_state=0))
    assert scores.index.equals(shuffled.index) and 2 < scores.score.mean() < 4


def test_written_scores_keep_the_rows_order(rng, cli, engine, tmp_path):
    frame = hosts(rng, "abcd").sample(frac=1, random_state=0, ignore_index=True)
    (network := elemspark.fit(frame, time="t", entity="host")).save(tmp_path / "lake")
    cli(
        "score",
        write(frame, tmp_path / "t.parquet"),
        "--model",
        tmp_path / "lake",
        "--out",
        tmp_path / "s",
        "--engine",
        engine,
    )
    np.testing.assert_allclose(pd.read_parquet(tmp_path / "s").score, network.score(frame).score)
