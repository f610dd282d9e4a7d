import csv

import pytest

import elemspark
from elemspark import InputError
from tests.samples import assert_same_network, planted, public, public_table, with_gaps

FRAME = with_gaps(planted(kind="mixed", p=5, n=400)[0], 0.03).to_pandas().round(4)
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
def test_a_saved_form_gives_the_clean_network(spark, tmp_path, form):
    network = fit_text(tmp_path, FORMS[form])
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
        (CLEAN.replace("x2", "x0", 1), "more than one column named 'x0'"),
        (CLEAN + "inf,v1,1,v1,1\n", "'x0' holds infinite values"),
        ("a;b\n1,234;5\n987;6\n", "--option decimal"),
        (CLEAN.replace("v1", "é").encode("latin-1"), "--option encoding"),
        (FRAME.iloc[:, 1:3].to_csv(index=False) + "Total,99\n", "looks like a sum"),
        (HEADER + "\n", "no rows"),
        ("", "no rows"),
    ],
    ids=range(12),
)
def test_a_bad_or_ambiguous_file_gets_its_cause(spark, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        fit_text(tmp_path, text)


def test_the_named_options_settle_it(spark, tmp_path):
    text = FRAME.to_csv(index=False, na_rep="-").replace("v1", "v1é").encode("latin-1")
    assert_same_network(
        fit_text(tmp_path, text, options={"encoding": "ISO-8859-1", "nullValue": "-"}), elemspark.fit(FRAME)
    )


def test_files_may_differ_in_column_order(spark, tmp_path):
    FRAME[:150].to_csv(tmp_path / "a.csv", index=False)
    FRAME[150:].iloc[:, ::-1].to_csv(tmp_path / "b.csv", index=False)
    assert_same_network(elemspark.fit(tmp_path), elemspark.fit(FRAME))


def test_public_raw_files_match_their_clean_twins(spark):
    bfi = elemspark.fit(public("bfi/bfi_raw.csv"), exclude="gender,education,age")
    assert_same_network(bfi, elemspark.fit(public_table("bfi")))
    for name in ("adult", "mushroom"):
        with pytest.raises(InputError, match="header=false"):
            elemspark.fit(public(f"{name}/{name}_raw.csv"))
    adult = public_table("adult").rename_columns([f"_c{at}" for at in range(15)])
    assert_same_network(
        elemspark.fit(public("adult/adult_raw.csv"), options={"header": False}), elemspark.fit(adult)
    )
