"""Tables, DataFrames and conditions on the direct reader, against Spark's own reading of the same rows."""

import datetime
import decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as f

import elemspark
from elemspark.util.errors import InputError
from tests.samples import (
    assert_same_network,
    assert_same_statistics,
    notice_of,
    noticed,
    planted,
    statistics_of,
    write,
)


def assert_direct(data, **settings):
    direct = statistics_of(data, reader="direct", **settings)
    assert_same_statistics(direct, statistics_of(data, reader="general", **settings))
    return direct.margins.n_rows


@pytest.fixture(scope="module")
def rows():
    table = planted(kind="mixed", n=900)[0]
    days = [datetime.date(2026, 1, 1 + at % 3) for at in range(900)]
    return table.append_column("day", pa.array(days)).append_column("site", [["a/b", "é", None] * 300][:1])


@pytest.fixture(scope="module")
def events(spark, rows, tmp_path_factory):
    """A catalog's table, with one partition elsewhere and a folder that is no partition of it."""
    folder = tmp_path_factory.mktemp("events")
    frame = spark.read.parquet(str(write(rows, folder / "rows.parquet")))
    frame.write.partitionBy("day", "site").option("path", str(folder / "table")).saveAsTable("events")
    write(rows.slice(0, 50).drop(["day", "site"]), folder / "else where%20/part.parquet")
    write(rows.slice(0, 70).drop(["day", "site"]), folder / "table/day=2026-01-09/site=x/stray.parquet")
    spark.sql(
        f"ALTER TABLE events ADD PARTITION (day='2026-01-05', site='z') LOCATION '{folder}/else where%20'"
    )
    spark.sql("ALTER TABLE events ADD COLUMNS (later double)")
    return "table:events"


def test_a_catalog_table_is_its_registered_partitions(events):
    assert assert_direct(events) == 950
    assert assert_direct(events, where="day >= '2026-01-03'") == 350
    assert assert_direct(events, where="date_format(day, 'E') = 'Fri' AND x0 > 0 AND site = 'é'") > 100
    network = elemspark.fit(events)
    assert network.run["reader"] == "direct" and not noticed(network, "general_reader")
    with pytest.raises(elemspark.InputError, match="no rows"):
        elemspark.fit(events, where="day > '2027-01-01'")


def test_a_table_scores_alike_on_both_readers(events, cli, tmp_path):
    cli("fit", events, "--out", tmp_path / "lake")
    for reader in ("direct", "general"):
        options = ("--keep", "x0,day,site", "--where", "x2 > 0", "--reader", reader)
        cli("score", events, "--model", tmp_path / "lake", "--out", tmp_path / reader, *options)
    direct, general = (
        pq.read_table(tmp_path / one).sort_by([("x0", "ascending"), ("day", "ascending")])
        for one in ("direct", "general")
    )
    assert direct.select(["x0", "day", "site"]).equals(general.select(["x0", "day", "site"]))
    np.testing.assert_allclose(direct["score"], general["score"])


def test_a_frame_that_only_picks_rows_and_columns_is_read_directly(spark, rows, tmp_path):
    write(rows, tmp_path / "k=1/a.parquet")
    write(
        rows.select(rows.column_names[::-1]).rename_columns(list(map(str.upper, rows.column_names[::-1]))),
        tmp_path / "k=2/b.parquet",
    )
    frame = spark.read.parquet(str(tmp_path))
    assert assert_direct(frame) == 1800
    assert assert_direct(frame.where("k = 2 AND x2 > 0").select("x3", "x0", "x1"), where="x1 <> 'v0'") < 450
    assert assert_direct(frame.where("X2 > 0 AND (k = 1 OR x0 > 0)").select("K", "x2", "X0")) < 900
    frame.write.orc(str(tmp_path / "_orc"))
    assert assert_direct(spark.read.option("recursiveFileLookup", True).orc(f"{tmp_path}/_orc/*.orc")) == 1800


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda frame: frame.withColumn("x0", -f.col("x0")), "computed"),
        (lambda frame: frame.toDF("x2", "x1", "x0", *frame.columns[3:]), "renamed"),
        (lambda frame: frame.limit(500), "Limit"),
        (lambda frame: frame.sample(0.5, seed=1), "Sample"),
        (lambda frame: frame.union(frame), "Union"),
        (lambda frame: frame.where("sin(x0) > 0"), "sin"),
        (lambda frame: frame.select("*", "_metadata.row_index"), "computed"),
    ],
)
def test_any_other_frame_goes_to_the_general_reader_and_says_why(spark, rows, tmp_path, change, cause):
    frame = change(spark.read.parquet(str(write(rows, tmp_path / "t.parquet"))))
    network = elemspark.fit(frame)
    assert network.run["reader"] == "general" and network.run["n_rows"] == frame.count()
    assert cause.lower() in notice_of(network, "general_reader").values["reason"].lower()
    with pytest.raises(elemspark.InputError, match=f"(?i)--reader direct cannot be used.*{cause}"):
        elemspark.fit(frame, reader="direct")


def test_values_that_the_files_do_not_hold_are_left_to_spark(spark, rows, tmp_path):
    spark.read.parquet(str(write(rows, tmp_path / "t.parquet"))).write.saveAsTable("defaults")
    spark.sql("ALTER TABLE defaults ADD COLUMNS (later double DEFAULT 7)")
    network = elemspark.fit("table:defaults")
    assert (
        "default value" in notice_of(network, "general_reader").values["reason"]
        and network.nodes.set_index("name")["mean"]["later"] == 7
    )
    assert not noticed(elemspark.fit("table:defaults", reader="general"), "general_reader")
    assert not noticed(elemspark.fit(spark.range(99).selectExpr("rand(1) a", "rand(2) b")), "general_reader")


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("awkward"), np.random.default_rng(0)

    def drawn(values, kind=None):
        return pa.array([*values, None], kind).take(rng.integers(0, len(values) + 1, 300))

    noon = datetime.datetime(2026, 1, 1, 12)
    for partition in ("p=1/q=a", "p=2/q=%C3%A9", "p=3/q=__HIVE_DEFAULT_PARTITION__"):
        table = {
            "v": rng.normal(size=300),
            "i": np.arange(300),
            "x": drawn([0.1, -0.0, 0.0, np.nan, 2.5, -np.inf]),
            "f": drawn([0.1, np.nan, 2.5], pa.float32()),
            "n": drawn([-1, 0, 7], pa.int8()),
            "u": drawn([0, 2**31 + 1], pa.uint32()),
            "m": drawn([decimal.Decimal("0.10"), decimal.Decimal("2.50")], pa.decimal128(5, 2)),
            "a `b": drawn(["", "a", "é", "a%b", "Z"]).dictionary_encode(),
            "b": drawn([True, False]),
            "d": drawn([noon.date(), datetime.date(2020, 2, 29)]),
            "t": drawn([noon, noon + datetime.timedelta(hours=13)], pa.timestamp("ms", "UTC")),
        }
        write(table, folder / partition / "part.parquet", row_group_size=40)
    return folder


@pytest.mark.parametrize(
    "where",
    [
        "x > 0.1 AND NOT f <= 0.1",
        "x = 0 OR x = double('NaN') OR f < x",
        "x <=> f OR isnan(x) OR x >= f",
        "x IN (0.0, 2.5, double('NaN')) AND n NOT IN (7, 3)",
        "NOT n IN (7, NULL) OR n IN (1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12)",
        "n > -0.5 AND u > 5 AND m BETWEEN 0.1 AND 2.499",
        "`a ``b` > 'Z' OR `a ``b` LIKE 'a%' OR `a ``b` IS NULL",
        "b AND p > 1",
        "NOT b OR q = 'é'",
        "d > date_sub('2026-01-02', 7) AND t >= '2026-01-02'",
        "i BETWEEN 85 AND 130 OR i = 299",
        "p % 2 = 1 AND coalesce(q, 'a') = 'a'",
        "1 < 2",
    ],
)
def test_a_simple_condition_stays_on_the_direct_reader(spark, awkward, where):
    assert 0 < assert_direct(awkward, where=where, columns="v,i,n,m,b,p,q,f", numeric="i") <= 900


def test_chunks_and_files_that_a_condition_rules_out_are_not_read(spark, tmp_path):
    table = planted(p=12, n=3000)[0].append_column("i", pa.array(np.arange(3000) // 2))
    path = write(table, tmp_path / "k=1/t.parquet", row_group_size=1000)
    other = write(table, tmp_path / "k=2/t.parquet")
    for file, group, column in ((path, 1, 3), (other, 0, 12)):
        chunk, content = pq.read_metadata(file).row_group(group).column(column), bytearray(file.read_bytes())
        content[chunk.dictionary_page_offset : chunk.dictionary_page_offset + 50] = bytes(50)
        file.write_bytes(content)
    where = "k = 1 AND (i < 500 OR i >= 1000)"
    expected = elemspark.fit(pa.concat_tables([table.slice(0, 1000), table.slice(2000)]), columns="x*")
    assert_same_network(elemspark.fit(tmp_path, where=where, columns="x*", engine="spark"), expected)
    with pytest.raises(elemspark.InputError, match="damaged"):
        elemspark.fit(tmp_path, where="k = 1", engine="spark")


@pytest.mark.slow
def test_a_condition_that_only_spark_evaluates_says_so(spark, awkward):
    for where, cause in (("rand(1) < p / 3", "rand"), ("p IN (SELECT 1)", "more than a test")):
        network = elemspark.fit(awkward, where=where, columns="v,n")
        assert network.run["reader"] == "general" and noticed(network, "general_reader"), cause


@pytest.fixture
def store(spark, tmp_path):
    """`tmp_path` through Hadoop's own view file system, which pyarrow cannot open."""
    name = tmp_path.name.replace("_", "")[-20:] + str(hash(tmp_path) % 9999)
    spark.conf.set(f"fs.viewfs.mounttable.{name}.link./lake", tmp_path.as_uri())
    yield f"viewfs://{name}/lake"
    spark.conf.unset(f"fs.viewfs.mounttable.{name}.link./lake")


@pytest.mark.slow
def test_spark_hands_over_the_files_of_a_store_that_pyarrow_cannot_open(spark, store, rows, tmp_path):
    table = planted(p=60, n=24_000)[0]
    for at, (begin, size) in enumerate(((0, 4000), (4000, 14_000), (18_000, 6000))):
        write(table.slice(begin, size), tmp_path / f"t/k={at}/a b%41, [é].parquet", row_group_size=3000)
    network = elemspark.fit(f"{store}/t", sample=5000)
    assert network.run["reader"] == "direct"
    assert_same_network(network, elemspark.fit(tmp_path / "t", sample=5000))
    assert assert_direct(spark.read.parquet(f"{store}/t"), where="k > 0 AND x00 > 0") < 11_000
    assert (
        "few of the columns"
        in notice_of(elemspark.fit(f"{store}/t", columns="x00,x01"), "general_reader").values["reason"]
    )
    rows.to_pandas().to_csv(tmp_path / "t.csv.gz", index=False)
    assert assert_direct(f"{store}/t.csv.gz") == 900


@pytest.mark.slow
def test_handed_files_are_scored_and_a_damaged_one_is_named(spark, store, rows, tmp_path):
    path = write(rows.append_column("id", pa.array(range(900))), tmp_path / "t.parquet")
    network = elemspark.fit(rows)
    handed, local = (network.score(data, keep="id,day") for data in (f"{store}/t.parquet", path))
    pd.testing.assert_frame_equal(handed.sort_values("id", ignore_index=True), local)
    with path.open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * 2000)
    with pytest.raises(InputError, match=r"t\.parquet"):
        elemspark.fit(f"{store}/t.parquet")


def test_a_file_that_would_not_fit_the_heap_is_left_to_spark(spark, store, rows, tmp_path, monkeypatch):
    write(rows, tmp_path / "t.parquet")
    monkeypatch.setattr("elemspark.engines.spark.handed._COPIES", 10**6)
    network = elemspark.fit(f"{store}/t.parquet")
    assert "more memory" in notice_of(network, "general_reader").values["reason"]
    assert_same_network(network, elemspark.fit(rows))


def test_a_path_with_a_colon_is_left_to_spark(spark, store, rows, tmp_path):
    write(rows, tmp_path / "t/2026-01-01T12:00/t.parquet")
    network = elemspark.fit(f"{store}/t/2026-01-01T12:00")
    assert (
        network.run["reader"] == "general"
        and "colon" in notice_of(network, "general_reader").values["reason"]
    )
    assert_same_network(network, elemspark.fit(rows))


@pytest.mark.slow
def test_the_tile_solver_keeps_its_scratch_on_such_a_store(spark, store, rows, tmp_path):
    table = rows.append_column("w", pa.array(np.random.default_rng(0).gamma(9, size=900)))
    write(table, tmp_path / "t.parquet")
    network = elemspark.fit(f"{store}/t.parquet", solver="tiles", scratch=f"{store}/scratch", weights="w")
    assert_same_network(network, elemspark.fit(table, weights="w"), 1e-5)
    assert not list((tmp_path / "scratch").iterdir())
