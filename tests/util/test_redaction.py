import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import elemspark
from elemspark.util.redaction import redact, safe_location
from tests.samples import ROOT, assert_same_network, files_in, planted, write

SECRET = "hunter22"


@pytest.mark.parametrize(
    ("location", "kept"),
    [
        ("jdbc:oracle:thin:scott/{}@db:1521:orcl", "jdbc:oracle:thin:***@db:1521:orcl"),
        ('jdbc:oracle:thin:scott/"a@{} b"@//db:1521/sales', "jdbc:oracle:thin:***@//db:1521/sales"),
        ("jdbc:oracle:thin:scott/{}@(DESCRIPTION=(HOST=db))", "jdbc:oracle:thin:***"),
        ("jdbc:teradata://db/DATABASE=sales,USER=u,PASSWORD={}", "jdbc:teradata://db/***"),
        ("jdbc:db2://db:50000/sales:user=u;password={};", "jdbc:db2://db:50000/sales:***"),
        ("jdbc:sqlserver://db;user=u;password={{a;{}}}", "jdbc:sqlserver://db;***"),
        ("jdbc:mysql://u:{}@db/sales", "jdbc:mysql:***"),
        ("jdbc:postgresql://db/sales?unheardof={}", "jdbc:postgresql://db/sales?***"),
        ("jdbc:unheardof:{}", "jdbc:unheardof:***"),
        ("s3a://key:a/{}@bucket/t", "s3a://***@bucket/t"),
        ("https://{}@host/t.csv", "https://***@host/t.csv"),
        ("abfss://box@acct.dfs.core.windows.net/t?sv={}", "abfss://box@acct.dfs.core.windows.net/t?***"),
    ],
)
def test_only_what_is_known_to_be_safe_is_kept(location, kept):
    location = location.format(SECRET)
    assert safe_location(location) == kept == safe_location(kept)
    if location.startswith("jdbc:"):
        assert SECRET not in redact(f"No suitable driver for {location}", {"input": location})


@pytest.mark.parametrize(
    "location",
    [
        "jdbc:postgresql://db:5432/sales",
        "hdfs://node:8020/a@b/day=1",
        "s3://b/day=2026-0?-01",
        "/a;b=c",
        "table:t",
    ],
)
def test_a_name_with_no_secret_stays_whole(location):
    assert safe_location(location) == location


def test_a_password_that_format_1_stored_reaches_no_page_and_no_new_lake(tmp_path):
    lake = shutil.copytree(ROOT / "tests/format1/lake", tmp_path / "lake")
    for path in (lake / "runs").iterdir():
        record = pq.read_table(path)
        inputs = pa.array([[f"jdbc:oracle:thin:scott/{SECRET}@db:1521:orcl"]])
        pq.write_table(record.set_column(record.column_names.index("inputs"), "inputs", inputs), path)
    elemspark.load(lake).report(tmp_path / "page.html")
    elemspark.load(lake).save(tmp_path / "new")
    assert "***@db:1521:orcl" in (page := (tmp_path / "page.html").read_text()) and SECRET not in page
    assert elemspark.load(tmp_path / "new").run["inputs"] == ["jdbc:oracle:thin:***@db:1521:orcl"]


@pytest.mark.slow
def test_a_database_is_read_and_its_secrets_are_stored_nowhere(spark, cli, tmp_path):
    rows, out = planted(n=300)[0], tmp_path / "out"
    spark._jvm.System.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
    url = f"jdbc:derby:memory:sales;create=true;user=app;pass={SECRET}"
    spark.read.parquet(str(write(rows, tmp_path / "t.parquet"))).write.jdbc(url, "t")
    reading = ("--input-format", "jdbc", "--option", "dbtable=t")
    said = [
        cli("fit", url, *reading, "--out", out / "lake"),
        cli("summarize", url, *reading, "--out", out / "stats"),
        cli("fit", "--stats", out / "stats", "--out", out / "merged"),
        cli("diff", "--before", url, "--after", url, *reading, "--out", out / "diff"),
        cli("report", out / "lake", "--out", out / "page.html"),
        cli(
            "fit", f"jdbc:oracle:thin:scott/{SECRET}@db:1521:orcl", *reading, "--out", out / "none", expect=2
        ),
    ]
    assert_same_network(elemspark.load(out / "lake"), elemspark.fit(rows))
    assert "--conf spark.jars" in said[-1].err
    stored = [str(pq.read_table(path).to_pylist()) for path in out.rglob("*.parquet")]
    assert SECRET not in f"{said}{stored}{files_in(out)}"
