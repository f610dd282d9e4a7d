"""Run in a process of its own, on a Spark that Delta Lake and Iceberg support and with their jars."""

import os

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import elemspark
from elemspark.engines.spark.session import start
from tests.integration.services import run, table_formats
from tests.samples import (
    ROOT,
    assert_same_network,
    assert_same_statistics,
    notice_of,
    planted,
    statistics_of,
    weights,
    write,
)
from tests.spark_daemon import DAEMON

ROWS = planted(kind="mixed", n=3000)[0]
NAMES = {"delta": "{}", "iceberg": "ice.db.{}"}
NO_SPARK = {"PATH": os.defpath}  # nor this process's libraries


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
    path = location(spark, name)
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


DELETE = ["DELETE FROM {} WHERE x0 > 1", "DELETE FROM {} WHERE x2 < -1"]
READD = ["ALTER TABLE {} DROP COLUMN x0", "ALTER TABLE {} ADD COLUMN x0 double"]
VECTORS, MAPPING = "delta.enableDeletionVectors = true", "delta.columnMapping.mode = 'name'"
MERGE_ON_READ = "write.delete.mode = 'merge-on-read'"
CHANGED = {
    "vectors": ("delta", VECTORS, DELETE),
    "mapped": ("delta", f"{MAPPING}, {VECTORS}", SWAP + DELETE[:1]),
    "delete_files": ("iceberg", MERGE_ON_READ, DELETE),
    "puffin": ("iceberg", f"{MERGE_ON_READ}, 'format-version' = '3'", DELETE),
    "swapped": ("iceberg", "'a' = 'b'", SWAP),
    "added_again": ("iceberg", "'a' = 'b'", READD),
}


def location(spark, name):
    return next(row[1] for row in spark.sql(f"DESCRIBE EXTENDED {name}").collect() if row[0] == "Location")


@pytest.mark.parametrize("name", CHANGED)
def test_what_the_files_alone_do_not_show_is_read_directly_and_without_a_jvm(spark, tmp_path, name):
    form, properties, changes = CHANGED[name]
    name = created(spark, form, name, properties)
    for change in changes:
        spark.sql(change.format(name))
    expected = elemspark.fit(spark.table(name).toPandas())
    run([ROOT / ".venv/bin/elemspark", "fit", location(spark, name), "--out", tmp_path], env=NO_SPARK)
    for network, engine in ((elemspark.fit(f"table:{name}"), "spark"), (elemspark.load(tmp_path), "local")):
        assert (network.run["engine"], network.run["n_rows"]) == (engine, expected.run["n_rows"])
        assert network.run["reader"] != "general", network.notices
        assert_same_network(network, expected)


def test_mapped_fields_within_a_column_go_to_the_general_reader_and_are_not_followed(spark, tmp_path):
    spark.sql(
        f"CREATE TABLE nested USING delta TBLPROPERTIES ({MAPPING}) AS SELECT x0, x2, struct(x4) s FROM rows"
    )
    network = elemspark.fit("table:nested")
    assert "fields within a column" in notice_of(network, "general_reader").values["reason"]
    assert_same_network(network, elemspark.fit(spark.table("nested"), reader="general"))
    with pytest.raises(elemspark.InputError, match=r"cannot tell which rows are new.*`summarize`"):
        elemspark.update("table:nested", tmp_path / "lake")
    elemspark.summarize("table:nested", tmp_path / "stats")
    assert weights(elemspark.fit(stats=tmp_path / "stats")).keys() == weights(network).keys()


@pytest.mark.parametrize(("form", "properties"), [("delta", VECTORS), ("iceberg", MERGE_ON_READ)])
def test_update_follows_a_table_of_the_catalog(spark, tmp_path, form, properties):
    name = created(spark, form, "followed", properties)
    for change in ("SELECT 1", "INSERT INTO {} SELECT * FROM rows WHERE x4 > 0", *DELETE):
        spark.sql(change.format(name))
        network, rows = elemspark.update(f"table:{name}", tmp_path, plan="off"), spark.table(name).toPandas()
        assert network.run["n_rows"] == len(rows)
        assert network.nodes.set_index("name")["mean"]["x0"] == pytest.approx(rows.x0.mean())
    assert elemspark.update(f"table:{name}", tmp_path, plan="off").run["run_id"] == network.run["run_id"]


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
    root = location(spark, name)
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
