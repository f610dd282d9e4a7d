import json
import os
import re
import sqlite3
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pandas as pd
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

import elemspark
from tests.integration.services import BIN, TOOLS, Compose, kill_tree, run, wait_for
from tests.samples import ROOT, assert_same_network, planted, write
from tests.series.tables import leads, planted_series


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    compose = Compose(tmp_path_factory.mktemp("compose"))
    try:
        compose.up("master", "s3")
        compose.up("worker-1", "worker-2")
        yield compose
    finally:
        compose.down()


@pytest.fixture
def s3(cluster, monkeypatch):
    """The store as pyarrow reaches it from the environment, in this process and in those that it starts."""
    given = cluster.services["s3"]["environment"]
    for key, value in (
        given | {"AWS_ENDPOINT_URL": given["S3_ENDPOINT"], "AWS_DEFAULT_REGION": "us-east-1"}
    ).items():
        monkeypatch.setenv(key, value)
    store = fs.S3FileSystem(
        endpoint_override=given["S3_ENDPOINT"], region="us-east-1", allow_bucket_creation=True
    )
    store.create_dir("lake")
    return store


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


def test_shipped_code_summarises_csv_and_writes_edges_to_s3(cluster, s3):
    table = planted(p=12, n=2000)[0]
    with s3.open_output_stream("lake/text/day 1.csv.gz") as stream:
        stream.write(table.to_pandas().to_csv(index=False).encode())
    options = {"env": cluster.shipping(), "cwd": cluster.folder}
    provider = "software.amazon.awssdk.auth.credentials.EnvironmentVariableCredentialsProvider"

    def with_s3a(conf, *arguments):
        program, *rest = cluster.submit(*arguments)
        done = run([program, *(f"--conf=spark.hadoop.fs.s3a.{one}" for one in conf), *rest], **options)
        return done.stdout + done.stderr

    no_keys = ["access.key=", "secret.key=", f"aws.credentials.provider={provider}"]
    log = with_s3a(no_keys, "summarize", "s3a://lake/text", "--out", "s3a://lake/stats")
    assert "FileSourceScanExec" not in log and os.environ["AWS_SECRET_ACCESS_KEY"] not in log
    run(cluster.submit("fit", "--stats", "s3a://lake/stats", "--out", "s3a://lake/merged"), **options)
    assert_same_network(elemspark.load("s3a://lake/merged"), elemspark.fit(table))
    # pyarrow cannot say that the requester pays, so only Hadoop reaches the input and the scratch files.
    settings = ["--method=elementary", "--solver=tiles", "--nu=0.05", "--lambda=0.1", "--where=x00 < 99"]
    log = with_s3a(
        ["requester.pays.enabled=true"], "fit", "s3a://lake/text", "--out", "s3a://lake/merged", *settings
    )
    assert "direct reader" in log and "FileSourceScanExec" in log
    assert_same_network(
        elemspark.load("s3a://lake/merged"), elemspark.fit(table, method="elementary", nu=0.05, lam=0.1), 1e-5
    )


def test_scratch_rows_are_written_by_hadoop_where_it_encrypts(cluster, s3):
    table = planted(p=12, n=2000)[0]
    pq.write_table(table, "lake/secret/part.parquet", filesystem=s3)
    program, *rest = cluster.submit(
        "fit", "s3a://lake/secret", "--out", "s3a://lake/sealed", "--solver=tiles"
    )
    # SeaweedFS refuses a copy of an encrypted object that is conditional on its ETag.
    conf = ["encryption.algorithm=AES256", "change.detection.mode=none"]
    command = [program, *(f"--conf=spark.hadoop.fs.s3a.{one}" for one in conf), *rest]
    done, network = (
        run(command, env=cluster.shipping(), cwd=cluster.folder),
        elemspark.load("s3a://lake/sealed"),
    )
    # pyarrow still reads the input, so what Spark scans is the scratch that it wrote.
    assert network.run["reader"] == "direct" and "FileSourceScanExec" in done.stdout + done.stderr
    assert_same_network(network, elemspark.fit(table), 1e-5)


@pytest.mark.parametrize("solver", ["dense", "tiles"])
def test_the_local_engine_reads_and_writes_s3(s3, solver):
    table, lake = planted(p=12, n=2000)[0], f"s3a://lake/local-{solver}"
    pq.write_table(table, "lake/rows/part.parquet", filesystem=s3)
    run([BIN / "elemspark", "fit", "s3a://lake/rows", "--out", lake, "--solver", solver])
    run([BIN / "elemspark", "score", "s3a://lake/rows", "--model", lake, "--out", f"{lake}-scores"])
    network = elemspark.load(lake)
    assert network.run["engine"] == "local"
    assert_same_network(network, elemspark.fit(table), 1e-5)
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


@pytest.fixture(scope="module")
def nightly(cluster):
    """Runs the DAG for a day, on folders that the environment names or with other Params.

    A local `master` saves the time that executors take to start.
    """
    places = {"INPUT": "day={day}", "STATS": "stats", "LAKE": "lake"}
    env = cluster.environment("airflow") | cluster.shipping()
    env |= {f"ELEMSPARK_{key}": str(cluster.folder / place) for key, place in places.items()}
    env["ELEMSPARK_PY_FILES"], airflow = str(ROOT / "dist/elemspark.zip"), TOOLS / "airflow/bin/airflow"
    run([airflow, "db", "migrate"], env=env)

    def for_day(day, rows=None, master=None, **params):
        if rows is not None:
            write(rows, cluster.folder / f"day={day}/rows.parquet", coerce_timestamps="us")
        command = [airflow, "dags", "test", "elemspark_daily", day, "--conf", json.dumps(params, default=str)]
        connection = {"AIRFLOW_CONN_SPARK_DEFAULT": json.dumps({"conn_type": "spark", "host": master})}
        run(command, env=env | connection if master else env, cwd=cluster.folder)

    return for_day


def ask_airflow(cluster, query):
    with closing(sqlite3.connect(cluster.folder / "airflow/airflow.db", timeout=60)) as database, database:
        return database.execute(query).fetchall()


def n_announced(cluster):
    return len(ask_airflow(cluster, "SELECT * FROM asset_event"))


def test_airflow_runs_a_day_and_then_backfills_the_day_before(cluster, nightly, cli):
    table, before = planted(kind="mixed", n=3000)[0], n_announced(cluster)
    days = {"2026-03-02": table.slice(0, 2000), "2026-03-01": table.slice(2000)}
    for (day, rows), master in zip(days.items(), (None, "local[1]"), strict=True):
        nightly(day, rows, master)
    connection = duckdb.connect()
    connection.execute(cli("sql", cluster.folder / "lake", "--views", "duckdb").out)
    assert connection.sql("SELECT n_rows FROM all_runs ORDER BY as_of").fetchall() == [(1000,), (2000,)]
    current = connection.sql("SELECT source, target FROM edges").fetchall()
    assert set(current) == set(
        elemspark.fit(days["2026-03-02"]).edges[["source", "target"]].itertuples(index=False, name=None)
    )
    assert n_announced(cluster) == before + 2


def test_a_manual_run_takes_yesterday_of_a_table_and_waits_for_earlier_days(cluster, nightly, tmp_path):
    (frame, series), now = planted_series(n=3 * 1440, freq="min"), pd.Timestamp.now("UTC").tz_localize(None)
    yesterday = now.normalize() - pd.Timedelta(days=1)
    frame.t += yesterday - frame.t[1440].normalize()
    (config := tmp_path / "series.toml").write_text('time = "t"\nlags = 1\nkeep_sample = true\n')
    params = {"input": write(frame, tmp_path / "all.parquet", coerce_timestamps="us"), "config": config}
    params |= {"stats": tmp_path / "stats", "lake": tmp_path / "lake", "master": "local[1]"}
    with pytest.raises(AssertionError, match="Neither `input` nor `where` has"):
        nightly(f"{yesterday - pd.Timedelta(days=1):%Y-%m-%d}", where="x0 < 99", **params)
    assert not (tmp_path / "stats").exists()

    ask_airflow(cluster, "UPDATE dag_run SET state = 'running' WHERE state = 'failed'")
    with ThreadPoolExecutor() as pool:
        done = pool.submit(nightly, now.isoformat(), where="t >= '{day}' AND t < '{next_day}'", **params)
        try:
            wait_for(lambda: done.done() or ask_airflow(cluster, "SELECT * FROM task_reschedule"))
            assert (tmp_path / "stats").exists() and not (tmp_path / "lake").exists()
        finally:
            earlier = f"logical_date < '{yesterday:%Y-%m-%d}'"
            ask_airflow(cluster, f"UPDATE dag_run SET state = 'success' WHERE {earlier}")
        done.result()
    network = elemspark.load(tmp_path / "lake")
    assert network.run["as_of"].date() == yesterday.date()
    assert network.run["n_rows"] == 1440 and set(leads(network)) == set(series.leads)


def test_losing_a_worker_during_the_scan_changes_nothing(cluster, tmp_path):
    table = planted(p=40, n=200_000)[0]
    (tmp_path / "data").mkdir()
    for part in range(8):
        pq.write_table(table.slice(25_000 * part, 25_000), tmp_path / f"data/{part}.parquet")
    log = tmp_path / "driver.log"
    with log.open("w") as stream:
        command = cluster.submit("fit", tmp_path / "data", "--out", tmp_path / "lake", n_cores=2)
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
