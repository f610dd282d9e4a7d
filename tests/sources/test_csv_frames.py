"""The rows above and under a table's data, and the cells that are not bare numbers."""

import shlex

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import elemspark
from elemspark import InputError
from elemspark.table.text import parse_numbers
from tests.samples import assert_same_network, codes_of, notice_of, summary_of
from tests.saving import NUMBERS, N, text_of

BODY = "".join(f"r{i},{i % 7}.5,{i % 5}.25,{i % 3}.5,{i % 11}.75\n" for i in range(30))


def read(folder, text, **settings):
    (folder / "t.csv").write_text(text)
    return summary_of(folder / "t.csv", **{"engine": "local"} | settings)


@pytest.mark.parametrize(
    ("header", "names", "told"),
    [
        ("id,a,a,a.1,b", "a a.2 a.1 b", ["repeated_names"]),
        ("id,a,b,c,d\n,kg,m,s,%", "a b c d", ["units_row"]),
        ("id,a,b,c,d\nWho?,How old?,How tall?,When?,Why?\n,y,cm,,", "a b c d", ["units_row"]),
        ("id,in,in,out,out\n,a,b,a,b", "in_a in_b out_a out_b", []),
        ("id,in,,out,\n,a,b,a,b", "in_a in_b out_a out_b", []),
        (",in,,out,\nid,a,b,a,b", "in_a in_b out_a out_b", []),
        ("Price,in,in,out,out\nTicker,a,b,a,b\nid,,,,", "in_a in_b out_a out_b", []),
        ("id,in,in,out,out\n,2020,2021,2020,2021", "in_2020 in_2021 out_2020 out_2021", []),
        ("Source,a survey,2026,,\nid,a,b,c,d", "a b c d", []),
        (
            "TOA5,a station,CR1000,1234,v1,a program\nid,a,b,c,d\n,C,m,s,V\n,Avg,Min,Avg,Smp",
            "a b c d",
            ["units_row"],
        ),
        ("id,1990,2000,2010,2015", "1990 2000 2010 2015", []),
    ],
)
def test_the_names_that_header_rows_give(tmp_path, header, names, told):
    summary = read(tmp_path, f"{header}\n{BODY}")
    assert (summary.margins.numeric, summary.margins.n_rows) == (tuple(names.split()), 30)
    assert [notice.code for notice in summary.notices] == told


@pytest.mark.parametrize("header", ["day,a,b\nTransform:,5,2", ",a,b\nday,,"])
def test_a_label_among_the_dates_marks_a_row_of_the_header(tmp_path, header):
    summary = read(
        tmp_path, header + "".join(f"\n2026-01-{day:02},{day % 3},{day % 5}" for day in range(1, 31))
    )
    assert (summary.margins.n_rows, summary.left_out) == (30, {"day": "date"})


def test_a_first_row_of_years_under_more_years_is_not_taken_for_names(tmp_path):
    with pytest.raises(InputError, match="looks like data"):
        read(tmp_path, "".join(f"{1950 + i},{1970 + i},{1990 + i}\n" for i in range(30)))


SUMS = "100,67.5,45,160.5"


@pytest.mark.parametrize(
    "footer",
    [
        f"Total,{SUMS}",
        f",{SUMS}",
        f"Gesamt,{SUMS}\nMean,3.33,2.25,1.5,5.35",
        "Total,100,,,1\n\nSource: a survey",
    ],
)
def test_totals_that_add_up_are_left_out(cutter, tmp_path, footer):
    summary = read(tmp_path, f"name,a,b,c,d\n{BODY}{footer}\n", **cutter)
    assert summary.margins.n_rows == 30 and "footer_rows" in [notice.code for notice in summary.notices]


def test_a_last_row_that_does_not_add_up_is_data_or_a_doubt(tmp_path):
    assert read(tmp_path, f"name,a,b,c,d\n{BODY}TotalEnergies,3,2,1,5\n").margins.n_rows == 31
    with pytest.raises(InputError, match="looks like a sum"):
        read(tmp_path, f"name,a,b,c,d\n{BODY}Total,3,2,1,5\n")


def test_a_last_line_that_was_cut_short_is_no_note(tmp_path):
    with pytest.raises(InputError, match="does not have the header's 5 cells"):
        read(tmp_path, f"name,a,b,c,d\n{BODY}r3")


def test_a_total_and_an_error_far_down_a_long_file(tmp_path):
    text = f"name,a,b,c,d\n{BODY * 2000}r0,#DIV/0!,#REF!,1,1\nTotal,200000,135000,90001,321001\n"
    summary = read(tmp_path, text)
    [errors] = [notice for notice in summary.notices if notice.code == "error_cells"]
    assert summary.margins.n_observed.tolist() == [60_000, 60_000, 60_001, 60_001]
    assert (errors.columns, errors.values["n_cells"]) == (["a", "b"], 2)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["0.07%", "-1.5 %", "0", "NA"], [0.0007, -0.015, 0, None]),
        (["$1,010.00", "-$3.50", "$-2", "7"], [1010, -3.5, -2, 7]),
        (["$1,010", "$7"], [1010, 7]),
        (["(12.5)", "3", "$(1.00)", "($2)"], [-12.5, 3, -1, -2]),
        (["162.58K", "1.2M", "950", "3B"], [162_580, 1.2e6, 950, 3e9]),
        (["\uff11\uff12\uff0e\uff15", "1"], [12.5, 1]),
        (["12.5-", "\u22123", "4 €", "#VALUE!"], [-12.5, -3, 4, None]),
    ],
)
def test_numbers_as_a_spreadsheet_shows_them(cells, values):
    assert parse_numbers(pa.array(cells), "x").to_pylist() == pytest.approx(values)


@pytest.mark.parametrize("cells", [["5%", "0.05"], ["$5", "€5"], ["(1.5)", "-2"], ["12B", "3"], ["(3", "4"]])
def test_a_column_that_does_not_agree_is_refused(tmp_path, cells):
    with pytest.raises(InputError, match="Column 'x'"):
        parse_numbers(pa.array(cells), "x")


def test_a_unit_is_held_to_throughout_a_file(tmp_path):
    with pytest.raises(InputError, match=r"holds '0\.5', where others have the unit '%'"):
        read(tmp_path, "a,b\n" + "".join(f"{i % 50}.5%,{i}\n" for i in range(6000)) + "0.5,1\n")


def test_words_after_digits_are_units_only_where_they_agree(tmp_path):
    rows = (f"{i / 4} kg,{i % 20}{'AB'[i // 20]},{i % 20} {'ab'[i // 20]} road,{i},5 €\n" for i in range(40))
    margins = read(
        tmp_path, "mass;seat;street;price\n" + "".join(row.replace(",", ";", 3) for row in rows)
    ).margins
    assert dict(zip(margins.numeric, margins.centre + margins.offset, strict=True)) == {
        "mass": 4.875,
        "price": 20,
    }


def test_shown_numbers_in_pandas_and_json(tmp_path):
    shown = NUMBERS.assign(
        x1=NUMBERS.x1.map("{:.4f}%".format), x2=NUMBERS.x2.map(lambda x: f"${1000 * x:,.1f}")
    )
    shown.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    for data in (shown, tmp_path / "t.jsonl"):
        assert_same_network(elemspark.fit(data, engine="local"), elemspark.fit(NUMBERS))


def test_all_status_words_are_named_at_once_and_the_advice_works(cli, tmp_path):
    words = {"x0": {3: "Expired", 90: "<=0,5"}, "x3": {7: "not sent", 8: "none"}}
    frame, gaps = NUMBERS.astype(object), NUMBERS.copy()
    for name, by_row in words.items():
        frame.loc[list(by_row), name], gaps.loc[list(by_row), name] = list(by_row.values()), np.nan
    (tmp_path / "t.csv").write_text(text_of(frame))
    command = ["fit", tmp_path / "t.csv", "--out", tmp_path / "lake", "--engine", "local"]
    advice = " ".join(cli(*command, expect=2).err.split()).split(" add ")[1].split(" to the command")[0]
    cli(*command, *shlex.split(advice))
    assert_same_network(elemspark.load(tmp_path / "lake"), elemspark.fit(gaps))


def test_a_condition_sees_a_code_that_is_a_number(tmp_path):
    text = text_of(NUMBERS.assign(x0=NUMBERS.x0.astype(object).mask(NUMBERS.index < 30, -999)))
    assert read(tmp_path, text, missing_codes="-999", where="x0 = -999").margins.n_rows == 30
    shares = text_of(NUMBERS.assign(x0=NUMBERS.x0.map("{}%".format).mask(NUMBERS.index < 30, "-999")))
    assert read(tmp_path, shares, missing_codes="-999").margins.n_observed[0] == N - 30


def test_status_words_in_pandas_and_json(tmp_path):
    words, gaps = NUMBERS.astype({"x1": object}), NUMBERS.copy()
    words.loc[[3, 9], "x1"], gaps.loc[[3, 9], "x1"] = ["Expired", "Canceled"], np.nan
    words.to_json(tmp_path / "t.json", orient="records", indent=1)
    for data in (words, words.astype({"x1": str}), tmp_path / "t.json"):
        with pytest.raises(InputError, match="--missing-codes Canceled,Expired"):
            elemspark.fit(data, engine="local")
        network = elemspark.fit(data, missing_codes="Canceled,Expired", engine="local")
        assert_same_network(network, elemspark.fit(gaps))


@pytest.mark.parametrize(
    "settings", [{}, {"plan": "off"}, {"transform": "rank"}, {"time": "t"}, {"solver": "tiles"}], ids=str
)
def test_a_few_infinite_cells_are_missing_and_counted(settings):
    frame = NUMBERS.assign(t=range(N)) if "time" in settings else NUMBERS.copy()
    frame.loc[[5, 50], "x1"], frame.loc[9, "x3"] = np.inf, -np.inf
    network, gaps = elemspark.fit(frame, **settings), frame.replace([np.inf, -np.inf], np.nan)
    assert_same_network(network, expected := elemspark.fit(gaps, **settings))
    assert codes_of(network) == ["infinite_cells", *codes_of(expected)]
    notice = notice_of(network, "infinite_cells")
    assert (notice.columns, notice.values) == (["x1", "x3"], {"n_cells": 3})
    pd.testing.assert_series_equal(network.score(frame).score, expected.score(gaps).score)
