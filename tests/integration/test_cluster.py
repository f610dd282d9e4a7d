import json
import os
import re
import sqlite3
import subprocess
from contextlib import closing
from unittest.mock import patch

import pandas as pd
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import elemspark
from tests.integration.services import BIN, TOOLS, Compose, kill_tree, run, wait_for
from tests.samples import ROOT, assert_same_network, planted, write
from tests.series.tables import leads, planted_series

ROWS = planted(p=12, n=2000)[0]
# Hadoop's settings, and the commands that meet them. A bucket for each lets them share a driver.
BUCKETS = {
    "keyless": [
        "aws.credentials.provider="
        "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider",
        "access.key=unused",
        "secret.key=unused",
    ],
    "paid": ["requester.pays.enabled=true"],  # which pyarrow cannot say
    # SeaweedFS refuses a copy of an encrypted object that is conditional on its ETag.
    "sealed": ["encryption.algorithm=AES256", "change.detection.mode=none"],
}
COMMANDS = {
    "keyless": [
        "summarize s3a://keyless/text --out s3a://keyless/stats",
        "fit --stats s3a://keyless/stats --out s3a://keyless/lake",
    ],
    "paid": [
        "fit s3a://paid/text --out s3a://paid/lake --where x00<99 "
        "--method elementary --solver tiles --nu 0.05 --lambda 0.1"
    ],
    "sealed": ["fit s3a://sealed/rows --out s3a://sealed/lake --solver tiles"],
}
IN_TURN = """
import json, sys
from pyspark.sql import SparkSession
from elemspark.cli import main

log = SparkSession.builder.getOrCreate()._jvm.System.err
for commands in json.loads(sys.argv[1]).values():
    log.println("== next bucket")
    for command in commands:
        assert main(command.split()) == 0
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    compose = Compose(tmp_path_factory.mktemp("compose"))
    try:
        compose.up("master", "s3")
        compose.up("worker-1", "worker-2")
        yield compose
    finally:
        compose.down()


@pytest.fixture(scope="module")
def s3(cluster):
    """The store as pyarrow reaches it from the environment, in this process and in those that it starts."""
    given = cluster.services["s3"]["environment"]
    reach = given | {"AWS_ENDPOINT_URL": given["S3_ENDPOINT"], "AWS_DEFAULT_REGION": "us-east-1"}
    with patch.dict(os.environ, reach):
        store = fs.S3FileSystem(
            endpoint_override=given["S3_ENDPOINT"], region="us-east-1", allow_bucket_creation=True
        )
        store.create_dir("lake")
        yield store


def test_the_container_files_are_sound(cluster):
    run([BIN / "hadolint", ROOT / "conf/Dockerfile"])
    for name, service in cluster.services.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert service["image"].split(":")[1][0].isdigit() and ("healthcheck" in service or name == "demo")
    [built] = [service["image"] for service in cluster.services.values() if "build" in service]
    assert built == f"elemspark:{elemspark.__version__}"


def test_the_one_shot_job_fits_a_table_in_s3(cluster, s3):
    done = run(cluster.services["demo"]["command"], env=cluster.environment("demo"), cwd=cluster.folder)
    network = elemspark.load("s3a://lake/demo")
    assert network.run["reader"] == "direct" and 60 <= len(network.edges) <= 66
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in done.stdout + done.stderr + str(network.run)


@pytest.fixture(scope="module")
def logs(cluster, s3):
    """What one driver, with shipped code, logs for the commands of each bucket."""
    script, conf = cluster.folder / "in_turn.py", []
    script.write_text(IN_TURN)
    for bucket, settings in BUCKETS.items():
        s3.create_dir(bucket)
        pq.write_table(ROWS, f"{bucket}/rows/part.parquet", filesystem=s3)
        with s3.open_output_stream(f"{bucket}/text/day 1.csv.gz") as stream:
            stream.write(ROWS.to_pandas().to_csv(index=False).encode())
        conf += [f"--conf=spark.hadoop.fs.s3a.bucket.{bucket}.{one}" for one in settings]
    program, *rest = cluster.submit(script, json.dumps(COMMANDS))
    done = run([program, *conf, *rest], env=cluster.shipping(), cwd=cluster.folder)
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in done.stdout + done.stderr
    return dict(zip(COMMANDS, done.stderr.split("== next bucket")[1:], strict=True))


def test_shipped_code_summarises_csv_with_the_keys_that_hadoop_found(logs):
    assert "Starting task" in logs["keyless"] and "FileSourceScanExec" not in logs["keyless"]
    assert_same_network(elemspark.load("s3a://keyless/lake"), elemspark.fit(ROWS))


def test_only_hadoop_reaches_a_bucket_whose_requester_pays(logs):
    network = elemspark.load("s3a://paid/lake")
    assert network.run["reader"] == "direct" and "FileSourceScanExec" in logs["paid"]
    assert_same_network(network, elemspark.fit(ROWS, method="elementary", nu=0.05, lam=0.1), 1e-5)


def test_scratch_rows_are_written_by_hadoop_where_it_encrypts(logs):
    network = elemspark.load("s3a://sealed/lake")
    # pyarrow still reads the input, so what Spark scans is the scratch that it wrote.
    assert network.run["reader"] == "direct" and "FileSourceScanExec" in logs["sealed"]
    assert_same_network(network, elemspark.fit(ROWS), 1e-5)


@pytest.mark.parametrize("solver", ["dense", "tiles"])
def test_the_local_engine_reads_and_writes_s3(s3, solver):
    lake = f"s3a://lake/local-{solver}"
    pq.write_table(ROWS, "lake/rows/part.parquet", filesystem=s3)
    run([BIN / "elemspark", "fit", "s3a://lake/rows", "--out", lake, "--solver", solver])
    run([BIN / "elemspark", "score", "s3a://lake/rows", "--model", lake, "--out", f"{lake}-scores"])
    network = elemspark.load(lake)
    assert network.run["engine"] == "local"
    assert_same_network(network, elemspark.fit(ROWS), 1e-5)
    assert len(pq.read_table(f"lake/local-{solver}-scores", filesystem=s3)) == 2000


def test_a_wrong_key_is_refused_and_not_shown(cluster, s3):
    command = [
        BIN / "elemspark",
        "fit",
        "s3a://lake/text",
        "--out",
        "s3a://lake/x",
        "--conf",
        "spark.hadoop.fs.s3a.secret.key=wrong-key-123",
    ]
    done = subprocess.run(
        command, env=cluster.environment("demo"), capture_output=True, text=True, timeout=200
    )
    assert done.returncode == 2 and "Cannot write to s3a://lake/x" in done.stderr
    assert "wrong-key-123" not in done.stdout + done.stderr and "\tat " not in done.stderr


def test_the_dag_follows_a_table_night_by_night_and_announces_it(cluster, tmp_path):
    """The first night is on a local master, which saves the time that executors take to start."""
    table, lake, airflow = tmp_path / "table", tmp_path / "lake", TOOLS / "airflow/bin/airflow"
    env = cluster.environment("airflow") | cluster.shipping()
    env |= {"ELEMSPARK_INPUT": str(table), "ELEMSPARK_LAKE": str(lake)}
    env["ELEMSPARK_PY_FILES"] = str(ROOT / "dist/elemspark.zip")
    run([airflow, "db", "migrate"], env=env)

    def night(environment, **params):
        command = [airflow, "dags", "test", "elemspark_daily", "--conf", json.dumps(params)]
        run(command, env=env | environment, cwd=cluster.folder)

    with pytest.raises(AssertionError, match="Add the Spark connection 'elsewhere'"):
        night({"ELEMSPARK_CONNECTION": "elsewhere"})
    frame, series = planted_series(n=3 * 1440, freq="min")
    frame.t += pd.Timestamp.now("UTC").tz_localize(None).normalize() - pd.Timedelta(days=3) - frame.t[0]
    write(frame[:2880], table / "0.parquet", coerce_timestamps="us")
    night({"AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": "local[1]"})})
    assert elemspark.load(lake).run["n_rows"] == 2880
    write(frame[2880:], table / "1.parquet", coerce_timestamps="us")
    night({}, keep_runs=1)
    network = elemspark.load(lake)
    assert network.run["n_rows"] == len(frame) and set(leads(network)) == set(series.leads)
    assert len(list((lake / "runs").iterdir())) == 1
    with closing(sqlite3.connect(cluster.folder / "airflow/airflow.db")) as database:
        assert database.execute("SELECT count(*) FROM asset_event").fetchall() == [(2,)]


@pytest.mark.full
def test_killed_executors_and_a_straggler_change_nothing(cluster, tmp_path):
    table, script = planted(p=40, n=200_000)[0], ROOT / "tests/integration/mishaps.py"
    (tmp_path / "data").mkdir()
    for part in range(8):
        pq.write_table(table.slice(25_000 * part, 25_000), tmp_path / f"data/{part}.parquet")
    log = run(cluster.submit(script, tmp_path, n_cores=2), env=cluster.shipping(), cwd=tmp_path).stderr
    assert log.count("Lost executor") == 3 and "as speculatable" in log
    assert {path.name for path in (tmp_path / "happened").iterdir()} == {
        "scan",
        "straggler",
        "spill",
        "tiles",
    }
    for solver in ("dense", "tiles"):
        assert_same_network(elemspark.load(tmp_path / solver), elemspark.fit(table, solver=solver), 1e-6)


def test_losing_a_worker_during_the_scan_changes_nothing(cluster, tmp_path):
    table = planted(p=40, n=200_000)[0]
    (tmp_path / "data").mkdir()
    for part in range(8):
        pq.write_table(table.slice(25_000 * part, 25_000), tmp_path / f"data/{part}.parquet")
    log = tmp_path / "driver.log"
    with log.open("w") as stream:
        command = cluster.submit(
            ROOT / "jobs/fit.py", tmp_path / "data", "--out", tmp_path / "lake", n_cores=2
        )
        driver = subprocess.Popen(command, env=cluster.shipping(), cwd=tmp_path, stdout=stream, stderr=stream)
    try:
        host = cluster.hosts["worker-2"]
        wait_for(
            lambda: any("Starting task" in line and host in line for line in log.read_text().splitlines())
        )
        cluster.down("worker-2")
        assert driver.wait(200) == 0, log.read_text()[-4000:]
    finally:
        kill_tree(driver)
    assert re.search(r"Starting task \d+\.1 in stage 0\.0", log.read_text())  # the scan was retried
    assert_same_network(elemspark.load(tmp_path / "lake"), elemspark.fit(table))
