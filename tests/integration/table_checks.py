"""Run in a process of its own, on a Spark that Delta Lake and Iceberg support and with their jars."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import elemspark
from elemspark.engines.spark.session import start
from tests.integration.services import table_formats
from tests.samples import (
    assert_same_network,
    assert_same_statistics,
    notice_of,
    planted,
    statistics_of,
    write,
)
from tests.spark_daemon import DAEMON

ROWS = planted(kind="mixed", n=3000)[0]
NAMES = {"delta": "{}", "iceberg": "ice.db.{}"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    session = start("local[2]", table_formats(folder) | DAEMON | {"spark.sql.shuffle.partitions": "2"})
    session.read.parquet(str(write(ROWS, folder / "t.parquet"))).createOrReplaceTempView("rows")
    yield session
    session.stop()


def created(spark, form, name, properties="'a' = 'b'", partitions="x1"):
    name = NAMES[form].format(name)
    spark.sql(
        f"CREATE TABLE {name} USING {form} PARTITIONED BY ({partitions}) TBLPROPERTIES ({properties}) "
        "AS SELECT * FROM rows"
    )
    return name


@pytest.mark.parametrize("form", NAMES)
def test_deleted_and_overwritten_rows_stay_out_of_the_direct_reader(spark, form):
    name = created(spark, form, "events")
    spark.sql(f"DELETE FROM {name} WHERE x0 > 1")
    spark.sql(f"UPDATE {name} SET x2 = -x2 WHERE x3 = 'v0'")
    spark.sql(f"ALTER TABLE {name} ADD COLUMNS (later double)")
    rows = ROWS.to_pandas().query("x0 <= 1")
    rows = rows.assign(x2=rows.x2.where(rows.x3 != "v0", -rows.x2))
    path = next(row[1] for row in spark.sql(f"DESCRIBE EXTENDED {name}").collect() if row[0] == "Location")
    for data in (path, f"table:{name}"):
        network = elemspark.fit(data)
        assert_same_network(network, elemspark.fit(rows))
        assert (network.run["reader"], network.run["n_rows"]) == ("direct", len(rows)), network.notices
    where = "x1 <> 'v1' AND x4 > 0"
    direct, general = (
        statistics_of(f"table:{name}", where=where, reader=one) for one in ("direct", "general")
    )
    assert_same_statistics(direct, general)
    assert direct.margins.n_rows == len(rows.query("x1 != 'v1' and x4 > 0"))
    first = (
        0
        if form == "delta"
        else spark.sql(f"FROM {name}.history SELECT snapshot_id ORDER BY made_current_at").first()[0]
    )
    earlier = statistics_of(spark.sql(f"SELECT * FROM {name} VERSION AS OF {first}"), reader="direct")
    assert_same_statistics(earlier, statistics_of(ROWS))


SWAP = ["ALTER TABLE {} RENAME COLUMN " + step for step in ("x0 TO t", "x2 TO x0", "t TO x2")]


@pytest.mark.parametrize(
    ("form", "properties", "changes", "cause"),
    [
        ("delta", "delta.enableDeletionVectors = true", ["DELETE FROM {} WHERE x0 > 1"], "deletion vectors"),
        ("delta", "delta.columnMapping.mode = 'name'", SWAP[:1], "column mapping"),
        ("iceberg", "write.delete.mode = 'merge-on-read'", ["DELETE FROM {} WHERE x0 > 1"], "delete files"),
        ("iceberg", "'a' = 'b'", SWAP, "renamed columns"),
        (
            "iceberg",
            "'a' = 'b'",
            ["ALTER TABLE {} DROP COLUMN x0", "ALTER TABLE {} ADD COLUMN x0 double"],
            "renamed",
        ),
    ],
)
def test_what_the_files_alone_do_not_show_goes_to_the_general_reader(spark, form, properties, changes, cause):
    name = created(spark, form, cause.replace(" ", "_"), properties)
    for change in changes:
        spark.sql(change.format(name))
    network = elemspark.fit(f"table:{name}")
    assert (
        network.run["reader"] == "general" and cause in notice_of(network, "general_reader").values["reason"]
    )
    assert_same_network(network, elemspark.fit(spark.table(name).toPandas()))


def test_icebergs_hidden_partitions_prune_and_its_own_columns_are_left_to_spark(spark):
    name = created(spark, "iceberg", "hidden", partitions="bucket(2, x3)")
    expected = statistics_of(ROWS, where="x3 = 'v2'")
    assert_same_statistics(statistics_of(f"table:{name}", where="x3 = 'v2'", reader="direct"), expected)
    for frame in (
        spark.table(name).select("x0", "_pos"),
        spark.table(f"{name}.files").select("record_count"),
    ):
        with pytest.raises(elemspark.InputError, match="--reader direct cannot be used"):
            elemspark.fit(frame, reader="direct")


@pytest.mark.parametrize("form", NAMES)
def test_a_part_of_a_tables_folder_is_refused_and_the_advice_gives_its_live_rows(spark, form):
    name = created(spark, form, "parts")
    spark.sql(f"DELETE FROM {name} WHERE x0 > 1")
    root = next(row[1] for row in spark.sql(f"DESCRIBE EXTENDED {name}").collect() if row[0] == "Location")
    files = root + "/data" * (form == "iceberg")
    one_file = spark.table(name).selectExpr("input_file_name()").first()[0]
    for path in (f"{files}/x1=v0", f"{files}/x1=*", f"{files}/*/*.parquet", one_file):
        with pytest.raises(elemspark.InputError, match=f"inside the {form} table.*--where"):
            elemspark.fit(path)
    live = ROWS.to_pandas().query("x0 <= 1 and x1 == 'v0'")
    assert statistics_of(root, where="x1 = 'v0'").margins.n_rows == len(live)


def test_an_identity_partition_that_the_files_lack_comes_from_icebergs_manifest(spark, tmp_path):
    rows = ROWS.select(["x0", "x2", "x1"])
    fields = [field.with_metadata({"PARQUET:field_id": str(at + 1)}) for at, field in enumerate(rows.schema)]
    for level in set(rows["x1"].to_pylist()):
        part = rows.filter(pc.field("x1") == level).select(["x0", "x2"]).cast(pa.schema(fields[:2]))
        write(part, tmp_path / f"x1={level}/part.parquet")
    spark.sql("CREATE TABLE ice.db.added (x0 double, x2 double, x1 string) USING iceberg PARTITIONED BY (x1)")
    spark.sql(f"CALL ice.system.add_files('db.added', '`parquet`.`{tmp_path}`')")
    assert_same_statistics(statistics_of("table:ice.db.added"), statistics_of(rows))
