import os
import socket
import subprocess
import sys

import pyarrow.parquet as pq

import elemspark
from tests.integration.services import BIN, kill_tree, run, wait_for
from tests.samples import assert_same_network, planted, write
from tests.series.tables import assert_same_series, planted_series

CLIENT = """
import sys, elemspark
from pyspark.sql import SparkSession
from elemspark.cli import main
url, data, out = sys.argv[1:]
assert main(["fit", data, "--out", f"{out}/direct", "--method", "elementary", "--master", url]) == 0
spark = SparkSession.getActiveSession()
assert "connect" in type(spark).__module__
elemspark.fit(spark.read.parquet(data).repartition(3), transform="rank").save(f"{out}/frame")
assert main(["score", data, "--model", f"{out}/frame", "--out", f"{out}/scores"]) == 0
assert main(["fit", data, "--out", f"{out}/none", "--where", "nonesuch > 1"]) == 2
for form in ("parquet", "csv", "json"):
    spark.read.parquet(data).selectExpr("*", "'7d' AS span").write.partitionBy("span").save(
        f"{out}/{form}", form, header=True
    )
    elemspark.fit(f"{out}/{form}", where="span = '7d'").save(f"{out}/{form}-lake")
panel = spark.read.parquet(f"{out}/panel.parquet").repartition(3)
elemspark.fit(panel, time="t", entity="host").save(f"{out}/series")
assert main(["score", f"{out}/panel.parquet", "--model", f"{out}/series", "--out", f"{out}/steps"]) == 0
"""


def test_a_spark_connect_session_runs_the_main_job(tmp_path):
    table = planted(n=2000)[0]
    pq.write_table(table, tmp_path / "t.parquet")
    panel = planted_series(n_entities=4)[0]
    write(panel, tmp_path / "panel.parquet", coerce_timestamps="us")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    conf = ["connect.grpc.binding.address=127.0.0.1", f"connect.grpc.binding.port={port}", "ui.enabled=false"]
    command = [
        BIN / "spark-submit",
        "--master",
        "local[2]",
        "--class",
        "org.apache.spark.sql.connect.service.SparkConnectServer",
    ]
    command += [part for pair in conf for part in ("--conf", f"spark.{pair}")]
    env = os.environ | {
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
        "PATH": f"{BIN}:{os.environ['PATH']}",
    }
    server = subprocess.Popen(
        command, cwd=tmp_path, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )

    def listening():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    try:
        wait_for(listening)
        run([sys.executable, "-c", CLIENT, f"sc://127.0.0.1:{port}", tmp_path / "t.parquet", tmp_path])
    finally:
        kill_tree(server)
    assert_same_network(elemspark.load(tmp_path / "direct"), elemspark.fit(table, method="elementary"))
    assert_same_network(elemspark.load(tmp_path / "frame"), elemspark.fit(table, transform="rank"))
    for form in ("parquet", "csv", "json"):
        assert_same_network(elemspark.load(tmp_path / f"{form}-lake"), elemspark.fit(table))
    assert len(pq.read_table(tmp_path / "scores")) == 2000
    assert_same_series(elemspark.load(tmp_path / "series"), elemspark.fit(panel, time="t", entity="host"))
    assert len(pq.read_table(tmp_path / "steps")) == len(panel)
