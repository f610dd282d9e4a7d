import sys
from datetime import datetime, timedelta
from functools import cache

import numpy as np
import pandas as pd
import pyreadstat
import pytest
import xlsxwriter

import elemspark
from elemspark import InputError
from elemspark.sources.bounded import limit
from tests.samples import assert_same_network, codes_of, notice_of, statistics_of
from tests.saving import CODED, LABELS, MIXED, NUMBERS, WRITERS, N, rows_of, sheets, text_of, zipped

LOCAL = {"engine": "local"}


@cache
def twin():
    network = elemspark.fit(MIXED)
    assert len(network.edges) == 5
    return network, network.score(MIXED).score


def assert_like_the_twin(folder, name, **settings):
    WRITERS[name](path := folder / name)
    settings |= {"transpose": True} if name.startswith("transposed") else {}
    expected, scores = twin()
    assert_same_network(network := elemspark.fit(path, **settings), expected)
    elemspark.summarize(path, folder / "stats", keep_sample=True, **settings)
    assert_same_network(elemspark.fit(stats=folder / "stats", **LOCAL), expected, 1e-6)
    np.testing.assert_allclose(expected.score(path, **settings).score, scores, rtol=1e-6)
    np.testing.assert_allclose(network.score(MIXED).score, scores, rtol=1e-6)
    return network


@pytest.mark.parametrize("name", WRITERS)
def test_each_form_gives_the_edges_and_scores_of_its_twin(tmp_path, name):
    told = {"framed.xlsx": ["units_row", "footer_rows", "identifier"], "spaced.txt": ["identifier"]}
    assert codes_of(assert_like_the_twin(tmp_path, name, **LOCAL)) == told.get(name, [])


@pytest.mark.slow
@pytest.mark.parametrize("name", WRITERS)
def test_each_form_on_spark(spark, tmp_path, name):
    assert assert_like_the_twin(tmp_path, name, engine="spark").run["engine"] == "spark"


def test_a_workbook_under_a_condition(engine, tmp_path):
    WRITERS["t.xlsx"](tmp_path / "t.xlsx")
    network = elemspark.fit(tmp_path / "t.xlsx", where="g <> 'mid'", engine=engine)
    assert_same_network(network, elemspark.fit(MIXED[MIXED.g != "mid"]))


def test_a_folder_of_workbooks_is_one_table_that_update_follows(tmp_path):
    for day, rows in enumerate([MIXED[:200], MIXED[200:]]):
        (folder := tmp_path / "t" / f"day={day}").mkdir(parents=True)
        rows.to_excel(folder / "t.xlsx", index=False)
        (folder / "~$t.xlsx").write_text("a lock")
        network = elemspark.update(tmp_path / "t", tmp_path / "lake", exclude="day", **LOCAL)
    assert network.run["n_rows"] == N
    assert_same_network(elemspark.fit(tmp_path / "t", exclude="day", **LOCAL), twin()[0])


def test_a_sheet_is_chosen_by_name_where_several_have_tables(tmp_path):
    path = sheets(tmp_path / "t.xlsx", First=rows_of(NUMBERS[:40]), Second=rows_of(MIXED), Empty=[])
    with pytest.raises(InputError, match="sheets 'First', 'Second'"):
        elemspark.fit(path, **LOCAL)
    assert_same_network(elemspark.fit(path, options={"sheet": "second"}, **LOCAL), twin()[0])


def test_the_cells_of_a_sheet(tmp_path):
    """Its table lies at B2. A label is merged down, and the times of day have a column of their own."""
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet, start = book.add_worksheet(), datetime(2026, 3, 1)
        day, clock = (book.add_format({"num_format": form}) for form in ("yyyy-mm-dd", "hh:mm"))
        sheet.write_row(1, 1, ["site", "Date", "Time", "x", "ratio", "text", "open"])
        for i in range(40):
            at = start + timedelta(hours=6 * i)
            sheet.write_datetime(i + 2, 2, at.date(), day)
            sheet.write_datetime(i + 2, 3, at.time(), clock)
            sheet.write_row(i + 2, 4, [1.111 + i % 7, i / 8, f"{i},5", i % 3 == 0])
        sheet.write_formula(5, 5, "=1/0", None, "#DIV/0!")
        sheet.merge_range(2, 1, 31, 1, "north")
        sheet.merge_range(32, 1, 41, 1, "south")
        book.add_worksheet().hide()
    margins = statistics_of(tmp_path / "t.xlsx", **LOCAL).margins
    means = dict(zip(margins.numeric, margins.centre + margins.offset, strict=True))
    assert means == pytest.approx({"x": 1.111 + 115 / 40, "ratio": 777 / 8 / 39, "text": 20})
    counts = dict(zip(margins.indicators, margins.counts, strict=True))
    assert (counts["site", "north"], counts["open", "true"], counts["ratio", None]) == (30, 14, 1)
    network = elemspark.fit(tmp_path / "t.xlsx", time="Date,Time", **LOCAL)
    assert (network.run["step"], network.run["first_time"]) == ("6h", pd.Timestamp(start).value / 1000)
    if sys.version_info >= (3, 11):
        assert notice_of(network, "error_cells").values["n_cells"] == 1


def test_labels_are_levels_and_declared_values_are_missing(tmp_path):
    coded = CODED.assign(g=CODED.g.mask(CODED.index % 9 == 0, 9), x0=CODED.x0.mask(CODED.index % 7 == 0, 3.5))
    labels = {"g": LABELS["g"] | {9: "refused"}, "x0": {3.5: "not asked"}}
    options = {"variable_value_labels": labels, "variable_measure": {"g": "ordinal"}}
    pyreadstat.write_sav(coded, path := tmp_path / "t.sav", missing_ranges={"g": [9], "x0": [3.5]}, **options)
    gaps = MIXED.assign(g=MIXED.g.mask(coded.g == 9), x0=MIXED.x0.mask(coded.x0 == 3.5))
    ordered = gaps.astype({"g": pd.CategoricalDtype(list(LABELS["g"].values()), ordered=True)})
    assert_same_network(elemspark.fit(path, **LOCAL), elemspark.fit(ordered))
    as_numbers = elemspark.fit(path, numeric="g", **LOCAL)
    assert_same_network(as_numbers, elemspark.fit(gaps.assign(g=coded.g.mask(coded.g == 9)), numeric="g"))
    assert as_numbers.score(path, **LOCAL).score.notna().all()

    pyreadstat.write_sav(coded, path, **options)
    assert_same_network(elemspark.fit(path, missing_codes="9,3.5", **LOCAL), elemspark.fit(ordered))


def test_the_extra_is_named_where_it_is_absent(tmp_path, monkeypatch):
    WRITERS["t.dta"](tmp_path / "t.dta")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r"elemspark\[stats\]"):
        elemspark.fit(tmp_path / "t.dta", **LOCAL)


def test_aligned_text_with_comments_a_title_blank_cells_and_spaces_in_its_words(tmp_path):
    lines = NUMBERS.to_string(index=False).splitlines()
    (tmp_path / "a.txt").write_text(
        "\n".join(["# Monthly means", "# by a station", f"# {lines[0]}", *lines[1:]])
    )
    assert_same_network(elemspark.fit(tmp_path / "a.txt", **LOCAL), elemspark.fit(NUMBERS))
    frame = MIXED.assign(x1=MIXED.x1.mask(MIXED.index % 5 == 2), g=MIXED.g.replace("top", "very high"))
    head, *body = frame.to_string(index=False, na_rep="", col_space=11).splitlines()
    (tmp_path / "b.txt").write_text(
        "\n".join(["Readings of the northern station, by day", head, "-" * 60, *body])
    )
    assert_same_network(elemspark.fit(tmp_path / "b.txt", **LOCAL), elemspark.fit(frame))


def test_a_row_of_aligned_text_may_start_with_a_hash(tmp_path):
    rows = [f"{'#N/A' if i % 10 == 3 else i / 4} {i % 7} {i % 3}" for i in range(40)]
    (tmp_path / "t.txt").write_text("\n".join(["# Readings", "a b c", *rows[:20], "# a pause", *rows[20:]]))
    assert statistics_of(tmp_path / "t.txt", **LOCAL).margins.n_observed.tolist() == [36, 40, 40]


def test_long_notes_above_a_csv_table_are_not_aligned_text(tmp_path):
    (tmp_path / "t.txt").write_text(f"{'Some words about it. ' * 10}\n" * 90 + text_of(MIXED))
    assert_same_network(elemspark.fit(tmp_path / "t.txt", **LOCAL), twin()[0])


def test_an_archive_may_hold_a_workbook_or_the_parts_of_a_table(tmp_path):
    WRITERS["t.xlsx"](tmp_path / "t.xlsx")
    parts = {
        "a.csv": text_of(MIXED[:100]),
        "b.csv": text_of(MIXED[100:]),
        "t.xlsx": (tmp_path / "t.xlsx").read_bytes(),
    }
    for member in ("*.csv", "t.xlsx"):
        network = elemspark.fit(zipped(tmp_path / "t.zip", **parts), options={"member": member}, **LOCAL)
        assert_same_network(network, twin()[0])


@pytest.mark.parametrize("name", ["t.xlsx", "t.zsav", "t.feather", "t.zip", "t.csv.xz"])
def test_what_unpacks_past_the_limit_is_refused(tmp_path, monkeypatch, name):
    WRITERS[name](path := tmp_path / name)
    monkeypatch.setattr(limit, "MOST_BYTES", path.stat().st_size + 100)
    with pytest.raises(InputError, match="the limit for files that are read whole"):
        elemspark.fit(path, **LOCAL)


@pytest.mark.parametrize("name", ["t.xlsx", "t.sav", "t.dta", "t.feather", "t.json", "t.zip", "t.csv.xz"])
def test_a_file_that_is_cut_short_is_refused_by_name(tmp_path, name):
    WRITERS[name](path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:2000])
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        elemspark.fit(path, **LOCAL)
