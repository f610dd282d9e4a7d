"""Slices under a plan give the graph of one fit, also where the plan was made too early."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import elemspark
from tests.kinds import draw
from tests.lake.nights import NAMES, P, chained, cut, day, errors, saved
from tests.samples import noticed, weights, write


def is_right(network):
    n_missed, n_false = errors(network)
    return n_missed == 0 and n_false <= 3


@pytest.mark.parametrize(
    "kind", ["walk", "daily cycle", "drift", "entities", "log scale", "skewed", "shares"]
)
def test_each_plan_merges(tmp_path, kind):
    table, truth, _ = draw([kind], 6000)
    found = weights(elemspark.fit(stats=saved(cut(table.to_pandas(), 6), tmp_path))).keys()
    assert truth <= found and len(found - truth) <= 3


@pytest.mark.slow
def test_knots_from_a_small_slice_join_no_neighbours(tmp_path):
    table, truth, _ = draw(["no time column", "mistyped"], 10_000, seed=2)
    found = weights(elemspark.fit(stats=saved(cut(table.to_pandas(), 50), tmp_path))).keys()
    assert truth <= found and len(found - truth) <= 1


def prices(n_rows, seed):
    """Log prices that wander by 2% a step, with the steps of neighbours linked."""
    steps = chained(np.random.default_rng(seed).standard_normal((n_rows, P)))
    return 0.02 * steps.cumsum(), pd.date_range("2026-01-01", periods=n_rows, freq="h")


def test_a_short_first_slice_shows_that_prices_move_by_ratios(tmp_path):
    logs, hours = prices(6000, 0)
    rows = np.exp(logs).assign(ts=hours)
    network = elemspark.fit(stats=saved([rows[:200], *cut(rows[200:], 4)], tmp_path))
    assert is_right(network)
    first = elemspark.fit(stats=tmp_path, as_of=day(0)).fitted_plan
    assert len(first.log_floors) >= P - 2 and not first.knots


@pytest.mark.parametrize("seed", range(3))
def test_a_positive_walk_that_moves_by_amounts_gets_no_log(seed):
    amounts, hours = prices(200 * 4**seed, seed)
    rows = (amounts - amounts.min() + 0.3).assign(ts=hours)
    assert not elemspark.fit(rows).fitted_plan.bent


def test_a_logged_column_that_falls_below_zero_gets_normal_scores(tmp_path):
    days = cut(np.exp(chained(np.random.default_rng(3).standard_normal((8000, P)))), 4)
    network = elemspark.fit(stats=saved([rows - (i >= 2) for i, rows in enumerate(days)], tmp_path))
    assert len(elemspark.fit(stats=tmp_path, as_of=day(1)).fitted_plan.log_floors) > P / 2
    assert is_right(network) and not network.fitted_plan.log_floors


def test_curves_merge(tmp_path):
    x = np.random.default_rng(0).standard_normal((4000, 4))
    rows = pd.DataFrame({"a": x[:, 0], "b": x[:, 0] ** 2 + x[:, 1], "c": x[:, 2], "d": x[:, 2] + x[:, 3]})
    merged = weights(elemspark.fit(stats=saved(cut(rows, 4), tmp_path, transform="curves")))
    once = weights(elemspark.fit(rows, transform="curves"))
    assert once.keys() == {("a", "b"), ("c", "d")} and len(merged) <= 3
    assert {pair: merged[pair] for pair in once} == pytest.approx(once, abs=0.03)


@pytest.mark.parametrize("n_first", [8, 40])
def test_a_small_first_slice_does_not_fix_the_plan(tmp_path, n_first):
    rows = np.exp(2 * chained(np.random.default_rng(1).standard_normal((4000, P))))
    network = elemspark.fit(stats=saved([rows[:n_first], *cut(rows[n_first:], 4)], tmp_path))
    assert is_right(network) and network.run["n_rows"] >= 4000 - n_first


def test_values_that_leave_the_knots_get_new_ones(tmp_path):
    days = cut(np.sinh(1.5 * chained(np.random.default_rng(2).standard_normal((18_000, P))) + 1), 6)
    folder = saved([rows + 500 * (i >= 3) for i, rows in enumerate(days)], tmp_path)
    network = elemspark.fit(stats=folder)
    assert is_right(network) and network.run["n_rows"] == 18_000
    first = weights(elemspark.fit(stats=folder, as_of=day(2)))
    assert weights(network)["x00", "x01"] == pytest.approx(first["x00", "x01"], abs=0.03)


def test_so_do_those_that_leave_the_knots_of_a_plan_file(cli, tmp_path):
    days = cut(np.sinh(1.5 * chained(np.random.default_rng(2).standard_normal((12_000, P))) + 1), 4)
    cli("plan", write(days[0], tmp_path / "first.parquet"), "--out", plan := tmp_path / "plan.toml")
    for i, rows in enumerate(days):
        write(rows + 500 * (i >= 2), tmp_path / f"table/{i}.parquet")
        network = elemspark.update(tmp_path / "table", tmp_path / "lake", plan=str(plan))
    assert is_right(network)


@pytest.mark.parametrize("skew", [lambda x: x, lambda x: np.sinh(x + 1)], ids=["plain", "with new knots"])
def test_levels_that_drift_from_day_to_day_make_no_edge(tmp_path, skew):
    rng = np.random.default_rng(3)
    days = [skew(rows + rng.standard_normal(P)) for rows in cut(chained(rng.standard_normal((6000, P))), 12)]
    network = elemspark.fit(stats=saved(days, tmp_path / "stats"))
    assert is_right(network)
    scores = network.score(days[0][NAMES])
    assert len(scores) == 500 and scores.score.notna().all()


@pytest.mark.parametrize("n_steps", [4, 8])
def test_short_slices_of_a_panel_give_its_slope_and_no_lead(tmp_path, n_steps):
    rng = np.random.default_rng(4)
    noise = lfilter([1], [1, -0.8], rng.standard_normal((90, 100, 12)), axis=0)[42:]
    rows = chained((noise + 3 * rng.standard_normal((100, 12))).reshape(-1, 12))
    rows = rows.assign(t=np.arange(4800) // 100, host=np.arange(4800) % 100)
    network = elemspark.fit(stats=saved(cut(rows, 48 // n_steps), tmp_path, time="t", entity="host"))
    is_own = network.leads.source == network.leads.target
    assert network.leads.theta[is_own].median() == pytest.approx(0.8, abs=0.05) and (~is_own).sum() <= 1


def test_one_row_a_day_follows_on_from_kept_steps(tmp_path):
    rows = chained(np.random.default_rng(5).standard_normal((310, 5))).cumsum()
    rows["day"] = pd.date_range("2025-01-01", periods=310)
    folder = saved([rows[:300], *cut(rows[300:], 10)], tmp_path, time="day", keep_sample=True)
    merged, once = elemspark.fit(stats=folder), elemspark.fit(rows, time="day")
    assert merged.run["n_rows"] == once.run["n_rows"] and weights(merged) == pytest.approx(weights(once))


def test_the_same_rows_under_a_later_date_count_once_and_an_empty_day_is_a_day(tmp_path):
    days = cut(chained(np.random.default_rng(6).standard_normal((1500, 6))), 3)
    with pytest.warns(UserWarning, match="no rows"):
        folder = saved([*days, days[1], days[0][:0]], tmp_path)
    network = elemspark.fit(stats=folder, window=5, as_of=day(4))
    assert network.run["n_rows"] == 1500 and noticed(network, "repeated_slices")
    assert not noticed(network, "absent_days")
