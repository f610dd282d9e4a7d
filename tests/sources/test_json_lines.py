import json

import pytest

import elemspark
from elemspark import InputError
from elemspark.sources import lines, source
from tests.samples import assert_same_statistics, planted, statistics_of, with_missing

TABLE = with_missing(planted(kind="mixed", p=4, n=300)[0], 0.05)
RECORDS = TABLE.to_pylist()


def text_of(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def changed(change):
    return text_of({name: change(name, value) for name, value in record.items()} for record in RECORDS)


FORMS = {
    "clean": text_of(RECORDS),
    "byte-order mark, CRLF and empty lines": "\ufeff" + text_of(RECORDS).replace("\n", "\r\n\r\n"),
    "no last line end": text_of(RECORDS).strip(),
    "absent keys": text_of({k: v for k, v in record.items() if v is not None} for record in RECORDS),
    "arrays of objects": text_of([RECORDS[:100], RECORDS[100:]]),
    "NaN": changed(lambda name, value: float("nan") if name == "x0" and value is None else value),
    "numbers in quotes": changed(lambda name, value: value and str(value)),
    "words for gaps among numbers": changed(
        lambda name, value: "NA" if name == "x0" and value is None else value
    ),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("chunk_bytes", [2**25, 4000])
def test_a_saved_form_gives_the_clean_statistics(monkeypatch, tmp_path, form, chunk_bytes):
    monkeypatch.setattr(lines, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(lines, "_BLOCK_BYTES", chunk_bytes // 3)
    monkeypatch.setattr(source, "_SMALL_CELLS", 0)
    (tmp_path / "t.jsonl").write_bytes(FORMS[form].encode())
    assert_same_statistics(statistics_of(tmp_path, engine="local"), statistics_of(TABLE))


def test_late_columns_and_changing_types_are_read_as_spark_infers_them(spark, way, tmp_path):
    early = [
        {"n": at % 5, "mix": at % 2, "day": "2026-01-01", "v": [at % 3, 1], "s": {"a": 1}} for at in range(40)
    ]
    late = [
        {"n": at / 4, "mix": "x", "day": "soon", "v": [0.5, at], "s": {"b": "c"}, "new": True}
        for at in range(40)
    ]
    for name, records in (("a", early), ("b", late), ("c", early + late)):
        (tmp_path / f"{name}.json").write_text(text_of(records))
    assert_same_statistics(statistics_of(tmp_path, **way), statistics_of(spark.read.json(str(tmp_path))))
    assert len(elemspark.fit(tmp_path, **way).score(tmp_path, keep="*", **way)) == 160


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text_of(RECORDS)[:-9].encode(), r"t\.jsonl is not a JSON object: '\{"),
        (json.dumps({"x": [1, 2]}, indent=1).encode(), "not one array with an object for each row"),
        ('{"c": "é"}'.encode("latin-1"), "not UTF-8"),
        (b"{'x': 1}", "needs Spark, as .* single quotes"),
        (b"\n", "No column is usable"),
    ],
    ids=range(5),
)
def test_a_bad_file_gets_its_cause(tmp_path, content, message):
    (tmp_path / "t.jsonl").write_bytes(content)
    with pytest.raises(InputError, match=message):
        elemspark.fit(tmp_path, engine="local")
