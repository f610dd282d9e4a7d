"""`changes` places planted breaks, names their variables, and finds none in calm series."""

import io

import numpy as np
import pandas as pd
import pytest

import elemspark
from benchmarks.monitoring import calm_series
from elemspark.covariance.of_cells import cell_covariances
from tests.metrics import STEPS, broken, days, hosts
from tests.samples import flags, planted, statistics_of, with_missing, write

HOURS = pd.Timedelta(hours=6)


def breaks_of(found):
    return sorted(zip(found.name, found["at"], strict=True))


def assert_placed(found, expected, within):
    assert [name for name, _ in breaks_of(found)] == [name for name, _ in sorted(expected)]
    assert all(
        abs(at - wanted) <= within
        for (_, at), (_, wanted) in zip(breaks_of(found), sorted(expected), strict=True)
    )


@pytest.mark.parametrize("carry", [0, 0.8])
def test_a_break_is_placed_and_only_its_own_variable_named(carry):
    rows = broken(days(0, 16, carry), "relation", since=3000)
    found = elemspark.changes(rows, fdr=0.01)
    assert list(found) == ["at", "name", "q_value"] and found.q_value[0] < 1e-4
    assert_placed(found, [("v3", rows["at"][3000])], HOURS)


def test_several_breaks_of_one_variable_and_of_another():
    rows = days(0, 30).drop(columns="at")
    rows = broken(
        rows.assign(v2=broken(rows, "relation", "v2", 2000).v2.where(rows.index < 4000, rows.v2)),
        "relation",
        "v6",
        6500,
    )
    assert_placed(elemspark.changes(rows, fdr=0.01), [("v2", 2000), ("v2", 4000), ("v6", 6500)], 72)


def test_a_relation_that_turns_its_sign_halfway():
    rows = days(0, 16)
    found = elemspark.changes(rows.assign(v7=rows.v7.where(rows.index < 8 * STEPS, -rows.v7)), fdr=0.01)
    assert_placed(found, [(name, rows["at"][8 * STEPS]) for name in ("v6", "v7")], HOURS)


def test_other_levels_units_and_gaps_are_no_break():
    rows = days(0, 16)
    is_late, rng = rows.index >= 2000, np.random.default_rng(0)
    rows = rows.assign(
        v1=rows.v1 + 50 * is_late, v3=rows.v3 * np.where(is_late, 1000, 1), v7=rows.v7.mask(is_late)
    )
    assert elemspark.changes(
        rows.assign(v5=rows.v5.mask(is_late & (rng.random(len(rows)) < 0.1))), time="none"
    ).empty


def test_a_category_that_parts_from_its_neighbours():
    rows = planted(kind="mixed", n=12_000)[0].to_pandas()
    rows.loc[7000:, "x3"] = np.random.default_rng(0).permutation(rows.x3[7000:])
    found = elemspark.changes(rows)
    assert "x3" in set(found.name[:2]) and abs(found["at"][0] - 7000) < 400


@pytest.mark.slow
def test_calm_series_with_cycles_and_heavy_tails_seldom_give_one():
    assert sum(len(elemspark.changes(calm_series(seed, 3000, 8))) > 0 for seed in range(200, 230)) <= 4


def test_every_engine_gives_one_answer_for_rows_in_any_order(way, cli, tmp_path):
    rows = hosts(0, 6, 3).sort_values("at", ignore_index=True)
    rows = broken(rows, "relation", "v5", since=3000)
    path = write(rows.sample(frac=1, random_state=0), tmp_path / "rows.parquet", coerce_timestamps="us")
    said = cli(
        "changes", path, "--time", "at", "--entity", "host", "--fdr", 0.01, "--format", "csv", *flags(way)
    ).out
    found = pd.read_csv(io.StringIO(said), parse_dates=["at"])
    assert_placed(found, [("v5", rows["at"][3000])], HOURS)
    assert found.q_value[0] == pytest.approx(
        elemspark.changes(rows, time="at", entity="host", fdr=0.01).q_value[0], rel=0.01
    )


def test_a_spark_frame_is_counted_in_rows(spark):
    rows = broken(days(0, 10), "relation", since=1500).drop(columns="at")
    assert_placed(elemspark.changes(spark.createDataFrame(rows), fdr=0.01), [("v3", 1500)], 72)


@pytest.mark.parametrize("settings", [{}, {"time": "at"}])
def test_saved_slices_are_the_periods(settings, cli, tmp_path):
    rows = broken(days(0, 20), "relation", since=12 * STEPS)
    elemspark.summarize(rows, tmp_path / "stats", by_day="at", **settings)
    assert_placed(
        elemspark.changes(tmp_path / "stats"), [("v3", pd.Timestamp("2026-01-17", tz="UTC"))], HOURS
    )
    assert (
        "No relation breaks"
        in cli("changes", tmp_path / "stats", "--window", 10, "--as-of", "2026-01-15").out
    )
    assert "v3" not in set(elemspark.changes(tmp_path / "stats", exclude="v3").name)


def test_the_covariances_of_cells_are_those_of_pandas():
    table = with_missing(planted(kind="mixed", p=4)[0], 0.1)
    frame = table.to_pandas()
    cells = [("x0", None), ("x2", None), *((name, frame[name].dropna().iloc[0]) for name in ("x1", "x3"))]
    columns = [
        frame[name] if level is None else frame[name].eq(level).astype(float).mask(frame[name].isna())
        for name, level in cells
    ]
    seen = np.array([column.notna() for column in columns], float)
    n_both = seen @ seen.T
    covariances, counts = cell_covariances(statistics_of(table), cells)
    np.testing.assert_allclose(covariances, pd.concat(columns, axis=1).cov() * (n_both - 1) / n_both)
    np.testing.assert_allclose(counts, np.diagonal(n_both))
