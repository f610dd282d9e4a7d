"""Slices are told apart by what they hold."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.summaries.likeness import chance_of_likeness, profile_of
from tests.samples import ROOT, assert_same_network, notice_of, noticed, planted, slow, statistics_of, write
from tests.series.tables import planted_series

DAY = "2026-03-02"


def copied(network):
    [pair] = notice_of(network, "repeated_slices").values["pairs"]
    return [Path(name).name for name in pair]


def fit_of(tmp_path, *tables, staged=False, **settings):
    folders = [tmp_path / f"stats-{at}" for at in range(len(tables))]
    for at, (table, folder) in enumerate(zip(tables, folders, strict=True)):
        path = write(table, tmp_path / ("staging.parquet" if staged else f"{at}.parquet"))
        elemspark.summarize(path, folder, as_of=DAY, engine="local", **settings)
    return elemspark.fit(stats=folders)


@pytest.mark.parametrize("kind", ["gaussian", "discrete", "mixed"])
def test_regions_add_up_copies_count_once_and_a_copy_with_late_rows_is_named(tmp_path, kind):
    table = planted(kind=kind, n=2000)[0]
    east, west = table.slice(0, 1000), table.slice(1000)
    for staged in (False, True):
        regions = fit_of(tmp_path, east, west, staged=staged)
        assert regions.run["n_rows"] == 2000 and noticed(regions, "slices_of_one_input") == staged
        assert not noticed(regions, "alike_slices")
        assert not noticed(elemspark.fit(stats=regions.run["inputs"][0]), "slices_of_one_input")
    shuffled = east.take(np.random.default_rng(0).permutation(1000)).select(table.column_names[::-1])
    copies = fit_of(tmp_path, east, shuffled, west)
    assert copies.run["n_rows"] == 2000 and copied(copies) == ["stats-0", "stats-1"]
    for n_late in (1, 10):
        assert noticed(fit_of(tmp_path, east, table.slice(0, 1000 + n_late)), "alike_slices")


def test_copies_are_known_across_engines_segments_series_and_formats(tmp_path, engine):
    path = write(planted(kind="mixed", n=2000)[0], tmp_path / "t.parquet")
    for folder, own in (("a", "local"), ("b", engine)):
        elemspark.summarize(path, tmp_path / folder, engine=own, by="x1")
    assert elemspark.fit(stats=[tmp_path / "a", tmp_path / "b"]).run["n_rows"] == 2000
    frame = planted_series(n_entities=4)[0]
    assert fit_of(tmp_path, frame, frame, time="t", entity="host").run["n_rows"] == len(frame)
    old = shutil.copytree(ROOT / "tests/format1/stats", tmp_path / "old")
    record = pq.read_table(min((old / "slices").iterdir())).to_pylist()[0]
    rows = pq.read_table(ROOT / "tests/format1/rows.parquet")
    elemspark.summarize(rows.slice(0, record["n_rows"]), tmp_path / "new", as_of=record["as_of"])
    assert elemspark.fit(stats=[old, tmp_path / "new"]).run["n_rows"] == len(rows)


def test_rows_that_differ_only_in_what_goes_with_what_both_count(tmp_path):
    frame = planted(p=60)[0].to_pandas().assign(flag=np.arange(600) % 2 == 0)
    assert fit_of(tmp_path, frame, frame.assign(flag=~frame.flag)).run["n_rows"] == 1200


def test_a_whole_table_that_is_summarised_each_day_is_named(tmp_path):
    table = planted(n=3000)[0]
    for day in (1, 2, 3):
        elemspark.summarize(table.slice(0, 2900 + 30 * day), tmp_path, as_of=f"2026-03-0{day}")
    pairs = notice_of(elemspark.fit(stats=tmp_path), "alike_slices").values["pairs"]
    assert {"2026-03-01", "2026-03-03"} <= {name.split()[0] for pair in pairs for name in pair}


@pytest.mark.parametrize("form", ["plain", "scaled", "one factor", "binary", "designed"])
def test_different_rows_are_hardly_ever_taken_for_an_overlap(form):
    rng = np.random.default_rng(0)

    def drawn():
        x = rng.standard_normal((200, 3 if form in ("plain", "scaled") else 12))
        x = {
            "scaled": (x - x.mean(0)) / x.std(0),
            "one factor": x[:, :1] + 0.05 * x,
            "binary": x[:, :1] + x > 0,
            "designed": np.column_stack([np.arange(200)[:, None] % np.arange(2, 9), x[:, 0]]),
        }.get(form, x)
        return profile_of(statistics_of(pd.DataFrame(x).add_prefix("x")))

    profiles = [drawn() for _ in range(60)]
    chances = [chance_of_likeness(a, b) for at, a in enumerate(profiles) for b in profiles[:at]]
    assert np.mean(np.less(chances, 1e-3)) <= 2e-3


@pytest.mark.parametrize("scan", [{}, {"keep_sample": True}, {"by": "shop"}, {"time": "t"}])
@pytest.mark.parametrize("remedy", [{"exclude": "grade"}, *slow({"exclude": "gr*"}, {"columns": "x*"})])
def test_a_column_whose_kind_changed_can_be_left_out(tmp_path, scan, remedy):
    frame = planted(n=1200)[0].to_pandas().assign(grade=np.arange(1200) % 3)
    frame = frame.assign(
        **{
            name: frame.index % (2 if name == "shop" else 9999)
            for name in ("shop", "t")
            if name in scan.values()
        }
    )
    days = frame[:600].rename(columns={"grade": "Grade"}).astype({"Grade": str}), frame[600:]
    for day, rows in enumerate(days, 1):
        elemspark.summarize(rows.filter(regex="^[^gG]"), tmp_path / "clean", as_of=f"2026-03-0{day}", **scan)
    elemspark.summarize(days[0], tmp_path / "mixed", as_of="2026-03-01", **scan)
    with pytest.warns(match="will not merge"):
        elemspark.summarize(days[1], tmp_path / "mixed", as_of="2026-03-02", **scan)
    with pytest.raises(elemspark.InputError, match=r"'grade' is numeric.*--exclude"):
        elemspark.fit(stats=tmp_path / "mixed")
    network = elemspark.fit(stats=tmp_path / "mixed", **remedy)
    assert_same_network(network, elemspark.fit(stats=tmp_path / "clean"))
    assert network.nodes.set_index("name").status["grade"] == "excluded"
    assert not len(elemspark.diff([tmp_path / "mixed"], [tmp_path / "mixed"], **remedy).edges)


def test_the_hours_of_a_day_add_up_and_the_same_time_replaces(cli, tmp_path):
    table = planted(n=1200)[0]
    for hour, start in ((1, 900), (0, 0), (1, 300), (2, 600)):
        elemspark.summarize(table.slice(start, 300), tmp_path, as_of=f"{DAY}T0{hour}:00")
    elemspark.summarize(table.slice(900), tmp_path, as_of="2026-03-01")
    network = elemspark.fit(stats=tmp_path, as_of=DAY, window=1)
    assert_same_network(network, elemspark.fit(table.slice(0, 900), sample=0))
    assert not noticed(network, "alike_slices") and not noticed(network, "slices_of_one_input")
    assert "Removed 2 slices" in cli("prune", tmp_path, "--keep", 1).out
    assert_same_network(elemspark.fit(stats=tmp_path), network)


def test_an_undated_slice_replaces_only_that_of_its_own_input(tmp_path):
    table, stats = planted(n=900)[0], tmp_path / "stats"
    for rows in (table.slice(600), table.slice(0, 300)):
        elemspark.summarize(write(rows, tmp_path / "a.parquet"), stats, engine="local")
    for rows in (write(table.slice(300, 300), tmp_path / "b.parquet"), table.slice(600)):
        with pytest.warns(match="adds to it"):
            elemspark.summarize(rows, stats, engine="local")
    assert_same_network(elemspark.fit(stats=stats), elemspark.fit(table, sample=0))


def test_a_slice_that_format_2_replaced_stays_replaced(tmp_path, monkeypatch):
    table = planted(n=900)[0]
    with monkeypatch.context() as patch:
        patch.setattr("elemspark.lake.store.FORMAT_VERSION", 2)
        for hour, n_rows in ((3, 100), (5, 200)):
            elemspark.summarize(table.slice(0, n_rows), tmp_path, as_of=f"{DAY}T0{hour}:00")
    assert elemspark.fit(stats=tmp_path).run["n_rows"] == 200
    elemspark.summarize(table, tmp_path, as_of=f"{DAY}T05:00")
    assert elemspark.fit(stats=tmp_path).run["n_rows"] == 900


def test_a_misdated_slice_costs_no_real_day_its_place(cli, tmp_path, monkeypatch):
    table = planted(n=900)[0]
    with monkeypatch.context() as patch:
        patch.setattr("elemspark.options.values.MOST_DAYS_AHEAD", 10**5)
        elemspark.summarize(table.slice(0, 100), tmp_path, as_of="2226-03-01")
    elemspark.summarize(table.slice(100), tmp_path, as_of=DAY)
    assert "Removed 0 slices" in cli("prune", tmp_path, "--keep", 1).out
