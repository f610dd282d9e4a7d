import csv

import pandas as pd
import pytest

import elemspark
from elemspark import InputError
from elemspark.sources import csv as csv_source
from elemspark.sources import lines, source
from tests.samples import (
    assert_same_network,
    assert_same_statistics,
    noticed,
    planted,
    public,
    public_table,
    statistics_of,
    with_missing,
)

FRAME = with_missing(planted(kind="mixed", p=5, n=400)[0], 0.03).to_pandas().round(4)
CLEAN = FRAME.to_csv(index=False)
HEADER, *LINES = CLEAN.splitlines()

FORMS = {
    "clean": CLEAN,
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "byte-order mark, quotes and CRLF": "\ufeff"
    + FRAME.to_csv(index=False, lineterminator="\r\n", quoting=csv.QUOTE_ALL),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 50),
    "spaces": CLEAN.replace(",", ", "),
    "empty rows": "\n".join(["", HEADER, "", *LINES[:9], ",,,,", "  ", *LINES[9:], "", ""]),
    "title": "Survey, second wave\n\n" + CLEAN,
    "padded title": "Survey,,,,\n,,,,\n" + CLEAN,
    "R's write.csv": FRAME.to_csv(na_rep="NA", quoting=csv.QUOTE_NONNUMERIC),
    "R's write.table": FRAME.to_csv(na_rep="NA", index_label=False, sep="\t"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
}


def fit_text(folder, text, **settings):
    (folder / "t.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return elemspark.fit(folder / "t.csv", **settings)


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_clean_network(cutter, tmp_path, form):
    network = fit_text(tmp_path, FORMS[form], **cutter)
    assert_same_network(network, elemspark.fit(FRAME))
    assert network.run["n_rows"] == 400


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n".join(LINES), "--option header=false"),
        (CLEAN + "oops,v1,1,v1,1\n", "'x0' is read as numbers, but holds 'oops'"),
        (CLEAN + "\n".join(LINES * 15) + "\nlate,v1,1,v1,1\n", "'x0' is read as numbers, but holds 'late'"),
        (CLEAN + "1,v1\n", r"t\.csv does not have the header's 5 cells: '1,v1"),
        (CLEAN + "1,v1,1,v1,1,9\n", "does not have the header's 5 cells"),
        ("a;b\n1,234;5\n987;6\n", "--option decimal"),
        (CLEAN.replace("v1", "é").encode("latin-1"), "--option encoding"),
        (FRAME.iloc[:, 1:3].to_csv(index=False) + "Total,99\n", "looks like a sum"),
        ("\n".join([HEADER, "kg,,1,,s", *LINES]), "headerRows=2"),
        (HEADER + "\n", "no rows"),
        ("", "no rows"),
    ],
    ids=range(11),
)
def test_a_bad_or_ambiguous_file_gets_its_cause(cutter, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        fit_text(tmp_path, text, **cutter)


def test_the_named_options_settle_it(cutter, tmp_path):
    text = FRAME.to_csv(index=False, na_rep="-").replace("v1", "v1é").encode("latin-1")
    assert_same_network(
        fit_text(tmp_path, text, options={"encoding": "ISO-8859-1", "nullValue": "-"}, **cutter),
        elemspark.fit(FRAME),
    )


def test_files_may_differ_in_column_order_and_letter_case(cutter, tmp_path):
    FRAME[:150].to_csv(tmp_path / "a.csv", index=False)
    FRAME[150:].iloc[:, ::-1].rename(columns={"x1": "X1"}).to_csv(tmp_path / "b.csv", index=False)
    assert_same_network(elemspark.fit(tmp_path, **cutter), elemspark.fit(FRAME))


def test_further_header_rows_are_passed_over(cutter, tmp_path):
    text = "\n".join([HEADER, 'kg,,"m, or\nfeet",,s', "1,2,3,4,5", *LINES])
    network = fit_text(tmp_path, text, options={"headerRows": 3}, **cutter)
    assert_same_network(network, elemspark.fit(FRAME))
    with pytest.raises(InputError, match="whole number"):
        fit_text(tmp_path, text, options={"headerRows": "two"}, **cutter)


AWKWARD = ['say "x"', '5"', '"', 'a", b', "C:\\dir", "C:\\a, b\\", 'back\\"', "plain"]


def levels_of(path, **settings):
    margins = statistics_of(path, **settings).margins
    return {
        level: count for (_, level), count in zip(margins.indicators[1:], margins.counts[1:], strict=True)
    }


def test_sparks_backslashes_and_doubled_quotes_give_the_same_levels(spark, way, tmp_path):
    rows = [(level, at / 7) for at, level in enumerate(AWKWARD * 5)]
    spark.createDataFrame(rows, ["c", "x"]).coalesce(1).write.csv(str(tmp_path / "spark"), header=True)
    pd.DataFrame(rows, columns=["c", "x"]).to_csv(tmp_path / "pandas.csv", index=False)
    for path in (tmp_path / "spark", tmp_path / "pandas.csv"):
        assert levels_of(path, **way) == dict.fromkeys(AWKWARD, 5)


def test_a_backslash_escape_past_the_head_is_understood(tmp_path):
    (tmp_path / "t.csv").write_text("c,x\n" + "plain,1.5\n" * 120_000 + '"say \\"x\\", y",2\n')
    assert levels_of(tmp_path, engine="local") == {"plain": 120_000, 'say "x", y': 1}


def test_quotes_after_spaces_comments_and_other_encodings(cutter, tmp_path):
    text = 'x, c\n# a "note, here\n' + '1.5, "a, b"\n2.5, "two\nlines" \n' * 3
    for encoding in ("UTF-8", "UTF-16"):
        (tmp_path / "t.csv").write_text(text, encoding)
        options = {"comment": "#", "encoding": encoding}
        assert levels_of(tmp_path, options=options, **cutter) == {"a, b": 3, "two\nlines": 3}


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("level", ["v1", "two\nlines"])
def test_a_file_in_many_chunks_and_blocks_loses_and_repeats_no_row(monkeypatch, tmp_path, ending, level):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 701)
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 97)
    monkeypatch.setattr(source, "_SMALL_CELLS", 0)
    frame = FRAME.replace("v1", level)
    frame.to_csv(tmp_path / "t.csv", index=False, lineterminator=ending, quoting=csv.QUOTE_NONNUMERIC)
    assert_same_statistics(statistics_of(tmp_path, engine="local"), statistics_of(frame))


@pytest.mark.slow
def test_public_raw_files_match_their_clean_twins(cutter):
    bfi = elemspark.fit(public("bfi/bfi_raw.csv"), exclude="gender,education,age", **cutter)
    assert_same_network(bfi, elemspark.fit(public_table("bfi")))
    adult = elemspark.fit(public_table("adult").rename_columns([f"_c{at}" for at in range(15)]))
    for options in ({}, {"header": False}):  # the file has no header, as its recurring words show
        network = elemspark.fit(public("adult/adult_raw.csv"), options=options, **cutter)
        assert_same_network(network, adult)
        assert noticed(network, "no_header") == (not options)


@pytest.mark.parametrize("form", FORMS)
def test_numbers_that_are_parsed_at_once_are_those_of_the_text(tmp_path, monkeypatch, form):
    """In blocks of a few lines, so that some are plain and others hold whatever the form adds."""
    monkeypatch.setattr(lines, "_BLOCK_BYTES", 700)
    (path := tmp_path / "t.csv").write_bytes(FORMS[form].encode())
    served, typed_rows = [], csv_source.typed_rows
    monkeypatch.setattr(csv_source, "typed_rows", lambda *args: served.append(1) or typed_rows(*args))
    at_once = statistics_of(path, engine="local")
    assert served or form != "clean"
    monkeypatch.setattr(csv_source, "bare_columns", lambda *args: set())
    assert_same_statistics(at_once, statistics_of(path, engine="local"))


@pytest.mark.parametrize("line", [",,", " NaN, NaN, NaN", "1999,2000,2001"])
def test_a_line_that_is_no_data_is_not_taken_for_bare_numbers(tmp_path, line):
    header = "1999,2000,2001" if line[0] == "1" else "a,b,c"
    rows = [f"{i % 7}.5,{i % 11}.5,{i % 13}.5" for i in range(100)]
    (path := tmp_path / "t.csv").write_text("\n".join([header, *rows[:50], line, *rows[50:]]))
    where = f"`{header.split(',')[0]}` > 0" if "NaN" in line else None
    assert elemspark.fit(path, options={"header": "true"}, where=where).run["n_rows"] == 100
