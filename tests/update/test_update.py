"""What an update scans, and what it publishes."""

import re

import numpy as np
import pandas as pd
import pytest

import elemspark
from elemspark.lake.slices import Slice
from tests.kinds import draw
from tests.samples import (
    assert_same_statistics,
    files_in,
    flags,
    slow,
    statistics_of,
    summary_of,
    weights,
    write,
)
from tests.update.growing import FORMS, Folder


def chain(n_rows, seed=0, columns="abcd"):
    x = np.random.default_rng(seed).standard_normal((n_rows, len(columns))).cumsum(axis=1)
    return pd.DataFrame(x, columns=list(columns)).assign(row_id=np.arange(n_rows))


@pytest.fixture
def scanned(cli, tmp_path):
    """Update, and give the rows that were scanned; or None where nothing was published."""

    def run(table, *options):
        said = re.search(
            r"Scanned ([\d,]+)", cli("update", table.path, "--out", tmp_path / "lake", *options).out
        )
        return said and int(said[1].replace(",", ""))

    return run


@pytest.mark.parametrize("form", FORMS)
def test_only_what_changed_is_scanned(tmp_path, scanned, form):
    table, rows = FORMS[form](tmp_path / "table"), chain(5000)
    for night in (rows[:3000], rows[3000:3500], rows[3500:4000]):
        table.append(night)
        assert scanned(table) == len(night)
    before = files_in(tmp_path / "lake")
    assert scanned(table) is None and files_in(tmp_path / "lake") == before
    table.delete(3100, 3199)
    assert scanned(table) == 400
    assert scanned(table, "--fdr", "0.01") == 0
    table.append(rows[4000:])
    table.compact()
    assert scanned(table, "--fdr", "0.01") == (1900 if form == "folder" else 1000)
    table.compact()
    assert scanned(table, "--fdr", "0.01") is None
    assert scanned(table, "--exclude", "d") == 4900
    assert len(list((tmp_path / "lake/runs").iterdir())) == 7


def test_both_engines_go_on_from_each_other(tmp_path, scanned, totals, small_parts, way):
    table, counts = Folder(tmp_path / "table"), []
    rows = chain(7000).assign(t=np.arange(7000), kind=np.random.default_rng(1).choice(list("xxyz"), 7000))
    for night, how in ((rows[:6000], way), (rows[6000:6500], {"engine": "local"}), (rows[6500:], way)):
        table.append(night)
        counts.append(scanned(table, "--time", "t", *flags(how)))
    assert counts == [6000, 500 + 376, 500 + 438]  # with the last steps, which were too few to be saved
    assert_same_statistics(totals[-1].statistics, summary_of(rows, time="t").statistics)


@pytest.mark.slow
def test_one_row_a_day_needs_no_stored_row(tmp_path, totals):
    table, rows = Folder(tmp_path / "table"), chain(412).drop(columns="row_id").cumsum()
    rows["day"] = pd.bdate_range("2024-01-01", periods=len(rows))
    table.append(rows[:400])
    first = elemspark.update(table.path, tmp_path / "lake")
    for night in range(400, 412):
        table.append(rows[night : night + 1])
        network = elemspark.update(table.path, tmp_path / "lake")
    assert first.run["step"] == network.run["step"] == "1d without Sat,Sun" and network.run["n_rows"] == 412
    assert_same_statistics(totals[-1].statistics, summary_of(rows, plan="auto").statistics)
    assert weights(network) == pytest.approx(weights(elemspark.fit(rows)), abs=1e-6)
    assert len(list((tmp_path / "lake/_update/sums/slices").iterdir())) == 1


@pytest.mark.parametrize("dated_by", ["partition", "series", "arrival", *slow("column")])
def test_a_window_has_the_rows_of_its_days(tmp_path, totals, small_parts, dated_by):
    rows, days = chain(6000).drop(columns="row_id"), pd.date_range("2026-03-01", periods=20)
    rows["ts"] = days[0] + pd.to_timedelta(np.arange(6000) * 288, "s")
    options, day_of_row = {"time": "ts"} if dated_by == "series" else {}, rows.ts.dt.floor("D")
    for i, day in enumerate(days):
        folder = f"day={day:%F}" if dated_by == "partition" else ""
        own = rows[day_of_row == day].drop(columns=["ts"] * (dated_by == "arrival"))
        write(own.reset_index(drop=True), tmp_path / "table" / folder / f"{i:02}.parquet")
        if i >= 14 or dated_by == "arrival":
            network = elemspark.update(tmp_path / "table", tmp_path / "lake", window=10, as_of=day, **options)
            assert network.run["n_rows"] == 300 * min(i + 1, 10)
    for as_of, n_days in ((days[-1] + pd.Timedelta(days=3), 7), (days[12], 10)):
        network = elemspark.update(tmp_path / "table", tmp_path / "lake", window=10, as_of=as_of, **options)
        inside = rows[day_of_row.between(as_of - pd.Timedelta(days=9), as_of)]
        assert network.run["n_rows"] == len(inside) == 300 * n_days
        np.testing.assert_allclose(
            network.nodes.set_index("name")["mean"][list("abcd")], inside[list("abcd")].mean()
        )


def test_a_small_first_night_does_not_fix_the_plan(tmp_path):
    rows, truth, _ = draw(["walk", "log scale"], 3000)
    for i, (first, last) in enumerate(((0, 12), (12, 1000), (1000, 3000))):
        write(rows[first:last], tmp_path / f"table/{i}.parquet")
        network = elemspark.update(tmp_path / "table", tmp_path / "lake")
    assert network.run["n_rows"] == 3000 and network.run["step"] == "1h"
    assert truth <= weights(network).keys() and len(network.edges) <= len(truth) + 2


@pytest.mark.slow
def test_a_daily_snapshot_of_customers_becomes_a_panel(tmp_path):
    rng = np.random.default_rng(0)
    levels = 3 * rng.standard_normal((400, 6))
    for day in range(1, 11):
        rows = pd.DataFrame(levels + rng.standard_normal((400, 6)).cumsum(axis=1), columns=list("abcdef"))
        write(rows.assign(customer_id=np.arange(400)), tmp_path / f"table/day=2026-03-{day:02}/rows.parquet")
        network = elemspark.update(tmp_path / "table", tmp_path / "lake")
    assert network.plan.query("value == 'entity'").name.tolist() == ["customer_id"]
    once, nightly = weights(elemspark.fit(tmp_path / "table")), weights(network)
    assert (
        len(once) >= 5
        and max(abs(once.get(pair, 0) - nightly.get(pair, 0)) for pair in once | nightly) < 0.06
    )


def test_text_files_that_differ_in_their_types_or_have_no_rows(tmp_path):
    rows = chain(3000).assign(code=np.where(np.arange(3000) < 1000, ["a1", "17"] * 1500, ["17", "18"] * 1500))
    (tmp_path / "table").mkdir()
    for i, (first, last) in enumerate(((0, 1500), (1500, 1500), (1500, 3000))):
        rows[first:last].to_csv(tmp_path / f"table/{i}.csv", index=False)
        network = elemspark.update(tmp_path / "table", tmp_path / "lake")
        assert network.run["n_rows"] == last
    assert network.levels.set_index("level")["count"].to_dict() == rows.code.value_counts().to_dict()


@pytest.mark.slow
def test_many_nights_read_few_slices_and_a_lost_slice_is_scanned_again(
    tmp_path, monkeypatch, totals, small_parts
):
    table, rows, lake = Folder(tmp_path / "table"), chain(12_000), tmp_path / "lake"
    for first in range(0, 12_000, 300):
        table.append(rows[first : first + 300])
        elemspark.update(table.path, lake)
    read, summary = [], Slice.summary
    monkeypatch.setattr(Slice, "summary", lambda stored: read.append(stored) or summary(stored))
    table.append(chain(300, 1).assign(row_id=-1 - np.arange(300)))
    elemspark.update(table.path, lake)
    assert len(read) == 1
    for first in (700, 760):
        read.clear()
        table.delete(first, first + 10)
        elemspark.update(table.path, lake)
    assert len(read) < 30
    for record in list((lake / "_update/sums/slices").iterdir())[::3]:
        record.unlink()
    table.delete(5000, 5001)
    elemspark.update(table.path, lake)
    assert_same_statistics(totals[-1].statistics, statistics_of(table.rows))


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (chain(10), {}, "follows a table by its files"),
        ("rows", {"window": 5, "as_of": "2020-01-01", "by_day": "first"}, "no rows in the last 5 days"),
        ("rows", {"window": 5}, "'first', 'second'. Name one in --by-day"),
        ("rows", {"window": 5, "by_day": "a"}, "'a' holds plain numbers"),
        ("rows", {"solver": "tiles"}, "does not apply"),
    ],
)
def test_refusals_leave_no_lake(tmp_path, monkeypatch, data, options, cause):
    monkeypatch.chdir(tmp_path)
    days = pd.Timestamp("2026-03-01") + pd.to_timedelta(np.arange(600) % 7, "D")
    write(chain(600).assign(first=days, second=days), tmp_path / "rows/0.parquet")
    with pytest.raises(elemspark.InputError, match=cause):
        elemspark.update(data, "lake", **options)
    assert not (tmp_path / "lake").exists()


def test_old_runs_go_and_the_sums_stay(tmp_path, scanned):
    table, rows = Folder(tmp_path / "table"), chain(4000)
    for night in (rows[:3000], rows[3000:3500], rows[3500:]):
        table.append(night)
        assert scanned(table, "--keep", 2) == len(night)
    assert len(list((tmp_path / "lake/runs").iterdir())) == 2
    assert elemspark.load(tmp_path / "lake").run["n_rows"] == 4000
