"""Each rule decides where its kind of table needs it, and leaves the tables that only look like it."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import elemspark
from tests.kinds import KINDS, crossed, draw
from tests.samples import precision_and_f1, public_table, public_truth, slow, weights

N = 3000
HOURS = pd.date_range("2026-01-05", periods=N, freq="h")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def chain(noise, link=0.6):
    x = np.array(noise, float)
    for j in range(1, x.shape[1]):
        x[:, j] = link * x[:, j - 1] + np.sqrt(1 - link**2) * x[:, j]
    return pd.DataFrame(x).add_prefix("v")


def plain(rng, n=N, p=6):
    return chain(rng.normal(size=(n, p)))


def carried(rng, n=N, p=6, carry=0.9):
    return chain(lfilter([1], [1, -carry], rng.normal(size=(n, p)), axis=0))


def plan_of(frame, **settings):
    return elemspark.fit(frame, **settings).fitted_plan


def is_chain(network, p=6):
    return set(weights(network)) == {(f"v{j}", f"v{j + 1}") for j in range(p - 1)}


@pytest.mark.sweep
@pytest.mark.parametrize(
    "kinds",
    [*([kind] for kind in KINDS), *slow(*(crossed(2, seed) for seed in range(100, 108)))],
    ids=", ".join,
)
def test_no_flags_do_as_well_as_the_right_ones(kinds):
    table, truth, flags = draw(kinds, N)
    planned, flagged, unplanned = (
        precision_and_f1(elemspark.fit(table, fdr=0.01, **given), truth)[1]
        for given in ({}, flags | {"plan": "off"}, {"plan": "off"})
    )
    assert planned >= min(flagged - 0.05, 0.95) and planned >= unplanned


@pytest.mark.parametrize(
    "name", ["bn-ecoli70", *slow("bn-alarm", "bn-hailfinder", "bn-hepar2", "bn-magic-irri")]
)
def test_a_published_network_needs_no_decision(name):
    network = elemspark.fit(public_table(name))
    assert network.plan.empty and precision_and_f1(network, public_truth(name))[1] > 0.7


TIMES = {
    "timestamps": HOURS,
    "text": HOURS.strftime("%d/%m/%Y %H:%M"),
    "epochs": HOURS.astype("datetime64[ms]").astype("int64"),
    "dates": pd.bdate_range("2010-01-04", periods=N).date,
}


@pytest.mark.parametrize("form", TIMES)
def test_a_time_is_found_in_any_form_and_order(rng, form, tmp_path):
    carried(rng).assign(k=TIMES[form]).sample(frac=1, random_state=0).to_csv(tmp_path / "t.csv", index=False)
    network = elemspark.fit(tmp_path / "t.csv", fdr=0.001)
    assert network.fitted_plan.time == "k" and is_chain(network) and not network.notices


def test_years_an_index_and_a_column_that_is_left_out_serve_as_the_time(rng):
    frame = carried(rng, 300)
    assert plan_of(frame.assign(k=np.arange(1720, 2020)).sample(frac=1, random_state=0)).time == "k"
    assert plan_of(frame.set_index(HOURS[:300].rename("at")).sample(frac=1, random_state=0)).time == "at"
    assert plan_of(frame.assign(at=HOURS[:300]), columns="v*").time == "at"


@pytest.mark.parametrize("extension", ["csv", "json", "orc", "parquet"])
def test_the_rows_own_order_serves_in_every_format(rng, extension, tmp_path):
    options = {"orient": "records", "lines": True} if extension == "json" else {"index": False}
    getattr(carried(rng), f"to_{extension}")(path := tmp_path / f"t.{extension}", **options)
    network = elemspark.fit(path, fdr=0.001)
    assert network.fitted_plan.time == "(row)" and is_chain(network)


def test_a_sorted_table_and_a_date_that_nothing_follows_are_no_series(rng):
    frame, groups = plain(rng), np.arange(150) // 50
    assert not plan_of(frame.assign(at=HOURS)).decisions
    assert not plan_of(chain(rng.normal(size=(N, 6)), 0.95).sort_values("v2")).decisions
    assert not plan_of(plain(rng, 150) + 4 * groups[:, None]).is_series
    assert not plan_of(
        frame.add(np.arange(N) // 1000 * 3, axis=0).assign(k=np.repeat(list("abc"), 1000))
    ).is_series


def test_the_lags_reach_the_longest_lead_even_among_white_columns(rng):
    frame = pd.DataFrame(rng.normal(size=(N, 6))).add_prefix("v").assign(at=HOURS)
    frame["v1"] += 0.5 * frame.v0.shift(4, fill_value=0)
    leads = elemspark.fit(frame, fdr=0.001).leads
    assert leads[["source", "target", "lag"]].to_numpy().tolist() == [["v0", "v1", 4]]
    assert plan_of(frame, lags=2).lags == 2 and plan_of(carried(rng).assign(at=HOURS)).lags == 1


def test_uneven_times_and_held_values_get_a_step(rng):
    frame = carried(rng, 30_000, carry=0.99).assign(at=pd.date_range("2026-01-05", periods=30_000, freq="s"))
    uneven = elemspark.fit(frame.sample(N, random_state=0), fdr=0.001)
    assert 10e6 <= uneven.fitted_plan.every.length <= 30e6 and is_chain(uneven)
    held = frame.assign(
        **{f"v{j}": frame[f"v{j}"].where(frame.index % 15 == 2 * j).ffill() for j in range(6)}
    )
    assert len(elemspark.fit(held, time="at").edges) <= 1
    assert {(f"v{j}", f"v{j + 1}") for j in range(5)} <= set(weights(elemspark.fit(held)))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/Chicago"])
def test_a_local_day_comes_out_across_summer_time(rng, zone):
    times = pd.date_range("2025-01-06", periods=8760, freq="h", tz="UTC")
    at_work = np.isin(times.tz_convert(zone).hour, range(8, 18))[:, None]
    frame = pd.DataFrame(rng.normal(size=(8760, 8)) + 5 * at_work).assign(at=times)
    network = elemspark.fit(frame, fdr=0.001)
    assert network.edges.empty and len(elemspark.fit(frame, time="at", plan="off").edges) > 10
    assert network.score(frame).score.mean() == pytest.approx(4, rel=0.05)


@pytest.mark.parametrize(("freq", "period"), [("D", 365.25), ("W", 52.18)])
def test_a_yearly_season_comes_out_of_rows_slices_and_scores(rng, freq, period, tmp_path):
    n = round(8 * period)
    season = 4 * np.maximum(np.sin(2 * np.pi * (np.arange(n)[:, None] / period + rng.random(8))), 0)
    frame = pd.DataFrame(rng.normal(size=(n, 8)) + season).assign(
        at=pd.date_range("2001-01-07", periods=n, freq=freq)
    )
    for day, part in enumerate(np.array_split(np.arange(n), 4), 1):
        elemspark.summarize(frame.iloc[part], tmp_path, time="at", as_of=f"2026-01-0{day}")
    network = elemspark.fit(frame[: n * 3 // 4], fdr=0.001)
    for fitted in (network, elemspark.fit(stats=tmp_path, fdr=0.001)):
        assert fitted.edges.empty and fitted.leads.query("source != target").empty
    assert network.score(frame[n * 3 // 4 :]).score.mean() == pytest.approx(4, rel=0.15)


def customers(rng):
    who = rng.integers(150, size=N)
    return chain(rng.normal(size=(N, 6))) + 2 * rng.normal(size=(150, 6))[who], who


KEYS = {
    "a float with gaps": lambda rng, who: ({"k": np.where(rng.random(N) < 0.02, np.nan, who)}, {}),
    "text": lambda rng, who: ({"k": [f"c{one}" for one in who]}, {}),
    "left out": lambda rng, who: ({"k": who}, {"columns": "v*"}),
    "the fifth": lambda rng, who: (
        {**{f"{one}_id": rng.integers(90, size=N) for one in "abcd"}, "k": who},
        {},
    ),
}


@pytest.mark.parametrize("form", KEYS)
def test_an_entity_is_found_by_its_values(rng, form, tmp_path):
    frame, who = customers(rng)
    columns, settings = KEYS[form](rng, who)
    frame.assign(**columns).to_csv(tmp_path / "t.csv", index=False)
    network = elemspark.fit(tmp_path / "t.csv", fdr=0.001, **settings)
    assert network.fitted_plan.entity == "k" and is_chain(network)


def test_a_measure_is_no_entity_and_an_entity_of_mostly_fixed_columns_is_a_cluster(rng):
    age = rng.integers(18, 90, N)
    assert not plan_of(plain(rng).add(np.sin(age / 12), axis=0).assign(age=age)).is_series
    frame, who = customers(rng)
    traits = pd.DataFrame(rng.normal(size=(150, 12))[who]).add_prefix("trait")
    network = elemspark.fit(frame[["v0", "v1"]].join(traits).assign(k=who), fdr=0.001)
    assert network.fitted_plan.cluster == "k" and len(network.variables) == 14 and len(network.edges) <= 1


def test_a_level_that_drifts_is_taken_out_with_or_without_a_date(rng):
    days = np.arange(20_000) // 500
    frame = plain(rng, 20_000) + 0.3 * rng.normal(size=(40, 6)).cumsum(axis=0)[days]
    seconds = pd.to_datetime(1.7e9 + 86_400 * (days + rng.random(20_000)), unit="s")
    for table in (frame, frame.assign(at=seconds).sample(frac=1, random_state=0)):
        network = elemspark.fit(table, fdr=0.001)
        assert network.fitted_plan.period and is_chain(network)
        assert network.score(table).score.mean() == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize(
    ("code", "n_rows"), [(-999, 1), (-9999, 2000), (65535, 40), (-200, 60), (5000, 60), (0, 60)]
)
def test_a_code_is_missing(rng, code, n_rows):
    frame = (20 * plain(rng) + 300).round(1)
    frame.loc[: n_rows - 1, ["v0", "v1"]] = np.nan
    network = elemspark.fit(frame.fillna(code))
    assert network.fitted_plan.codes == {"v0": {str(code)}, "v1": {str(code)}}
    assert weights(network) == pytest.approx(weights(elemspark.fit(frame)))


def test_zeros_caps_and_long_tails_are_no_codes(rng):
    frame = plain(rng)
    odd = {
        "zeros": frame.v0.clip(lower=0),
        "cap": (50 + 30 * frame.v1).round().clip(0, 99),
        "tail": np.exp(5 + 2 * frame.v2).round(),
    }
    assert not plan_of(frame.assign(**odd, off=(frame.v3 + 90) * (frame.v4 > -1))).codes


def test_a_level_that_does_not_apply_is_missing_but_a_real_one_stays(rng):
    def sharing(level):
        return pd.DataFrame(np.where(rng.random((N, 1)) < 0.2, level, rng.choice(["a", "b"], (N, 2))))

    network = elemspark.fit(sharing("no line"), fdr=0.001)
    assert network.fitted_plan.codes == {"0": {"no line"}, "1": {"no line"}} and network.edges.empty
    assert not plan_of(sharing("orange")).codes


@pytest.mark.parametrize("twins", [("Paris", "paris"), ("a", "a "), ("\xe9", "e\u0301"), ("NO", "no")])
def test_spellings_are_one_level_in_the_fit_and_in_scores(rng, twins):
    frame = plain(rng, p=2)
    frame["c"] = np.where(frame.v0 > 0, rng.choice(twins, N), "Rome")
    network = elemspark.fit(frame)
    rows = pd.DataFrame({"v0": 1.0, "v1": 0.0, "c": [*twins, f" {twins[0].upper()}"]})
    assert len(network.levels) == 2 and network.score(rows).score.nunique() == 1


def test_short_levels_that_behave_apart_stay_apart(rng):
    copies = rng.integers(3, size=N)
    assert (
        len(
            elemspark.fit(
                {"gene": np.array(["aa", "Aa", "AA"])[copies], "y": copies + rng.normal(size=N)}
            ).levels
        )
        == 3
    )


@pytest.mark.parametrize(
    "options", [{"prefix": "hue"}, {"prefix": "hue", "drop_first": True, "dtype": int}, {}]
)
def test_one_hot_columns_give_the_network_of_their_category(rng, options, way, tmp_path):
    hue = pd.Series(rng.choice(["blue", "red", "tan", "teal"], N))
    frame = plain(rng, p=3).add(1.0 * (hue == "red"), axis=0)
    frame.join(pd.get_dummies(hue, **options)).to_parquet(path := tmp_path / "t.parquet")
    network, whole = elemspark.fit(path, **way), elemspark.fit(frame.assign(hue=hue))
    assert sorted(network.edges.weight) == pytest.approx(sorted(whole.edges.weight))
    np.testing.assert_allclose(network.score(path, **way).score, whole.score(frame.assign(hue=hue)).score)


def test_codes_in_no_order_are_categories_and_ratings_stay_numbers(rng):
    region, frame = rng.integers(5, size=N), plain(rng)
    frame["v0"] += np.array([1, -1, 0, -1, 1])[region]
    frame = frame.assign(
        region=region + 1,
        rating=(frame.v3 + 3).round().clip(1, 5),
        twin=np.where(rng.random(N) < 0.7, np.array([1, 0, 2, 1, 0])[region], rng.integers(3, size=N)),
    )
    network = elemspark.fit(frame)
    assert network.fitted_plan.categories == {"region", "twin"} and network.score(frame).score.notna().all()
    assert not plan_of(frame, numeric="region,twin").categories


@pytest.mark.parametrize("total", [1, 100, 5000])
def test_shares_are_found_among_other_numbers(rng, total):
    amounts = np.exp(0.5 * chain(rng.normal(size=(N, 12)), 0.5))
    shares = (total * amounts.div(amounts.sum(axis=1), axis=0)).round(4)
    network = elemspark.fit(shares.assign(age=rng.uniform(0, 90, N), change=rng.normal(size=N)), fdr=0.001)
    assert network.fitted_plan.parts_of_whole == set(amounts)
    assert set(weights(network)) == {tuple(sorted((f"v{j}", f"v{j + 1}"))) for j in range(11)}


def test_a_transform_is_taken_only_where_it_straightens(rng):
    frame = plain(rng)
    plan = plan_of(frame.assign(v0=np.exp(frame.v0), v1=frame.v1**3))
    assert plan.log_floors.keys() == {"v0"} and plan.knots.keys() == {"v1"}
    assert not plan_of(chain(rng.lognormal(size=(N, 6)))).bent
    rare = rng.random(N) < 0.03
    assert not plan_of(frame.assign(k=rare, v0=frame.v0 + 9 * rare)).bent
    amounts = np.exp(frame)
    total = elemspark.fit(amounts.assign(total=amounts.v0 + amounts.v3))
    assert total.nodes.set_index("name").status["total"] == "collinear"


def test_planned_knots_cost_no_pass_and_give_the_ranks_weights(rng):
    frame = np.sinh(2 * plain(rng))
    network = elemspark.fit(frame, fdr=0.001)
    assert network.fitted_plan.knots and "rank" not in dict(network.run["seconds"])
    assert weights(network) == pytest.approx(
        weights(elemspark.fit(frame, transform="rank", fdr=0.001)), abs=0.01
    )
    with pytest.raises(elemspark.InputError, match='transform="none"'):
        network.covariance()


def test_a_hub_and_a_tight_chain_are_no_factors(rng):
    leaves = pd.DataFrame(rng.normal(size=(N, 20)) + (hub := rng.normal(size=(N, 1))))
    assert plan_of(leaves).factors == 1 and not plan_of(leaves.assign(hub=hub)).factors
    assert not plan_of(chain(rng.normal(size=(N, 20)), 0.97)).factors


def test_a_gauge_that_holds_its_values_is_no_entity(rng):
    stretches = np.arange(600) // 15
    memory = 7e8 + 4096 * rng.permutation(1000)[stretches]
    assert plan_of(carried(rng, 600, carry=0.98).assign(memory=memory)).entity is None
    machines = carried(rng, 600) + 5 * rng.normal(size=(40, 6))[stretches]
    assert plan_of(machines.assign(memory=memory)).entity == "memory"
