"""The alarm keeps its rate on rows that the fit never saw, and sees outages."""

import numpy as np
import pandas as pd
import pytest

import elemspark
from tests.metrics import STEPS, broken, days, hosts
from tests.samples import ROOT, flags, planted, slow, write


@pytest.fixture(scope="module")
def series():
    return elemspark.fit(days(0, 14), time="at")


@pytest.fixture(scope="module")
def plain():
    network = elemspark.fit(days(0, 14))
    assert not network.fitted_plan.time
    return network


def from_slices(frame, folder, **settings):
    for day, rows in enumerate(np.array_split(np.arange(len(frame)), 4)):
        elemspark.summarize(frame.iloc[rows], folder, as_of=f"2026-01-{day + 1:02}", **settings)
    return elemspark.fit(stats=folder)


def heavy(n_rows):
    frame = days(0, n_rows // STEPS + 1).filter(like="v")[:n_rows]
    return frame / np.sqrt(np.random.default_rng(2).chisquare(4, (n_rows, 1)) / 4)


TABLES = {
    "heavy tails": (lambda: heavy(14_000), 4000),
    "series": (lambda: days(0, 50, carry=0.8), 4000),
    "categories": (lambda: planted(kind="mixed", n=14_000)[0].to_pandas(), 4000),
    "as wide as long": (lambda: days(0, 20, width=150).filter(like="v"), 150),
    "hosts": (lambda: hosts(0, 12).sort_values("at", kind="stable"), 4000),
}


@pytest.mark.parametrize("kind", TABLES)
def test_about_the_asked_share_of_new_normal_rows_raise_it(kind):
    make, n_fitted = TABLES[kind]
    rows = make()
    network = elemspark.fit(rows[:n_fitted])
    for rate in (0.05, 0.01):
        assert (
            rate / 4 < network.score(rows[n_fitted:], alarm_rate=rate).alarm.mean() < 2 * rate + 1 / n_fitted
        )
    assert not network.score(rows[n_fitted:], alarm_rate=0).alarm.any()


@pytest.mark.parametrize("kind", ["heavy tails", *slow("series", "categories")])
def test_saved_statistics_give_a_threshold_from_their_folds(kind, tmp_path):
    rows = TABLES[kind][0]()
    network, later = from_slices(rows[:4000], tmp_path, transform="none"), rows[4000:]
    name = network.variables[0]
    assert network.score(later).alarm.mean() < 0.025
    assert network.score(later.assign(**{name: later[name] + 30})).alarm.mean() > 0.95


def test_a_run_of_an_earlier_release_has_an_alarm():
    lake, rows = ROOT / "tests/format2/lake", pd.read_parquet(ROOT / "tests/format2/rows.parquet")
    network = elemspark.load(lake, run=min(path.stem for path in (lake / "runs").iterdir()))
    name = network.nodes.query("kind == 'numeric' and status == 'used'").name.iloc[0]
    assert not len(network.tables["thresholds"]) and network.score(rows).alarm.mean() < 0.03
    assert network.score(rows.assign(**{name: rows[name] + 50 * rows[name].std()})).alarm.all()


OUTAGES = {
    "a counter leaves zero": lambda day: day.assign(errors=1e6),
    "one sensor sticks": lambda day: broken(day, "stuck"),
    "all are frozen": lambda day: day.assign(**day.filter(like="v").iloc[0]),
    "one stops arriving": lambda day: broken(day, "missing"),
    "all stop arriving": lambda day: day.assign(**dict.fromkeys(day.columns[:-1], np.nan)),
    "a cell is infinite": lambda day: day.assign(v1=np.inf),
}


@pytest.mark.parametrize("outage", OUTAGES)
def test_outages_raise_it_whether_or_not_the_rows_are_a_series(series, plain, outage):
    for network in (series, plain):
        assert network.score(OUTAGES[outage](days(20))).alarm.mean() > 0.97


def test_an_outage_among_the_fitted_rows_hides_no_later_one():
    rows = pd.concat([days(0, 6), broken(days(6), "stuck", since=100), days(7, 7)], ignore_index=True)
    for time in ("at", "none"):
        assert elemspark.fit(rows, time=time).score(broken(days(20), "stuck")).alarm.mean() > 0.95


def test_a_gauge_that_often_stands_still_or_has_gaps_raises_none():
    def patchy(frame):
        at = np.arange(len(frame))
        return frame.assign(v0=frame.v0.to_numpy()[at // 6 * 6], v5=frame.v5.mask(at % 40 < 5))

    network, later = elemspark.fit(patchy(days(0, 14)), time="at"), patchy(days(20, 4))
    assert network.score(later).alarm.mean() < 0.03
    assert network.score(broken(later, "stuck", "v0")).alarm.mean() > 0.95


@pytest.mark.parametrize("carry", [0, 0.9])
def test_one_odd_row_pages_nobody(carry):
    network, later = elemspark.fit(days(0, 14, carry), time="at"), days(20, 20, carry)
    is_odd = np.arange(len(later)) % 100 == 50
    scores = network.score(later.assign(v3=later.v3 + 1e4 * is_odd))
    assert scores.score[is_odd].min() > 1e6 and scores.alarm.mean() < 0.025
    assert network.score(later.assign(v3=later.v3 + 1e4 * (is_odd | np.roll(is_odd, 1)))).alarm[51::100].all()


def test_a_lasting_small_shift_raises_it(series):
    later = days(20, 2)
    scores = series.score(later.assign(v3=later.v3 + 1))
    assert scores.alarm[40:].mean() > 0.9
    assert (scores.score > series.score(later).score.quantile(0.99)).mean() < 0.1


def test_a_host_that_is_off_throughout_raises_it_even_by_its_latest_row():
    network, later = elemspark.fit(hosts(0, 3), time="at", entity="host"), hosts(5)
    later.loc[later.host == "web-1", "v2"] += 8  # which is as high as web-2
    for rows in (later, later.groupby("host").tail(1)):
        shares = network.score(rows, "host").groupby("host").alarm.mean()
        assert shares.pop("web-1") > 0.95 and shares.max() < 0.05


def test_a_long_series_has_the_same_alarms_in_any_order_and_across_blocks(series):
    later = days(20, 8)
    later = later.assign(v3=later.v3 + 1.0 * (np.arange(len(later)) // 200 % 2))
    whole, shuffled = series.score(later).alarm, later.sample(frac=1, random_state=0)
    assert 0.3 < whole.mean() < 0.7 and series.score(shuffled).alarm.sort_index().equals(whole)
    assert series.score(later[700:900]).alarm[50:].equals(whole[750:900])


def test_the_command_sums_up_and_can_fail(way, cli, tmp_path):
    elemspark.fit(hosts(0, 3), time="at", entity="host").save(tmp_path / "lake")
    rows = hosts(5, 5)
    is_off = (rows.host == "web-2") & rows["at"].between("2026-01-11 10:00Z", "2026-01-14 11:55Z")
    path = write(rows.assign(errors=5.0 * is_off), tmp_path / "rows.parquet", coerce_timestamps="us")
    command = ["score", path, "--model", tmp_path / "lake", "--fail-on-alarm", *flags(way)]
    said = cli(*command, "--out", tmp_path / "scores", "--keep", "host", expect=3).out
    scores = pd.read_parquet(tmp_path / "scores")
    assert list(scores) == ["host", "score", "top_variables", "top_shares", "alarm"]
    assert f"{scores.alarm.sum():,} of {len(rows):,} rows" in said
    [episode] = [line.split() for line in said.splitlines() if "True" in line]
    assert episode[:5] == ["web-2", "2026-01-11", "10:05:00+00:00", "2026-01-14", "11:55:00+00:00"]
    assert episode[5] == str(is_off.sum() - 1) and "errors" in episode[7]
    if way["engine"] == "local":
        assert "web-2" not in cli(*command, "--out", tmp_path / "unnamed", expect=3).out
        assert "web-2" in cli(*command, "--out", tmp_path / "named", "--name-entities", expect=3).out
        assert "host" not in pd.read_parquet(tmp_path / "named")
        cli(*command, "--out", tmp_path / "calm", "--where", "host <> 'web-2'")
