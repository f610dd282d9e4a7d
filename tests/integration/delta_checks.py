"""Run in a process of its own, on a Spark that Delta Lake supports and with its jars on the class path."""

import pyarrow.parquet as pq

import elemspark
from elemspark.engines.spark.session import start
from tests.samples import assert_same_network, planted


def test_a_delta_table_gives_the_network_of_its_current_rows(tmp_path):
    conf = {
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": str(tmp_path / "warehouse"),
        "spark.databricks.delta.snapshotPartitions": "2",
    }
    spark, table = start("local[2]", conf), planted(kind="mixed", n=3000)[0]
    pq.write_table(table, tmp_path / "t.parquet")
    spark.read.parquet(str(tmp_path / "t.parquet")).write.format("delta").partitionBy("x1").saveAsTable(
        "events"
    )
    spark.sql("DELETE FROM events WHERE x0 > 1")
    spark.sql("UPDATE events SET x2 = -x2 WHERE x3 = 'v0'")
    rows = table.to_pandas().query("x0 <= 1")
    expected = elemspark.fit(rows.assign(x2=rows.x2.where(rows.x3 != "v0", -rows.x2)))
    for data in (tmp_path / "warehouse/events", "table:events"):
        network = elemspark.fit(data)
        assert_same_network(network, expected)
        assert network.run["n_rows"] == len(rows)
