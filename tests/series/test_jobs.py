"""Saved statistics, scores, differences and the outputs, under --time and --entity."""

import csv

import duckdb
import networkx
import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark import InputError
from tests.samples import ROOT, notice_of, weights, write
from tests.series.tables import assert_same_series, carried, crossing, leads, planted_series, timed

FRAME, SERIES = planted_series(n=2400, lags=2)


def cycling(frame, size=4):
    hours = (frame.t - frame.t.min()) / pd.Timedelta(hours=1)
    return frame.assign(
        **{x: frame[x] + size * np.sin(hours * np.pi / 12) + hours / 100 for x in SERIES.model.names}
    )


@pytest.mark.parametrize("keep_sample", [False, True])
def test_daily_slices_give_the_fit_of_their_rows_and_lose_the_cycle_that_none_can_see(tmp_path, keep_sample):
    frame, _ = planted_series(n=48 * 16, freq="30min")
    frame = cycling(frame).assign(mode=np.where(np.arange(len(frame)) % 97 < 30, "on", "off"))
    for day, rows in frame.groupby(frame.t.dt.date):
        elemspark.summarize(rows, tmp_path, time="t", as_of=day, keep_sample=keep_sample)
    network = elemspark.fit(stats=tmp_path)
    assert (network.run["n_rows"], network.run["step"], network.notices) == (len(frame), "30min", [])
    whole = elemspark.fit(frame, time="t")
    assert crossing(leads(network)) == crossing(leads(whole)) and len(network.edges) >= 6
    assert weights(network) == pytest.approx(weights(whole), abs=0.03)
    assert network.score(frame).score.median() == pytest.approx(whole.score(frame).score.median(), rel=0.05)
    with pytest.raises(InputError, match="made with --lags 1"):
        elemspark.fit(stats=tmp_path, lags=2)
    with pytest.warns(match="will not merge"):
        elemspark.summarize(frame, tmp_path, exclude="t")
    with pytest.raises(InputError, match="different --time"):
        elemspark.fit(stats=tmp_path)


def test_one_slice_is_the_fit_itself(tmp_path):
    panel, _ = planted_series(n=3000, n_entities=100)
    elemspark.summarize(cycling(panel), tmp_path, time="t", entity="host", keep_sample=True)
    assert_same_series(elemspark.fit(stats=tmp_path), elemspark.fit(cycling(panel), time="t", entity="host"))


def test_a_score_is_the_surprise_given_the_past_and_the_neighbours():
    network = elemspark.fit(FRAME, time="t", lags=2)
    nodes, terms = network.nodes.set_index("name"), network.tables["regressions"].to_pandas()
    centred = FRAME[network.variables] - nodes["mean"][network.variables]
    innovations = centred.copy()
    for term in terms[terms.lag > 0].itertuples():
        innovations[term.name] -= term.coefficient * centred[term.neighbour].shift(int(term.lag))
    left = innovations.copy()
    for term in terms[terms.lag.isna()].itertuples():
        left[term.name] -= term.coefficient * innovations[term.neighbour]
    beyond_range = (centred / nodes["std"][network.variables]) ** 2 - 3**2
    expected = np.maximum((left / nodes.residual_std[network.variables]) ** 2, beyond_range).sum(axis=1) / 2
    shuffled = FRAME.assign(t=FRAME.t.mask(FRAME.index == 2399)).sample(frac=1, random_state=0)
    scores = network.score(shuffled, keep="t")
    assert scores.index.equals(shuffled.index) and scores.score.notna().all()
    np.testing.assert_allclose(scores.score.sort_index()[2:-1], expected[2:-1])
    assert expected.mean() == pytest.approx(3, rel=0.03)


def test_scores_follow_the_clock_into_the_future_and_see_a_jump_within_the_usual_range():
    rng = np.random.default_rng(0)
    values = carried(rng, 2400, 6, 0.9)
    frame = cycling(timed(values).rename(columns=lambda name: name.replace("m", "x"))).assign(stuck=1.0)
    network = elemspark.fit(frame[:2000], time="t")
    frame.loc[2200, "x3"] -= 7 * np.sign(values[2200, 3])
    frame.loc[2300, "stuck"] = 2
    scores = network.score(frame[2000:])
    assert scores.score.median() < 4
    assert (scores.top_variables[2200][0], scores.top_variables[2300][0]) == ("x3", "stuck")
    assert scores.score[2200] > scores.score[:190].max()


def test_a_daily_cycle_goes_on_into_weekdays_that_the_fit_never_saw():
    frame = cycling(planted_series(n=288 * 5, freq="5min")[0], size=8)
    scores = elemspark.fit(frame[: 288 * 3], time="t").score(frame[288 * 3 :]).score
    assert scores.mean() == pytest.approx(3, rel=0.2)


@pytest.mark.parametrize(("time", "hosts"), [("t", 100), (None, 100), (None, 3)])
def test_an_entitys_own_level_is_no_surprise(time, hosts):
    panel, _ = planted_series(n=3000, lags=bool(time), n_entities=hosts)
    network = elemspark.fit(panel, time=time, entity="host")
    panel.loc[1234, "x2"] += 9
    scores = network.score(panel.rename(columns={"host": "machine"}), entity="machine")
    assert scores.score.idxmax() == 1234 and scores.score.mean() == pytest.approx(3, rel=0.15)


@pytest.mark.slow
def test_the_ml_stage_fits_and_scores_a_panel(spark, tmp_path):
    from elemspark.ml import NetworkEstimator, NetworkModel

    panel, _ = planted_series(n=2400, n_entities=2)
    rows = spark.read.parquet(
        str(write(panel, tmp_path / "rows.parquet", coerce_timestamps="us"))
    ).repartition(3)
    NetworkEstimator(time="t", entity="host").fit(rows).save(str(tmp_path / "model"))
    model, local = NetworkModel.load(str(tmp_path / "model")), elemspark.fit(panel, time="t", entity="host")
    assert_same_series(model.network, local)
    scores = model.transform(rows).orderBy("host", "t").select("x0", "score").toPandas()
    np.testing.assert_allclose(scores, local.score(panel, keep="x0")[["x0", "score"]])


def test_a_diff_names_the_changed_lead_and_its_column():
    rng = np.random.default_rng(0)
    before, same, after = (carried(rng, 2000, 12) for _ in range(3))
    after[1:, 5] += 0.6 * after[:-1, 2]
    changed = elemspark.diff(timed(before), timed(after), time="t", lags=2)
    assert leads(changed, "theta")["m2", "m5", 1] == pytest.approx(0.6, abs=0.1)
    assert {target for _, target, _ in leads(changed)} == {"m5"} and changed.edges.empty
    assert changed.nodes.set_index("name").change.idxmax() == "m5" and notice_of(
        changed, "changed_most"
    ).columns == ["m5"]
    for carry in (lambda values: values, lambda values: values.cumsum(axis=0)):
        unchanged = elemspark.diff(timed(carry(before)), timed(carry(same)), time="t", lags=2)
        assert (len(unchanged.leads), len(unchanged.edges), unchanged.notices) == (0, 0, [])


@pytest.mark.parametrize("gaps", [0, 0.05])
@pytest.mark.parametrize(("moved", "size"), [(None, 0), ("m4", 3), ("m0", -60)])
def test_a_trend_is_no_change_and_hides_none(moved, size, gaps):
    rng = np.random.default_rng(0)
    values = carried(rng, 4000, 6) + np.outer(np.arange(4000), [0.01, -0.003, 0, 0, 0, 0])
    frame = timed(np.where(rng.random(values.shape) < gaps, np.nan, values))
    after = frame[2000:].assign(**{moved: frame[moved] + size} if moved else {})
    change = elemspark.diff(frame[:2000], after, time="t").nodes.set_index("name").change
    assert change.index[change > 0.1].tolist() == [moved] * bool(moved)


def test_the_commands_take_a_series(cli, tmp_path):
    keys, lake = ["--time", "ts", "--entity", "host", "--lags", 2, "--engine", "local"], tmp_path / "lake"
    cli(
        "simulate",
        "--out",
        tmp_path,
        "--graph",
        "chain",
        "--variables",
        6,
        "--rows",
        5000,
        "--every",
        "5min",
        *keys,
    )
    assert "The step is 5min" in cli("fit", tmp_path / "data", "--out", lake, "--fdr", 0.001, *keys).out
    truth = sorted((tmp_path / "leads.csv").read_text().splitlines())
    assert (
        sorted(cli("sql", lake, "SELECT source, target, lag FROM leads", "--format", "csv").out.splitlines())
        == truth
    )
    cookbook = (ROOT / "docs/cookbook.md").read_text().split("```sql")[-1].split("```")[0]
    [_, leader] = cli("sql", lake, cookbook, "--format", "csv").out.splitlines()
    assert "{},x1,{}".format(*leader.split(",")) in truth
    for name in ("all.csv", "all.graphml"):
        cli("export", lake, "--out", tmp_path / name)
    lags = sorted(int(row["lag"]) for row in csv.DictReader((tmp_path / "all.csv").read_text().splitlines()))
    assert lags.count(0) == 5 and len(lags) == 17
    assert (
        sorted(lag for *_, lag in networkx.read_graphml(tmp_path / "all.graphml").edges(data="lag")) == lags
    )
    cli("report", lake, "--out", tmp_path / "page.html")
    assert "<b>6</b> leads" in (tmp_path / "page.html").read_text()
    cli(
        "score",
        tmp_path / "data",
        "--model",
        lake,
        "--out",
        tmp_path / "scores",
        "--keep",
        "ts",
        "--engine",
        "local",
    )
    assert pd.read_parquet(tmp_path / "scores").score.count() == 5000


def test_a_lake_of_format_1_has_no_leads(cli):
    lake = ROOT / "tests/format1/lake"
    with duckdb.connect() as connection:
        connection.execute(cli("sql", lake, "--views", "duckdb").out)
        assert connection.sql("SELECT count(lag) FROM all_leads").fetchall() == [(0,)]
    assert elemspark.load(lake).leads.empty


def bent(n=3000):
    """Six columns that follow z squared and nothing else, where z has a past and a daily cycle."""
    rng = np.random.default_rng(0)
    z = carried(rng, n, 1)[:, 0] + np.sin(np.arange(n) * np.pi / 12)
    frame = timed(z[:, None] ** 2 + rng.standard_normal((n, 6)))
    return frame.assign(z=z, host=np.arange(n) // 300, shift=rng.integers(0, 2, n))


@pytest.mark.parametrize("keys", [{"time": "t"}, {"entity": "host"}, {"time": "t", "entity": "host"}])
def test_ranks_keep_a_covariates_curves(engine, tmp_path, keys):
    frame = bent()
    options = {"transform": "rank", "adjust": "z,shift", "columns": "m*", "engine": engine, **keys}
    network = elemspark.fit(frame, **options)
    assert len(network.edges) <= 2 and not crossing(leads(network))
    assert "\\x00" not in str([network.notices, *(table.to_pydict() for table in network.tables.values())])
    frame.loc[1500, "z"] = frame.z.max() if abs(frame.z[1500]) < 1 else 0
    scores = network.score(frame, engine=engine).score
    assert scores.mean() == pytest.approx(3, rel=0.1) and scores[1500] > scores.quantile(0.99)
    elemspark.summarize(bent(), tmp_path, keep_sample=True, **options)
    assert weights(elemspark.fit(stats=tmp_path)) == pytest.approx(weights(network))
    changes = elemspark.diff(frame[:1500], frame[1500:], **options)
    assert changes.edges.empty and set(changes.nodes.name) == set(frame.columns)


@pytest.mark.parametrize("missing", ["pairwise", "drop"])
def test_a_long_series_keeps_them_too(missing):
    lines = bent().drop(columns=["host", "shift"]).melt("t")
    network = elemspark.fit(
        lines, long="t,variable,value", time="t", transform="rank", adjust="z", missing=missing
    )
    assert len(network.edges) <= 2
    assert network.score(lines).score.mean() == pytest.approx(3, rel=0.1)
