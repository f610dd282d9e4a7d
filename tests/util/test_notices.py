import json

from elemspark.util.notices import Notice, notice_on, notices_in, notices_to_record


def test_a_long_list_is_cut_in_the_text_and_in_the_record():
    [notice] = notice_on("constant", (f"x{i}" for i in range(5000)))
    record = notices_to_record([notice, notice])
    assert len(record["notices"]) == 1 and record["notices"][0].endswith("'x7' and 4,992 more.")
    [stored] = notices_in(record)
    assert (stored.code, len(stored.columns), str(stored)) == ("constant", 100, str(notice))
    assert json.loads(record["diagnostics"])[0].keys() == {"code", "columns", "values"}


def test_a_name_stays_text_whatever_it_holds():
    names = ["{columns}", "100%s", "a|b"]
    text = str(Notice("collinear", names[:1], {"sources": [(names[0], names[1:])]}))
    assert "'{columns}' (of '100%s', 'a|b')" in text


def test_no_columns_make_no_notice():
    assert notice_on("constant", []) == []
